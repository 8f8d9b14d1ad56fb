//! A table of text, as an LMS exports it or a spreadsheet saves it in any locale.

use std::io::{self, Write};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A row with fewer filled cells is a title or a `sep=` line, and not the header.
const LEAST_HEADINGS: usize = 4;
/// The code pages in which Windows saves CSV.
#[rustfmt::skip]
const CODE_PAGES: &[&str] = &[
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258",
    "windows-874", "shift_jis", "gbk", "euc-kr", "big5",
];

#[derive(Debug)]
pub struct Sheet {
    pub headings: Vec<String>,
    /// The rows below the header that are not empty. Each has a cell for every heading.
    pub rows: Vec<Row>,
    pub has_commas: bool,
    /// The likeliest encoding of a file that is not Unicode.
    pub legacy: Option<&'static Encoding>,
    has_bom: bool,
}

#[derive(Debug)]
pub struct Row {
    /// The first row is 1. Empty lines are not counted.
    pub number: usize,
    pub cells: Vec<String>,
}

impl Sheet {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let has_bom = Encoding::for_bom(bytes).is_some();
        let legacy = (!has_bom && std::str::from_utf8(bytes).is_err()).then(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Deny)
        });
        let (text, _, is_damaged) = legacy.unwrap_or(UTF_8).decode(bytes);
        if is_damaged || text.contains('\0') || legacy.is_some_and(|it| it.encode(&text).0 != bytes)
        {
            return Err(
                "it is not text: use the file as the LMS gave it, or save it as \"CSV UTF-8\""
                    .into(),
            );
        }
        let header = |delimiter| {
            let (start, row) = rows(&text, delimiter).find(|(_, row)| is_header(row))?;
            Some((start, std::cmp::Reverse(row.cells.len()), delimiter))
        };
        let Some((.., delimiter)) = DELIMITERS.into_iter().filter_map(header).min() else {
            return Err(match text.trim() {
                "" => "it is empty: download it again".into(),
                _ => format!("it has no header of {LEAST_HEADINGS} or more columns: {WANTED}"),
            });
        };
        let mut rows = rows(&text, delimiter).map(|it| it.1).skip_while(|row| !is_header(row));
        let mut headings = rows.next().map_or_else(Vec::new, |row| row.cells);
        let mut rows = Vec::from_iter(rows.take(MOST_CELLS / headings.len().max(1) + 1));
        let width = |cells: &[String]| cells.iter().rposition(|it| !is_blank(it)).map(|it| it + 1);
        if let Some(row) = rows.iter().find(|row| width(&row.cells) > Some(headings.len())) {
            return Err(format!(
                "row {} has more cells than the header: download it again",
                row.number
            ));
        }
        if headings.len().saturating_mul(rows.len()) > MOST_CELLS {
            return Err(format!("it has more than {MOST_CELLS} cells: export fewer columns"));
        }
        rows.iter_mut().for_each(|row| row.cells.resize(headings.len(), String::new()));
        // Canvas would take an empty column for a new assignment.
        let is_used =
            |it: usize| !is_blank(&headings[it]) || rows.iter().any(|row| !row.cell(it).is_empty());
        let used = Vec::from_iter((0..headings.len()).map(is_used));
        for cells in rows.iter_mut().map(|row| &mut row.cells).chain([&mut headings]) {
            let mut used = used.iter();
            cells.retain(|_| used.next() == Some(&true));
        }
        Ok(Self { headings, rows, has_commas: delimiter == b',', legacy, has_bom })
    }

    /// The first column with this heading, in any letter case.
    pub fn column(&self, heading: &str) -> Option<usize> {
        self.headings.iter().position(|it| folded(it) == folded(heading))
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column))
    }

    /// How `text` may read in this sheet. A few letters can't always tell one code page from another.
    pub fn spellings(&self, text: &str) -> Vec<String> {
        let pages = CODE_PAGES.iter().filter_map(|it| Encoding::for_label(it.as_bytes()));
        let misread = pages.filter_map(|page| {
            let (legacy, (bytes, _, lacks_letters)) = (self.legacy?, page.encode(text));
            (!lacks_letters).then(|| legacy.decode_without_bom_handling(&bytes).0.into())
        });
        [text.into()].into_iter().chain(misread).collect()
    }

    /// Writes commas, which both LMSs take without being told. `marks` has an entry for each row,
    /// which replaces its cell in `column`.
    pub fn write(
        &self,
        out: &mut dyn Write,
        column: usize,
        marks: &[Option<String>],
        encoding: &'static Encoding,
    ) -> io::Result<()> {
        if self.has_bom {
            write!(out, "\u{feff}")?;
        }
        let mut out = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
        out.write_record(self.headings.iter().map(|it| encoding.encode(it).0))?;
        for (row, mark) in self.rows.iter().zip(marks) {
            let cell = |(place, cell)| mark.as_ref().filter(|_| place == column).unwrap_or(cell);
            out.write_record(
                row.cells.iter().enumerate().map(cell).map(|it| encoding.encode(it).0),
            )?;
        }
        out.flush()
    }
}

pub const WANTED: &str = "give Moodle's grading worksheet or Canvas's gradebook export";
const MOST_CELLS: usize = 2_000_000;

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.trim())
    }
}

/// The rows that are not empty, each with the offset at which it starts.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, Row)> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(delimiter);
    // Text in memory, in rows of any length, gives the reader nothing to fail on.
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let records = records.zip(1..).filter(|(record, _)| !record.iter().all(is_blank));
    records.map(|(record, number)| {
        let start = record.position().map_or(0, csv::Position::byte);
        (start, Row { number, cells: record.iter().map(String::from).collect() })
    })
}

fn is_header(row: &Row) -> bool {
    row.cells.iter().filter(|cell| !is_blank(cell)).count() >= LEAST_HEADINGS
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// A heading without its letter case and spaces.
pub fn folded(heading: &str) -> String {
    heading.to_lowercase().split_whitespace().collect()
}

/// Points with either decimal sign. As in Canvas, the last sign is the decimal one.
pub fn points(cell: &str) -> Option<f64> {
    let cell: String = cell.chars().filter(|c| !c.is_whitespace() && !"'’".contains(*c)).collect();
    let (whole, fraction) = cell.rsplit_once(['.', ',']).unwrap_or((&cell, ""));
    let number = format!("{}.{fraction}", whole.replace(['.', ','], ""));
    let is_plain = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    number.parse().ok().filter(|number: &f64| is_plain && number.is_finite())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn points_are_read_in_any_locale() {
        for cell in ["1250.50", "1250,5", "1,250.50", "1.250,50", "1\u{a0}250,50", "1'250.50"] {
            assert_eq!(points(cell), Some(1250.5), "{cell}");
        }
        for cell in ["", "-", ".", "inf", "1e3", "EX", "(read only)"] {
            assert_eq!(points(cell), None, "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_other_cell_stays(
            cells in prop::collection::vec("[a é,;\t|\"\r\n=0]{0,8}", 3),
            delimiter in prop::sample::select(&DELIMITERS[..]),
            start in "\u{feff}?(sep=;\r\n|Marks\n\n)?",
        ) {
            let mut saved = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::from(start));
            saved.write_record(["a", "b", "c", "d"])?;
            saved.write_record(["old", &cells[0], &cells[1], &cells[2]])?;
            let mut filled = Vec::new();
            Sheet::parse(&saved.into_inner()?).unwrap().write(&mut filled, 0, &[Some("1,5".into())], UTF_8)?;
            let filled = Sheet::parse(&filled).unwrap();
            prop_assert_eq!(&filled.rows[0].cells, &["1,5", &cells[0], &cells[1], &cells[2]]);
        }

        #[test]
        fn any_table_is_a_rectangle(text in "[a,;\"\n\r ]{0,60}") {
            if let Ok(sheet) = Sheet::parse(text.as_bytes()) {
                prop_assert!(sheet.rows.iter().all(|row| row.cells.len() == sheet.headings.len()));
            }
        }
    }
}

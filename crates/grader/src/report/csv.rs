//! The gradebook: a row for each submission, and a column for each case.

use std::collections::HashSet;
use std::io::{self, Write};

use super::spool::Marks;
use super::summary::Summary;
use super::text::{self, number};
use crate::GradeVerdict;

const COLUMNS: [&str; 7] = ["submission", "name", "id", "score", "max_score", "status", "verdict"];

pub fn write(out: &mut dyn Write, marks: Marks) -> io::Result<()> {
    let summary = Summary::of(marks)?;
    let mut headings = COLUMNS.map(String::from).to_vec();
    let mut taken: HashSet<_> = headings.iter().cloned().collect();
    for case in &summary.cases {
        let mut heading = case.name.clone();
        if taken.contains(&heading) {
            heading = format!("{heading} (column {})", headings.len() + 1);
        }
        headings.push(cell(&heading));
        taken.insert(heading);
    }
    // Without the byte-order mark, Excel reads UTF-8 as the local code page.
    write!(out, "\u{feff}{}\r\n", headings.join(","))?;
    for mark in marks.iter() {
        let mark = mark?;
        let name = mark.student_name.as_ref().or(mark.group_name.as_ref());
        let names = [Some(&mark.submission), name, mark.student_id.as_ref()];
        let mut row = names.map(|name| cell(&text::name(name.map_or("", |n| n)))).to_vec();
        row.extend([
            mark.score.map(points).unwrap_or_default(),
            points(mark.max_score),
            mark.status.name().into(),
            mark.verdict.map_or("", GradeVerdict::name).into(),
        ]);
        let failed_whole = mark.cases.is_empty() && mark.score == Some(0.0);
        row.resize(headings.len(), if failed_whole { "0" } else { "" }.into());
        for (place, case) in summary.place(&mark).filter(|_| mark.score.is_some()) {
            row[COLUMNS.len() + place] = points(case.score);
        }
        write!(out, "{}\r\n", row.join(","))?;
    }
    Ok(())
}

fn points(points: f64) -> String {
    number(points, 6)
}

/// A line of text as a cell that no spreadsheet takes for a formula.
fn cell(text: &str) -> String {
    // Where the comma is the decimal sign, Excel starts a new cell at each semicolon.
    let parts = text.split(';').map(|part| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    });
    let text = parts.collect::<Vec<_>>().join(";");
    if text.contains([',', ';', '"', ' ']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

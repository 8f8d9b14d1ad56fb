//! An LMS's own list of a class, filled in with the marks so that the LMS can import it.

mod canvas;
mod form;
mod moodle;
mod sheet;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use jaild_protocol::client::quoted_path;
use jaild_protocol::text::{excerpt, printable, quoted};

use self::form::{Form, Owners};
use self::sheet::{Sheet, points};
use crate::Mark;
use crate::files::read_start;
use crate::intake::Pending;

const MAX_MIB: u64 = 16;
const NAME_LIMIT: usize = 100;

/// Moodle's grading worksheet or Canvas's gradebook export.
pub struct Roster {
    /// The file's name in messages.
    name: String,
    sheet: Sheet,
}

/// A roster in which each submission of a class has been looked up.
pub struct MatchedRoster {
    sheet: Sheet,
    form: Form,
    is_moodle: bool,
    owners: HashMap<String, Owners>,
}

/// The marks for a roster's rows, and what staff should know before they import it.
pub struct Filled<'a> {
    roster: &'a MatchedRoster,
    marks: Vec<Option<String>>,
    pub notes: Vec<String>,
}

impl Roster {
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = quoted_path(path);
        let bytes = read_start(path, (MAX_MIB << 20) + 1).map_err(|refusal| refusal.message)?;
        let sheet = match bytes.len() as u64 > MAX_MIB << 20 {
            true => Err(format!("it is larger than {MAX_MIB} MiB")),
            false => Sheet::parse(&bytes),
        };
        Ok(Self { sheet: sheet.map_err(|why| unusable(&name, &why))?, name })
    }

    pub fn canvas_ids(&self) -> Vec<String> {
        let ids = canvas::id_column(&self.sheet).into_iter().flat_map(|it| self.sheet.cells(it));
        ids.map(String::from).collect()
    }

    /// Finds the column for the marks, by `column` or else the assignment's `title`, and the rows of
    /// each submission. Refuses a roster that has none of them. Submissions that the roster shows to be
    /// groups' become so.
    pub fn matched(
        self,
        column: Option<&str>,
        title: &str,
        class: &mut [Pending],
    ) -> Result<MatchedRoster, String> {
        let (is_moodle, Self { name, sheet }) = (canvas::id_column(&self.sheet).is_none(), self);
        let (form, mut owners) =
            look_up(&sheet, column, title, class).map_err(|why| unusable(&name, &why))?;
        let mut claims = vec![0; sheet.rows.len()];
        owners.iter().flatten().flatten().for_each(|row| claims[*row] += 1);
        for owners in &mut owners {
            if owners.iter().flatten().any(|row| claims[*row] > 1) {
                *owners = Err("another submission belongs to the same student or group");
            }
        }
        let owners = class.iter().map(|it| it.name.clone()).zip(owners).collect();
        Ok(MatchedRoster { sheet, form, is_moodle, owners })
    }
}

fn look_up(
    sheet: &Sheet,
    column: Option<&str>,
    title: &str,
    class: &mut [Pending],
) -> Result<(Form, Vec<Owners>), String> {
    if sheet.rows.is_empty() {
        return Err("it has no students: clear the LMS's filters, and download it again".into());
    }
    let (form, owners) = match canvas::id_column(sheet) {
        Some(id) => {
            let form = canvas::form(sheet, id, column, title)?;
            let owners = Vec::from_iter(class.iter().map(|it| form.by_id(it)));
            (form, owners)
        }
        None => {
            let form = moodle::form(sheet, column)?;
            let owners = moodle::owners(sheet, &form, class)?;
            (form, owners)
        }
    };
    let is_split = class.iter().any(|it| it.student_id.is_some() || it.group_name.is_some());
    match (class.first(), owners.first()) {
        (Some(first), _) if !is_split && owners.iter().all(Result::is_err) => Err(format!(
            "no submission has an id to match. If {} is an LMS's download, give it with --class",
            quoted(&first.name)
        )),
        (Some(first), Some(Err(why))) if owners.iter().all(Result::is_err) => Err(format!(
            "no submission matches a row. The first is {}, and {why}: give the roster and the \
             download of one assignment",
            quoted(&first.name)
        )),
        _ => Ok((form, owners)),
    }
}

fn unusable(roster: &str, why: &str) -> String {
    format!("can't use the roster {roster}: {why}")
}

impl MatchedRoster {
    /// Whether `id` is that of a student who does not belong to the submission.
    pub(crate) fn is_outsider(&self, id: &str, submission: &str) -> bool {
        let members = self.owners.get(submission).into_iter().flatten().flatten();
        let members = Vec::from_iter(members);
        self.form.students.get(id).is_some_and(|row| !members.contains(&row))
    }

    /// Moodle gets back the bytes that were saved, since it can be told their encoding. Canvas reads
    /// only UTF-8, and imports no names.
    fn encoding(&self) -> &'static Encoding {
        self.sheet.legacy.filter(|_| self.is_moodle).unwrap_or(UTF_8)
    }

    pub fn fill(&self, marks: impl Iterator<Item = io::Result<Mark>>) -> io::Result<Filled<'_>> {
        let Self { sheet, form, .. } = self;
        let mut cells = vec![None; sheet.rows.len()];
        let mut is_absent = vec![false; sheet.rows.len()];
        form.students.values().for_each(|row| is_absent[*row] = true);
        let (mut left_out, mut changed) = (Vec::new(), 0);
        for mark in marks {
            let mark = mark?;
            let scaled = self.scaled(&mark);
            let mut leave_out = |why: &str| {
                let worth = scaled.map(|it| format!(" ({it})")).unwrap_or_default();
                let name = printable(&excerpt(&mark.submission, NAME_LIMIT));
                left_out.push(format!("  {name}{worth}: {why}"));
            };
            let owners = self.owners.get(&mark.submission).unwrap_or(&Err("it was not listed"));
            owners.iter().flatten().for_each(|row| is_absent[*row] = false);
            match (owners, scaled) {
                (Err(why), _) => leave_out(why),
                (_, None) if mark.score.is_some() => leave_out("the assignment is worth no points"),
                (_, None) => leave_out(&format!("it has no score ({})", mark.status.name())),
                (Ok(rows), Some(scaled)) => {
                    for &row in rows {
                        if let Some(why) = form.closed.get(&row) {
                            leave_out(&format!("row {}, {why}", sheet.rows[row].number));
                            continue;
                        }
                        let old = sheet.rows[row].cell(form.column);
                        changed += usize::from(!old.is_empty() && points(old) != Some(scaled));
                        let sign = if form.has_decimal_comma { "," } else { "." };
                        cells[row] = Some(scaled.to_string().replace('.', sign));
                    }
                }
            }
        }
        let absent = is_absent.into_iter().filter(|it| *it).count();
        let mut notes = self.summary(&cells, absent, changed);
        if !left_out.is_empty() {
            notes.push(format!("not entered in the roster:\n{}", left_out.join("\n")));
        }
        Ok(Filled { roster: self, marks: cells, notes })
    }

    /// The score out of the roster's maximum, to the two places that both LMSs show.
    fn scaled(&self, mark: &Mark) -> Option<f64> {
        let share = mark.score.filter(|_| mark.max_score > 0.0)? / mark.max_score;
        let scaled = (share * self.form.maximum * 100.0).round() / 100.0;
        // Moodle skips a grade that is out of range.
        Some(if self.is_moodle { scaled.clamp(0.0, self.form.maximum) } else { scaled } + 0.0)
    }

    fn summary(&self, cells: &[Option<String>], absent: usize, changed: usize) -> Vec<String> {
        let Self { sheet, form, .. } = self;
        let mut notes = vec![format!(
            "{} of {} students have a mark out of {} in {}. Without a submission: {absent}",
            cells.iter().flatten().count(),
            form.students.len(),
            form.maximum,
            quoted(&sheet.headings[form.column]),
        )];
        if changed > 0 {
            let advice = ". If Moodle's preview skips them, allow it to update records that were \
                          modified more recently";
            let advice = if self.is_moodle { advice } else { "" };
            notes.push(format!("marks that replace a different one: {changed}{advice}"));
        }
        let mut kept = sheet.cells(form.column).zip(cells).filter(|(_, new)| new.is_none());
        if self.is_moodle && !form.has_decimal_comma && kept.any(|(old, _)| old.contains(',')) {
            let note = "some earlier marks have a decimal comma. If Moodle's language uses a point, \
                        it drops their fractions: check its preview";
            notes.push(note.into());
        }
        if let Some(legacy) = sheet.legacy.map(Encoding::name) {
            notes.push(match self.is_moodle {
                true => format!(
                    "the roster is not Unicode, and keeps its encoding: choose that in Moodle's \
                     upload form. It looks like {legacy}"
                ),
                false => format!("the roster was read as {legacy}, and is now UTF-8"),
            });
        }
        notes
    }
}

impl Filled<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.roster.sheet.write(out, self.roster.form.column, &self.marks, self.roster.encoding())
    }
}

//! Canvas's gradebook export. Its headings are English in every locale.

use std::collections::HashMap;

use jaild_protocol::text::quoted;

use super::form::{Form, is_id, students};
use super::sheet::{Sheet, folded, points};

const CHOICES_SHOWN: usize = 30;

/// The column of ids, if this is a gradebook.
pub fn id_column(sheet: &Sheet) -> Option<usize> {
    sheet.column("Student").or(sheet.column("LastName")).and(sheet.column("ID"))
}

pub fn form(sheet: &Sheet, id: usize, asked: Option<&str>, title: &str) -> Result<Form, String> {
    let is_in_place =
        |names: &[&str]| names.iter().zip(&sheet.headings).all(|(a, b)| b.contains(a));
    let starts = [&["Student", "ID"][..], &["LastName", "FirstName", "ID"]];
    if !starts.into_iter().any(is_in_place) || sheet.column("Section").is_none() {
        return Err("Canvas imports only a file that starts with the columns Student and ID, and \
                    has Section: export it again"
            .into());
    }
    let (mut possible, mut ids) = (None, Vec::new());
    for (place, row) in sheet.rows.iter().enumerate() {
        match (row.cell(0), row.cell(id)) {
            (_, id) if is_id(id) => ids.push((place, id)),
            (name, _) if folded(name) == "pointspossible" => possible = Some(row),
            // Such as the row that says "Manual Posting".
            ("", "") => {}
            (_, id) => {
                let (row, id) = (row.number, quoted(id));
                return Err(format!("row {row} has {id} for an ID: export it again"));
            }
        }
    }
    let possible = possible.ok_or("it has no row of Points Possible: export it again")?;
    let is_unmarked = |column| ids.iter().all(|it| points(sheet.rows[it.0].cell(column)).is_none());
    let column = column(sheet, asked, title, is_unmarked)?;
    let cell = possible.cell(column);
    let maximum = points(cell).filter(|it| *it > 0.0).ok_or_else(|| {
        format!(
            "{} has {} for Points Possible: give it points in Canvas, and export it again",
            quoted(&sheet.headings[column]),
            quoted(cell)
        )
    })?;
    let closed = |(row, cell): (usize, &str)| match &*cell.to_uppercase() {
        "EX" => Some((row, "excused in Canvas")),
        "N/A" => Some((row, "the assignment is anonymous, or not assigned to them")),
        _ => None,
    };
    Ok(Form {
        column,
        maximum,
        has_decimal_comma: cell.rfind(',') > cell.rfind('.'),
        closed: HashMap::from_iter(sheet.cells(column).enumerate().filter_map(closed)),
        students: students(sheet, ids)?,
    })
}

/// The two parts of an assignment's heading, `Title (ID)`.
fn title_and_id(heading: &str) -> Option<(&str, &str)> {
    let parts = heading.trim().strip_suffix(')')?.rsplit_once('(');
    // A total's heading ends with its grading period, which may be a year.
    let totals = ["Current", "Final", "Override"];
    let is_total = |title: &str| {
        let kinds = ["Score", "Points", "Grade"];
        totals.iter().any(|it| kinds.iter().any(|kind| title.contains(&format!("{it} {kind}"))))
    };
    parts.filter(|(title, id)| is_id(id) && !is_total(title))
}

fn column(
    sheet: &Sheet,
    asked: Option<&str>,
    title: &str,
    is_unmarked: impl Fn(usize) -> bool,
) -> Result<usize, String> {
    let headings = &sheet.headings;
    let all =
        Vec::from_iter((0..headings.len()).filter(|it| title_and_id(&headings[*it]).is_some()));
    let wanted = asked.unwrap_or(title);
    let is_named = |column: &usize| {
        let (title, id) = title_and_id(&headings[*column]).unwrap_or_default();
        [title, &headings[*column]].map(folded).contains(&folded(wanted)) || asked == Some(id)
    };
    let named = Vec::from_iter(all.iter().copied().filter(is_named));
    let (problem, choices) = match (&named[..], &all[..]) {
        ([column], _) => return Ok(*column),
        (_, []) => {
            return Err("it has no assignment: publish one in Canvas, and export it again".into());
        }
        // Marks that are there already may be another assignment's.
        ([], [only]) if asked.is_none() && is_unmarked(*only) => return Ok(*only),
        ([], _) => ("no assignment is", &all),
        _ => ("several assignments are", &named),
    };
    let shown = choices.iter().take(CHOICES_SHOWN).map(|it| quoted(&headings[*it]));
    Err(format!(
        "{problem} called {}: give --column one of {}{}",
        quoted(wanted),
        Vec::from_iter(shown).join(", "),
        if choices.len() > CHOICES_SHOWN { ", ..." } else { "" }
    ))
}

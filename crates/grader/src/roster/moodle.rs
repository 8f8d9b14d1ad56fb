//! Moodle's grading worksheet. Its headings are in the site's language, so columns are also known
//! by their order: the id, the name and other user fields, the status, any group, any marker, the
//! grade, its maximum, and whether it can be changed.

use std::collections::{HashMap, HashSet};

use jaild_protocol::text::quoted;
use unicode_normalization::UnicodeNormalization;

use super::form::{Form, Owners, is_id, students};
use super::sheet::{Row, Sheet, WANTED, folded, points};
use crate::intake::Pending;
use crate::intake::groups::GROUP;

pub fn form(sheet: &Sheet, asked: Option<&str>) -> Result<Form, String> {
    let id = id_column(sheet);
    let ids = Vec::from_iter(sheet.cells(id).map(participant));
    if !ids.iter().any(Option::is_some) {
        return Err(format!("no row starts with an id such as 'Participant 11': {WANTED}"));
    }
    if let Some(row) = ids.iter().position(Option::is_none).map(|row| &sheet.rows[row]) {
        return Err(format!(
            "row {} has {} for an id such as 'Participant 11': correct or remove it",
            row.number,
            quoted(row.cell(id))
        ));
    }
    let english = sheet.column("Grade").zip(sheet.column("Maximum grade"));
    let found = english.or_else(|| grade_column(sheet).map(|column| (column, column + 1)));
    let (column, maximum) = match asked {
        Some(name) => {
            let column = sheet.column(name).ok_or_else(|| {
                let headings = Vec::from_iter(sheet.headings.iter().map(|it| quoted(it)));
                format!("it has no column {}, only {}", quoted(name), headings.join(", "))
            })?;
            (column, english.filter(|it| it.0 == column).map_or(column + 1, |it| it.1))
        }
        None => found.ok_or_else(|| no_grade_column(sheet))?,
    };
    let value = maximum_of(sheet, maximum).map_err(|row| {
        format!(
            "the column after {} must hold one maximum grade above 0, and row {} has {}: download \
             it again, from an assignment whose grade type is Point",
            quoted(&sheet.headings[column]),
            row.number,
            quoted(row.cell(maximum))
        )
    })?;
    let can_change =
        sheet.column("Grade can be changed").into_iter().flat_map(|it| sheet.cells(it));
    let locked = can_change.enumerate().filter(|(_, cell)| *cell == "No");
    Ok(Form {
        column,
        maximum: value,
        // Moodle reads a point in every language, and cuts 7,5 to 7 where that is not the sign. So
        // a comma is written only where Moodle itself wrote one.
        has_decimal_comma: english.is_none()
            && sheet.has_commas
            && sheet.cells(maximum).all(|cell| cell.contains(',')),
        students: students(sheet, ids.into_iter().flatten().enumerate())?,
        closed: locked.map(|(row, _)| (row, "the grade is locked in Moodle")).collect(),
    })
}

fn id_column(sheet: &Sheet) -> usize {
    sheet.column("Identifier").unwrap_or(0)
}

/// The number in `Participant 11`.
fn participant(cell: &str) -> Option<&str> {
    let word = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    Some(&cell[word.len()..]).filter(|id| is_id(id) && word.contains(char::is_alphabetic))
}

/// The points above 0 that every row has in this column, or the first row that has not.
fn maximum_of(sheet: &Sheet, column: usize) -> Result<f64, &Row> {
    let first = sheet.cells(column).next().and_then(points).unwrap_or_default();
    let odd = sheet.rows.iter().find(|row| first == 0.0 || points(row.cell(column)) != Some(first));
    odd.map_or(Ok(first), Err)
}

/// Searches from the right, since user fields may hold numbers too.
fn grade_column(sheet: &Sheet) -> Option<usize> {
    (2..sheet.headings.len()).rfind(|&column| {
        sheet.cells(column).all(|cell| cell.is_empty() || points(cell).is_some())
            && maximum_of(sheet, column + 1).is_ok()
            && sheet.cells(column + 2).all(|cell| cell.contains(char::is_alphabetic))
            && !(column + 2..sheet.headings.len() - 2).any(|it| is_scale(sheet, it))
    })
}

/// In place of the maximum, a scale has its grades on a line each.
fn is_scale(sheet: &Sheet, column: usize) -> bool {
    let first = sheet.cells(column).next().unwrap_or_default();
    first.contains('\n')
        && sheet.cells(column).all(|cell| cell == first)
        && sheet.cells(column + 1).all(|cell| cell.contains(char::is_alphabetic))
}

fn no_grade_column(sheet: &Sheet) -> &'static str {
    if sheet.column("Scale").is_some() || (0..sheet.headings.len()).any(|it| is_scale(sheet, it)) {
        return "the assignment is graded on a scale, which points don't map to: set its grade type \
                to Point, and download it again";
    }
    "it has no column of grades with their maximum beside it: name one with --column"
}

/// Finds each submission's rows. A group's folder looks like a student's, and its id may be some
/// participant's number, so the worksheet decides which they are.
pub fn owners(sheet: &Sheet, form: &Form, class: &mut [Pending]) -> Result<Vec<Owners>, String> {
    let name_column = sheet.column("Full name").unwrap_or(1);
    let Some(column) = group_column(sheet, form, class, name_column) else {
        let owners = Vec::from_iter(class.iter().map(|it| match it.group_name {
            Some(_) => Err("it is a group's, and the roster has no column of groups"),
            None => form.by_id(it),
        }));
        return check_names(sheet, class, &owners, name_column).map(|()| owners);
    };
    let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
    for (row, group) in sheet.cells(column).enumerate().filter(|(_, group)| !group.is_empty()) {
        groups.entry(cleaned(group)).or_default().push(row);
    }
    let group = |row: &usize| sheet.rows[*row].cell(column);
    let owners = |submission: &mut Pending| {
        let names = sheet.spellings(&folder_name(submission));
        let rows = names.iter().find_map(|name| groups.get(&cleaned(name)));
        let is_copy = |it: &Vec<usize>| {
            names
                .iter()
                .any(|name| is_members_copy(sheet, it[0], column, name_column, &cleaned(name)))
        };
        if let Some(member) = form.by_id(submission).ok().filter(|it| rows.is_none() && is_copy(it))
        {
            return Ok(member);
        }
        submission.make_group();
        let rows = rows.ok_or("its group is not in the roster")?;
        let is_one = rows.iter().all(|row| group(row) == group(&rows[0]));
        if is_one { Ok(rows.clone()) } else { Err("several groups have such a name") }
    };
    Ok(class.iter_mut().map(owners).collect())
}

fn group_column(
    sheet: &Sheet,
    form: &Form,
    class: &[Pending],
    name_column: usize,
) -> Option<usize> {
    let names: HashSet<_> = class
        .iter()
        .flat_map(|it| sheet.spellings(&folder_name(it)))
        .map(|it| cleaned(&it))
        .filter(|it| !it.is_empty())
        .collect();
    let people: HashSet<_> = sheet.cells(name_column).map(cleaned).collect();
    // In a language that `GROUP` lacks, the column is known by the names in it.
    let is_headed = |column: &usize| {
        GROUP.contains(&&*folded(&sheet.headings[*column]))
            && sheet.cells(*column).any(|cell| !cell.is_empty())
    };
    // A marker may have a student's name.
    let is_named = |column: &usize| {
        sheet.cells(*column).map(cleaned).any(|it| names.contains(&it) && !people.contains(&it))
    };
    let beside = form.column.saturating_sub(2).max(2)..form.column;
    let anywhere = || sheet.column("Group").filter(is_named);
    beside.clone().find(is_named).or_else(|| beside.clone().find(is_headed)).or_else(anywhere)
}

/// Before Moodle 4.1, each member has a copy under their own id, named `Group A-Ada King`.
fn is_members_copy(sheet: &Sheet, row: usize, group: usize, person: usize, name: &str) -> bool {
    let row = &sheet.rows[row];
    let hidden = row.cell(id_column(sheet)).trim_end_matches(|c: char| c.is_ascii_digit());
    let copy = |person| cleaned(&format!("{}-{person}", row.cell(group)));
    name == copy(row.cell(person)) || name == copy(hidden)
}

/// Refuses ids that agree only by chance: no name in the download is like the one in its row.
fn check_names(
    sheet: &Sheet,
    class: &[Pending],
    owners: &[Owners],
    name_column: usize,
) -> Result<(), String> {
    let words = |text: &str| -> HashSet<String> {
        let text = cleaned(text).to_lowercase();
        let words = text.split(|c: char| !c.is_alphabetic()).filter(|it| it.len() > 1);
        words.map(String::from).collect()
    };
    let pairs = class.iter().zip(owners);
    let pairs = Vec::from_iter(pairs.filter_map(|(it, rows)| Some((it, rows.as_ref().ok()?[0]))));
    let is_alike = |(submission, row): &(&Pending, usize)| {
        let (row, name) = (&sheet.rows[*row], folder_name(submission));
        let known = words(&format!("{} {}", row.cell(id_column(sheet)), row.cell(name_column)));
        sheet
            .spellings(&name)
            .iter()
            .any(|name| *name == cleaned(row.cell(name_column)) || !words(name).is_disjoint(&known))
    };
    // With anonymous submissions, all have one word for a name.
    let is_anonymous =
        class.len() > 1 && class.iter().all(|it| it.student_name == class[0].student_name);
    let has_names = sheet.column("Identifier").is_none() || sheet.column("Full name").is_some();
    match pairs.first() {
        Some((first, row)) if has_names && !is_anonymous && !pairs.iter().any(is_alike) => {
            Err(format!(
                "its names are not the download's, which has {} for {}: use this assignment's \
             worksheet, with any column of groups",
                quoted(&first.name),
                quoted(sheet.rows[*row].cell(name_column))
            ))
        }
        _ => Ok(()),
    }
}

fn folder_name(submission: &Pending) -> String {
    cleaned(submission.group_name.as_ref().or(submission.student_name.as_ref()).map_or("", |it| it))
}

/// What is left of a name once Moodle has escaped it for HTML and made a file name of it.
fn cleaned(name: &str) -> String {
    let name = name.replace('_', " ").replace("amp;", "");
    let kept: String = name.nfc().filter(|c| !"&<>\"`|':\\/".contains(*c)).collect();
    Vec::from_iter(kept.split_whitespace()).join(" ")
}

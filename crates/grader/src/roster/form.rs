//! Where a roster has its students and takes their marks, whichever LMS wrote it.

use std::collections::HashMap;

use jaild_protocol::text::quoted;

use super::sheet::Sheet;
use crate::intake::Pending;

pub struct Form {
    pub column: usize,
    pub maximum: f64,
    pub has_decimal_comma: bool,
    /// The row of each student's id.
    pub students: HashMap<String, usize>,
    /// The rows whose mark must stay, each with the reason.
    pub closed: HashMap<usize, &'static str>,
}

/// The rows that get a submission's mark, or why none does.
pub type Owners = Result<Vec<usize>, &'static str>;

impl Form {
    pub fn by_id(&self, submission: &Pending) -> Owners {
        let id = submission.student_id.as_ref().ok_or("it has no id from an LMS's download")?;
        Ok(vec![*self.students.get(id).ok_or("its id is not in the roster")?])
    }
}

/// Finds each row by its id, and refuses an id that two rows share.
pub fn students<'a>(
    sheet: &Sheet,
    ids: impl IntoIterator<Item = (usize, &'a str)>,
) -> Result<HashMap<String, usize>, String> {
    let mut students = HashMap::new();
    for (row, id) in ids {
        if let Some(first) = students.insert(id.to_owned(), row) {
            let (first, second) = (sheet.rows[first].number, sheet.rows[row].number);
            return Err(format!(
                "rows {first} and {second} both have the id {}: remove one",
                quoted(id)
            ));
        }
    }
    Ok(students)
}

pub fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

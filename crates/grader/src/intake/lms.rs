//! The names that Moodle, Canvas and Blackboard give to the entries of a bulk download.
//!
//! The LMS writes a name's start and the student its end, so each parser takes the first match.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lms {
    Moodle,
    Canvas,
    Blackboard,
}

/// An entry's name, parsed into its student and file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct EntryName<'a> {
    /// Empty if the name does not include the student's.
    pub student: &'a str,
    /// The student's id. Blackboard puts the assignment's title in front of it.
    pub id: &'a str,
    /// A later attempt sorts after an earlier one.
    pub attempt: &'a str,
    /// Of two files with one name, the later has the higher number.
    pub upload: u64,
    pub part: Part,
    /// The file's name as the student uploaded it.
    pub file: &'a str,
}

/// The kind of entry. Of a student's entries, only the last kind in this order is graded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Receipt,
    /// What was typed into the LMS.
    Text,
    #[default]
    Upload,
}

impl Lms {
    /// The least distinctive first.
    pub const ALL: [Self; 3] = [Self::Canvas, Self::Blackboard, Self::Moodle];

    pub fn parse(self, name: &str) -> Option<EntryName<'_>> {
        let parts = match self {
            Self::Moodle => moodle(name),
            Self::Canvas => canvas(name),
            Self::Blackboard => blackboard(name),
        };
        parts.filter(|parts| !parts.student.contains('/') && !parts.id.contains('/'))
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `Full Name_ID_assignsubmission_file`, then `/`, `_/` or `_`, then the file.
fn moodle(name: &str) -> Option<EntryName<'_>> {
    let (owner, rest) = name.split_once("_assignsubmission_")?;
    let (student, id) = owner.rsplit_once('_').filter(|(_, id)| is_number(id))?;
    let (plugin, rest) = rest.split_at(rest.find(['_', '/']).unwrap_or(rest.len()));
    let rest = rest.strip_prefix('_').unwrap_or(rest);
    let part = if plugin == "file" { Part::Upload } else { Part::Text };
    let file = rest.strip_prefix('/').unwrap_or(rest);
    Some(EntryName { student, id, part, file, ..EntryName::default() })
}

/// `lastfirst[_LATE]_ID_ATTACHMENT_file`, or `[LATE_]anon_ID_ATTACHMENT_file`.
fn canvas(name: &str) -> Option<EntryName<'_>> {
    let after_id = |student, id, rest| {
        let parts = EntryName { student, id, ..EntryName::default() };
        if matches!(rest, "text.html" | "link.html") {
            return Some(EntryName { part: Part::Text, file: rest, ..parts });
        }
        let (attachment, file) = str::split_once(rest, '_')?;
        Some(EntryName { file, upload: attachment.parse().ok()?, ..parts })
    };
    if let Some(rest) = name.strip_prefix("LATE_").unwrap_or(name).strip_prefix("anon_") {
        let (id, rest) = rest.split_once('_')?;
        if id != "LATE" {
            return after_id("", id, rest);
        }
    }
    let parts = name.match_indices('_').find_map(|(end, _)| {
        let (id, rest) = name[end + 1..].split_once('_').filter(|(id, _)| is_number(id))?;
        let student = &name[..end];
        let on_time = student.strip_suffix("_LATE").or(student.strip_suffix("_late"));
        after_id(on_time.unwrap_or(student), id, rest)
    })?;
    let is_foreign = |c: char| c.is_ascii_uppercase() || c == ' ' || c == '.';
    (!parts.student.contains(is_foreign)).then_some(parts)
}

/// `Title_USERNAME_attempt_YYYY-MM-DD-hh-mm-ss`, then `_file`, or `.txt` for the receipt.
fn blackboard(name: &str) -> Option<EntryName<'_>> {
    const STAMP: &str = "0000-00-00-00-00-00";
    let fits = |(byte, form): (u8, u8)| byte == form || form == b'0' && byte.is_ascii_digit();
    name.match_indices("_attempt").find_map(|(end, marker)| {
        let after = name[end + marker.len()..].strip_prefix('_')?;
        let (attempt, rest) = after.split_at_checked(STAMP.len())?;
        let (part, file) = match rest {
            _ if !attempt.bytes().zip(STAMP.bytes()).all(fits) => return None,
            ".txt" => (Part::Receipt, rest),
            _ => (Part::Upload, rest.strip_prefix('_')?),
        };
        Some(EntryName { id: &name[..end], attempt, part, file, ..EntryName::default() })
    })
}

/// What Blackboard notes about an attempt.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub student: Option<String>,
    pub username: Option<String>,
    /// Each file's name in the download, and the name that it was uploaded with.
    pub files: Vec<(String, String)>,
}

impl Receipt {
    /// Takes the student from the first line only, since the student's own comments follow it. That
    /// line's label may be in any language.
    pub fn parse(text: &str) -> Self {
        let first = text.lines().next().and_then(|line| line.split_once(':'));
        let who = first.and_then(|(_, who)| who.trim().strip_suffix(')')?.rsplit_once('('));
        let value = |line: &str, label| Some(line.trim().strip_prefix(label)?.trim().to_owned());
        let pair = |(first, second)| {
            Some((value(second, "Filename:")?, value(first, "Original filename:")?))
        };
        Self {
            student: who.map(|(student, _)| student.trim().to_owned()),
            username: who.map(|(_, username)| username.to_owned()),
            files: text.lines().zip(text.lines().skip(1)).filter_map(pair).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// File names that imitate another student's entry.
    const FILE: &str = "[a-z_](_|7_|é|\\.\\./|_LATE_|eve_1_2_|_9_assignsubmission_file_|\
                        _eve_attempt_2030-01-01-00-00-00_){0,4}\\.py";

    fn parsed(lms: Lms, name: &str) -> Option<(&str, &str, &str)> {
        lms.parse(name).map(|parts| (parts.student, parts.id, parts.file))
    }

    #[test]
    fn typed_and_anonymous_entries_have_owners() {
        assert_eq!(parsed(Lms::Canvas, "ada_7_text.html"), Some(("ada", "7", "text.html")));
        assert_eq!(parsed(Lms::Canvas, "LATE_anon_x9Qz_55_a.py"), Some(("", "x9Qz", "a.py")));
        let typed = Lms::Moodle.parse("Ada_7_assignsubmission_onlinetext_/onlinetext.html");
        assert_eq!(typed.unwrap().part, Part::Text);
    }

    proptest! {
        #[test]
        fn no_file_name_changes_the_owner(
            student in "[a-zé]{1,6}[0-9]?",
            id in "[0-9]{1,6}",
            joint in "/|_/|_",
            late in "(_LATE)?",
            file in FILE,
        ) {
            let expected = Some((student.as_str(), id.as_str(), file.as_str()));
            let moodle = format!("{student}_{id}_assignsubmission_file{joint}{file}");
            prop_assert_eq!(parsed(Lms::Moodle, &moodle), expected);
            let canvas = format!("{student}{late}_{id}_31337_{file}");
            prop_assert_eq!(parsed(Lms::Canvas, &canvas), expected);
            let owner = format!("First_attempt_{id}_{student}");
            let blackboard = format!("{owner}_attempt_2026-03-04-10-11-12_{file}");
            prop_assert_eq!(parsed(Lms::Blackboard, &blackboard), Some(("", &*owner, &*file)));
        }

        #[test]
        fn a_claimed_file_is_the_end_of_its_entry(
            name in "(_|1|é|/|-|anon_|LATE_|_attempt_|_assignsubmission_|2026-03-04-10-11-1){0,9}",
        ) {
            for parts in Lms::ALL.iter().filter_map(|lms| lms.parse(&name)) {
                prop_assert!(name.ends_with(parts.file));
            }
        }
    }
}

//! The names that Moodle, Canvas, Blackboard and Brightspace give to the entries of a bulk download.
//!
//! The LMS writes a name's start and the student its end, so each parser takes the first match.

/// The fewest digits in a Canvas id. With fewer, a name is more likely one like `lab_1_2_main.py`.
pub const MIN_CANVAS_ID: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lms {
    Moodle,
    Canvas,
    Blackboard,
    Brightspace,
}

/// An entry's name, parsed into its student and file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct EntryName<'a> {
    /// Empty if the name does not include the student's.
    pub student: &'a str,
    /// The student's id. Blackboard puts the assignment's title in front of it. Empty for Moodle's
    /// default group.
    pub id: &'a str,
    /// A later attempt sorts after an earlier one, if its date could be read.
    pub attempt: (Option<Date>, &'a str),
    pub is_late: bool,
    /// Of two files with one name, the later has the higher number.
    pub upload: u64,
    pub part: Part,
    /// The file's name as the student uploaded it.
    pub file: &'a str,
}

/// The year, month, day, and the time as in 2126.
type Date = [u32; 4];

/// How the months' names start in English, French, Spanish, Portuguese, German and Dutch.
#[rustfmt::skip]
const MONTHS: [&[&str]; 12] = [
    &["jan", "ene"], &["feb", "fév", "fev"], &["mar", "mär", "mrt", "maa"], &["apr", "avr", "abr"],
    &["may", "mai", "mei"], &["jun", "juin"], &["jul", "juil"], &["aug", "aoû", "ago"],
    &["sep", "set"], &["oct", "okt", "out"], &["nov"], &["dec", "déc", "dic", "dez"],
];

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
    pub const ALL: [Self; 4] = [Self::Canvas, Self::Blackboard, Self::Brightspace, Self::Moodle];

    pub fn parse(self, name: &str) -> Option<EntryName<'_>> {
        let parts = match self {
            Self::Moodle => moodle(name),
            Self::Canvas => canvas(name),
            Self::Blackboard => blackboard(name),
            Self::Brightspace => brightspace(name),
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
    // Moodle takes the underscores out of names, and gives the default group no id.
    let group = (!owner.is_empty() && !owner.contains('_')).then_some((owner, ""));
    let (student, id) = owner.rsplit_once('_').filter(|(_, id)| is_number(id)).or(group)?;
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
            let is_late = name.starts_with("LATE_");
            return after_id("", id, rest).map(|parts| EntryName { is_late, ..parts });
        }
    }
    let parts = name.match_indices('_').find_map(|(end, _)| {
        let (id, rest) = name[end + 1..].split_once('_').filter(|(id, _)| is_number(id))?;
        let student = &name[..end];
        // A quiz's upload is `last_firstID_question_QUESTION_ATTACHMENT_file`.
        let quiz = student.strip_suffix("_question").and_then(|who| {
            let name = who.trim_end_matches(|c: char| c.is_ascii_digit());
            (name.len() < who.len()).then(|| who.split_at(name.len()))
        });
        let (student, id) = quiz.unwrap_or((student, id));
        let on_time = student.strip_suffix("_LATE").or(student.strip_suffix("_late"));
        let parts = after_id(on_time.unwrap_or(student), id, rest)?;
        // In `team_1_101_5001_main.py`, the short number belongs to a group's name.
        let is_long = |it: &str| is_number(it) && it.len() >= MIN_CANVAS_ID;
        let mut next = rest.splitn(3, '_');
        let has_ids = next.by_ref().take(2).all(is_long) && next.next().is_some();
        let is_typed = rest
            .split_once('_')
            .is_some_and(|(id, file)| is_long(id) && matches!(file, "text.html" | "link.html"));
        let is_group = !is_long(id) && (has_ids || is_typed);
        (!is_group).then_some(EntryName { is_late: on_time.is_some(), ..parts })
    })?;
    let is_foreign = |c: char| c.is_ascii_uppercase() || c == ' ' || c == '.';
    (!parts.student.contains(is_foreign)).then_some(parts)
}

/// `Title_USERNAME_attempt_YYYY-MM-DD-hh-mm-ss`, then `_file`, or `.txt` for the receipt. The
/// word `attempt` is in the course's language.
fn blackboard(name: &str) -> Option<EntryName<'_>> {
    const STAMP: &str = "0000-00-00-00-00-00";
    let fits = |(byte, form): (u8, u8)| byte == form || form == b'0' && byte.is_ascii_digit();
    name.match_indices('_').find_map(|(end, _)| {
        let (attempt, rest) = name[end + 1..].split_at_checked(STAMP.len())?;
        let (part, file) = match rest {
            _ if !attempt.bytes().zip(STAMP.bytes()).all(fits) => return None,
            ".txt" => (Part::Receipt, rest),
            _ => (Part::Upload, rest.strip_prefix('_')?),
        };
        let (id, word) = name[..end].rsplit_once('_')?;
        let is_word = !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit() || c == '/');
        let parts = EntryName { id, attempt: (None, attempt), part, file, ..EntryName::default() };
        (word == "attempt" || is_word && id.contains('_')).then_some(parts)
    })
}

/// `ID-FOLDER - Full Name - Sep 24, 2026 926 PM`, then `/` or ` - `, then the file.
fn brightspace(name: &str) -> Option<EntryName<'_>> {
    let (ids, rest) = name.split_once(" - ")?;
    let (id, _) = ids.split_once('-').filter(|(id, folder)| is_number(id) && is_number(folder))?;
    rest.match_indices(" - ").find_map(|(end, joint)| {
        let after = &rest[end + joint.len()..];
        let ends = ["/", " - "].into_iter().filter_map(|joint| after.split_once(joint));
        let (when, file) = ends.min_by_key(|(when, _)| when.len()).unwrap_or((after, ""));
        let mut numbers = when.split(|c: char| !c.is_ascii_digit());
        let has_year = numbers.any(|it| it.len() == 4 && it.starts_with("20"));
        let (student, attempt) = (&rest[..end], (date(when), when));
        has_year.then_some(EntryName { student, id, attempt, file, ..EntryName::default() })
    })
}

/// Reads `Sep 24, 2026 926 PM` or `24 septembre 2026 21_26`.
fn date(text: &str) -> Option<Date> {
    let text = text.to_lowercase().replace(". m", "m").replace('.', "");
    let words = || text.split(|c: char| !c.is_alphabetic());
    let is_month =
        |starts: &&[&str]| words().any(|word| starts.iter().any(|it| word.starts_with(it)));
    let month = MONTHS.iter().position(is_month)?;
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
    let (day, year) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
    let time: u32 = numbers.take(2).collect::<String>().parse().ok()?;
    let time = match words().find(|word| matches!(*word, "am" | "pm")) {
        Some(half) => time % 1200 + if half == "pm" { 1200 } else { 0 },
        None => time,
    };
    (day <= 31 && time < 2400).then_some([year, month as u32, day, time])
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
    /// Takes the student from the first line only, since the student's own comments follow it. The
    /// labels may be in any language.
    pub fn parse(text: &str) -> Self {
        let first = text.lines().next().and_then(|line| line.split_once([':', '：']));
        let who = first.and_then(|(_, who)| who.trim().strip_suffix(')')?.rsplit_once('('));
        let value = |line: &str| {
            Some(line.split_once([':', '：'])?.1.trim().to_owned()).filter(|it| !it.is_empty())
        };
        let pair = |(first, second)| Some((value(second)?, value(first)?));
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

    #[test]
    fn canvas_groups_and_quizzes_keep_the_users_id() {
        assert_eq!(parsed(Lms::Canvas, "team_1_101_5001_a.py"), Some(("team_1", "101", "a.py")));
        assert_eq!(
            parsed(Lms::Canvas, "ada_101_5001_2026_a.py"),
            Some(("ada", "101", "2026_a.py"))
        );
        let quiz = parsed(Lms::Canvas, "king_ada101_question_77_5001_a.py");
        assert_eq!(quiz, Some(("king_ada", "101", "a.py")));
    }

    #[test]
    fn dates_sort_by_time() {
        let dates = [
            "Sep 9, 2026 1100 PM",
            "Sep 24, 2026 1205 AM",
            "Sep 24, 2026 926 AM",
            "Sep 24, 2026 1205 PM",
            "24 de septiembre de 2026 1_05 p. m.",
            "24 septembre 2026 2026",
            "Oct 1, 2026 100 AM",
        ];
        assert!(dates.map(|it| date(it).unwrap()).is_sorted_by(|one, next| one < next));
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

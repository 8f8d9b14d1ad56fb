//! The statement of a test file that a failure's report points at.

use std::sync::LazyLock;

use jaild_protocol::text::excerpt;
use jaild_toolchain::source::split_folder;
use regex_lite::Regex;

use super::regex;

const MAX_LINES: usize = 5;
const MAX_WIDTH: usize = 200;

/// Matches a file's name and the number of a line, as stack traces and compilers write them.
static PLACE: LazyLock<Regex> = LazyLock::new(|| regex(r#"([^\s/("']+\.\w+)(?::|", line )(\d+)"#));

/// The statement at the first place in `details` that is in one of `files`, given by name and text.
/// The student's code can write `details`, so all of each file must be safe to show.
pub fn failing_line(details: &str, files: &[(&str, impl AsRef<str>)]) -> Option<String> {
    PLACE.captures_iter(details).find_map(|place| {
        let mut named = files.iter().filter(|(name, _)| split_folder(name).1 == &place[1]);
        let (_, text) = named.next().filter(|_| named.next().is_none())?;
        statement(text.as_ref(), place[2].parse::<usize>().ok()?.checked_sub(1)?)
    })
}

/// The line at `index`, with the neighbours that balance its parentheses.
fn statement(text: &str, index: usize) -> Option<String> {
    let lines = Vec::from_iter(text.lines().take(index.saturating_add(MAX_LINES)));
    let (mut first, mut last) = (index, lines.get(index).map(|_| index)?);
    while last - first + 1 < MAX_LINES {
        let count = |c| lines[first..=last].iter().map(|it| it.matches(c).count()).sum::<usize>();
        match count('(').cmp(&count(')')) {
            std::cmp::Ordering::Greater if last + 1 < lines.len() => last += 1,
            std::cmp::Ordering::Less if first > 0 => first -= 1,
            _ => break,
        }
    }
    let shown =
        lines[first..=last].iter().map(|line| excerpt(&line.trim().replace('\t', " "), MAX_WIDTH));
    Some(Vec::from_iter(shown).join("\n    "))
}

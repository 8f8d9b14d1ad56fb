//! What makes two students' failures the same.

use std::sync::LazyLock;

use jaild_protocol::Verdict;
use regex_lite::Regex;

use crate::engine::harness::regex;
use crate::{CaseMark, GradeVerdict, Mark};

/// Matches what differs between two programs with one mistake: a place in a file, or an address.
static OWN: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"\S+\.\w+(?::\d+)+:?|\S+\.\w+\(\d+,\d+\):?|\S+\.\w+,? line \d+|0x[0-9a-f]{6,}|==\d+==")
});
/// How many bytes of a line are compared.
const WIDTH: usize = 300;

#[derive(Hash)]
pub struct Failure<'a> {
    verdict: &'static str,
    /// The error or the message, on one line.
    pub cause: String,
    /// What else must agree: the digest of a wrong output, or a test's failing line.
    detail: &'a str,
}

impl<'a> Failure<'a> {
    /// None if only the verdict is known, as in a student's view of a hidden case.
    pub fn of_case(case: &'a CaseMark) -> Option<Self> {
        let message = case.message.lines().next().unwrap_or_default();
        let (cause, detail) = match case.verdict {
            GradeVerdict::Accepted | GradeVerdict::Skipped => return None,
            GradeVerdict::Run(Verdict::Exit | Verdict::Signal | Verdict::Compile) => {
                (general(error_line(&case.output).unwrap_or(message)), "")
            }
            GradeVerdict::Run(_) => (general(message), ""),
            _ => match &case.outputs {
                Some(outputs) => (message.into(), &*outputs.digest),
                // Without a message of its own, a harness tells its failure in its output.
                None => (
                    general(message),
                    if case.line.is_empty() { &*case.output } else { &case.line },
                ),
            },
        };
        (!cause.is_empty()).then(|| Self { verdict: case.verdict.name(), cause, detail })
    }

    /// The failure of a submission that ran no case.
    pub fn of_submission(mark: &Mark) -> Option<Self> {
        let cause = general(first_error(&mark.message));
        Some(Self { verdict: mark.verdict?.name(), cause, detail: "" })
    }
}

/// The first error in a compiler's messages, or else their first line.
pub fn first_error(message: &str) -> &str {
    let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
    error_line(rest).unwrap_or(first)
}

/// The line of an error output that names the error.
fn error_line(output: &str) -> Option<&str> {
    let mut lines = output.lines().filter(|line| !line.is_empty() && !line.starts_with(' '));
    if output.contains("  File \"") {
        return lines.next_back();
    }
    let signs =
        ["undefined reference", "error", "Error", "Exception", "panic", "what()", "Assertion"];
    lines.find(|line| signs.iter().any(|sign| line.contains(sign)))
}

fn general(line: &str) -> String {
    let line = &line[..line.char_indices().nth(WIDTH).map_or(line.len(), |(end, _)| end)];
    // The search is slow, and most lines have no place in them.
    let has_place =
        line.split(' ').any(|word| word.trim_end_matches('.').contains(['.', 'x', '=']));
    if has_place { OWN.replace_all(line, "").trim().into() } else { line.trim().into() }
}

//! Signs that a harness ran to its end, since a student's code can leave early with status 0.

use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::excerpt;
use regex_lite::Regex;

use super::{Harness, has_word, regex, stem};
use crate::grade::engine::finding::Finding;
use crate::grade::engine::kept::tail;
use crate::grade::engine::{Case, Solution};
use crate::grade::{CaseMark, GradeVerdict};

/// What each framework prints after a run with no failure. A match stands for as many passed tests
/// as its group says, or for one.
const SUMMARIES: [(&str, &str); 17] = [
    ("unittest", r"^Ran (\d+) tests? in .*\n\s*OK"),
    ("pytest", r"^(?:=+ )?(\d+) passed\b.* in \d"),
    ("doctest", r"^(\d+) passed(?: and 0 failed)?\.$"),
    ("GoogleTest", r"^\[  PASSED  \] (\d+) tests?"),
    ("Catch2", r"^All tests passed \(\d+ assertions? in (\d+) test cases?\)"),
    ("doctest for C++", r"^\[doctest\] test cases: +\d+ \| +(\d+) passed"),
    ("Check", r"^100%: Checks: (\d+)"),
    ("Unity", r"^(\d+) Tests 0 Failures"),
    ("JUnit 4 or PHPUnit", r"^OK \((\d+) tests?[,)]"),
    ("JUnit 5", r"^\[ +(\d+) tests successful"),
    ("Maven", r"Tests run: (\d+), Failures: 0, Errors: 0, Skipped: \d+$"),
    ("cargo test", r"^test result: ok\. (\d+) passed"),
    ("go test", r"PASS\n(?:\n|ok  \t|coverage)"),
    ("node --test", r"^(?:#|ℹ) pass (\d+)"),
    ("Jest or Vitest", r"^ *Tests:? +(?:\d+ skipped, )?(\d+) passed"),
    ("Mocha", r"^ *(\d+) passing"),
    ("Minitest or RSpec", r"^(\d+) (?:runs|tests|examples?)(?:, \d+ assertions)?, 0 failures"),
];
/// Commands that are sure to print one of those.
const RUNNERS: [&str; 4] = ["pytest", "unittest", "JUnitCore", "cargo test"];
/// So is a command that names a file with one of these in it, or the program built from that.
const ENTRY_POINTS: [&str; 7] = [
    "unittest.main(",
    "pytest.main(",
    "gtest/gtest.h",
    "catch2/",
    "catch.hpp",
    "minitest/autorun",
    "node:test",
];
/// With one of these in it, a command may print something else.
const DIVERSIONS: [&str; 12] = [
    ">",
    "|",
    "$(",
    "`",
    "json",
    "format",
    "--co",
    "no:terminal",
    "no-run",
    "-r ",
    "report",
    "list",
];
/// A line with one of these in it may be for the best submissions only.
const OPTIONAL: [&str; 3] = ["bonus", "extra", "optional"];
const LEFT_EARLY: &str = "Do not exit from the code that they test.";

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    SUMMARIES.iter().map(|(_, pattern)| regex(&format!("(?m){pattern}"))).collect()
});
static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*m|\r"));
/// All that pytest prints of a pass under `-qq`.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^[.sxX]+ *\[100%\]$"));
static DIGITS: LazyLock<Regex> = LazyLock::new(|| regex(r"[0-9][0-9.]*"));
static FAREWELL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\b(?:pass\w*|ok|done|succe\w+|finished|complete\w*|correct)\b"));
static OWN_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"#\[test\]|@Test\b|\bdef test|\bfunc Test|\bTEST(?:_F|_CASE)?\(|>>> |/// ```|\b(?:it|test)\(['\x22]",
    )
});

/// What a run must print to count as a pass.
enum Sign {
    /// The summary of a framework, by its place in the table, with so many passed tests.
    Summary(Vec<(usize, u64)>),
    AnySummary,
    Progress,
    /// A harness's own last line, whatever numbers it has.
    Line(String),
}

impl Harness {
    /// The run's own mark, unless that is a pass that ended early.
    pub(super) fn by_summary(
        &self,
        case: &Case,
        found: &Finding,
        reference: Option<(&Solution, &Finding)>,
    ) -> CaseMark {
        let is_claim = case.rests_on_harness() && found.mark.verdict == GradeVerdict::Accepted;
        let sign = is_claim.then(|| self.sign(case, reference)).flatten();
        let Some(lack) = sign.and_then(|sign| sign.lack_in(&plain(&found.printed))) else {
            return found.mark.clone();
        };
        let mark = match found.is_cut {
            true => case.weight.mark(
                GradeVerdict::Run(Verdict::Output),
                "The program printed so much that the tests' summary was cut off.",
            ),
            false => case.weight.mark(GradeVerdict::WrongAnswer, format!("{lack} {LEFT_EARLY}")),
        };
        let CaseMark { wall_ms, cpu_ms, .. } = found.mark;
        CaseMark { output: tail(found.printed.trim().as_bytes()), wall_ms, cpu_ms, ..mark }
    }

    /// Whether status 0 is all that a pass of this case takes.
    pub fn can_be_left_early(&self, case: &Case, reference: Option<(&Solution, &Finding)>) -> bool {
        case.rests_on_harness() && case.junit.is_none() && self.sign(case, reference).is_none()
    }

    fn sign(&self, case: &Case, reference: Option<(&Solution, &Finding)>) -> Option<Sign> {
        let command = case.command.as_deref()?;
        let is_main = |(name, text): (&String, &String)| {
            has_word(command, stem(name)) && ENTRY_POINTS.iter().any(|it| text.contains(it))
        };
        let is_runner =
            RUNNERS.iter().any(|it| has_word(command, it)) || self.texts.iter().any(is_main);
        let Some((solution, own)) = reference else {
            // With `-s` and a quiet setting, pytest prints nothing that could be told from a program's dots.
            let is_diverted = DIVERSIONS.iter().any(|it| command.replace("2>&1", "").contains(it))
                || self.mentions("addopts")
                    && (self.mentions("-s") || self.mentions("no:terminal"))
                || command.contains("-qq") && has_word(command, "-s");
            return (is_runner && !is_diverted && case.exit_code == 0).then_some(Sign::AnySummary);
        };
        // Whatever else was printed is the solution's own.
        if self.texts.is_empty() && !is_runner {
            return None;
        }
        let printed = plain(&own.printed);
        let mut files =
            solution.files.files.iter().filter(|(name, _)| !self.texts.contains_key(*name));
        let brings_tests = files.any(|(_, file)| has_tests(&String::from_utf8_lossy(&file.bytes)));
        let counts = (0..SUMMARIES.len()).map(|kind| (kind, passed(kind, &printed)));
        let counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
        if !counts.is_empty() {
            return Some(if brings_tests { Sign::AnySummary } else { Sign::Summary(counts) });
        }
        if PROGRESS.is_match(&printed) {
            return Some(Sign::Progress);
        }
        // Only a line of the instructor's own will do, and not one that the solution printed.
        let is_instructors = |line: &&str| {
            let longest = DIGITS
                .split(line)
                .map(str::trim)
                .max_by_key(|piece| piece.len())
                .unwrap_or_default();
            let is_optional = OPTIONAL.iter().any(|word| line.to_lowercase().contains(word));
            FAREWELL.is_match(longest) && !is_optional && self.mentions(longest)
        };
        printed.lines().map(str::trim).rfind(is_instructors).map(|line| Sign::Line(line.into()))
    }
}

impl Sign {
    /// What `printed` lacks, in words for the student.
    fn lack_in(&self, printed: &str) -> Option<String> {
        let unfinished = || "The tests did not run to their end.".to_owned();
        match self {
            Self::AnySummary => {
                let has_summary = (0..SUMMARIES.len()).any(|kind| passed(kind, printed) > 0);
                (!has_summary && !PROGRESS.is_match(printed)).then(unfinished)
            }
            Self::Progress => (!PROGRESS.is_match(printed)).then(unfinished),
            Self::Summary(counts) => {
                counts.iter().find_map(|&(kind, wanted)| match passed(kind, printed) {
                    0 => Some(unfinished()),
                    count => {
                        (count < wanted).then(|| format!("Only {count} of {wanted} tests passed."))
                    }
                })
            }
            Self::Line(line) => {
                let is_there =
                    DIGITS.replace_all(printed, "0").contains(&*DIGITS.replace_all(line, "0"));
                (!is_there)
                    .then(|| format!("The tests did not get as far as \"{}\".", excerpt(line, 100)))
            }
        }
    }
}

fn passed(kind: usize, printed: &str) -> u64 {
    let count =
        |found: regex_lite::Captures| found.get(1).map_or(Some(1), |it| it.as_str().parse().ok());
    let ran = PATTERNS[kind].captures_iter(printed).filter_map(count).fold(0, u64::saturating_add);
    // unittest counts a skipped test as run, and the student's code can raise `SkipTest`.
    let skipped = printed.lines().filter(|_| SUMMARIES[kind].0 == "unittest").filter_map(|line| {
        line.strip_prefix("OK (skipped=")?.split([',', ')']).next()?.parse::<u64>().ok()
    });
    skipped.fold(ran, u64::saturating_sub)
}

fn plain(printed: &str) -> String {
    COLOUR.replace_all(printed, "").into_owned()
}

/// Whether a solution's file seems to have tests of its own.
pub fn has_tests(text: &str) -> bool {
    OWN_TESTS.is_match(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(printed: &str) -> u64 {
        (0..SUMMARIES.len()).map(|kind| passed(kind, &plain(printed))).sum()
    }

    #[test]
    fn a_summary_gives_the_number_of_passed_tests() {
        for printed in [
            "Ran 3 tests in 0.001s\n\nOK\n",
            "Ran 5 tests in 0.001s\n\nOK (skipped=2)\n",
            "\x1b[32m===== 3 passed, 1 warning in 0.01s =====\x1b[0m",
            "[  PASSED  ] 3 tests.",
            "All tests passed (9 assertions in 3 test cases)",
            "OK (3 tests)",
            "[         3 tests successful      ]",
            "test result: ok. 1 passed; 0 failed\ntest result: ok. 2 passed; 0 failed",
            "Tests:       3 passed, 3 total",
            "3 runs, 5 assertions, 0 failures, 0 errors",
            "3 examples, 0 failures",
        ] {
            assert_eq!(total(printed), 3, "{printed}");
        }
    }

    #[test]
    fn a_failure_or_no_test_is_no_pass() {
        for printed in [
            "Ran 3 tests in 0.001s\n\nFAILED (failures=1)\n",
            "Ran 0 tests in 0.000s\n\nOK\n",
            "=== 1 failed, 2 passed in 0.01s ===",
            "3 examples, 1 failure",
        ] {
            assert_eq!(total(printed), 0, "{printed}");
        }
    }
}

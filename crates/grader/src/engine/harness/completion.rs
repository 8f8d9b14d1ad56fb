//! Checks that a harness ran to its end, since a student's code can exit early with status 0.

use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::excerpt;
use regex_lite::Regex;

use super::names::{has_word, is_script, names_file, stem};
use super::summary::{self, plain};
use super::{Harness, regex};
use crate::engine::Case;
use crate::engine::output::{SEARCHED, tail};
use crate::engine::result::CaseResult;
use crate::submission::Solution;
use crate::{CaseMark, GradeVerdict};

/// Matches a command that always prints a summary.
static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?m)(?:^|[;&] *)(?:\w+=\S+ +)*py\.?test(?:-3)?(?:\s|$)|-m +(?:pytest|unittest)(?:\s|$)|\.JUnitCore\s|\bcargo test\b",
    )
});
/// A file that contains one of these prints a summary when it runs.
const ENTRY_POINTS: [&str; 7] = [
    "unittest.main()",
    "unittest.main(verbosity",
    "gtest/gtest.h",
    "catch2/",
    "catch.hpp",
    "minitest/autorun",
    "node:test",
];
/// Matches a command whose summary may be redirected or replaced.
static REDIRECTED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"[>|`]|\$\(|no:terminal|\s(?:-r|--co|--collect-only|--no-run|--format|--(?:test-)?reporter|--gtest_list_tests)(?:[\s=]|$)",
    )
});
/// A file that contains one of these may replace the summary too.
const OWN_REPORTERS: [&str; 4] = ["testRunner", "listeners", "no:terminal", "Reporters"];
/// A line that contains one of these may be printed only for the best submissions.
const OPTIONAL: [&str; 3] = ["bonus", "extra", "optional"];
const EARLY_EXIT_HINT: &str = "Do not exit from the code that they test.";

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"-?[0-9][0-9.]*(?:e[-+]?[0-9]+)?"));
static SUCCESS_WORD: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\b(?:pass\w*|ok|done|succe\w+|finished|complete\w*|correct)\b"));
/// Matches a script that checks a program's output, and not only its exit status.
static CHECKS_OUTPUT: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(?:diff|cmp|grep)\b|\$\(|`"));

/// What a run must print to count as a pass.
enum EndMarker {
    /// The number of passed tests for each framework, and the most skipped tests.
    Summary(Vec<(usize, u64)>, u64),
    AnySummary,
    /// The fixed text of the harness's own last line, and how often it must appear.
    Words(String, usize),
}

impl Harness {
    /// The run's own mark, unless the run passed without reaching the end of the harness.
    pub(super) fn by_summary(
        &self,
        case: &Case,
        found: &CaseResult,
        reference: Option<(&Solution, &CaseResult)>,
    ) -> CaseMark {
        let is_claim = case.depends_on_harness() && found.mark.is_accepted();
        let end_marker = is_claim.then(|| self.end_marker(case, reference)).flatten();
        let Some(missing) =
            end_marker.and_then(|end_marker| end_marker.missing_from(&plain(&found.printed)))
        else {
            return found.mark.clone();
        };
        let mark = match found.is_cut {
            true => case.weight.mark(
                GradeVerdict::Run(Verdict::Output),
                "The program printed so much that the tests' summary was cut off.",
            ),
            false => {
                case.weight.mark(GradeVerdict::WrongAnswer, format!("{missing} {EARLY_EXIT_HINT}"))
            }
        };
        let CaseMark { wall_ms, cpu_ms, .. } = found.mark;
        CaseMark { output: tail(found.printed.trim().as_bytes()), wall_ms, cpu_ms, ..mark }
    }

    /// Whether exiting with status 0 is enough to pass this case.
    pub fn can_pass_by_early_exit(
        &self,
        case: &Case,
        reference: Option<(&Solution, &CaseResult)>,
    ) -> bool {
        let is_open = match self.end_marker(case, reference) {
            None => true,
            // A script or a Makefile goes on to its last line after any program that exits with 0.
            Some(EndMarker::Words(words, _)) => {
                let mut printers = self.texts.iter().filter(|(_, text)| text.contains(&words));
                printers.all(|(name, text)| match name.ends_with("akefile") {
                    true => !["diff", "cmp", "grep"].iter().any(|it| has_word(text, it)),
                    false => {
                        is_script(name) && !CHECKS_OUTPUT.is_match(text) && !self.sources_a_script()
                    }
                })
            }
            Some(_) => false,
        };
        case.depends_on_harness() && case.report.is_none() && is_open
    }

    fn end_marker(
        &self,
        case: &Case,
        reference: Option<(&Solution, &CaseResult)>,
    ) -> Option<EndMarker> {
        let command = case.command.as_deref()?;
        let is_main = |(name, text): (&String, &String)| {
            // A script's name must be given whole, and a compiled file is named by its program.
            let is_run = has_word(command, name)
                || has_word(command, &format!("./{}", stem(name))) && names_file(command, name);
            is_run && ENTRY_POINTS.iter().any(|it| text.contains(it))
        };
        let is_runner = RUNNER.is_match(command) || self.texts.iter().any(is_main);
        let Some((solution, own)) = reference else {
            // With `-s` and a quiet setting, pytest prints only dots among the program's own output.
            let is_diverted = REDIRECTED.is_match(&command.replace("2>&1", ""))
                || OWN_REPORTERS.iter().any(|it| self.mentions(it))
                || (self.mentions("addopts") || command.contains("-qq")) && self.mentions("-s");
            return (is_runner && !is_diverted && case.exit_code == 0)
                .then_some(EndMarker::AnySummary);
        };
        // Without files or a runner of the instructor's, all output is the solution's own.
        if self.texts.is_empty() && !is_runner {
            return None;
        }
        let printed = plain(&own.printed);
        match summary::counts(&printed) {
            counts if counts.is_empty() && !summary::has_progress(&printed) => {
                self.final_line(&printed)
            }
            counts if counts.is_empty() || self.own_tests(solution).next().is_some() => {
                Some(EndMarker::AnySummary)
            }
            counts => Some(EndMarker::Summary(counts, summary::skipped(&printed))),
        }
    }

    /// The last success line that the instructor's files print. The solution's lines don't count.
    fn final_line(&self, printed: &str) -> Option<EndMarker> {
        let is_instructors = |line: &&str| {
            let (words, lower) = (fixed(line), line.to_lowercase());
            SUCCESS_WORD.is_match(words)
                && !OPTIONAL.iter().any(|it| lower.contains(it))
                && self.mentions(words)
        };
        let last = printed.lines().rfind(is_instructors)?;
        let is_alike = |line: &&str| NUMBER.replace_all(line, "0") == NUMBER.replace_all(last, "0");
        Some(EndMarker::Words(fixed(last).into(), printed.lines().filter(is_alike).count()))
    }
}

/// The longest part of a line between its numbers.
fn fixed(line: &str) -> &str {
    NUMBER.split(line).map(str::trim).max_by_key(|piece| piece.len()).unwrap_or_default()
}

impl EndMarker {
    /// What `printed` lacks, in words for the student.
    fn missing_from(&self, printed: &str) -> Option<String> {
        let unfinished = || "The tests did not run to their end.".to_owned();
        match self {
            Self::AnySummary => (summary::counts(printed).is_empty()
                && !summary::has_progress(printed))
            .then(unfinished),
            Self::Summary(counts, skipped) => {
                let short = counts.iter().find_map(|&(kind, wanted)| {
                    match summary::passed(kind, printed) {
                        0 => Some(unfinished()),
                        count => (count < wanted)
                            .then(|| format!("Only {count} of {wanted} tests passed.")),
                    }
                });
                short.or_else(|| {
                    (summary::skipped(printed) > *skipped)
                        .then(|| "Some tests were skipped.".into())
                })
            }
            Self::Words(words, times) => {
                // Only the tail of a long output is kept, so earlier lines can't be counted.
                let times = if printed.len() < SEARCHED / 2 { *times } else { 1 };
                let shown = excerpt(words, 100);
                let missing = || format!("The tests did not get as far as their last \"{shown}\".");
                (printed.matches(words).count() < times).then(missing)
            }
        }
    }
}

//! Signs that a harness ran to its end, since a student's code can leave early with status 0.

use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::excerpt;
use regex_lite::Regex;

use super::summary::{self, plain};
use super::{Harness, has_word, is_script, names_file, regex, stem};
use crate::engine::finding::Finding;
use crate::engine::kept::{SEARCHED, tail};
use crate::engine::{Case, Solution};
use crate::{CaseMark, GradeVerdict};

/// A command that is sure to print a summary.
static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?m)(?:^|[;&] *)(?:\w+=\S+ +)*py\.?test(?:-3)?(?:\s|$)|-m +(?:pytest|unittest)(?:\s|$)|\.JUnitCore\s|\bcargo test\b",
    )
});
/// So is one that runs a file with one of these in it.
const ENTRY_POINTS: [&str; 7] = [
    "unittest.main()",
    "unittest.main(verbosity",
    "gtest/gtest.h",
    "catch2/",
    "catch.hpp",
    "minitest/autorun",
    "node:test",
];
/// With one of these, a command may print something else.
static DIVERSION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"[>|`]|\$\(|no:terminal|\s(?:-r|--co|--collect-only|--no-run|--format|--(?:test-)?reporter|--gtest_list_tests)(?:[\s=]|$)",
    )
});
/// So may a file with one of these in it.
const OWN_REPORTERS: [&str; 4] = ["testRunner", "listeners", "no:terminal", "Reporters"];
/// A line with one of these in it may be for the best submissions only.
const OPTIONAL: [&str; 3] = ["bonus", "extra", "optional"];
const LEFT_EARLY: &str = "Do not exit from the code that they test.";

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"-?[0-9][0-9.]*(?:e[-+]?[0-9]+)?"));
static FAREWELL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\b(?:pass\w*|ok|done|succe\w+|finished|complete\w*|correct)\b"));
/// In a script that judges a program by more than its status.
static SCRUTINY: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(?:diff|cmp|grep)\b|\$\(|`"));

/// What a run must print to count as a pass.
enum Sign {
    /// So many passed tests for each framework, and no more skipped ones than this.
    Summary(Vec<(usize, u64)>, u64),
    AnySummary,
    /// The fixed words of a harness's own last line, so many times.
    Words(String, usize),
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
        let is_open = match self.sign(case, reference) {
            None => true,
            // A script or a Makefile goes on to its last line after any program that exits with 0.
            Some(Sign::Words(words, _)) => {
                let mut printers = self.texts.iter().filter(|(_, text)| text.contains(&words));
                printers.all(|(name, text)| {
                    name.ends_with("akefile")
                        && !["diff", "cmp", "grep"].iter().any(|it| has_word(text, it))
                        || is_script(name)
                            && !name.ends_with("akefile")
                            && !SCRUTINY.is_match(text)
                            && !self.sources_a_script()
                })
            }
            Some(_) => false,
        };
        case.rests_on_harness() && case.junit.is_none() && is_open
    }

    fn sign(&self, case: &Case, reference: Option<(&Solution, &Finding)>) -> Option<Sign> {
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
            let is_diverted = DIVERSION.is_match(&command.replace("2>&1", ""))
                || OWN_REPORTERS.iter().any(|it| self.mentions(it))
                || (self.mentions("addopts") || command.contains("-qq")) && self.mentions("-s");
            return (is_runner && !is_diverted && case.exit_code == 0).then_some(Sign::AnySummary);
        };
        // Whatever else was printed is the solution's own.
        if self.texts.is_empty() && !is_runner {
            return None;
        }
        let printed = plain(&own.printed);
        match summary::counts(&printed) {
            counts if counts.is_empty() && !summary::has_progress(&printed) => {
                self.last_words(&printed)
            }
            counts if counts.is_empty() || self.own_tests(solution).next().is_some() => {
                Some(Sign::AnySummary)
            }
            counts => Some(Sign::Summary(counts, summary::skipped(&printed))),
        }
    }

    /// Only a line of the instructor's own will do, and not one that the solution printed.
    fn last_words(&self, printed: &str) -> Option<Sign> {
        let is_instructors = |line: &&str| {
            let (words, lower) = (fixed(line), line.to_lowercase());
            FAREWELL.is_match(words)
                && !OPTIONAL.iter().any(|it| lower.contains(it))
                && self.mentions(words)
        };
        let last = printed.lines().rfind(is_instructors)?;
        let is_alike = |line: &&str| NUMBER.replace_all(line, "0") == NUMBER.replace_all(last, "0");
        Some(Sign::Words(fixed(last).into(), printed.lines().filter(is_alike).count()))
    }
}

/// The longest part of a line between its numbers.
fn fixed(line: &str) -> &str {
    NUMBER.split(line).map(str::trim).max_by_key(|piece| piece.len()).unwrap_or_default()
}

impl Sign {
    /// What `printed` lacks, in words for the student.
    fn lack_in(&self, printed: &str) -> Option<String> {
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
                // Of a long output, the earlier lines are gone.
                let times = if printed.len() < SEARCHED / 2 { *times } else { 1 };
                let lack = || {
                    format!(
                        "The tests did not get as far as their last \"{}\".",
                        excerpt(words, 100)
                    )
                };
                (printed.matches(words).count() < times).then(lack)
            }
        }
    }
}

//! Reads the tests that a case reports: from a framework's run, JUnit XML or `results.json`.

use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::{Outcome, Verdict};
use jaild_toolchain::{Ending, TestResult, TestRun};

use super::Case;
use super::harness::gradescope;
use super::harness::junit::{self, MAX_TESTS, NO_TEST, Status, Test};
use super::output::RunOutput;
use super::pattern::matches_path;
use super::result::{CaseResult, why_missing};
use crate::{CaseMark, GradeVerdict};

/// Starts the message of a case whose report can't be used.
pub const BAD_REPORT: &str = "The tests' report";
/// The name of a report that is printed.
pub const STDOUT: &str = "-";

impl Case {
    pub(super) fn by_junit(
        &self,
        pattern: &str,
        outcome: &Outcome,
        output: &RunOutput,
    ) -> CaseResult {
        let reports = output.files.iter().filter(|(name, _)| matches_path(pattern, name));
        let mut parsed = Vec::from_iter(reports.map(|(_, report)| junit::parse(&report.bytes)));
        let tests = if let Some(name) = output.too_large.first() {
            Err(why_missing(name, output).into())
        } else if parsed.is_empty() {
            Err(why_missing(pattern, output).into())
        } else {
            // Maven also writes a report for a class that has only nested tests.
            parsed.retain(|report| !report.as_ref().is_err_and(|fault| fault == NO_TEST));
            parsed.into_iter().collect::<Result<Vec<_>, _>>().map(|all| all.concat())
        };
        match tests {
            Ok(tests) if tests.is_empty() => self.bad_report(pattern, NO_TEST, outcome),
            Ok(tests) if tests.len() > MAX_TESTS => {
                self.bad_report(pattern, &format!("has more than {MAX_TESTS} tests"), outcome)
            }
            Ok(tests) => self.by_tests(tests),
            Err(fault) => self.bad_report(pattern, &fault, outcome),
        }
    }

    pub(super) fn by_results(
        &self,
        name: &str,
        outcome: &Outcome,
        output: &RunOutput,
    ) -> CaseResult {
        let file = self.job.collect.iter().find_map(|name| output.files.get(name));
        let results = match (name, file, output.too_large.first()) {
            (STDOUT, ..) if outcome.stdout.truncated => Err("is far too large".into()),
            (STDOUT, ..) => gradescope::parse(&output.stdout),
            (_, Some(file), _) => gradescope::parse(&file.bytes),
            (_, _, large) => Err(why_missing(large.map_or(name, |it| it), output).into()),
        };
        match results {
            Ok(results) => {
                let mark = results.total(&self.weight, self.full_score);
                CaseResult { results: Some(results), ..mark.into() }
            }
            Err(fault) => {
                self.bad_report(if name == STDOUT { "stdout" } else { name }, &fault, outcome)
            }
        }
    }

    /// `open` is an earlier run of the files that have no hidden test.
    pub(super) fn by_framework(&self, open: Option<TestRun>, run: TestRun) -> CaseResult {
        let TestRun { tests, mut outcome, printed, mut mistake, .. } = run;
        let mut tests = Vec::from_iter(tests.into_iter().filter_map(test));
        if let Some(open) = open.filter(|_| !tests.is_empty() || outcome.verdict == Verdict::Ok) {
            let shown = open.tests.into_iter().filter_map(test);
            tests.splice(..0, shown.map(|test| Test { is_open: true, ..test }));
            outcome.wall_ms += open.outcome.wall_ms;
            outcome.cpu_ms += open.outcome.cpu_ms;
            outcome.starved_ms += open.outcome.starved_ms;
            mistake = open.mistake.or(mistake);
        }
        let is_unusable = mistake.is_some() && tests.iter().all(Test::has_failed);
        let mut result = match (tests.is_empty(), outcome.verdict) {
            // One sentence, by which a whole class's failure is recognised.
            _ if is_unusable => {
                let cause = mistake.as_deref().filter(|_| !self.is_secret()).unwrap_or("an error");
                let message =
                    format!("{BAD_REPORT} has only {}", one_line(cause).replace(". ", " "));
                self.weight.mark(GradeVerdict::WrongAnswer, message).into()
            }
            (false, _) => self.by_tests(tests),
            (_, Verdict::Ok) => self
                .weight
                .mark(GradeVerdict::WrongAnswer, format!("{BAD_REPORT} {NO_TEST}."))
                .into(),
            (_, verdict) => {
                let mark = self.weight.mark(GradeVerdict::Run(verdict), outcome.message);
                CaseMark { output: printed.clone(), ..mark }.into()
            }
        };
        (result.mark.wall_ms, result.mark.cpu_ms) = (outcome.wall_ms, outcome.cpu_ms);
        let mistake = mistake.as_deref().map(one_line);
        CaseResult { printed, mistake, starved_ms: outcome.starved_ms, ..result }
    }

    fn by_tests(&self, tests: Vec<Test>) -> CaseResult {
        let has_timed_out =
            |test: &&Test| matches!(test.verdict, Some(Verdict::WallTime | Verdict::CpuTime));
        let failed =
            tests.iter().find(has_timed_out).or(tests.iter().find(|test| test.has_failed()));
        let mark = match failed {
            Some(test) => self.weight.mark(test.grade_verdict(), test.to_string()),
            None => self.weight.mark(GradeVerdict::Accepted, ""),
        };
        CaseResult { tests: Some(tests), ..mark.into() }
    }

    fn bad_report(&self, name: &str, fault: &str, outcome: &Outcome) -> CaseResult {
        let fault = format!("{BAD_REPORT} {} {fault}.", quoted(name));
        let (verdict, message) = match outcome.verdict {
            Verdict::Ok => (GradeVerdict::WrongAnswer, fault),
            other => (GradeVerdict::Run(other), format!("{} {fault}", outcome.message)),
        };
        self.weight.mark(verdict, message).into()
    }
}

fn one_line(text: &str) -> String {
    excerpt(&Vec::from_iter(text.split_whitespace()).join(" "), 300)
}

/// None for a test that the instructor has turned off.
fn test(TestResult { file, name, ending, mut details, printed }: TestResult) -> Option<Test> {
    let (status, verdict) = match ending {
        Ending::Disabled => return None,
        Ending::Passed => (Status::Passed, None),
        Ending::Skipped => (Status::Skipped, None),
        Ending::Failed(why) if why.trim().is_empty() => {
            (Status::Failed("The test failed.".into()), None)
        }
        Ending::Failed(why) => (Status::Failed(one_line(&why)), None),
        Ending::Stopped(verdict, why) => (Status::Failed(one_line(&why)), Some(verdict)),
    };
    if !printed.is_empty() {
        details = format!("{}\nPrinted:\n{printed}", details.trim_end());
    }
    Some(Test {
        name: excerpt(&name, 200),
        file: excerpt(&file, 200),
        status,
        verdict,
        details,
        is_open: false,
    })
}

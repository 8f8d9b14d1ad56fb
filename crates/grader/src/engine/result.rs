//! Turns a case's outcome, output and files into a mark.

use jaild_protocol::text::quoted;
use jaild_protocol::{Outcome, Verdict, explain};

use super::harness::gradescope::Results;
use super::harness::junit::Test;
use super::output::{RunOutput, tail};
use super::{Case, ScoreRule};
use crate::marks::Outputs;
use crate::validator::{CheckerError, CheckerVerdict};
use crate::{CaseMark, GradeVerdict};

/// The result of one run, before its cause is verified.
#[derive(Debug, Clone)]
pub struct CaseResult {
    pub mark: CaseMark,
    /// Set if a checker failed. `mark` then assumes that the output caused it.
    pub checker_error: Option<CheckerError>,
    /// The tests of the case's framework or JUnit report.
    pub tests: Option<Vec<Test>>,
    pub results: Option<Results>,
    /// What a framework's runner says is wrong with the tests themselves.
    pub mistake: Option<String>,
    /// The tails of stdout and stderr.
    pub printed: String,
    pub is_cut: bool,
    /// The part of the mark's `wall_ms` that does not count against the limit.
    pub starved_ms: f64,
}

impl From<CaseMark> for CaseResult {
    fn from(mark: CaseMark) -> Self {
        let printed = String::new();
        Self {
            mark,
            checker_error: None,
            tests: None,
            results: None,
            mistake: None,
            printed,
            is_cut: false,
            starved_ms: 0.0,
        }
    }
}

impl CaseResult {
    pub(super) fn has_timed_out(&self) -> bool {
        matches!(self.mark.verdict, GradeVerdict::Run(Verdict::WallTime | Verdict::CpuTime))
    }
}

impl Case {
    /// Whether the case was accepted with full points, and no checker failed.
    pub(super) fn is_full_pass(&self, CaseResult { mark, checker_error, .. }: &CaseResult) -> bool {
        mark.is_accepted()
            && checker_error.is_none()
            && (self.score_rule != ScoreRule::Clamped || mark.score >= mark.max_score)
    }

    /// Whether a `results.json` earns every point, also if it was read before those were known.
    pub(super) fn has_full_score(&self, result: &CaseResult) -> bool {
        result
            .results
            .as_ref()
            .is_some_and(|it| it.total(&self.weight, self.full_score).is_accepted())
    }

    /// The mark of a run that did not end as it should.
    pub(super) fn failure(&self, outcome: &Outcome) -> Option<CaseMark> {
        let (verdict, message) = match (outcome.verdict, outcome.exit_code) {
            (Verdict::Ok | Verdict::Exit, Some(code)) if code == self.exit_code => {
                if self.answer.is_none() || !outcome.stdout.truncated {
                    return None;
                }
                (Verdict::Output, explain::output(outcome.limits.output))
            }
            (Verdict::Ok | Verdict::Exit, Some(code)) if self.exit_code != 0 => {
                let wanted = self.exit_code;
                let message = format!("The program should exit with status {wanted}, not {code}.");
                (Verdict::Exit, message)
            }
            (verdict, _) => (verdict, outcome.message.clone()),
        };
        Some(self.weight.mark(GradeVerdict::Run(verdict), message))
    }

    /// Adds the run's times, and the feedback for a failed case.
    pub(super) fn with_feedback(
        &self,
        mut result: CaseResult,
        outcome: &Outcome,
        output: &RunOutput,
    ) -> CaseResult {
        let mark = &mut result.mark;
        (mark.wall_ms, mark.cpu_ms) = (outcome.wall_ms, outcome.cpu_ms);
        if !mark.is_accepted() && result.results.is_none() {
            mark.score = self.reject_score;
            mark.message.extend(self.hint.iter().map(|hint| format!("\nHint: {}", hint.trim())));
            let shows_stdout = self.answer.is_none() && !output.stdout.is_empty();
            let stdout = if shows_stdout { tail(&output.stdout) + "\n" } else { String::new() };
            mark.output = (stdout + &output.stderr_tail()).trim_end().into();
        }
        if self.command.is_some() || !mark.is_accepted() {
            result.printed = output.printed();
        }
        let is_cut = outcome.stdout.truncated || outcome.stderr.truncated;
        CaseResult { is_cut, starved_ms: outcome.starved_ms, ..result }
    }

    /// `file` is None for stdout.
    pub(super) fn compare(&self, file: Option<&str>, expected: &[u8], got: &[u8]) -> CaseMark {
        let Some((message, difference)) = self.comparison.compare(expected, got) else {
            let accepted = CheckerVerdict { accepted: true, ..CheckerVerdict::default() };
            return self.by_checker(Ok(accepted)).mark;
        };
        let place = file.map(|name| format!("In {}: ", quoted(name))).unwrap_or_default();
        let mark = self.weight.mark(GradeVerdict::WrongAnswer, format!("{place}{message}"));
        let outputs = Outputs {
            file: file.unwrap_or_default().into(),
            ..self.comparison.outputs(expected, got, true)
        };
        CaseMark { difference: Some(difference), outputs: Some(outputs.into()), ..mark }
    }

    pub(super) fn by_checker(&self, checked: Result<CheckerVerdict, CheckerError>) -> CaseResult {
        let mut checker_error = checked.as_ref().err().cloned();
        let checked = checked.unwrap_or_else(CheckerError::into_rejection);
        let mut mark = match (checked.accepted, &*checked.team_message) {
            (true, message) => self.weight.mark(GradeVerdict::Accepted, message),
            (_, "") => {
                self.weight.mark(GradeVerdict::WrongAnswer, "The output is not a right answer.")
            }
            (_, message) => self.weight.mark(GradeVerdict::WrongAnswer, message),
        };
        mark.staff_note.clone_from(&checked.judge_message);
        if checked.accepted {
            let mistake;
            (mark.score, mistake) = self.score(&checked);
            checker_error = mistake.map(|it| CheckerError::of_score(format!("the checker {it}")));
            mark.staff_note
                .extend(checker_error.iter().map(|it| format!(" On this output {}", it.cause)));
        }
        CaseResult { checker_error, ..mark.into() }
    }

    /// The score of an accepted output, and any error in what the checker gave.
    fn score(&self, checked: &CheckerVerdict) -> (f64, Option<String>) {
        let points = self.weight.points;
        let given = |usual: f64| checked.score.unwrap_or(usual * checked.multiplier.unwrap_or(1.0));
        let (score, mistake) = match self.score_rule {
            ScoreRule::Fixed => return (points, None),
            ScoreRule::Clamped => return (given(points).clamp(0.0, points), None),
            ScoreRule::AtMost => {
                let (score, is_within) =
                    (given(points), (0.0..=points + 1e-6).contains(&given(points)));
                let mistake = || format!("gave a score of {score}: keep it from 0 to {points}.");
                (score.clamp(0.0, points), (!is_within).then(mistake))
            }
            ScoreRule::Unbounded(usual) => {
                let mistake =
                    || "wrote no score.txt: write one, or give the group a max_score.".into();
                (given(usual.unwrap_or_default()), checked.score.or(usual).is_none().then(mistake))
            }
        };
        let both = || "wrote both score.txt and score_multiplier.txt: write only one.".into();
        (score, checked.score.and(checked.multiplier).map(|_| both()).or(mistake))
    }
}

pub fn why_missing(name: &str, output: &RunOutput) -> &'static str {
    if output.too_large.contains(name) { "is far too large" } else { "was not written" }
}

//! What a case's run showed: from its end, output and files to a mark.

use jaild_protocol::client::Connection;
use jaild_protocol::text::quoted;
use jaild_protocol::{Outcome, Refusal, Verdict, explain};

use super::harness::junit::{self, Test};
use super::kept::{Kept, tail};
use super::{Case, Checkers, Worth};
use crate::validator::{Breakdown, Ruling};
use crate::{CaseMark, GradeVerdict};

/// Starts the message of a case whose report can't be used.
pub const BAD_REPORT: &str = "The tests' report";

/// What a run showed, before anyone is blamed for it.
#[derive(Debug, Clone)]
pub struct Finding {
    pub mark: CaseMark,
    /// A checker broke down, and `mark` takes that for the output's fault.
    pub breakdown: Option<Breakdown>,
    /// Those of its JUnit report.
    pub tests: Option<Vec<Test>>,
    /// The ends of a command's two streams.
    pub printed: String,
    pub is_cut: bool,
}

impl From<CaseMark> for Finding {
    fn from(mark: CaseMark) -> Self {
        Self { mark, breakdown: None, tests: None, printed: String::new(), is_cut: false }
    }
}

impl Case {
    /// Whether nothing is lost, and nothing in doubt.
    pub(super) fn is_won(&self, Finding { mark, breakdown, .. }: &Finding) -> bool {
        mark.verdict == GradeVerdict::Accepted
            && breakdown.is_none()
            && (self.worth != Worth::Clamped || mark.score >= mark.max_score)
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
                (
                    Verdict::Exit,
                    format!("The program should exit with status {wanted}, not {code}."),
                )
            }
            (verdict, _) => (verdict, outcome.message.clone()),
        };
        Some(self.weight.mark(GradeVerdict::Run(verdict), message))
    }

    /// With the run's times, and what a student who lost it should see.
    pub(super) fn completed(
        &self,
        mut finding: Finding,
        outcome: &Outcome,
        kept: &Kept,
    ) -> Finding {
        let mark = &mut finding.mark;
        (mark.wall_ms, mark.cpu_ms) = (outcome.wall_ms, outcome.cpu_ms);
        if mark.verdict != GradeVerdict::Accepted {
            mark.score = self.reject_score;
            mark.message.extend(self.hint.iter().map(|hint| format!("\nHint: {}", hint.trim())));
            let shows_stdout = self.answer.is_none() && !kept.stdout.is_empty();
            let stdout = if shows_stdout { tail(&kept.stdout) + "\n" } else { String::new() };
            mark.output = (stdout + &kept.stderr_tail()).trim_end().into();
        }
        if self.command.is_some() || mark.verdict != GradeVerdict::Accepted {
            finding.printed = kept.printed();
        }
        Finding { is_cut: outcome.stdout.truncated || outcome.stderr.truncated, ..finding }
    }

    pub(super) fn by_output(
        &self,
        kept: &Kept,
        checkers: &Checkers,
        connection: &mut Connection,
    ) -> Result<Finding, Refusal> {
        let finding = match self.question() {
            Some(question) if !checkers.is_empty() => {
                self.by_ruling(checkers.rule(&question, &kept.stdout, connection)?)
            }
            Some(question) => self.compare("", &question.answer.read()?, &kept.stdout).into(),
            None => self.weight.mark(GradeVerdict::Accepted, "").into(),
        };
        let mut files =
            self.output_files.iter().map(|(name, expected)| match kept.files.get(name) {
                Some(file) => {
                    self.compare(&format!("In {}: ", quoted(name)), expected, &file.bytes)
                }
                None => {
                    let message = format!("The file {} {}.", quoted(name), absence(name, kept));
                    self.weight.mark(GradeVerdict::WrongAnswer, message)
                }
            });
        let is_failed = |mark: &CaseMark| mark.verdict != GradeVerdict::Accepted;
        Ok(files.find(is_failed).filter(|_| !is_failed(&finding.mark)).map_or(finding, Into::into))
    }

    fn compare(&self, place: &str, expected: &[u8], got: &[u8]) -> CaseMark {
        let Some((message, difference)) = self.comparison.compare(expected, got) else {
            return self.by_ruling(Ok(Ruling { accepted: true, ..Ruling::default() })).mark;
        };
        let mark = self.weight.mark(GradeVerdict::WrongAnswer, format!("{place}{message}"));
        CaseMark { difference: Some(difference), ..mark }
    }

    pub(super) fn by_ruling(&self, ruling: Result<Ruling, Breakdown>) -> Finding {
        let mut breakdown = ruling.as_ref().err().cloned();
        let ruling = ruling.unwrap_or_else(Breakdown::into_rejection);
        let mut mark = match (ruling.accepted, &*ruling.team_message) {
            (true, said) => self.weight.mark(GradeVerdict::Accepted, said),
            (_, "") => {
                self.weight.mark(GradeVerdict::WrongAnswer, "The output is not a right answer.")
            }
            (_, said) => self.weight.mark(GradeVerdict::WrongAnswer, said),
        };
        mark.staff_note.clone_from(&ruling.judge_message);
        if ruling.accepted {
            let mistake;
            (mark.score, mistake) = self.score(&ruling);
            breakdown = mistake.map(|it| Breakdown::of_score(format!("the checker {it}")));
            mark.staff_note
                .extend(breakdown.iter().map(|it| format!(" On this output {}", it.cause)));
        }
        Finding { breakdown, ..mark.into() }
    }

    /// That of an accepted output, and any mistake in the checker's score.
    fn score(&self, ruling: &Ruling) -> (f64, Option<String>) {
        let points = self.weight.points;
        let given = |usual: f64| ruling.score.unwrap_or(usual * ruling.multiplier.unwrap_or(1.0));
        let (score, mistake) = match self.worth {
            Worth::Fixed => return (points, None),
            Worth::Clamped => return (given(points).clamp(0.0, points), None),
            Worth::AtMost => {
                let (score, is_within) =
                    (given(points), (0.0..=points + 1e-6).contains(&given(points)));
                let mistake = || format!("gave a score of {score}: keep it from 0 to {points}.");
                (score.clamp(0.0, points), (!is_within).then(mistake))
            }
            Worth::Unbounded(usual) => {
                let mistake =
                    || "wrote no score.txt: write one, or give the group a max_score.".into();
                (given(usual.unwrap_or_default()), ruling.score.or(usual).is_none().then(mistake))
            }
        };
        let both = || "wrote both score.txt and score_multiplier.txt: write only one.".into();
        (score, ruling.score.and(ruling.multiplier).map(|_| both()).or(mistake))
    }

    pub(super) fn by_report(&self, name: &str, outcome: &Outcome, kept: &Kept) -> Finding {
        let report = kept.files.get(name).ok_or_else(|| absence(name, kept).to_owned());
        let (verdict, message) = match report.and_then(|report| junit::parse(&report.bytes)) {
            Ok(tests) => {
                let mark = match tests.iter().find(|test| test.has_failed()) {
                    Some(test) => self.weight.mark(GradeVerdict::WrongAnswer, test.to_string()),
                    None => self.weight.mark(GradeVerdict::Accepted, ""),
                };
                return Finding { tests: Some(tests), ..mark.into() };
            }
            Err(fault) => {
                let fault = format!("{BAD_REPORT} {} {fault}.", quoted(name));
                match outcome.verdict {
                    Verdict::Ok => (GradeVerdict::WrongAnswer, fault),
                    other => (GradeVerdict::Run(other), format!("{} {fault}", outcome.message)),
                }
            }
        };
        self.weight.mark(verdict, message).into()
    }
}

fn absence(name: &str, kept: &Kept) -> &'static str {
    if kept.too_large.contains(name) { "is far too large" } else { "was not written" }
}

//! One case: its run in a fresh jail, and what that shows.

use std::collections::BTreeMap;
use std::sync::Arc;

use jaild_protocol::client::{Connection, Files, Input, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{Job, Outcome, Refusal, Verdict, explain};

use super::harness::junit::{self, Test};
use super::kept::{Kept, tail};
use super::recipe::Prepared;
use super::{Checkers, blame, not_cancelled, started};
use crate::grade::validator::{Breakdown, Data, Question, Ruling, open};
use crate::grade::{CaseMark, Comparison, GradeVerdict, Host};

/// The command that stands for an empty program.
const NOTHING: [&str; 3] = ["sh", "-c", ":"];
const MAX_REPORT: u64 = 8 * MIB;

#[derive(Debug)]
pub struct Case {
    pub weight: Weight,
    pub worth: Worth,
    pub reject_score: f64,
    /// For a student who fails it.
    pub hint: Option<String>,
    /// Without a command, its `argv` holds only the program's arguments.
    pub job: Job,
    pub command: Option<String>,
    pub files: Files,
    pub input: Data,
    pub answer: Option<Data>,
    pub output_files: BTreeMap<String, Arc<[u8]>>,
    pub junit: Option<String>,
    pub exit_code: u8,
    /// For output that no checker judges.
    pub comparison: Comparison,
    pub checker_args: Vec<String>,
}

/// A case's place in the marking.
#[derive(Debug, Clone)]
pub struct Weight {
    pub name: String,
    pub points: f64,
    pub hidden: bool,
    pub group: Option<Group>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub name: String,
    pub is_all_or_nothing: bool,
    pub stops_at_failure: bool,
}

/// What an accepted case scores.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Worth {
    /// Its points, whatever the checker says.
    Fixed,
    /// What the checker gives, cut to fit its points. A reference solution earns them all.
    Clamped,
    /// Its points, unless the checker gives less. To give more is the checker's mistake.
    AtMost,
    /// What the checker gives, or else this, if any.
    Unbounded(Option<f64>),
}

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

impl Weight {
    pub fn mark(&self, verdict: GradeVerdict, message: impl Into<String>) -> CaseMark {
        let mut mark = CaseMark::new(&self.name, self.points, verdict, message);
        (mark.hidden, mark.group) = (self.hidden, self.group.as_ref().map(|it| it.name.clone()));
        mark
    }
}

impl From<CaseMark> for Finding {
    fn from(mark: CaseMark) -> Self {
        Self { mark, breakdown: None, tests: None, printed: String::new(), is_cut: false }
    }
}

impl Case {
    /// With the defaults of all that a loader need not set.
    pub fn new(weight: Weight, job: Job, input: Data, answer: Option<Data>) -> Self {
        Self {
            weight,
            worth: Worth::Clamped,
            reject_score: 0.0,
            hint: None,
            job,
            command: None,
            files: Files::default(),
            input,
            answer,
            output_files: BTreeMap::new(),
            junit: None,
            exit_code: 0,
            comparison: Comparison::default(),
            checker_args: Vec::new(),
        }
    }

    /// None where it has no bound.
    pub fn max_score(&self) -> Option<f64> {
        (!matches!(self.worth, Worth::Unbounded(_))).then_some(self.weight.points)
    }

    /// Whether only the word of a command that shares the student's jail decides it.
    pub fn rests_on_harness(&self) -> bool {
        self.junit.is_some()
            || self.command.is_some() && self.answer.is_none() && self.output_files.is_empty()
    }

    /// Whether nothing is lost, and nothing in doubt.
    pub(super) fn is_won(&self, Finding { mark, breakdown, .. }: &Finding) -> bool {
        mark.verdict == GradeVerdict::Accepted
            && breakdown.is_none()
            && (self.worth != Worth::Clamped || mark.score >= mark.max_score)
    }

    pub(super) fn question(&self) -> Option<Question<'_>> {
        let answer = self.answer.as_ref()?;
        Some(Question { input: &self.input, answer, arguments: &self.checker_args })
    }

    pub(super) fn find(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        host: &mut Host,
    ) -> Result<Finding, Refusal> {
        if checkers.is_interactive {
            return self.interact(prepared, checkers, host);
        }
        let connection = host.connection();
        let (outcome, kept) = match self.run(prepared, connection) {
            Ok(run) => run,
            Err(refusal) => {
                let message =
                    blame(refusal, || self.run(&prepared.emptied(), connection).map(drop))?;
                return Ok(self.weight.mark(GradeVerdict::Invalid, message).into());
            }
        };
        let has_exited = matches!(outcome.verdict, Verdict::Ok | Verdict::Exit);
        let finding = match (&self.junit, self.failure(&outcome)) {
            (Some(report), _) if has_exited => self.by_report(report, &outcome, &kept),
            (_, Some(failure)) => failure.into(),
            _ => self.by_output(&kept, checkers, connection)?,
        };
        Ok(self.completed(finding, &outcome, &kept))
    }

    fn run(
        &self,
        prepared: &Prepared,
        connection: &mut Connection,
    ) -> Result<(Outcome, Kept), Refusal> {
        let (file, mut request) = (self.input.path().map(open).transpose()?, self.request());
        request.input = match (&file, &self.input) {
            (Some(file), _) => Input::File(file),
            (_, Data::Memory(bytes)) => Input::SeekableBytes(bytes),
            _ => request.input,
        };
        self.start(prepared, request, connection)
    }

    /// Its job, as yet with no program and no input.
    pub(super) fn request<'a>(&self) -> Request<'a> {
        Request { files: self.files.clone(), ..Request::new(self.job.clone()) }
    }

    pub(super) fn start(
        &self,
        prepared: &Prepared,
        mut request: Request,
        connection: &mut Connection,
    ) -> Result<(Outcome, Kept), Refusal> {
        let sizes = self.output_files.values().map(|bytes| room_for(bytes.len() as u64));
        let mut kept = Kept::new(sizes.chain(self.junit.as_ref().map(|_| MAX_REPORT)).sum());
        let mut outcome = match (&self.command, &prepared.program) {
            (None, Some(program)) => program.run(connection, &request, &mut kept)?,
            (command, _) => {
                prepared.populate(&mut request, self)?;
                if command.is_none() {
                    request.job.argv.splice(..0, NOTHING.map(String::from));
                }
                connection.run(&request, &mut kept)?
            }
        };
        // The CPU limit comes before any other failure, even if the program ended by itself.
        let limit = outcome.limits.cpu_ms;
        let has_ended = matches!(outcome.verdict, Verdict::Ok | Verdict::Exit | Verdict::Signal);
        if has_ended && outcome.cpu_ms > limit as f64 {
            (outcome.verdict, outcome.message) = (Verdict::CpuTime, explain::cpu_time(limit));
        }
        let outcome = match (&self.command, request.cancel) {
            (Some(_), _) => started(outcome)?,
            (_, Some(cancel)) if cancel.is_cancelled() => outcome,
            _ => not_cancelled(outcome)?,
        };
        Ok((outcome, kept))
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

    fn by_output(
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

    fn by_report(&self, name: &str, outcome: &Outcome, kept: &Kept) -> Finding {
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
                let fault = format!("The tests' report {} {fault}.", quoted(name));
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

/// What a right answer may take up, with its forgiven whitespace and longer numbers.
pub fn room_for(expected: u64) -> u64 {
    (expected * 3 + 64 * KIB).next_multiple_of(MIB)
}

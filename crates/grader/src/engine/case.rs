//! One case, and its run in a fresh jail.

use std::collections::BTreeMap;
use std::sync::Arc;

use jaild_protocol::client::{Connection, Files, Input, Request};
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{Job, Outcome, Refusal, Verdict, explain};

use super::finding::Finding;
use super::kept::Kept;
use super::recipe::Prepared;
use super::{Checkers, blame, not_cancelled, started};
use crate::validator::{Data, Question, open};
use crate::{CaseMark, Comparison, GradeVerdict, Host};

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

impl Weight {
    pub fn mark(&self, verdict: GradeVerdict, message: impl Into<String>) -> CaseMark {
        let mut mark = CaseMark::new(&self.name, self.points, verdict, message);
        (mark.hidden, mark.group) = (self.hidden, self.group.as_ref().map(|it| it.name.clone()));
        mark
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
        let mut run = self.run(prepared, connection);
        // No limit was hit, so the kill may have come from the host, as from earlyoom.
        let is_killed = |(it, _): &(Outcome, Kept)| {
            it.verdict == Verdict::Signal && it.signal.as_deref() == Some("SIGKILL")
        };
        if run.as_ref().is_ok_and(is_killed) {
            run = self.run(prepared, connection);
        }
        let (outcome, kept) = match run {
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
            (None, Some(program)) => {
                if self.weight.hidden {
                    let own = std::mem::replace(&mut request.files, prepared.secrets.clone());
                    request.files.extend(&own)?;
                }
                program.run(connection, &request, &mut kept)?
            }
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
}

/// What a right answer may take up, with its forgiven whitespace and longer numbers.
pub fn room_for(expected: u64) -> u64 {
    (expected * 3 + 64 * KIB).next_multiple_of(MIB)
}

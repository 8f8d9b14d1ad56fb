//! Runs one case, and judges its output.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use jaild_protocol::client::{Connection, Host, Input, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Outcome, Refusal, RefusalKind, Verdict};

use super::output::RunOutput;
use super::prepared::Prepared;
use super::result::{CaseResult, why_missing};
use super::{Case, Checkers, Report};
use crate::compare::unmarked_outputs;
use crate::files::unreadable;
use crate::marks::Outputs;
use crate::outcome::blame;
use crate::validator::CaseData;
use crate::{CaseMark, GradeVerdict};

impl Case {
    /// A run with links to the large files counts only if it passes.
    pub(super) fn evaluate(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        host: &mut Host,
    ) -> Result<CaseResult, Refusal> {
        let Some(links) = self.links.as_ref().filter(|_| !prepared.needs_copies.load(Relaxed))
        else {
            return self.evaluate_once(prepared, checkers, host);
        };
        let mut linked = self.clone();
        linked.files.extend(links)?;
        let passes = |it: &CaseResult| self.is_full_pass(it) || self.has_full_score(it);
        let runs_nothing = self.runs_program() && prepared.program.is_none();
        match linked.evaluate_once(prepared, checkers, host) {
            Ok(found) if passes(&found) || runs_nothing => return Ok(found),
            Err(refusal) if refusal.kind != RefusalKind::Request => return Err(refusal),
            _ => {}
        }
        let found = self.evaluate_once(prepared, checkers, host)?;
        prepared.needs_copies.fetch_or(passes(&found) || found.has_timed_out(), Relaxed);
        Ok(found)
    }

    fn evaluate_once(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        host: &mut Host,
    ) -> Result<CaseResult, Refusal> {
        if checkers.is_interactive {
            return self.interact(prepared, checkers, host);
        }
        let connection = host.connection();
        if self.framework().is_some() {
            return self.evaluate_framework(prepared, connection);
        }
        if self.ignores_prompts {
            return self.evaluate_without_prompts(prepared, checkers, connection);
        }
        match self.run_fairly(prepared, connection)? {
            Ok((outcome, output)) => self.judge(&outcome, &output, checkers, connection),
            Err(message) => Ok(self.weight.mark(GradeVerdict::Invalid, message).into()),
        }
    }

    fn evaluate_framework(
        &self,
        prepared: &Prepared,
        connection: &mut Connection,
    ) -> Result<CaseResult, Refusal> {
        let tests = match &prepared.tests[&self.weight.name] {
            Ok(tests) => tests,
            Err(zero) => return Ok(self.weight.mark(zero.verdict, &zero.message).into()),
        };
        let input = self.input.read()?;
        let request = Request { input: Input::SeekableBytes(&input), ..self.request() };
        let mut run = || {
            let open = tests.open_part.as_ref().map(|part| part.run(connection, &request, &[]));
            let open = open.transpose()?;
            let rest =
                tests.all.run(connection, &request, open.as_ref().map_or(&[], |it| &it.tests))?;
            Ok(self.by_framework(open, rest))
        };
        match run() {
            Ok(result) => Ok(result),
            Err(refusal) => {
                let message = blame(refusal, || tests.all.verify(connection, &request))?;
                Ok(self.weight.mark(GradeVerdict::Invalid, message).into())
            }
        }
    }

    /// The inner error says why the submission's files can't be run.
    pub(super) fn run_fairly(
        &self,
        prepared: &Prepared,
        connection: &mut Connection,
    ) -> Result<Result<(Outcome, RunOutput), String>, Refusal> {
        let mut run = self.run(prepared, connection);
        // Retry a SIGKILL once: no limit was hit, so it may have come from the host, as from
        // earlyoom.
        let is_killed = |(it, _): &(Outcome, RunOutput)| {
            it.verdict == Verdict::Signal && it.signal.as_deref() == Some("SIGKILL")
        };
        if run.as_ref().is_ok_and(is_killed) {
            run = self.run(prepared, connection);
        }
        match run {
            Ok(run) => Ok(Ok(run)),
            Err(refusal) => {
                blame(refusal, || self.run(&prepared.emptied(), connection).map(drop)).map(Err)
            }
        }
    }

    pub(super) fn judge(
        &self,
        outcome: &Outcome,
        output: &RunOutput,
        checkers: &Checkers,
        connection: &mut Connection,
    ) -> Result<CaseResult, Refusal> {
        let has_exited = matches!(outcome.verdict, Verdict::Ok | Verdict::Exit);
        let mut result = match (&self.report, self.failure(outcome)) {
            (Some(Report::JUnit(name)), _) if has_exited => self.by_junit(name, outcome, output),
            (Some(Report::Results(name)), _) if has_exited => {
                self.by_results(name, outcome, output)
            }
            (_, Some(failure)) => failure.into(),
            _ => self.by_output(output, checkers, connection)?,
        };
        let mark = &mut result.mark;
        let lacks_outputs = !mark.is_accepted() && mark.outputs.is_none() && self.report.is_none();
        if let Some(answer) = self.answer.as_ref().filter(|_| lacks_outputs) {
            let (answer, has_checker) = (answer.read()?, !checkers.of(self).is_empty());
            let has_finished = !matches!(mark.verdict, GradeVerdict::Run(_));
            let outputs = match has_checker {
                true => unmarked_outputs(&answer, &output.stdout, has_finished),
                false => self.comparison.outputs(&answer, &output.stdout, has_finished),
            };
            mark.outputs = Some(Outputs { has_checker, ..outputs }.into());
        }
        Ok(self.with_feedback(result, outcome, output))
    }

    fn run(
        &self,
        prepared: &Prepared,
        connection: &mut Connection,
    ) -> Result<(Outcome, RunOutput), Refusal> {
        let file;
        let input = match &self.input {
            CaseData::Memory(bytes) => Input::SeekableBytes(bytes),
            CaseData::Disk(path) => {
                file = File::open(path).map_err(unreadable(path))?;
                Input::File(&file)
            }
        };
        prepared.run(self, Request { input, ..self.request() }, connection)
    }

    fn by_output(
        &self,
        output: &RunOutput,
        checkers: &Checkers,
        connection: &mut Connection,
    ) -> Result<CaseResult, Refusal> {
        let result = match self.checker_input() {
            Some(checker_input) if !checkers.of(self).is_empty() => {
                self.by_checker(checkers.check(self, &checker_input, &output.stdout, connection)?)
            }
            Some(checker_input) => {
                self.compare(None, &checker_input.answer.read()?, &output.stdout).into()
            }
            None => self.weight.mark(GradeVerdict::Accepted, "").into(),
        };
        for (name, expected) in self.output_files.iter().filter(|_| result.mark.is_accepted()) {
            let expected = &expected.read()?;
            let mark = match output.files.get(name) {
                Some(file) => self.compare(Some(name), expected, &file.bytes),
                None => {
                    let message =
                        format!("The file {} {}.", quoted(name), why_missing(name, output));
                    let outputs =
                        Outputs { file: name.clone(), ..unmarked_outputs(expected, b"", true) };
                    let outputs = (!output.too_large.contains(name)).then(|| outputs.into());
                    CaseMark { outputs, ..self.weight.mark(GradeVerdict::WrongAnswer, message) }
                }
            };
            if !mark.is_accepted() {
                return Ok(mark.into());
            }
        }
        Ok(result)
    }
}

//! An interactive case: the program and the checker as a pair, each reading the other's output.

use jaild_protocol::client::{Cancel, Captured, Connection, Host};
use jaild_protocol::{Limit, Outcome, Refusal, Verdict};

use super::output::RunOutput;
use super::prepared::Prepared;
use super::result::CaseResult;
use super::{Case, Checkers};
use crate::GradeVerdict;
use crate::outcome::{blame, not_cancelled};
use crate::validator::CheckerInput;

impl Case {
    /// A rejection that comes before the program's end stands, whatever the program does next.
    /// Otherwise the program's own failure comes first, and then the checker's verdict.
    pub(super) fn interact(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        host: &mut Host,
    ) -> Result<CaseResult, Refusal> {
        let wall = self.job.limits.get(Limit::Wall).unwrap_or_default();
        let runs = self.pair(prepared, checkers, wall, host);
        let ((mut outcome, mut output), mut checker_run) = match runs {
            Ok(runs) => runs,
            Err(refusal) => {
                let control = || self.pair(&prepared.emptied(), checkers, wall, host).map(drop);
                let message = blame(refusal, control)?;
                return Ok(self.weight.mark(GradeVerdict::Invalid, message).into());
            }
        };
        // Run again with more time if a slow checker kept the program waiting.
        let was_kept_waiting = outcome.verdict == Verdict::WallTime
            && outcome.ended_first == Some(true)
            && checker_run.outcome.cpu_ms > wall as f64 / 4.0
            && !matches!(checker_run.outcome.verdict, Verdict::WallTime | Verdict::CpuTime);
        if was_kept_waiting {
            let wall = checkers.extended_limit(Limit::Wall, wall);
            ((outcome, output), checker_run) = self.pair(prepared, checkers, wall, host)?;
        }
        let mut result = self.by_checker(checkers.interactor().verdict(&checker_run));
        let failure_counts = result.mark.is_accepted() || outcome.ended_first == Some(true);
        if let Some(mut failure) = self.failure(&outcome).filter(|_| failure_counts) {
            failure.staff_note = result.mark.staff_note;
            result.mark = failure;
        }
        Ok(self.with_feedback(result, &outcome, &output))
    }

    /// The program's run and the checker's.
    fn pair(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        wall: u64,
        host: &mut Host,
    ) -> Result<((Outcome, RunOutput), Captured), Refusal> {
        let (cancel, checker) = (Cancel::new()?, checkers.interactor());
        let program = |connection: &mut Connection, pair: &str| {
            let mut request = self.request();
            request.job.limits.set(Limit::Wall, wall);
            (request.job.pair, request.cancel) = (Some(pair.into()), Some(&cancel));
            prepared.run(self, request, connection)
        };
        let judge = |connection: &mut Connection, pair: &str| {
            let answer = self.answer.as_ref().unwrap_or(&self.input);
            let checker_input =
                CheckerInput { input: &self.input, answer, arguments: &self.checker_args };
            let mut request = checker.request(&checker_input)?;
            // The checker's limits must outlast the program's, however long it is kept waiting.
            for limit in [Limit::Wall, Limit::Cpu] {
                request.job.limits.set(limit, checkers.extended_limit(limit, wall));
            }
            (request.job.pair, request.cancel) = (Some(pair.into()), Some(&cancel));
            let run = checker.run(connection, &request)?;
            let is_accepted = checker.verdict(&run).is_ok_and(|checked| checked.accepted);
            if !is_accepted && run.outcome.ended_first == Some(true) {
                cancel.cancel();
            }
            Ok(run)
        };
        let (run, checker_run) = host.pair(program, judge, || cancel.cancel())?;
        Ok((run, Captured { outcome: not_cancelled(checker_run.outcome)?, ..checker_run }))
    }
}

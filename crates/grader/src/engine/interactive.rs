//! An interactive case: the program and the checker as a pair, each reading the other's output.

use jaild_protocol::client::{Cancel, Captured, Connection};
use jaild_protocol::{Limit, Outcome, Refusal, Verdict};

use super::finding::Finding;
use super::kept::Kept;
use super::recipe::Prepared;
use super::{Case, Checkers, blame};
use crate::validator::{Question, ensure_not_cancelled};
use crate::{GradeVerdict, Host};

impl Case {
    /// A rejection that comes before the program's end stands, whatever the program does next.
    /// Otherwise the program's own failure comes first, and then the checker's ruling.
    pub(super) fn interact(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        host: &mut Host,
    ) -> Result<Finding, Refusal> {
        let wall = self.job.limits.get(Limit::Wall).unwrap_or_default();
        let ((mut outcome, mut kept), mut judged) = match self.pair(prepared, checkers, wall, host)
        {
            Ok(runs) => runs,
            Err(refusal) => {
                let control = || self.pair(&prepared.emptied(), checkers, wall, host).map(drop);
                return Ok(self
                    .weight
                    .mark(GradeVerdict::Invalid, blame(refusal, control)?)
                    .into());
            }
        };
        // Time that a slow checker took is not the program's.
        let was_kept_waiting = outcome.verdict == Verdict::WallTime
            && outcome.ended_first == Some(true)
            && judged.outcome.cpu_ms > wall as f64 / 4.0
            && !matches!(judged.outcome.verdict, Verdict::WallTime | Verdict::CpuTime);
        if was_kept_waiting {
            let wall = checkers.outlasting(Limit::Wall, wall);
            ((outcome, kept), judged) = self.pair(prepared, checkers, wall, host)?;
        }
        let mut finding = self.by_ruling(checkers.partner().ruling(&judged));
        let is_heard =
            finding.mark.verdict == GradeVerdict::Accepted || outcome.ended_first == Some(true);
        if let Some(mut failure) = self.failure(&outcome).filter(|_| is_heard) {
            failure.staff_note = finding.mark.staff_note;
            finding.mark = failure;
        }
        Ok(self.completed(finding, &outcome, &kept))
    }

    /// The program's run and the checker's.
    fn pair(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        wall: u64,
        host: &mut Host,
    ) -> Result<((Outcome, Kept), Captured), Refusal> {
        let (cancel, checker) = (Cancel::new()?, checkers.partner());
        let program = |connection: &mut Connection, pair: &str| {
            let mut request = self.request();
            request.job.limits.set(Limit::Wall, wall);
            (request.job.pair, request.cancel) = (Some(pair.into()), Some(&cancel));
            self.start(prepared, request, connection)
        };
        let judge = |connection: &mut Connection, pair: &str| {
            let answer = self.answer.as_ref().unwrap_or(&self.input);
            let question = Question { input: &self.input, answer, arguments: &self.checker_args };
            let mut request = checker.request(&question)?;
            // Its clocks outlast the program's, however long that keeps it waiting or reading.
            for limit in [Limit::Wall, Limit::Cpu] {
                request.job.limits.set(limit, checkers.outlasting(limit, wall));
            }
            (request.job.pair, request.cancel) = (Some(pair.into()), Some(&cancel));
            let run = checker.run(connection, &request)?;
            let is_accepted = checker.ruling(&run).is_ok_and(|ruling| ruling.accepted);
            if !is_accepted && run.outcome.ended_first == Some(true) {
                cancel.cancel();
            }
            Ok(run)
        };
        let (run, judged) = host.pair(program, judge, || cancel.cancel())?;
        ensure_not_cancelled(&judged.outcome)?;
        Ok((run, judged))
    }
}

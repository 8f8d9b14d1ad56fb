//! An interactive case: the program and the validator as a pair, each reading the other's output.

use jaild_protocol::client::{Cancel, Captured, Connection};
use jaild_protocol::{Limit, Refusal, Verdict};

use super::case::{Attempt, Finding};
use super::data::Case;
use crate::grade::validator::{Validator, ensure_not_cancelled};
use crate::grade::{Host, Ungradable, Width};

impl Attempt<'_> {
    /// A rejection that comes before the program's end stands, whatever the program does next.
    /// Otherwise the program's own failure comes first, and then the validator's ruling.
    pub fn interact(&self, case: &Case) -> Result<Finding, Ungradable> {
        let wall = self.problem.limits.submission.get(Limit::Wall).unwrap_or_default();
        let (mut run, mut validator) =
            self.jails.on_one_host(Width::Pair, |host| self.pair(host, case, wall))?;
        // Time that a slow validator took is not the program's.
        let was_kept_waiting = run.outcome.verdict == Verdict::WallTime
            && run.outcome.ended_first == Some(true)
            && validator.outcome.cpu_ms > wall as f64 / 4.0
            && !matches!(validator.outcome.verdict, Verdict::WallTime | Verdict::CpuTime);
        if was_kept_waiting {
            (run, validator) = self.jails.on_one_host(Width::Pair, |host| {
                self.pair(host, case, self.with_validation(wall))
            })?;
        }
        self.hold_to_time_limit(&mut run.outcome);
        let ruling = self.validator().ruling(&validator);
        let is_accepted = ruling.as_ref().is_ok_and(|ruling| ruling.accepted);
        let is_heard = is_accepted || run.outcome.ended_first == Some(true);
        let has_failed = is_heard && run.outcome.verdict != Verdict::Ok;
        Ok(Finding { run, has_failed, ruling, difference: None })
    }

    fn validator(&self) -> &Validator {
        &self.problem.validators[0]
    }

    fn with_validation(&self, wall: u64) -> u64 {
        let validation = self.problem.limits.validator.get(Limit::Wall).unwrap_or_default();
        self.jails.status.lowered(Limit::Wall, wall + validation)
    }

    /// The program's run and the validator's.
    fn pair(
        &self,
        host: &mut Host,
        case: &Case,
        wall: u64,
    ) -> Result<(Captured, Captured), Refusal> {
        let (cancel, validator) = (Cancel::new()?, self.validator());
        let program = |connection: &mut Connection, pair: &str| {
            let mut request = self.request(case);
            request.job.limits.set(Limit::Wall, wall);
            (request.job.pair, request.cancel) = (Some(pair.into()), Some(&cancel));
            self.program.capture(connection, &request)
        };
        let judge = |connection: &mut Connection, pair: &str| {
            let mut request = validator.request(&case.question())?;
            // Its clocks outlast the program's, however long that keeps it waiting or reading.
            let time = self.with_validation(wall);
            request.job.limits.set(Limit::Wall, time);
            request.job.limits.set(Limit::Cpu, self.jails.status.lowered(Limit::Cpu, time));
            (request.job.pair, request.cancel) = (Some(pair.into()), Some(&cancel));
            let run = validator.run(connection, &request)?;
            let is_accepted = validator.ruling(&run).is_ok_and(|ruling| ruling.accepted);
            if !is_accepted && run.outcome.ended_first == Some(true) {
                cancel.cancel();
            }
            Ok(run)
        };
        let (run, judged) = host.pair(program, judge, || cancel.cancel())?;
        ensure_not_cancelled(&judged.outcome)?;
        if !cancel.is_cancelled() {
            ensure_not_cancelled(&run.outcome)?;
        }
        Ok((run, judged))
    }
}

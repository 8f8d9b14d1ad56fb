//! Connections that are kept between jobs, for callers with many threads.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connection::Pin;
use super::retry::{Cause, Retry, RetryPolicy};
use super::wire::Wire;
use super::{Connection, Engine, Host, Width};
use crate::Refusal;

/// Once so much work in a row has run out of tries, a local fault is not a passing one.
const MAX_FAILURES: u32 = 3;
/// How long a daemon that was given up as lost is left alone, since each try can take 30 s.
const REST: Duration = Duration::from_secs(5);

/// The idle connections to one engine, and whether its daemon is failing.
#[derive(Default)]
pub struct Pool {
    idle: Mutex<Vec<Wire>>,
    outage: Mutex<Outage>,
}

#[derive(Default)]
struct Outage {
    /// Work that ran out of tries since a job last had a result.
    failures: u32,
    last: Option<(Instant, Refusal)>,
}

impl Pool {
    /// Lends `work` an idle connection that is still open, or else a new one to `engine`.
    pub fn lend<T>(
        &self,
        engine: &Engine,
        work: impl FnOnce(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut connection = match self.take_idle() {
            Some(wire) => Connection::new(Some(wire), engine.connector()),
            None => engine.connect()?,
        };
        let done = work(&mut connection);
        self.idle.lock().extend(connection.into_local_wires());
        done
    }

    /// Runs `work` with all its jobs on one daemon. Where it gives a refusal that is worth another
    /// try, all of it is repeated, so it must stream nothing.
    pub fn on_one_host<T>(
        &self,
        engine: &Engine,
        width: Width,
        mut work: impl FnMut(&mut Host) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.repeat(engine, width, |host| {
            host.0.choose_host(width)?;
            work(host)
        })
    }

    /// Like [`Self::on_one_host`] for single jobs. It takes no slot of a fleet until the first.
    pub fn with<T>(
        &self,
        engine: &Engine,
        mut work: impl FnMut(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.repeat(engine, Width::Single, |host| work(host.connection()))
    }

    fn repeat<T>(
        &self,
        engine: &Engine,
        width: Width,
        mut work: impl FnMut(&mut Host) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut retry = match engine.remote() {
            Some(remote) => Retry::remote(remote, None),
            None => Retry::local(self.outage.lock().policy()?, None),
        };
        loop {
            let spare = (width == Width::Pair).then(|| self.take_idle()).flatten();
            let mut host = Host(Connection::new(self.take_idle(), engine.connector()));
            host.0.pin = Some(Pin {
                avoided: retry.avoided.clone(),
                spare,
                blames_host: true,
                ..Pin::default()
            });
            let done = work(&mut host);
            let (id, has_result) = (host.0.host.take(), host.0.has_result);
            self.idle.lock().extend(host.0.into_local_wires());
            match done {
                Ok(done) => {
                    if has_result {
                        *self.outage.lock() = Outage::default();
                    }
                    return Ok(done);
                }
                Err(refusal) => {
                    let cause = Cause::of(&refusal);
                    let waited = retry.wait(refusal, id.as_deref());
                    waited.inspect_err(|refusal| self.outage.lock().note(cause, refusal))?;
                }
            }
        }
    }

    fn take_idle(&self) -> Option<Wire> {
        std::iter::from_fn(|| self.idle.lock().pop()).find(Wire::is_quiet)
    }
}

impl Outage {
    /// So that a whole class does not wait for a dead daemon once for each submission.
    fn policy(&self) -> Result<RetryPolicy, Refusal> {
        match &self.last {
            _ if self.failures < MAX_FAILURES => Ok(RetryPolicy::LOCAL_WORK),
            Some((when, refusal)) if when.elapsed() < REST => Err(refusal.clone()),
            _ => Ok(RetryPolicy {
                absent: Duration::ZERO,
                losses: 0,
                faults: 0,
                ..RetryPolicy::LOCAL_WORK
            }),
        }
    }

    fn note(&mut self, cause: Cause, refusal: &Refusal) {
        if matches!(cause, Cause::Absent | Cause::Lost | Cause::PassingFault) {
            self.failures = self.failures.saturating_add(1);
            self.last = (cause == Cause::Lost).then(|| (Instant::now(), refusal.clone()));
        }
    }
}

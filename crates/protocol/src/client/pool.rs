//! Connections that are kept between jobs, for callers with many threads.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::remote::Purpose;
use super::retry::{Cause, Retry, RetryPolicy};
use super::route::{Pin, Route};
use super::wire::Wire;
use super::{Concurrency, Connection, Engine, Host};
use crate::Refusal;

/// After this many pieces of work in a row have run out of tries, local faults are not retried.
const MAX_FAILURES: u32 = 3;
/// How long a daemon that was given up as lost is left alone, since each try can take 30 s.
const COOLDOWN: Duration = Duration::from_secs(5);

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
            Some(wire) => Connection::new(Route::new(Some(wire), engine.connector.clone())),
            None => engine.connect()?,
        };
        let done = work(&mut connection);
        self.idle.lock().extend(connection.route.into_local_wires());
        done
    }

    /// Runs `work` with all its jobs on one daemon. Where it gives a refusal that is worth another
    /// try, all of it is repeated, so it must stream nothing.
    pub fn on_one_host<T>(
        &self,
        engine: &Engine,
        concurrency: Concurrency,
        mut work: impl FnMut(&mut Host) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.repeat(engine, concurrency, |host| {
            host.0.route.choose_host(if concurrency == Concurrency::Pair {
                Purpose::Pair
            } else {
                Purpose::Job
            })?;
            work(host)
        })
    }

    /// Like [`Self::on_one_host`] for single jobs. It takes no slot of a fleet until the first.
    pub fn with<T>(
        &self,
        engine: &Engine,
        mut work: impl FnMut(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.repeat(engine, Concurrency::Single, |host| work(host.connection()))
    }

    fn repeat<T>(
        &self,
        engine: &Engine,
        concurrency: Concurrency,
        mut work: impl FnMut(&mut Host) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut retry = match engine.remote() {
            Some(remote) => Retry::remote(remote, None),
            None => Retry::local(self.outage.lock().policy()?, None),
        };
        loop {
            let spare = (concurrency == Concurrency::Pair).then(|| self.take_idle()).flatten();
            let avoided = retry.avoided.clone();
            let pin = Some(Pin { avoided, spare, blames_host: true, is_last_host: false });
            let route = Route { pin, ..Route::new(self.take_idle(), engine.connector.clone()) };
            let mut host = Host(Connection::new(route));
            let done = work(&mut host);
            let (id, has_result) = (host.0.route.host.take(), host.0.has_result);
            self.idle.lock().extend(host.0.route.into_local_wires());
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
                    waited.inspect_err(|refusal| self.outage.lock().record(cause, refusal))?;
                }
            }
        }
    }

    fn take_idle(&self) -> Option<Wire> {
        std::iter::from_fn(|| self.idle.lock().pop()).find(Wire::is_idle)
    }
}

impl Outage {
    /// Stops retrying during an outage, or a class would wait for a dead daemon once per submission.
    fn policy(&self) -> Result<RetryPolicy, Refusal> {
        match &self.last {
            _ if self.failures < MAX_FAILURES => Ok(RetryPolicy::LOCAL_WORK),
            Some((when, refusal)) if when.elapsed() < COOLDOWN => Err(refusal.clone()),
            _ => Ok(RetryPolicy {
                absent: Duration::ZERO,
                losses: 0,
                faults: 0,
                ..RetryPolicy::LOCAL_WORK
            }),
        }
    }

    fn record(&mut self, cause: Cause, refusal: &Refusal) {
        if matches!(cause, Cause::Absent | Cause::Lost | Cause::TransientFault) {
            self.failures = self.failures.saturating_add(1);
            self.last = (cause == Cause::Lost).then(|| (Instant::now(), refusal.clone()));
        }
    }
}

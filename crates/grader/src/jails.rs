//! The grader's access to jails: pooled connections, and work spread over all slots.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use jaild_protocol::client::{Concurrency, Connection, Engine, Host, Pool};
use jaild_protocol::{Boundary, Load, ProfileInfo, Refusal, Status};
use jaild_toolchain::Languages;

use crate::{Result, Ungradable};

const MAX_WORKERS: usize = 512;

pub struct Jails<'a> {
    engine: &'a Engine,
    pub status: Status,
    pub languages: Languages,
    pool: Pool,
    needs_gvisor: AtomicBool,
    asked_workers: Option<usize>,
    /// The threads that work beside the caller's own.
    helpers: AtomicUsize,
}

impl<'a> Jails<'a> {
    /// By default there are enough `workers` to keep a job waiting for each slot.
    pub fn new(engine: &'a Engine, workers: Option<usize>) -> Result<Self, Refusal> {
        let pool = Pool::default();
        let status = pool.lend(engine, Connection::status)?;
        Ok(Self {
            engine,
            languages: Languages::new(status.clone()),
            status,
            pool,
            needs_gvisor: false.into(),
            asked_workers: workers,
            helpers: AtomicUsize::new(0),
        })
    }

    /// Runs `work` with all its jobs on one daemon. The client's retry policy repeats the whole of
    /// `work` after a transient refusal, so nothing inside should retry.
    pub fn on_one_host<T>(
        &self,
        concurrency: Concurrency,
        mut work: impl FnMut(&mut Host) -> Result<T>,
    ) -> Result<T> {
        self.pool.on_one_host(self.engine, concurrency, |host| {
            host.connection().set_boundary(self.boundary());
            match work(host) {
                Err(Ungradable::Refused(refusal)) => Err(refusal),
                done => Ok(done),
            }
        })?
    }

    /// Like [`Self::on_one_host`], for single jobs.
    pub fn with<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.pool.with(self.engine, |connection| {
            connection.set_boundary(self.boundary());
            work(connection)
        })
    }

    /// Holds for every later job, since compilers and checkers read what students wrote too.
    pub fn require(&self, boundary: Boundary) {
        self.needs_gvisor.fetch_or(boundary == Boundary::Gvisor, Relaxed);
    }

    pub(crate) fn boundary(&self) -> Boundary {
        if self.needs_gvisor.load(Relaxed) { Boundary::Gvisor } else { self.status.boundary }
    }

    pub(crate) fn profile(&self, name: &str) -> Option<&ProfileInfo> {
        self.status.profiles.iter().find(|profile| profile.name.eq_ignore_ascii_case(name))
    }

    /// Reserves a worker thread, if one is spare. A fleet's slot count grows as its hosts answer.
    fn take_helper(&self) -> bool {
        let take = |workers: usize| {
            let more = |helpers| Some(helpers + 1).filter(|all| *all < workers.min(MAX_WORKERS));
            self.helpers.fetch_update(Relaxed, Relaxed, more).is_ok()
        };
        let Load { slots, queue, .. } = self.status.load;
        match self.asked_workers {
            Some(workers) => take(workers),
            None => {
                take(slots.saturating_add(slots.min(queue)))
                    || self.engine.remote().is_some_and(|remote| take(2 * remote.slots()))
            }
        }
    }

    /// Maps `items` in parallel on the spare threads, starting them in order. Calls may nest, so a
    /// class's last submissions run their cases on the threads that have become idle.
    pub fn map<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
        let next = AtomicUsize::new(0);
        let step = || {
            let index = next.fetch_add(1, Relaxed);
            items.get(index).map(|item| (index, work(item)))
        };
        let mut done = thread::scope(|scope| {
            let (mut done, mut helpers) = (Vec::new(), Vec::new());
            loop {
                let mut unclaimed = items.len().saturating_sub(next.load(Relaxed) + 1);
                while unclaimed > 0 && self.take_helper() {
                    unclaimed -= 1;
                    helpers.push(scope.spawn(|| {
                        let done: Vec<_> = std::iter::from_fn(step).collect();
                        self.helpers.fetch_sub(1, Relaxed);
                        done
                    }));
                }
                let Some(one) = step() else { break };
                done.push(one);
            }
            done.extend(helpers.into_iter().flat_map(joined));
            done
        });
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, result)| result).collect()
    }
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

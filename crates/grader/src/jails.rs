//! The grader's way to jails: connections that are used again, and work spread over all slots.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

pub use jaild_protocol::client::{Concurrency, Host};
use jaild_protocol::client::{Connection, Engine, Pool};
use jaild_protocol::{Load, Refusal, Status};
use jaild_toolchain::Languages;

const MAX_WORKERS: usize = 512;

pub struct Jails<'a> {
    engine: &'a Engine,
    pub status: Status,
    pub languages: Languages,
    pool: Pool,
    asked_workers: Option<usize>,
    /// The threads that work beside the caller's own.
    helpers: AtomicUsize,
}

impl<'a> Jails<'a> {
    /// With no number of `workers`, enough that a job waits for each slot that comes free.
    pub fn new(engine: &'a Engine, workers: Option<usize>) -> Result<Self, Refusal> {
        let pool = Pool::default();
        let status = pool.lend(engine, Connection::status)?;
        Ok(Self {
            engine,
            languages: Languages::new(status.clone()),
            status,
            pool,
            asked_workers: workers,
            helpers: AtomicUsize::new(0),
        })
    }

    /// Runs `work` with all its jobs on one daemon. The whole of `work` is repeated, by the one
    /// retry policy, where it gives a refusal worth another try. Nothing inside retries by itself.
    pub fn on_one_host<T>(
        &self,
        concurrency: Concurrency,
        work: impl FnMut(&mut Host) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.pool.on_one_host(self.engine, concurrency, work)
    }

    /// Like [`Self::on_one_host`], for single jobs.
    pub fn with<T>(
        &self,
        work: impl FnMut(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.pool.with(self.engine, work)
    }

    /// A fleet's slots are learnt as its hosts answer.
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

    /// Does `work` for each item, in order of starting, on as many threads as are spare. Calls
    /// may nest: a class keeps all of them busy, and its last submissions share them out.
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

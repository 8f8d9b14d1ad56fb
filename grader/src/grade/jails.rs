//! The grader's way to jails: connections that are used again, and work spread over all slots.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use jaild_protocol::client::{Connection, Engine, Pool};
use jaild_protocol::{Load, Refusal, RefusalKind, Status};

use crate::Languages;

/// How long a full queue is waited out.
const BUSY_PATIENCE: Duration = Duration::from_secs(300);
const MAX_PAUSE: Duration = Duration::from_secs(2);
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

    /// Lends `work` a connection, and does it again while the daemon is too busy for it.
    pub fn with<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        // One host's key, ceiling or profile may differ, and that must not be laid on a submission.
        let mut blameless = |connection: &mut Connection| {
            work(connection).map_err(|refusal| match refusal.kind {
                RefusalKind::Request if connection.came_from_remote(&refusal) => {
                    Refusal::host(refusal.message)
                }
                _ => refusal,
            })
        };
        let mut attempt = || self.pool.lend(self.engine, &mut blameless);
        // A remote connection has already waited for as long as it was told to.
        if self.engine.remote().is_some() { attempt() } else { until_not_busy(attempt) }
    }

    /// Runs two jobs as a pair. Each side gets a connection, and the name to give as its job's
    /// `pair`. `give_up` is called where one side is refused, and must cancel the other.
    pub fn pair<A: Send, B>(
        &self,
        one: impl FnOnce(&mut Connection, &str) -> Result<A, Refusal> + Send,
        other: impl FnOnce(&mut Connection, &str) -> Result<B, Refusal>,
        give_up: impl Fn() + Sync,
    ) -> Result<(A, B), Refusal> {
        let name = format!("{:016x}", RandomState::new().hash_one(Instant::now()));
        let [mut first, mut second] = self.engine.connect_pair()?;
        let (name, give_up) = (&name, &give_up);
        let (one, other) = thread::scope(|scope| {
            let one = scope.spawn(move || one(&mut first, name).inspect_err(|_| give_up()));
            let other = other(&mut second, name).inspect_err(|_| give_up());
            drop(second);
            (joined(one), other)
        });
        match (one, other) {
            // A job whose partner was refused is told `busy`, which says less.
            (Err(busy), Err(cause)) if busy.kind == RefusalKind::Busy => Err(cause),
            (one, other) => Ok((one?, other?)),
        }
    }

    /// Makes an `attempt` at a [pair](Self::pair) again while the daemon is too busy for it, and
    /// where a remote host failed.
    pub fn persist<T>(&self, attempt: impl FnMut() -> Result<T, Refusal>) -> Result<T, Refusal> {
        match self.engine.remote() {
            Some(remote) => remote.persist(attempt),
            None => until_not_busy(attempt),
        }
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

/// Tries again after a growing pause, for up to five minutes, while the answer is `busy`.
pub fn until_not_busy<T>(mut attempt: impl FnMut() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(20));
    loop {
        match attempt() {
            Err(refusal)
                if refusal.kind == RefusalKind::Busy && started.elapsed() < BUSY_PATIENCE =>
            {
                thread::sleep(pause);
                pause = MAX_PAUSE.min(pause * 2);
            }
            done => return done,
        }
    }
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

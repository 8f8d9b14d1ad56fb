//! The gateway's client of the daemon: its cached status, and threads that run a request's jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use jaild_protocol::client::{Cancel, Connection, Engine, Pool, Request};
use jaild_protocol::units::format_time;
use jaild_protocol::{Job, Load, Refusal, RefusalCode, Status};
use jaild_toolchain::Languages;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::access::Caller;
use crate::blocking::blocking;
use crate::fair_queue::{Capacity, FairQueue, Turn};
use crate::quota::Quota;
use crate::spool::SpoolShare;

/// Two for each of the most slots that a daemon can have, as many for idle terminals, and some for
/// files and status requests.
pub const MAX_THREADS: usize = 4 * 1024 + 64;
/// How soon a reload of the daemon's config is noticed.
const INFO_LIFETIME: Duration = Duration::from_secs(1);
/// A daemon that takes longer to give its status counts as broken.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Daemon {
    engine: Engine,
    pool: Pool,
    pub queue: FairQueue,
    pub spool: Quota,
    /// Locked while the daemon is asked, so that it gets one status request at a time.
    latest: Arc<tokio::sync::Mutex<Option<Lookup>>>,
}

/// What the daemon offers. It is replaced only when that changes, so its `load` is stale.
pub struct DaemonInfo {
    pub status: Status,
    pub languages: Languages,
    /// By the language's name.
    pub surveys: Vec<(String, Mutex<CachedSurvey>)>,
}

/// A language's entry in `/v1/languages`, and when it was made.
pub type CachedSurvey = Option<(Instant, Value)>;

struct Lookup {
    asked: Instant,
    answer: Result<(Arc<DaemonInfo>, Arc<Status>), Refusal>,
}

/// What one request runs its jobs with, one after another.
pub struct Work<'a> {
    pub connection: &'a mut Connection,
    pub info: &'a DaemonInfo,
    /// Triggered when the caller hangs up.
    pub cancel: &'a Cancel,
    pub caller: &'a Caller,
    /// Set this once a job has a slot. It ends the `slot_timeout` of [`Daemon::work`].
    pub has_started: &'a AtomicBool,
    pub turn: &'a Turn,
}

struct CancelOnDrop(Cancel);

impl Daemon {
    pub fn new(engine: Engine) -> Self {
        let (pool, queue, spool, latest) = Default::default();
        Self { engine, pool, queue, spool, latest }
    }

    /// The daemon's status as it is now.
    pub async fn status(self: &Arc<Self>) -> Result<Arc<Status>, Refusal> {
        Ok(self.look_up(Duration::ZERO).await?.1)
    }

    /// What it offers, and its load, as of a second ago at most.
    pub async fn info(self: &Arc<Self>) -> Result<(Arc<DaemonInfo>, Load), Refusal> {
        self.look_up(INFO_LIFETIME).await.map(|(info, status)| (info, status.load.clone()))
    }

    async fn look_up(
        self: &Arc<Self>,
        max_age: Duration,
    ) -> Result<(Arc<DaemonInfo>, Arc<Status>), Refusal> {
        let (daemon, now) = (self.clone(), Instant::now());
        let is_current = |latest: &&Lookup| match &latest.answer {
            Ok((_, status)) if !status.load.draining => latest.asked + max_age >= now,
            // A failed look-up is shared with the callers that waited for it, but never cached.
            _ => latest.asked >= now,
        };
        let answer = async {
            let mut latest = self.latest.clone().lock_owned().await;
            if let Some(latest) = latest.as_ref().filter(is_current) {
                return latest.answer.clone();
            }
            // The thread keeps the lock, since it goes on if this caller hangs up.
            blocking(move || {
                let (asked, earlier) =
                    (Instant::now(), latest.take().and_then(|it| it.answer.ok()));
                let answer = daemon.lend(Connection::status).map(|status| {
                    let same = earlier.map(|(info, _)| info).filter(|info| info.matches(&status));
                    (same.unwrap_or_else(|| DaemonInfo::new(status.clone())), status.into())
                });
                latest.insert(Lookup { asked, answer }).answer.clone()
            })
            .await
        };
        let silent = "the daemon has not answered for 5s: see jaild's log";
        let answer = timeout(STATUS_TIMEOUT, answer).await;
        answer.map_err(|_| Refusal::new(RefusalCode::Unreachable, silent))?
    }

    /// A new connection, for a caller's own frames.
    pub async fn stream(self: &Arc<Self>) -> Result<UnixStream, Refusal> {
        let daemon = self.clone();
        let stream = blocking(move || daemon.engine.stream().map_err(log_and_redact)).await;
        // Forget the status, or handshakes would succeed for another second and waste retries.
        if let (Err(_), Ok(mut latest)) = (&stream, self.latest.try_lock()) {
            *latest = None;
        }
        let stream = stream?;
        (stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)))
            .map_err(|error| Refusal::host(format!("can't use the daemon's socket: {error}")))
    }

    /// Waits for the caller's turn, then does `work` on a thread. Dropping the future cancels it.
    ///
    /// With a `slot_timeout`, the answer is `busy` unless a job has started by then, and a restart
    /// of the daemon is waited out for that long. Without one, a draining daemon is `busy` at once.
    pub async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        slot_timeout: Option<Duration>,
        work: impl FnOnce(&mut Work) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let mut work = Some(work);
        let once = move |turn: &mut Work| work.take().map(|work| work(turn)).transpose();
        self.work_in_turns(caller, slot_timeout, once).await
    }

    /// Like [`Self::work`], but `step` is called until it gives an answer, each time in a new turn.
    pub async fn work_in_turns<T: Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        slot_timeout: Option<Duration>,
        mut step: impl FnMut(&mut Work) -> Result<Option<T>, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let has_started = Arc::new(AtomicBool::new(false));
        let mut done = std::pin::pin!(async {
            let (info, load) = self.info().await?;
            if load.draining && slot_timeout.is_none() {
                return Err(crate::error::restarting("daemon"));
            }
            let mut turn = self.queue.take(&caller.name, Capacity::of(&load)).await?;
            let guard = CancelOnDrop(Cancel::new()?);
            loop {
                let (daemon, info) = (self.clone(), info.clone());
                let (owner, cancel, started) =
                    (caller.clone(), guard.0.clone(), has_started.clone());
                let spool = SpoolShare::new(&self.spool, caller, &load);
                let answer;
                // The thread holds the turn, as it may outlive this future.
                (answer, step, turn) = blocking(move || {
                    let (info, caller) = (&*info, &owner);
                    let (cancel, has_started, own_turn) = (&cancel, &*started, &turn);
                    let answer = daemon.lend(|connection| {
                        connection.limit_uploads(spool);
                        connection.set_boundary(caller.boundary);
                        step(&mut Work {
                            connection,
                            info,
                            cancel,
                            caller,
                            has_started,
                            turn: own_turn,
                        })
                    })?;
                    Ok((answer, step, turn))
                })
                .await?;
                match answer {
                    Some(answer) => return Ok(answer),
                    None => turn.again(&caller.name).await,
                }
            }
        });
        let Some(slot_timeout) = slot_timeout else { return done.await };
        match timeout(slot_timeout, &mut done).await {
            Ok(result) => result,
            Err(_) if has_started.load(SeqCst) => done.await,
            Err(_) => Err(Refusal::busy(format!(
                "no slot came free within {}: send the job again shortly",
                format_time(slot_timeout.as_millis() as u64)
            ))),
        }
    }

    fn lend<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.pool.lend(&self.engine, work).map_err(log_and_redact)
    }
}

/// Logs a fault of the host, and keeps the socket's path out of what the caller is told.
fn log_and_redact(refusal: Refusal) -> Refusal {
    crate::log::if_host_fault(&refusal);
    if refusal.code != RefusalCode::Unreachable {
        return refusal;
    }
    Refusal::new(refusal.code, "the gateway can't reach its daemon: its log says why")
}

impl DaemonInfo {
    fn new(status: Status) -> Arc<Self> {
        let languages = Languages::new(status.clone());
        let surveys =
            languages.names().into_iter().map(|name| (name.into(), Mutex::default())).collect();
        Arc::new(Self { status, languages, surveys })
    }

    /// Whether `status` differs only in what running jobs changes.
    fn matches(&self, status: &Status) -> bool {
        let Status { load, totals, .. } = self.status.clone();
        (load.memory, load.spool) == (status.load.memory, status.load.spool)
            && self.status == Status { load, totals, ..status.clone() }
    }
}

impl<'a> Work<'a> {
    /// A request in the caller's own queue, which ends when the caller hangs up.
    pub fn request(&self, mut job: Job) -> Request<'a> {
        job.queue_key = Some(self.caller.name.to_string());
        Request { cancel: Some(self.cancel), ..Request::new(job) }
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

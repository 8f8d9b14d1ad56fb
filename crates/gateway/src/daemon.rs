//! The way to the daemon: its status, and threads that run a request's jobs on kept connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use jaild_protocol::client::{Cancel, Captured, Connection, Engine, Pool, Request};
use jaild_protocol::units::format_time;
use jaild_protocol::{Job, Load, Refusal, RefusalCode, Status};
use jaild_toolchain::Languages;
use tokio::net::UnixStream;
use tokio::time::{Instant as Deadline, timeout_at};

use crate::access::Caller;
use crate::blocking::blocking;
use crate::fair_queue::{Capacity, FairQueue};
use crate::per_key::PerKeyLimiter;
use crate::quota::Quota;
use crate::spool::SpoolShare;

/// Two for each of the most slots that a daemon can have, and some for files and questions.
pub const MAX_THREADS: usize = 2 * 1024 + 64;
/// How soon a reload of the daemon's config is noticed.
const OFFER_LIFETIME: Duration = Duration::from_secs(1);
/// A daemon that takes longer over a question counts as broken.
const STATUS_PATIENCE: Duration = Duration::from_secs(5);

pub struct Daemon {
    link: Arc<Link>,
    pub queue: FairQueue,
    pub spool: Quota,
    questions: PerKeyLimiter,
    known: tokio::sync::Mutex<Option<Known>>,
}

struct Link {
    engine: Engine,
    pool: Pool,
}

/// What the daemon offers. It is replaced only when that changes, so its `load` is stale.
pub struct Offer {
    pub status: Status,
    pub languages: Languages,
}

struct Known {
    asked: Instant,
    answer: Result<(Arc<Offer>, Load), Refusal>,
}

/// What one request runs its jobs with, one after another.
pub struct Work<'a> {
    pub connection: &'a mut Connection,
    pub offer: &'a Offer,
    /// Thrown when the caller hangs up.
    pub cancel: &'a Cancel,
    pub caller: &'a Caller,
    pub has_started: &'a AtomicBool,
}

struct CancelOnDrop(Cancel);

impl Daemon {
    pub fn new(engine: Engine) -> Self {
        let link = Arc::new(Link { engine, pool: Pool::default() });
        Self {
            link,
            queue: FairQueue::default(),
            spool: Quota::default(),
            questions: PerKeyLimiter::default(),
            known: tokio::sync::Mutex::default(),
        }
    }

    /// The daemon's status as it is now.
    pub async fn status(&self) -> Result<Status, Refusal> {
        let link = self.link.clone();
        in_time(blocking(move || link.lend(Connection::status))).await
    }

    /// The same for a caller, whose many questions must not use up the daemon's connections.
    pub async fn status_for(&self, caller: &Caller) -> Result<Status, Refusal> {
        let link = self.link.clone();
        in_time(self.questions.run(caller, move || link.lend(Connection::status))).await
    }

    /// What it offers, and its load, as of a second ago at most.
    pub async fn offer(&self) -> Result<(Arc<Offer>, Load), Refusal> {
        let asked = Instant::now();
        let mut known = self.known.lock().await;
        let is_current = |known: &Known| match &known.answer {
            Ok((_, load)) if !load.draining => known.asked.elapsed() < OFFER_LIFETIME,
            // A failed look-up is shared with the callers that waited for it, but never cached.
            _ => known.asked >= asked,
        };
        if let Some(known) = known.as_ref().filter(|known| is_current(known)) {
            return known.answer.clone();
        }
        let earlier = known.as_ref().and_then(|known| known.answer.clone().ok());
        let answer = self.status().await.map(|status| {
            let load = status.load.clone();
            let same = earlier.map(|(offer, _)| offer).filter(|offer| offer.matches(&status));
            (same.unwrap_or_else(|| Offer::new(status)), load)
        });
        *known = Some(Known { asked: Instant::now(), answer: answer.clone() });
        answer
    }

    /// A new connection, for a caller's own frames.
    pub async fn stream(&self) -> Result<UnixStream, Refusal> {
        let link = self.link.clone();
        let stream = blocking(move || link.engine.stream().map_err(for_caller)).await;
        if stream.is_err() {
            // Else callers would be let in for another second, and use up their tries here.
            self.known.lock().await.take_if(|known| known.answer.is_ok());
        }
        let stream = stream?;
        (stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)))
            .map_err(|error| Refusal::host(format!("can't use the daemon's socket: {error}")))
    }

    /// Waits for the caller's turn, then does `work` on a thread. Dropping the future cancels it.
    ///
    /// With `patience`, the answer is `busy` unless a job of [`Work::capture`] has started by then;
    /// a restart of the daemon is waited out for that long. Without, a draining daemon is `busy`.
    pub async fn work<T: Send + 'static>(
        &self,
        caller: &Caller,
        patience: Option<Duration>,
        work: impl FnOnce(&mut Work) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let mut work = Some(work);
        let once = move |turn: &mut Work| work.take().map(|work| work(turn)).transpose();
        self.work_in_turns(caller, patience, once).await
    }

    /// Like [`Self::work`], but `step` is called until it gives an answer, each time in a new turn.
    pub async fn work_in_turns<T: Send + 'static>(
        &self,
        caller: &Caller,
        patience: Option<Duration>,
        mut step: impl FnMut(&mut Work) -> Result<Option<T>, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let has_started = Arc::new(AtomicBool::new(false));
        let mut done = std::pin::pin!(async {
            let (offer, load) = self.offer().await?;
            if load.draining && patience.is_none() {
                return Err(crate::error::restarting("daemon"));
            }
            let mut turn = self.queue.take(&caller.name, Capacity::of(&load)).await?;
            let guard = CancelOnDrop(Cancel::new()?);
            loop {
                let (link, offer) = (self.link.clone(), offer.clone());
                let (owner, cancel, started) =
                    (caller.clone(), guard.0.clone(), has_started.clone());
                let spool = SpoolShare::new(&self.spool, caller, &load);
                let answer;
                // The thread holds the turn, as it may outlive this future.
                (answer, step, turn) = blocking(move || {
                    let (offer, caller) = (&*offer, &owner);
                    let (cancel, has_started) = (&cancel, &*started);
                    let answer = link.lend(|connection| {
                        connection.limit_uploads(spool);
                        step(&mut Work { connection, offer, cancel, caller, has_started })
                    })?;
                    Ok((answer, step, turn))
                })
                .await?;
                match answer {
                    Some(answer) => return Ok(answer),
                    None => turn.again(&caller.name).await?,
                }
            }
        });
        let Some(patience) = patience else { return done.await };
        match timeout_at(Deadline::now() + patience, &mut done).await {
            Ok(result) => result,
            Err(_) if has_started.load(SeqCst) => done.await,
            Err(_) => Err(Refusal::busy(format!(
                "no slot came free within {}: send the job again shortly",
                format_time(patience.as_millis() as u64)
            ))),
        }
    }
}

impl Link {
    fn lend<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.pool.lend(&self.engine, work).map_err(for_caller)
    }
}

/// The socket's path, and how to start a daemon there, are for the log alone.
fn for_caller(refusal: Refusal) -> Refusal {
    crate::log::if_host_fault(&refusal);
    if refusal.code != RefusalCode::Unreachable {
        return refusal;
    }
    Refusal::new(refusal.code, "the gateway can't reach its daemon: its log says why")
}

impl Offer {
    fn new(status: Status) -> Arc<Self> {
        Arc::new(Self { languages: Languages::new(status.clone()), status })
    }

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

    pub fn capture(&mut self, mut request: Request) -> Result<Captured, Refusal> {
        request.job.announce_start = true;
        self.connection.capture_announced(&request, &|| self.has_started.store(true, SeqCst))
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

async fn in_time(asked: impl Future<Output = Result<Status, Refusal>>) -> Result<Status, Refusal> {
    tokio::time::timeout(STATUS_PATIENCE, asked).await.unwrap_or_else(|_| {
        Err(Refusal::new(
            RefusalCode::Unreachable,
            "the daemon has not answered for 5s: see jaild's log",
        ))
    })
}

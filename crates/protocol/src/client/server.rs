//! Daemons behind a gateway, or behind a balancer in front of several.
//!
//! Each job gets a WebSocket, and a thread that joins it to a local socket. So the client runs as
//! it does on a daemon's own socket, and gives the same results.

mod address;
mod handshake;
mod hosts;
mod pump;
mod transport;

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Once};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::handshake::{ConnectError, Endpoint, Opened};
use self::hosts::{KnownHosts, MAX_HOSTS};
use self::pump::pump;
use super::cancel::Cancel;
use super::connection::Connection;
use super::remote::{Purpose, Remote, RemoteStreams};
use crate::{Refusal, RefusalCode, Status};

/// A URL that has never answered is more likely mistyped than restarting.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
/// A refusal that took this long waited in a balancer's queue, so the hosts are busy and not down.
const QUEUE_WAIT: Duration = Duration::from_secs(20);
/// How soon a cancelled wait is noticed.
const CANCEL_POLL: Duration = Duration::from_millis(50);
/// A survey ends once this many rounds of the known hosts have brought no new one.
const QUIET_ROUNDS: usize = 3;

/// A gateway or a balancer, reached over HTTP or HTTPS.
///
/// ```no_run
/// use std::{sync::Arc, time::Duration};
/// use jaild_protocol::client::{Engine, Server};
///
/// let server = Server::new("https://grader.example", Some("KEY"), Duration::from_secs(60))?;
/// let engine = Engine::over(Arc::new(server));
/// println!("{} slots", engine.connect()?.status()?.load.slots);
/// # Ok::<(), jaild_protocol::Refusal>(())
/// ```
#[derive(Debug)]
pub struct Server {
    endpoint: Arc<Endpoint>,
    url: String,
    retry_for: Duration,
    known: Mutex<KnownHosts>,
    first_survey: Once,
}

impl Server {
    /// `retry_for` is how long a busy or absent fleet is waited for.
    pub fn new(url: &str, key: Option<&str>, retry_for: Duration) -> Result<Self, Refusal> {
        let endpoint = Arc::new(Endpoint::new(url, key)?);
        let (known, first_survey) = (Mutex::default(), Once::new());
        Ok(Self { url: endpoint.address.url(), endpoint, retry_for, known, first_survey })
    }

    /// Applies the whole of `retry_for` even to a URL that has never answered.
    pub fn expected(self) -> Self {
        self.known.lock().has_answered = true;
        self
    }

    /// The status of each host that takes jobs now. No balancer lists them, so it asks until it
    /// hears of no new one; on a busy fleet it can miss some.
    pub fn survey(&self) -> Vec<Status> {
        let (mut hosts, mut held, mut repeats) = (BTreeMap::new(), Vec::new(), 0);
        while repeats < QUIET_ROUNDS * hosts.len().max(1) && hosts.len() < MAX_HOSTS {
            repeats += 1;
            let opened = self.connect(Purpose::Status, None).ok();
            let Some(new) = opened.filter(|it| !hosts.contains_key(&it.host)) else { continue };
            let mut connection = Connection::from(new.stream);
            if let Ok(status) = connection.status() {
                hosts.insert(new.host, Status { cache_dir: None, ..status });
                repeats = 0;
                // An open connection steers a least-connections balancer to the other hosts.
                held.push(connection);
            }
        }
        hosts.into_values().collect()
    }

    /// The thread that makes the handshake goes on to carry the frames.
    fn connect(
        &self,
        purpose: Purpose,
        cancel: Option<&Cancel>,
    ) -> Result<RemoteStreams, ConnectError> {
        let unable = |error| {
            ConnectError::Refused(Refusal::host(format!("can't open a connection: {error}")))
        };
        let (stream, carried) = UnixStream::pair().map_err(unable)?;
        let second = (purpose == Purpose::Pair).then(UnixStream::pair).transpose();
        let (second, also_carried) = second.map_err(unable)?.unzip();
        let carried = [carried].into_iter().chain(also_carried).collect();
        let (endpoint, (sender, receiver)) = (self.endpoint.clone(), mpsc::channel());
        let carry = move || match endpoint.open(purpose) {
            // The pump's error is dropped: the streams close, and their readers report that.
            Ok(Opened { socket, host }) => {
                drop(sender.send(Ok(host)).map(|()| pump(socket, carried)))
            }
            Err(error) => drop(sender.send(Err(error))),
        };
        thread::Builder::new().spawn(carry).map_err(unable)?;
        let host = loop {
            match receiver.recv_timeout(CANCEL_POLL) {
                Ok(opened) => break opened?,
                Err(RecvTimeoutError::Timeout) if !cancel.is_some_and(Cancel::is_cancelled) => {}
                Err(RecvTimeoutError::Timeout) => {
                    return Err(ConnectError::Refused(Refusal::busy("the wait was cancelled")));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(unable(std::io::Error::other("its thread failed")));
                }
            }
        };
        self.known.lock().record(host.clone());
        Ok(RemoteStreams { stream, second, host: host.map(|(id, _)| id).unwrap_or_default() })
    }

    /// `busy` until the fleet has been down for long enough. That time is shared by all jobs, so
    /// that a class does not wait it out for every submission.
    fn outage_refusal(&self, cause: &str, began: Instant) -> Refusal {
        let mut known = self.known.lock();
        // If other tries were served while this one hung, the outage began after the last of them.
        let since = known.last_answer().map_or(began, |answered| answered.max(began));
        let down = known.down_since.get_or_insert(since).elapsed();
        let timeout =
            if known.has_answered { self.retry_for } else { FIRST_TIMEOUT.min(self.retry_for) };
        let message = format!("can't reach a host at {}: {cause}", self.url);
        if down < timeout {
            return Refusal::busy(message);
        }
        let hint = "check the URL, and that a gateway and its daemon run";
        let refusal = Refusal::new(RefusalCode::Unreachable, format!("{message}: {hint}"));
        known.given_up = Some((Instant::now(), refusal.clone()));
        refusal
    }
}

impl Remote for Server {
    fn name(&self) -> &str {
        &self.url
    }

    fn open(&self, purpose: Purpose, cancel: Option<&Cancel>) -> Result<RemoteStreams, Refusal> {
        self.known.lock().cooldown_refusal().map_or(Ok(()), Err)?;
        let began = Instant::now();
        self.connect(purpose, cancel).map_err(|error| match error {
            // Where another host takes the key, this one has the wrong keys and counts as down.
            ConnectError::Refused(Refusal {
                code: RefusalCode::MissingKey | RefusalCode::UnknownKey,
                message,
                ..
            }) if !self.hosts().is_empty() => self.outage_refusal(&message, began),
            ConnectError::Refused(refusal) => refusal,
            ConnectError::NoHost(_) if began.elapsed() > QUEUE_WAIT => Refusal::busy(format!(
                "all hosts at {} are busy: send the job again later, or add hosts",
                self.url
            )),
            ConnectError::NoHost(cause) => {
                self.known.lock().has_answered = true;
                self.outage_refusal(&cause, began)
            }
            ConnectError::NoAnswer(cause) => self.outage_refusal(&cause, began),
        })
    }

    fn hosts(&self) -> Vec<String> {
        self.first_survey.call_once(|| drop(self.survey()));
        self.known.lock().ids()
    }

    fn slots(&self) -> usize {
        self.first_survey.call_once(|| drop(self.survey()));
        self.known.lock().slots()
    }

    fn is_given_up(&self) -> bool {
        self.known.lock().cooldown_refusal().is_some()
    }

    fn retry_for(&self) -> Duration {
        self.retry_for
    }
}

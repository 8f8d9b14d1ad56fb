//! A gateway, or a balancer in front of several.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use jaild_protocol::client::{Cancel, Connection, Opening, Purpose, Remote};
use jaild_protocol::{Refusal, RefusalCode, Status};

use crate::census::{Census, MAX_HOSTS};
use crate::handshake::{ConnectError, Connector, Opened};
use crate::pump::pump;

/// A URL that has never answered is more likely mistyped than restarting.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
/// A refusal that took this long came from a queue, and so from a fleet that works.
const QUEUED: Duration = Duration::from_secs(20);
/// How soon a cancelled wait is noticed.
const TICK: Duration = Duration::from_millis(50);
/// A survey ends once this many rounds of the known hosts have brought no new one.
const QUIET_ROUNDS: usize = 3;

#[derive(Debug)]
pub struct Server {
    connector: Arc<Connector>,
    url: String,
    retry_for: Duration,
    census: Mutex<Census>,
    first_survey: Once,
}

struct Reached {
    streams: Vec<UnixStream>,
    host: Option<(String, usize)>,
}

impl Server {
    /// `retry_for` is how long a busy or absent fleet is waited for.
    pub fn new(url: &str, key: Option<&str>, retry_for: Duration) -> Result<Self, Refusal> {
        let connector = Arc::new(Connector::new(url, key)?);
        let (census, first_survey) = (Mutex::default(), Once::new());
        Ok(Self { url: connector.address.url(), connector, retry_for, census, first_survey })
    }

    /// Has all of `retry_for` apply before the URL has ever answered, too.
    pub fn expected(self) -> Self {
        self.census().has_answered = true;
        self
    }

    /// The status of each host that takes jobs now. No balancer lists them, so it asks until it
    /// hears of no new one; on a busy fleet it can miss some.
    pub fn survey(&self) -> Vec<Status> {
        let (mut hosts, mut held, mut repeats) = (BTreeMap::new(), Vec::new(), 0);
        while repeats < QUIET_ROUNDS * hosts.len().max(1) && hosts.len() < MAX_HOSTS {
            repeats += 1;
            let Ok(Reached { mut streams, host }) = self.reach(Purpose::Status, None) else {
                continue;
            };
            let id = host.map(|(id, _)| id);
            let Some(stream) = streams.pop().filter(|_| !hosts.contains_key(&id)) else { continue };
            let mut connection = Connection::from(stream);
            if let Ok(status) = connection.status() {
                hosts.insert(id, Status { cache_dir: None, ..status });
                repeats = 0;
                // It steers a balancer that counts connections to the other hosts.
                held.push(connection);
            }
        }
        hosts.into_values().collect()
    }

    /// The thread that makes the handshake goes on to carry the frames.
    fn reach(&self, purpose: Purpose, cancel: Option<&Cancel>) -> Result<Reached, ConnectError> {
        let unable =
            |error| ConnectError::Final(Refusal::host(format!("can't open a connection: {error}")));
        let sides = if purpose == Purpose::Pair { 2 } else { 1 };
        let ends = (0..sides).map(|_| UnixStream::pair()).collect::<Result<Vec<_>, _>>();
        let (streams, carried): (Vec<_>, Vec<_>) = ends.map_err(unable)?.into_iter().unzip();
        let (connector, (tell, told)) = (self.connector.clone(), mpsc::channel());
        let carry = move || match connector.open(purpose) {
            // However it ends, the streams close, which their readers report.
            Ok(Opened { socket, host }) => {
                drop(tell.send(Ok(host)).map(|()| pump(socket, carried)))
            }
            Err(error) => drop(tell.send(Err(error))),
        };
        thread::Builder::new().spawn(carry).map_err(unable)?;
        let host = loop {
            match told.recv_timeout(TICK) {
                Ok(opened) => break opened?,
                Err(RecvTimeoutError::Timeout) if !cancel.is_some_and(Cancel::is_cancelled) => {}
                Err(RecvTimeoutError::Timeout) => {
                    return Err(ConnectError::Throttled("the wait was given up".into()));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(unable(std::io::Error::other("its thread failed")));
                }
            }
        };
        self.census().count(host.clone());
        Ok(Reached { streams, host })
    }

    /// `busy` until the fleet has been down for long enough. That time is shared by all jobs, so
    /// that a class does not wait it out for every submission.
    fn down(&self, cause: &str, began: Instant) -> Refusal {
        let mut census = self.census();
        // A try that hung while others were served says little of the fleet.
        let since = census.last_answer().map_or(began, |answered| answered.max(began));
        let down = census.down_since.get_or_insert(since).elapsed();
        let timeout =
            if census.has_answered { self.retry_for } else { FIRST_TIMEOUT.min(self.retry_for) };
        let message = format!("can't reach a host at {}: {cause}", self.url);
        if down < timeout {
            return Refusal::busy(message);
        }
        let cure = "check the URL, and that a gateway and its daemon run";
        census
            .given_up
            .insert((
                Instant::now(),
                Refusal::new(RefusalCode::Unreachable, format!("{message}: {cure}")),
            ))
            .1
            .clone()
    }

    fn surveyed(&self) -> MutexGuard<'_, Census> {
        self.first_survey.call_once(|| drop(self.survey()));
        self.census()
    }

    fn census(&self) -> MutexGuard<'_, Census> {
        self.census.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Remote for Server {
    fn name(&self) -> &str {
        &self.url
    }

    fn open(&self, purpose: Purpose, cancel: Option<&Cancel>) -> Result<Opening, Refusal> {
        self.census().last_word().map_or(Ok(()), Err)?;
        let began = Instant::now();
        let opening = |Reached { streams, host }| Opening {
            streams,
            host: host.map(|(id, _)| id).unwrap_or_default(),
        };
        self.reach(purpose, cancel).map(opening).map_err(|error| match error {
            // Where another host takes the key, this one has the wrong keys and counts as down.
            ConnectError::Final(Refusal {
                code: RefusalCode::MissingKey | RefusalCode::UnknownKey,
                message,
                ..
            }) if !self.hosts().is_empty() => self.down(&message, began),
            ConnectError::Final(refusal) => refusal,
            ConnectError::Throttled(cause) => Refusal::busy(format!("{}: {cause}", self.url)),
            ConnectError::NoHost(_) if began.elapsed() > QUEUED => Refusal::busy(format!(
                "all hosts at {} are busy: send the job again later, or add hosts",
                self.url
            )),
            ConnectError::NoHost(cause) => {
                self.census().has_answered = true;
                self.down(&cause, began)
            }
            ConnectError::Silence(cause) => self.down(&cause, began),
        })
    }

    fn hosts(&self) -> Vec<String> {
        self.surveyed().ids()
    }

    fn slots(&self) -> usize {
        self.surveyed().slots()
    }

    fn is_given_up(&self) -> bool {
        self.census().last_word().is_some()
    }

    fn retry_for(&self) -> Duration {
        self.retry_for
    }
}

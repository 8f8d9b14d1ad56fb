//! One connection, which runs one job after another.

mod routing;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

pub(super) use self::routing::Pin;
use super::connector::{Connector, Local};
use super::copy::Copy;
use super::exchange::{Exchange, cancelled};
use super::input::Replay;
use super::remote::Purpose;
use super::retry::{Retry, RetryPolicy};
use super::sink::Capture;
use super::upload::UploadLimit;
use super::wire::{SILENCE_TIMEOUT, Wire, garbled, parse};
use super::{Cancel, Captured, Engine, Files, Input, Sink};
use crate::frame::{self, Frame};
use crate::text::excerpt;
use crate::{Job, Limit, Outcome, Refusal, RefusalCode, Status};

/// A job and all that goes with it. It can be run again, unless its input is a stream.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    /// Its `files`, `stdin` and `stdin_size` are set from the fields below, and so are its folders.
    pub job: Job,
    pub files: Files,
    pub input: Input<'a>,
    pub cancel: Option<&'a Cancel>,
}

impl Request<'_> {
    pub fn new(job: Job) -> Self {
        Self { job, files: Files::default(), input: Input::None, cancel: None }
    }
}

/// A connection to the daemon. Dropping it kills its job.
#[derive(Debug)]
pub struct Connection {
    /// None once a refusal or an abandoned job has ended it.
    wire: Option<Wire>,
    /// None for a connection that was made from a stream.
    connector: Option<Connector>,
    is_remote: bool,
    pub(super) pin: Option<Pin>,
    /// The host of a fleet that its last job went to.
    pub(super) host: Option<String>,
    /// Whether a daemon has given it a job's result.
    pub(super) has_result: bool,
    timeout: Duration,
    /// Ends the wait for a remote's status.
    status_cancel: Option<Cancel>,
    upload_limit: Option<Box<dyn UploadLimit>>,
}

/// Why one try gave no answer.
struct SubmitError {
    refusal: Refusal,
    /// Whether another try would be safe. The retry policy says whether it is worth it.
    may_repeat: bool,
}

impl From<UnixStream> for Connection {
    fn from(stream: UnixStream) -> Self {
        Self::new(Some(Wire::new(OwnedFd::from(stream))), None)
    }
}

impl Connection {
    pub fn connect(socket: impl AsRef<Path>) -> Result<Self, Refusal> {
        Engine::at(socket.as_ref()).connect()
    }

    pub(super) fn new(wire: Option<Wire>, connector: impl Into<Option<Connector>>) -> Self {
        let connector = connector.into();
        Self {
            wire,
            is_remote: matches!(connector, Some(Connector::Remote(_))),
            connector,
            pin: None,
            host: None,
            has_result: false,
            timeout: SILENCE_TIMEOUT,
            status_cancel: None,
            upload_limit: None,
        }
    }

    /// Sets how long the daemon may be silent before it counts as lost. The default is 30 s.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Has `cancel` end the wait for a remote's status, which can be long, with a refusal.
    pub fn stop_asking_on(&mut self, cancel: &Cancel) -> Result<(), Refusal> {
        if self.is_remote {
            self.status_cancel = Some(cancel.try_clone()?);
        }
        Ok(())
    }

    /// Has `limit` approve the size of each job before it is sent.
    pub fn limit_uploads(&mut self, limit: impl UploadLimit + 'static) {
        self.upload_limit = Some(Box::new(limit));
    }

    /// Whether its jobs run on other hosts.
    pub fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// Whether it is connected. A refusal ends that, and so does a long idle spell; one that was
    /// made from an engine or a socket's path then connects again when it is next used.
    pub fn is_open(&self) -> bool {
        self.is_remote() || self.wire.as_ref().is_some_and(Wire::is_quiet)
    }

    /// What the daemon offers, and how busy it is.
    pub fn status(&mut self) -> Result<Status, Refusal> {
        self.status_while(|| {})
    }

    /// Like [`Self::status`], and does `work` once the question has been sent.
    pub fn status_while(&mut self, work: impl FnOnce()) -> Result<Status, Refusal> {
        let mut work = Some(work);
        if self.connector.is_some() && !self.is_open() {
            self.wire = None;
        }
        let cancel = self.status_cancel.as_ref().map(Cancel::try_clone).transpose()?;
        let mut retry = self.retry(cancel.as_ref());
        loop {
            let error = match self.take_wire(Purpose::Status, &retry, cancel.as_ref()) {
                Ok(mut wire) => match ask_status(&mut wire, &mut work, cancel.as_ref()) {
                    Ok(answer) => return self.take_status(&answer, wire),
                    Err(refusal) => SubmitError {
                        refusal: self.blamed(refusal),
                        may_repeat: self.is_remote || wire.is_closed,
                    },
                },
                Err(refusal) => self.not_connected(refusal, &retry),
            };
            if !error.may_repeat {
                return Err(error.refusal);
            }
            retry.wait(error.refusal, None)?;
        }
    }

    fn take_status(&mut self, answer: &Frame, wire: Wire) -> Result<Status, Refusal> {
        let is_trusted = wire.is_own_or_roots();
        self.keep(wire);
        let mut status = read_status(answer)?;
        // Another host or another user's daemon must not choose a folder for this user to write to.
        if self.is_remote {
            status.cache_dir = None;
        } else if !is_trusted && status.cache_dir.take().is_some() {
            status.cache_error =
                Some("the daemon is another user's: use root's, or your own".into());
        }
        Ok(status)
    }

    /// Runs a job, and hands its output and collected files to `sink` as they come.
    ///
    /// A job that has not started when the daemon stops, or when the connection closes, is
    /// submitted again on the same socket: for 15 minutes while a daemon says that it is draining,
    /// and for 5 s once nothing listens. A streamed input is not read until the job starts.
    ///
    /// Folders that the daemon can't show live are copied in, up to [`super::MAX_COPY`], and the
    /// changes to the workspace are copied back. The result's `copied` then says so.
    ///
    /// On a [`Remote`](super::Remote), a job whose host was busy or failed is sent again even if it had started,
    /// unless the sink can't [start over](Sink::start_over) or over 16 MB of a stream was read.
    pub fn run(&mut self, request: &Request, sink: &mut dyn Sink) -> Result<Outcome, Refusal> {
        self.submit(request, sink, true)
    }

    fn submit(
        &mut self,
        request: &Request,
        sink: &mut dyn Sink,
        may_copy: bool,
    ) -> Result<Outcome, Refusal> {
        let mut retry = self.retry(request.cancel);
        let retries = self.retries();
        let mut replay = (retries && self.is_remote).then(Replay::default);
        loop {
            let mut exchange = Exchange::prepare(request, sink, retries, replay.take())?;
            if let Some(limit) = &self.upload_limit {
                limit.admit(exchange.upload_size)?;
            }
            if exchange.streams_input() {
                self.leave_pair_socket();
            }
            let error = match self.take_wire(Purpose::Job, &retry, request.cancel) {
                Ok(mut wire) => match exchange.run(&mut wire) {
                    Ok(outcome) => {
                        self.has_result = true;
                        if exchange.leaves_wire_usable {
                            self.keep(wire);
                        }
                        return Ok(outcome);
                    }
                    Err(_) if may_copy && !self.is_remote && exchange.needs_copies(&wire) => {
                        let places = exchange.into_unmappable();
                        self.keep(wire);
                        let copy = Copy::read(request, places, &self.status()?)?;
                        return copy.run(sink, |request, sink| self.submit(request, sink, false));
                    }
                    Err(refusal) => self.failed(refusal, &exchange, wire),
                },
                Err(refusal) => self.not_connected(refusal, &retry),
            };
            // A remote job is repeated even after its start, so its input and output are rewound.
            let must_rewind = error.may_repeat && retries && self.is_remote;
            replay = must_rewind.then(|| exchange.rewind()).flatten();
            if !error.may_repeat || (must_rewind && replay.is_none()) {
                return Err(error.refusal);
            }
            match retry.wait(error.refusal, self.host.as_deref()) {
                Err(_) if request.cancel.is_some_and(Cancel::is_cancelled) => {
                    return Ok(cancelled());
                }
                waited => waited?,
            }
        }
    }

    /// Whether it makes further tries by itself. A private engine has no successor to wait for.
    fn retries(&self) -> bool {
        let may_return = matches!(
            self.connector,
            Some(Connector::Local(Local::Socket(_)) | Connector::Remote(_))
        );
        may_return && self.pin.is_none()
    }

    fn retry<'a>(&self, cancel: Option<&'a Cancel>) -> Retry<'a> {
        match &self.connector {
            _ if !self.retries() => Retry::local(RetryPolicy::NEVER, cancel),
            Some(Connector::Remote(remote)) => Retry::remote(remote, cancel),
            _ => Retry::local(RetryPolicy::LOCAL_JOB, cancel),
        }
    }

    /// A first connection that finds nothing listening fails at once.
    fn not_connected(&self, refusal: Refusal, retry: &Retry) -> SubmitError {
        SubmitError { refusal, may_repeat: self.is_remote || retry.has_failed() }
    }

    fn failed(&mut self, refusal: Refusal, exchange: &Exchange, wire: Wire) -> SubmitError {
        // A silent daemon may still start the job.
        let has_not_run = !exchange.has_started()
            && (wire.is_closed || refusal.code != RefusalCode::ConnectionLost);
        let may_repeat = self.retries() && (self.is_remote || has_not_run);
        if !exchange.was_refused() {
            return SubmitError { refusal, may_repeat };
        }
        // A gateway takes another job after a refusal. A daemon may close.
        if self.is_remote {
            self.keep(wire);
        }
        SubmitError { refusal: self.blamed(refusal), may_repeat }
    }

    /// Runs a job, and keeps its output and collected files in memory.
    pub fn capture(&mut self, request: &Request) -> Result<Captured, Refusal> {
        self.capture_announced(request, &|| {})
    }

    /// Like [`Self::capture`]. Under `announce_start`, `on_start` is called as the job starts.
    pub fn capture_announced(
        &mut self,
        request: &Request,
        on_start: &dyn Fn(),
    ) -> Result<Captured, Refusal> {
        let mut capture = Capture::announcing(on_start);
        let outcome = self.run(request, &mut capture)?;
        Ok(capture.finish(outcome))
    }
}

fn ask_status(
    wire: &mut Wire,
    work: &mut Option<impl FnOnce()>,
    cancel: Option<&Cancel>,
) -> Result<Frame, Refusal> {
    frame::encode_split(frame::QUERY, b"{}", &mut wire.outbox);
    loop {
        wire.send()?;
        if let Some(work) = work.take() {
            work();
        }
        if wire.wait([cancel.map(AsFd::as_fd)])? == [true] {
            return Err(Refusal::busy("the wait for the daemon was cancelled"));
        }
        while let Some(answer) = wire.next_frame()? {
            match answer.kind {
                frame::QUERY => return Ok(answer),
                frame::REFUSAL => return Err(parse(&answer)?),
                _ => {}
            }
        }
    }
}

/// A `LimitSet` refuses a name that it doesn't know, so a newer daemon's limits are dropped first.
fn read_status(answer: &Frame) -> Result<Status, Refusal> {
    let keep_known = |limits: Option<&mut Value>| {
        if let Some(Value::Object(limits)) = limits {
            limits.retain(|name, _| Limit::ALL.iter().any(|limit| limit.wire_name() == name));
        }
    };
    let mut status: Value = parse(answer)?;
    keep_known(status.get_mut("ceilings"));
    if let Some(Value::Array(profiles)) = status.get_mut("profiles") {
        profiles.iter_mut().for_each(|profile| keep_known(profile.get_mut("limits")));
    }
    serde_json::from_value(status).map_err(|error| {
        garbled(&format!("an unreadable status ({})", excerpt(&error.to_string(), 200)))
    })
}

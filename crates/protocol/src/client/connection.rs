//! One connection, which runs one job after another.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::connector::Connector;
use super::copy::Copy;
use super::exchange::{Exchange, cancelled};
use super::input::Replay;
use super::remote::Purpose;
use super::retry::Retry;
use super::route::{Pin, Route};
use super::sink::Capture;
use super::upload::UploadLimit;
use super::wire::{SILENCE_TIMEOUT, Wire, garbled, parse};
use super::{Cancel, Captured, Request, Sink, Updates, Window};
use crate::frame::{self, Frame};
use crate::text::excerpt;
use crate::{Boundary, Limit, Outcome, Refusal, RefusalCode, Status};

/// A connection to the daemon. Dropping it kills its job.
#[derive(Debug)]
pub struct Connection {
    pub(super) route: Route,
    /// Whether any of its jobs has had a result.
    pub(super) has_result: bool,
    /// The least that its jobs ask for.
    pub(super) boundary: Boundary,
    timeout: Duration,
    /// Ends the wait for a remote's status.
    status_cancel: Option<Cancel>,
    upload_limit: Option<Box<dyn UploadLimit>>,
    window: Option<Window>,
    updates: Option<Updates>,
}

impl From<UnixStream> for Connection {
    fn from(stream: UnixStream) -> Self {
        Self::new(Route { wire: Some(Wire::new(stream)), ..Route::default() })
    }
}

impl Connection {
    pub fn connect(socket: impl AsRef<Path>) -> Result<Self, Refusal> {
        Self::open(Connector::Socket(socket.as_ref().into()))
    }

    /// A remote is connected to only with each job.
    pub(super) fn open(connector: Connector) -> Result<Self, Refusal> {
        let stream = connector.remote().is_none().then(|| connector.connect()).transpose()?;
        Ok(Self::new(Route::new(stream.map(Wire::new), connector)))
    }

    pub(super) fn new(route: Route) -> Self {
        let timeout = SILENCE_TIMEOUT;
        Self {
            route,
            has_result: false,
            boundary: Boundary::Jail,
            timeout,
            status_cancel: None,
            upload_limit: None,
            window: None,
            updates: None,
        }
    }

    /// From now on each job asks for at least this boundary.
    pub fn set_boundary(&mut self, boundary: Boundary) {
        self.boundary = boundary;
    }

    pub fn boundary(&self) -> Boundary {
        self.boundary
    }

    /// Sets how long the daemon may be silent before it counts as lost. The default is 30 s.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Has `cancel` end the wait for a remote's status, which can be long, with a refusal.
    pub fn cancel_status_on(&mut self, cancel: &Cancel) {
        self.status_cancel = self.is_remote().then(|| cancel.clone());
    }

    /// Has `limit` approve the size of each job before it is sent.
    pub fn limit_uploads(&mut self, limit: impl UploadLimit + 'static) {
        self.upload_limit = Some(Box::new(limit));
    }

    /// Has the terminals of its jobs with `tty` follow `window`. With none, they are 24 by 80.
    pub fn set_window(&mut self, window: Option<Window>) {
        self.window = window;
    }

    /// Has its running job take the files that are sent through `updates`. A remote job takes none.
    pub fn set_updates(&mut self, updates: Option<Updates>) {
        self.updates = updates;
    }

    /// Whether its jobs run on other hosts.
    pub fn is_remote(&self) -> bool {
        self.route.is_remote
    }

    /// Whether it is connected. A refusal or the daemon's idle timeout disconnects it. One that was
    /// made from an engine or a socket's path then connects again when it is next used.
    pub fn is_open(&self) -> bool {
        self.is_remote() || self.route.wire.as_ref().is_some_and(Wire::is_idle)
    }

    /// What the daemon offers, and how busy it is.
    pub fn status(&mut self) -> Result<Status, Refusal> {
        self.status_while(|| {})
    }

    /// Like [`Self::status`], and calls `work` while the daemon prepares its answer.
    pub fn status_while(&mut self, work: impl FnOnce()) -> Result<Status, Refusal> {
        let mut work = Some(work);
        if self.route.connector.is_some() && !self.is_open() {
            self.route.wire = None;
        }
        let cancel = self.status_cancel.clone();
        let mut retry = self.route.retry(cancel.as_ref());
        loop {
            let Some(mut wire) = self.wire(Purpose::Status, &mut retry)? else { continue };
            match ask_status(&mut wire, &mut work, cancel.as_ref()) {
                Ok(answer) => return self.take_status(&answer, wire),
                Err(refusal) if self.is_remote() || wire.is_closed => {
                    retry.wait(self.route.assign_blame(refusal), None)?;
                }
                Err(refusal) => return Err(self.route.assign_blame(refusal)),
            }
        }
    }

    fn take_status(&mut self, answer: &Frame, wire: Wire) -> Result<Status, Refusal> {
        let is_trusted = wire.is_own_or_roots();
        self.route.keep(wire);
        let mut status = parse_status(answer)?;
        // Another host or another user's daemon must not choose a folder for this user to write to.
        if self.is_remote() {
            status.cache_dir = None;
        } else if !is_trusted && status.cache_dir.take().is_some() {
            status.cache_error =
                Some("the daemon is another user's: use root's, or your own".into());
        }
        Ok(status)
    }

    /// The wire for one try. None if connecting failed and may be tried again.
    fn wire(&mut self, purpose: Purpose, retry: &mut Retry) -> Result<Option<Wire>, Refusal> {
        match self.route.take_wire(purpose, retry) {
            Ok(mut wire) => {
                (wire.silence, wire.timeout) = (Duration::ZERO, self.timeout);
                Ok(Some(wire))
            }
            // A first connection that finds nothing listening fails at once.
            Err(refusal) if !self.is_remote() && !retry.has_failed() => Err(refusal),
            Err(refusal) => retry.wait(refusal, self.route.host.as_deref()).map(|()| None),
        }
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
    /// On a [`Remote`](super::Remote), a job whose host was busy or failed is sent again even if it
    /// had started, unless the sink can't [start over](Sink::start_over) or over 16 MB of a stream
    /// was read.
    pub fn run(&mut self, request: &Request, sink: &mut dyn Sink) -> Result<Outcome, Refusal> {
        self.submit(request, sink, !self.is_remote())
    }

    fn submit(
        &mut self,
        request: &Request,
        sink: &mut dyn Sink,
        may_copy: bool,
    ) -> Result<Outcome, Refusal> {
        let mut retry = self.route.retry(request.cancel);
        let (retries, is_remote) = (self.route.retries(), self.is_remote());
        let mut replay = (retries && is_remote).then(Replay::default);
        let give_up = |refusal| match request.cancel {
            Some(cancel) if cancel.is_cancelled() => Ok(cancelled()),
            _ => Err(refusal),
        };
        loop {
            let window = self.window.clone();
            let updates = self.updates.clone().filter(|_| !is_remote);
            let mut exchange = Exchange::prepare(
                (request, self.boundary),
                sink,
                retries,
                is_remote,
                replay.take(),
                window,
                updates,
            )?;
            if let Some(limit) = &self.upload_limit {
                limit.reserve(exchange.upload_size)?;
            }
            if exchange.streams_input {
                self.route.leave_pair_socket();
            }
            let mut wire = loop {
                match self.wire(Purpose::Job, &mut retry) {
                    Ok(Some(wire)) => break wire,
                    Ok(None) => {}
                    Err(refusal) => return give_up(refusal),
                }
            };
            let mut refusal = match exchange.run(&mut wire) {
                Ok(outcome) => {
                    self.has_result = true;
                    if exchange.leaves_wire_usable {
                        self.route.keep(wire);
                    }
                    return Ok(outcome);
                }
                Err(refusal) => refusal,
            };
            let reply = &exchange.reply;
            if may_copy && !reply.has_started && !reply.unmappable.is_empty() && !wire.is_closed {
                self.route.keep(wire);
                let copy = Copy::read(request, reply.unmappable.clone(), &self.status()?)?;
                return copy.run(sink, |request, sink| self.submit(request, sink, false));
            }
            // A daemon that is only silent may still start the job.
            let may_have_run = reply.has_started
                || (refusal.code == RefusalCode::ConnectionLost && !wire.is_closed);
            if reply.was_refused {
                refusal = self.route.assign_blame(refusal);
            }
            // A gateway takes another job after a refusal. A daemon may close.
            match reply.was_refused && is_remote {
                true => self.route.keep(wire),
                false => drop(wire),
            }
            // A remote job is repeated even after its start, so its input and output are rewound.
            replay = exchange.rewind();
            if !retries || if is_remote { replay.is_none() } else { may_have_run } {
                return Err(refusal);
            }
            if let Err(refusal) = retry.wait(refusal, self.route.host.as_deref()) {
                return give_up(refusal);
            }
        }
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
        let mut capture = Capture::new(on_start);
        let outcome = self.run(request, &mut capture)?;
        Ok(capture.finish(outcome))
    }

    /// Does `work` with all its jobs on one host. Where a remote host is busy or fails, all of
    /// `work` is done again, so it must stream nothing.
    pub fn on_one_host<T>(
        &mut self,
        cancel: Option<&Cancel>,
        mut work: impl FnMut(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if !(self.is_remote() && self.route.retries()) {
            return work(self);
        }
        let mut retry = self.route.retry(cancel);
        loop {
            self.route.host = None;
            self.route.pin = Some(Pin { avoided: retry.avoided.clone(), ..Pin::default() });
            let done = work(self);
            (self.route.pin, self.route.wire) = (None, None);
            match done {
                Err(refusal) => retry.wait(refusal, self.route.host.as_deref())?,
                done => return done,
            }
        }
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
fn parse_status(answer: &Frame) -> Result<Status, Refusal> {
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

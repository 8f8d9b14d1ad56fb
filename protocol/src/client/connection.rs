//! One connection, which runs one job after another.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::copy::Copy;
use super::exchange::{Exchange, cancelled};
use super::remote::link::{Link, Route};
use super::remote::{Remote, Tries};
use super::resubmit::{Resubmission, Setback};
use super::sink::Capture;
use super::wire::{PATIENCE, Wire, garbled, parse};
use super::{Cancel, Captured, Files, Input, Sink, dial};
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
    /// Where to connect again. A private engine has no such place.
    socket: Option<PathBuf>,
    /// In place of both, where its jobs run on other hosts.
    link: Option<Link>,
    patience: Duration,
}

impl From<UnixStream> for Connection {
    fn from(stream: UnixStream) -> Self {
        let wire = Some(Wire::new(OwnedFd::from(stream)));
        Self { wire, socket: None, link: None, patience: PATIENCE }
    }
}

impl Connection {
    pub fn connect(socket: impl AsRef<Path>) -> Result<Self, Refusal> {
        let socket = socket.as_ref();
        let wire = Some(Wire::new(dial::dial(socket)?));
        Ok(Self { wire, socket: Some(socket.into()), link: None, patience: PATIENCE })
    }

    pub(super) fn to(remote: Arc<dyn Remote>) -> Self {
        Self { wire: None, socket: None, link: Some(Link::new(remote)), patience: PATIENCE }
    }

    /// Sets how long the daemon may be silent before it counts as lost. The default is 30 s.
    pub fn set_patience(&mut self, patience: Duration) {
        self.patience = patience;
    }

    /// Has `cancel` end the wait for a remote's status, which can be long, with a refusal.
    pub fn stop_asking_on(&mut self, cancel: &Cancel) -> Result<(), Refusal> {
        if let Some(link) = &mut self.link {
            link.cancel = Some(cancel.try_clone()?);
        }
        Ok(())
    }

    /// Whether its jobs run on other hosts.
    pub fn is_remote(&self) -> bool {
        self.link.is_some()
    }

    /// Whether it is connected. A refusal ends that, and so does a long idle spell; one that was
    /// made from a socket's path then connects again when it is next used.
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
        if let Some(link) = &self.link {
            return link.status(&mut work, self.patience);
        }
        if self.socket.is_some() && !self.is_open() {
            self.wire = None;
        }
        let mut resubmission = Resubmission::default();
        loop {
            let mut wire = self.take_wire()?;
            let setback = match ask_status(&mut wire, &mut work, None) {
                Ok(answer) => {
                    let is_trusted = wire.is_own_or_roots();
                    self.wire = Some(wire);
                    let mut status = read_status(&answer)?;
                    // Another user's daemon must not choose a folder for this user to write to.
                    if !is_trusted && status.cache_dir.take().is_some() {
                        status.cache_error =
                            Some("the daemon is another user's: use root's, or your own".into());
                    }
                    return Ok(status);
                }
                Err(refusal) if wire.is_closed => Setback::Lost(refusal),
                Err(refusal) => Setback::Final(refusal),
            };
            self.wire = resubmission.reconnect(setback, self.socket.as_deref(), None)?;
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
    /// On a [`Remote`], a job whose host was busy or failed is sent again even if it had started,
    /// unless the sink can't [start over](Sink::start_over) or over 16 MB of a stream was read.
    pub fn run(&mut self, request: &Request, sink: &mut dyn Sink) -> Result<Outcome, Refusal> {
        match &mut self.link {
            Some(link) => link.run(request, sink, self.patience),
            None => self.submit(request, sink, true),
        }
    }

    /// Does `work`, in which a job that follows a result runs on the host that gave it. Where a
    /// remote host is busy or fails, all of `work` is done again, so it must stream nothing.
    pub fn on_one_host<T>(
        &mut self,
        cancel: Option<&Cancel>,
        mut work: impl FnMut(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let Some(remote) = self.link.as_ref().map(|link| link.remote.clone()) else {
            return work(self);
        };
        let mut tries = Tries::new(&*remote, cancel);
        loop {
            self.set_route(Route::OneHost(None));
            let done = work(self);
            self.set_route(Route::AnyHost);
            match done {
                Err(refusal) if !tries.is_cancelled() => tries.allow_another(refusal)?,
                done => return done,
            }
        }
    }

    fn set_route(&mut self, route: Route) {
        if let Some(link) = &mut self.link {
            link.route = route;
        }
    }

    /// Whether `refusal` is the last that a remote host gave. Another might have taken the job.
    pub fn came_from_remote(&self, refusal: &Refusal) -> bool {
        self.link.as_ref().is_some_and(|link| link.refusal.as_ref() == Some(refusal))
    }

    fn submit(
        &mut self,
        request: &Request,
        sink: &mut dyn Sink,
        may_copy: bool,
    ) -> Result<Outcome, Refusal> {
        let mut resubmission = Resubmission::default();
        loop {
            let exchange = Exchange::prepare(request, sink, self.socket.is_some())?;
            let setback = match exchange.run(self.take_wire()?) {
                Ok((outcome, wire)) => {
                    self.wire = wire;
                    return Ok(outcome);
                }
                Err(Setback::Unmappable(_, places, wire)) if may_copy => {
                    self.wire = Some(*wire);
                    let copy = Copy::read(request, places, &self.status()?)?;
                    return copy.run(sink, |request, sink| self.submit(request, sink, false));
                }
                Err(setback) => setback,
            };
            self.wire = resubmission.reconnect(setback, self.socket.as_deref(), request.cancel)?;
            if self.wire.is_none() {
                return Ok(cancelled());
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
        let mut capture = Capture::announcing(on_start);
        let outcome = self.run(request, &mut capture)?;
        Ok(capture.finish(outcome))
    }

    fn take_wire(&mut self) -> Result<Wire, Refusal> {
        let ended = || {
            Refusal::new(
                RefusalCode::Unreachable,
                "an earlier job ended this connection: open another",
            )
        };
        let mut wire = match self.wire.take() {
            Some(wire) => wire,
            None => Wire::new(dial::dial(self.socket.as_deref().ok_or_else(ended)?)?),
        };
        (wire.silence, wire.patience) = (Duration::ZERO, self.patience);
        Ok(wire)
    }
}

pub(super) fn ask_status(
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
pub(super) fn read_status(answer: &Frame) -> Result<Status, Refusal> {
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

//! Takes the syscalls that the job's filter hands over, or that gVisor reports, one at a time.
//!
//! Only init and its broker hold the listener, and neither ever lets a call go ahead. What a job's
//! descriptors and pointers lead to could change between a check and the call.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild::common::channel::Channel;
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::sys::{self, Notification};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::Pid;

use crate::broker::{self, Broker};
use crate::gvisor::trace::Event;

/// After each burst of calls the job waits, since init's CPU time is charged to nobody.
const BURST: u32 = 64;
const PAUSE: Duration = Duration::from_millis(4);

pub struct Calls {
    source: Source,
    state: State,
    broker_config: broker::Config,
    /// Started at the first call that needs it, which most jobs never make.
    broker: Option<Broker>,
    has_loopback: bool,
    taken: u32,
    paused_until: Option<Instant>,
}

pub enum Source {
    Listener(OwnedFd),
    /// gVisor answers the calls itself, and does not wait.
    Launcher(Channel<(), Event>),
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Listener(listener) => listener.as_fd(),
            Self::Launcher(launcher) => launcher.as_fd(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Listening,
    /// The supervisor is deciding on the call with this id.
    Asking(u64),
    Over,
}

impl Calls {
    pub fn new(source: Source, broker_config: broker::Config, has_loopback: bool) -> Self {
        let (state, broker) = (State::Listening, None);
        Self { source, state, broker_config, broker, has_loopback, taken: 0, paused_until: None }
    }

    pub fn broker(&self) -> Option<Pid> {
        self.broker.as_ref().map(|broker| broker.pid)
    }

    /// The end of the pause that the job is in.
    pub fn paused_until(&mut self) -> Option<Instant> {
        self.paused_until = self.paused_until.filter(|until| *until > Instant::now());
        self.paused_until
    }

    /// What to poll, if a call is welcome now.
    pub fn listener(&self) -> Option<BorrowedFd<'_>> {
        (self.state == State::Listening && self.paused_until.is_none()).then(|| self.source.as_fd())
    }

    /// Takes the call that `poll` has shown. Returns it if it is a refused one, for the supervisor.
    pub fn take(&mut self, events: PollFlags) -> Result<Option<Event>> {
        if self.state != State::Listening || !events.contains(PollFlags::IN) {
            self.stop();
            return Ok(None);
        }
        self.taken = self.taken.wrapping_add(1);
        self.paused_until = (self.taken % BURST == 0).then(|| Instant::now() + PAUSE);
        if let Source::Launcher(launcher) = &self.source {
            let event = launcher.try_recv_short().context("hear from gVisor's launcher")?;
            self.state = match event.as_ref().map(|event| &event.message) {
                Some(Event::Call(_)) => State::Asking(0),
                Some(_) => State::Listening,
                None => State::Over,
            };
            return Ok(event.map(|event| event.message));
        }
        let notice = match sys::receive_notification(self.source.as_fd()).context("read a syscall")
        {
            Err(error) if is_withdrawn(&error) => return Ok(None),
            other => other?,
        };
        let Notification { id, call, .. } = notice;
        if broker::serves(&call, self.has_loopback) {
            return self.pass_to_broker(&notice).map(|()| None);
        }
        self.state = State::Asking(id);
        Ok(Some(Event::Call(call)))
    }

    pub fn refuse(&mut self) -> Result<()> {
        let State::Asking(id) = self.state else { return Ok(()) };
        self.state = State::Listening;
        match self.source {
            Source::Listener(_) => self.fail(id, Errno::PERM),
            Source::Launcher(_) => Ok(()),
        }
    }

    /// For when the job is being killed, or is gone. A call that waits gets no answer.
    pub fn stop(&mut self) {
        self.state = State::Over;
    }

    fn pass_to_broker(&mut self, notice: &Notification) -> Result<()> {
        let broker = match &mut self.broker {
            Some(broker) => broker,
            none => none.insert(Broker::start(self.source.as_fd(), &self.broker_config)?),
        };
        match broker.channel.send(notice, &[]) {
            // The job has kept the broker from its work, or has ended it.
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::BrokenPipe, ErrorKind::ConnectionReset]
                    .contains(&error.kind()) =>
            {
                self.fail(notice.id, Errno::NOMEM)
            }
            other => other.context("reach the jail's broker"),
        }
    }

    fn fail(&self, id: u64, errno: Errno) -> Result<()> {
        match sys::respond(self.source.as_fd(), id, Err(errno)).context("answer a syscall") {
            Err(error) if is_withdrawn(&error) => Ok(()),
            other => other,
        }
    }
}

/// A signal or its caller's death has withdrawn the call, which never ran.
fn is_withdrawn(error: &Error) -> bool {
    error.is(Errno::NOENT) || error.is(Errno::INTR)
}

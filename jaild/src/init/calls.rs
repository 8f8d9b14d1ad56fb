//! Takes the syscalls that the job's filter hands over, one at a time.
//!
//! Only init and its broker hold the listener, and neither ever lets a call go ahead. What a job's
//! descriptors and pointers lead to could change between a check and the call.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::sys::{self, Notification};
use jaild_policy::Call;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::Pid;

use crate::broker::{self, Broker};

/// After each burst of calls the job waits, since init's CPU time is charged to nobody.
const BURST: u32 = 64;
const PAUSE: Duration = Duration::from_millis(4);

pub struct Calls {
    listener: OwnedFd,
    state: State,
    broker_config: broker::Config,
    /// Started at the first call that needs it, which most jobs never make.
    broker: Option<Broker>,
    has_loopback: bool,
    taken: u32,
    paused_until: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Listening,
    /// The supervisor is deciding on the call with this id.
    Asking(u64),
    Over,
}

impl Calls {
    pub fn new(listener: OwnedFd, broker_config: broker::Config, has_loopback: bool) -> Self {
        let (state, broker) = (State::Listening, None);
        Self { listener, state, broker_config, broker, has_loopback, taken: 0, paused_until: None }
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
        (self.state == State::Listening && self.paused_until.is_none())
            .then(|| self.listener.as_fd())
    }

    /// Takes the call that `poll` has shown. Returns it if it is a refused one, for the supervisor.
    pub fn take(&mut self, events: PollFlags) -> Result<Option<Call>> {
        if self.state != State::Listening || !events.contains(PollFlags::IN) {
            self.stop();
            return Ok(None);
        }
        self.taken = self.taken.wrapping_add(1);
        self.paused_until = (self.taken % BURST == 0).then(|| Instant::now() + PAUSE);
        let notice =
            match sys::receive_notification(self.listener.as_fd()).context("read a syscall") {
                Err(error) if is_withdrawn(&error) => return Ok(None),
                other => other?,
            };
        let Notification { id, call, .. } = notice;
        if broker::serves(&call, self.has_loopback) {
            return self.pass_to_broker(&notice).map(|()| None);
        }
        self.state = State::Asking(id);
        Ok(Some(call))
    }

    pub fn refuse(&mut self) -> Result<()> {
        let State::Asking(id) = self.state else { return Ok(()) };
        self.state = State::Listening;
        self.fail(id, Errno::PERM)
    }

    /// For when the job is being killed, or is gone. A call that waits gets no answer.
    pub fn stop(&mut self) {
        self.state = State::Over;
    }

    fn pass_to_broker(&mut self, notice: &Notification) -> Result<()> {
        let broker = match &mut self.broker {
            Some(broker) => broker,
            none => none.insert(Broker::start(self.listener.as_fd(), &self.broker_config)?),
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
        match sys::respond(self.listener.as_fd(), id, Err(errno)).context("answer a syscall") {
            Err(error) if is_withdrawn(&error) => Ok(()),
            other => other,
        }
    }
}

/// A signal or its caller's death has withdrawn the call, which never ran.
fn is_withdrawn(error: &Error) -> bool {
    error.is(Errno::NOENT) || error.is(Errno::INTR)
}

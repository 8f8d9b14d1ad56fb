//! Answers the syscalls that the job's filter hands over, one at a time.
//!
//! Only init holds the listener. It lets no call go ahead but splice and its kin, so a compromised
//! supervisor can't either.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild::common::error::{Context, Result};
use jaild::unprivileged::sys::{self, Notification, Response};
use jaild_policy::Call;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::Pid;
use syscalls::Sysno;

use crate::helpers::Helpers;
use crate::inotify;

/// After each burst of calls the job waits, since init's CPU time is charged to nobody.
const BURST: u32 = 64;
const PAUSE: Duration = Duration::from_millis(4);
/// A watch takes a fork, so it counts as this many calls.
const WATCH_COST: u32 = 16;

pub struct Calls {
    listener: OwnedFd,
    state: State,
    /// The device of the jail's tmpfs.
    own_device: u64,
    may_splice: bool,
    spent: u32,
    paused_until: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Listening,
    /// The supervisor is deciding on the call with this id.
    Asking(u64, Call),
    /// This helper is adding a watch.
    Helping(Pid),
    Over,
}

impl Calls {
    pub fn new(listener: OwnedFd, own_device: u64) -> Self {
        let state = State::Listening;
        Self { listener, state, own_device, may_splice: false, spent: 0, paused_until: None }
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

    /// Takes the call that `poll` has shown. Returns it if it is the supervisor's to decide.
    pub fn take(&mut self, events: PollFlags, helpers: &mut Helpers) -> Result<Option<Call>> {
        if self.state != State::Listening || !events.contains(PollFlags::IN) {
            self.stop();
            return Ok(None);
        }
        let received = sys::receive_notification(self.listener.as_fd());
        let Some(notice) = unless_withdrawn(received.context("read a notified syscall"))? else {
            return Ok(None);
        };
        let Notification { id, call, .. } = notice;
        let is_watch = call.syscall() == Some(Sysno::inotify_add_watch);
        self.spent += if is_watch { WATCH_COST } else { 1 };
        if self.spent >= BURST {
            (self.spent, self.paused_until) = (0, Some(Instant::now() + PAUSE));
        }
        if is_watch {
            let add = || self.respond(id, inotify::add_watch(&notice, self.own_device));
            self.state = State::Helping(helpers.start(&[self.listener.as_raw_fd()], add)?);
        } else if self.may_splice && is_splice(&call) {
            self.respond(id, Response::Continue)?;
        } else {
            self.state = State::Asking(id, call);
            return Ok(Some(call));
        }
        Ok(None)
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.state, State::Asking(..))
    }

    /// For when the job is being killed, or is gone. A call that waits gets no answer.
    pub fn stop(&mut self) {
        self.state = State::Over;
    }

    pub fn refuse(&mut self, errno: i32) -> Result<()> {
        self.answer(|_| Response::Fail(errno))
    }

    /// For when the job's pipes have no other end in the supervisor any more.
    pub fn allow_splice(&mut self) -> Result<()> {
        self.may_splice = true;
        self.answer(|call| match is_splice(call) {
            true => Response::Continue,
            false => Response::Fail(libc::EPERM),
        })
    }

    pub fn note_exit(&mut self, helper: Pid) {
        if self.state == State::Helping(helper) {
            self.state = State::Listening;
        }
    }

    fn answer(&mut self, decide: impl FnOnce(&Call) -> Response) -> Result<()> {
        let State::Asking(id, call) = self.state else { return Ok(()) };
        self.state = State::Listening;
        self.respond(id, decide(&call))
    }

    fn respond(&self, id: u64, response: Response) -> Result<()> {
        let sent = sys::respond(self.listener.as_fd(), id, response);
        unless_withdrawn(sent.context("answer a syscall")).map(drop)
    }
}

fn is_splice(call: &Call) -> bool {
    matches!(call.syscall(), Some(Sysno::splice | Sysno::tee | Sysno::vmsplice | Sysno::sendfile))
}

/// None where a signal or its caller's death has withdrawn the call, which never ran.
fn unless_withdrawn<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is(Errno::NOENT) || error.is(Errno::INTR) => Ok(None),
        other => other.map(Some),
    }
}

//! Answers the syscalls that the filter hands over, to name them. It only ever refuses.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use jaild_policy::{Grant, Policy, SeccompAction, SyscallPolicy};
use jaild_protocol::Denial;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep_until};

use jaild::common::error::{Context, Result};
use jaild::unprivileged::sys;

/// After each burst of refusals the job waits, so that a flood costs only its own time.
const BURST: u64 = 64;
const PAUSE: Duration = Duration::from_millis(4);

/// One kind of refused call.
#[derive(Debug, Clone)]
pub struct Refused {
    pub denial: Denial,
    /// What to tell the student, unless only a runtime's own habits made the call.
    pub turned_off: Option<String>,
}

pub struct Denials<'a> {
    pub listener: AsyncFd<OwnedFd>,
    is_over: bool,
    policy: &'a Policy,
    grant: Grant,
    /// Made at the first refusal, which most jobs never have.
    actions: Option<SyscallPolicy>,
    answered: u64,
    paused_until: Option<Instant>,
    /// One entry for each syscall and capability, so the table bounds its size.
    pub refused: Vec<Refused>,
}

impl<'a> Denials<'a> {
    pub fn new(listener: AsyncFd<OwnedFd>, policy: &'a Policy, grant: Grant) -> Self {
        Self {
            listener,
            is_over: false,
            policy,
            grant,
            actions: None,
            answered: 0,
            paused_until: None,
            refused: Vec::new(),
        }
    }

    /// Answers at most one call, and says whether the job must be stopped for it. May be cancelled.
    pub async fn answer(&mut self) -> Result<bool> {
        if self.is_over {
            return std::future::pending().await;
        }
        if let Some(until) = self.paused_until {
            sleep_until(until).await;
            self.paused_until = None;
        }
        let mut ready = self.listener.readable().await.context("watch for refused syscalls")?;
        // Receiving blocks unless a call is really there.
        let mut pending = [PollFd::new(&self.listener, PollFlags::IN)];
        poll(&mut pending, Some(&Timespec::default())).context("watch for refused syscalls")?;
        if !pending[0].revents().contains(PollFlags::IN) {
            self.is_over = ready.ready().is_read_closed();
            ready.clear_ready();
            return Ok(false);
        }
        self.answered += 1;
        self.paused_until = (self.answered % BURST == 0).then(|| Instant::now() + PAUSE);
        match self.refuse_one() {
            // A signal or its death has withdrawn the call, which never ran.
            Err(error) if error.is(Errno::NOENT) || error.is(Errno::INTR) => Ok(false),
            other => other,
        }
    }

    fn refuse_one(&mut self) -> Result<bool> {
        let (id, call) =
            sys::receive_refused_call(self.listener.as_fd()).context("read a refused syscall")?;
        let action =
            self.actions.get_or_insert_with(|| self.policy.syscalls(self.grant)).action(&call);
        let SeccompAction::Recorded(index) = action else {
            // The call gets no answer: its thread sleeps until it is killed.
            self.is_over = true;
            self.refused.push(Refused {
                denial: Denial { syscall: call.name(), capability: None, count: 1 },
                turned_off: None,
            });
            return Ok(true);
        };
        let capability = &self.policy.table.capabilities[index];
        let is_routine = capability.routine.iter().any(|rule| call.matches(rule));
        self.record(call.name(), index, 1, !is_routine);
        sys::fail_refused_call(self.listener.as_fd(), id)
            .context("refuse a syscall")
            .map(|()| false)
    }

    /// Connections that found no route were refused by the namespace, and not by the filter.
    pub fn record_network_attempts(&mut self, count: u64) {
        let network =
            self.policy.table.capabilities.iter().position(|capability| capability.loopback);
        if let Some(index) =
            network.filter(|index| count > 0 && !self.grant.capabilities.contains(*index))
        {
            self.record("connect".into(), index, count, true);
        }
    }

    fn record(&mut self, syscall: String, index: usize, count: u64, is_blamed: bool) {
        let capability = &self.policy.table.capabilities[index];
        let denial = Denial { syscall, capability: Some(capability.name.clone()), count: 0 };
        let is_same = |known: &Refused| {
            known.denial.syscall == denial.syscall && known.denial.capability == denial.capability
        };
        let position = self.refused.iter().position(is_same).unwrap_or(self.refused.len());
        if position == self.refused.len() {
            self.refused.push(Refused { denial, turned_off: None });
        }
        let entry = &mut self.refused[position];
        entry.denial.count += count;
        if is_blamed {
            entry.turned_off.get_or_insert_with(|| capability.off.clone());
        }
    }
}

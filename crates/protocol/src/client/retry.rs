//! The one retry policy: which refusals get another try, how often, and after what pause.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::wire::poll;
use super::{Cancel, Remote};
use crate::{Refusal, RefusalCode, RefusalKind};

/// Allowed even after `busy` has run out, since one wait in a balancer's queue can take that long.
const MIN_BUSY_TRIES: u32 = 3;

/// How long, or how often, each cause is tried again. Zero is never.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RetryPolicy {
    pub busy: Duration,
    pub draining: Duration,
    /// While nothing listens on a local socket.
    pub absent: Duration,
    /// Lost connections and faults share one count, which is held against the latest one's limit.
    pub losses: u32,
    pub faults: u32,
    /// A pause doubles with each try, from one of these up to the longest.
    pub first_pause: Duration,
    pub first_fault_pause: Duration,
    pub longest_pause: Duration,
}

impl RetryPolicy {
    pub const NEVER: Self = Self {
        busy: Duration::ZERO,
        draining: Duration::ZERO,
        absent: Duration::ZERO,
        losses: 0,
        faults: 0,
        first_pause: Duration::ZERO,
        first_fault_pause: Duration::ZERO,
        longest_pause: Duration::ZERO,
    };

    /// Carries a job that has not started over a restart of the daemon.
    pub const LOCAL_JOB: Self = Self {
        // A draining daemon's jobs may run for 10 minutes by default.
        draining: Duration::from_secs(15 * 60),
        absent: Duration::from_secs(5),
        losses: 5,
        first_pause: Duration::from_millis(5),
        longest_pause: Duration::from_millis(500),
        ..Self::NEVER
    };

    /// For work that is safe to repeat, such as grading.
    pub const LOCAL_WORK: Self = Self {
        busy: Duration::from_secs(5 * 60),
        losses: 3,
        faults: 3,
        first_pause: Duration::from_millis(20),
        first_fault_pause: Duration::from_millis(400),
        longest_pause: Duration::from_secs(2),
        ..Self::LOCAL_JOB
    };

    /// The remote itself answers `busy` while it is down, until `retry_for` has passed.
    pub fn remote(retry_for: Duration) -> Self {
        Self {
            busy: retry_for,
            draining: retry_for,
            // A job that crashes its host must not be tried on every host.
            losses: 4,
            faults: 4,
            first_pause: Duration::from_millis(50),
            first_fault_pause: Duration::from_millis(50),
            longest_pause: Duration::from_secs(2),
            ..Self::NEVER
        }
    }
}

/// What a refusal means for another try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Request,
    Busy,
    Draining,
    Absent,
    Lost,
    TransientFault,
    /// The same host would refuse again.
    PermanentFault,
}

impl Cause {
    pub fn of(refusal: &Refusal) -> Self {
        use RefusalCode::*;
        match (refusal.kind, refusal.code) {
            (RefusalKind::Request, _) => Self::Request,
            (RefusalKind::Busy, Restarting) => Self::Draining,
            (RefusalKind::Busy, _) => Self::Busy,
            (_, Unreachable) => Self::Absent,
            (_, ConnectionLost) => Self::Lost,
            (_, ToolchainMissing | ToolchainBroken | MemoryLimit | HostRefused | BadServer) => {
                Self::PermanentFault
            }
            _ => Self::TransientFault,
        }
    }
}

/// The tries of one job, or of one piece of work.
#[derive(Default)]
pub(super) struct Retry<'a> {
    policy: RetryPolicy,
    remote: Option<Arc<dyn Remote>>,
    pub cancel: Option<&'a Cancel>,
    /// The hosts of a fleet that gave a permanent fault, or two faults in a row. Later tries go to others.
    pub avoided: Vec<String>,
    last_faulty_host: Option<String>,
    first_refusal: Option<Refusal>,
    busy_since: Option<Instant>,
    draining_since: Option<Instant>,
    absent_since: Option<Instant>,
    waits: u32,
    faults: u32,
}

impl<'a> Retry<'a> {
    pub fn local(policy: RetryPolicy, cancel: Option<&'a Cancel>) -> Self {
        Self { policy, cancel, ..Self::default() }
    }

    pub fn remote(remote: &Arc<dyn Remote>, cancel: Option<&'a Cancel>) -> Self {
        let policy = RetryPolicy::remote(remote.retry_for());
        Self { remote: Some(remote.clone()), ..Self::local(policy, cancel) }
    }

    pub fn has_failed(&self) -> bool {
        self.first_refusal.is_some()
    }

    /// Pauses before the next try, or gives the refusal to report if there will be none.
    /// `host` is the remote host that the last try reached.
    pub fn wait(&mut self, refusal: Refusal, host: Option<&str>) -> Result<(), Refusal> {
        let cause = Cause::of(&refusal);
        let is_given_up = self.remote.as_ref().is_some_and(|remote| remote.is_given_up());
        let pause = if is_given_up { None } else { self.next_pause(cause, host) };
        if let Some(pause) = pause {
            self.sleep(pause)?;
        }
        if pause.is_some() && !self.cancel.is_some_and(Cancel::is_cancelled) {
            self.first_refusal.get_or_insert(refusal);
            return Ok(());
        }
        // If a local daemon has gone, the first refusal says why, such as that it was stopping.
        let is_consequence = self.remote.is_none() && matches!(cause, Cause::Absent | Cause::Lost);
        Err(self.first_refusal.take().filter(|_| is_consequence).unwrap_or(refusal))
    }

    /// None where there will be no other try.
    fn next_pause(&mut self, cause: Cause, host: Option<&str>) -> Option<Duration> {
        let policy = self.policy;
        self.absent_since.take_if(|_| cause != Cause::Absent);
        let is_within = |since: &mut Option<Instant>, limit| {
            since.get_or_insert_with(Instant::now).elapsed() < limit
        };
        let has_tries_left = self.remote.is_some() && self.waits + 1 < MIN_BUSY_TRIES;
        match cause {
            Cause::Request => None,
            Cause::Busy => (is_within(&mut self.busy_since, policy.busy) || has_tries_left)
                .then(|| self.waited()),
            Cause::Draining => {
                let may_wait = is_within(&mut self.draining_since, policy.draining);
                (may_wait || has_tries_left).then(|| self.waited())
            }
            Cause::Absent if self.remote.is_none() => {
                is_within(&mut self.absent_since, policy.absent).then(|| self.waited())
            }
            Cause::Absent | Cause::Lost => self.failed(policy.losses, policy.first_pause),
            Cause::TransientFault => {
                // A host that fails at once has the fewest jobs, so a balancer keeps picking it.
                let earlier = std::mem::replace(&mut self.last_faulty_host, host.map(Into::into));
                if let Some(host) = earlier.filter(|earlier| Some(&**earlier) == host) {
                    self.avoid(&host);
                }
                self.failed(policy.faults, policy.first_fault_pause)
            }
            Cause::PermanentFault if self.avoid(host?) => {
                self.failed(policy.faults, policy.first_pause)
            }
            Cause::PermanentFault => None,
        }
    }

    /// Steers later tries away from `host`. False where no other host is left.
    fn avoid(&mut self, host: &str) -> bool {
        let hosts = self.remote.as_ref().map(|remote| remote.hosts()).unwrap_or_default();
        let has_other = hosts.iter().any(|id| id != host && !self.avoided.contains(id));
        self.avoided.extend(has_other.then(|| host.into()));
        has_other
    }

    fn waited(&mut self) -> Duration {
        self.waits += 1;
        self.doubled(self.policy.first_pause, self.waits)
    }

    fn failed(&mut self, limit: u32, first_pause: Duration) -> Option<Duration> {
        self.faults += 1;
        (self.faults <= limit).then(|| self.doubled(first_pause, self.faults))
    }

    fn doubled(&self, first: Duration, count: u32) -> Duration {
        first.saturating_mul(2u32.saturating_pow(count - 1)).min(self.policy.longest_pause)
    }

    /// Returns early on a cancel.
    fn sleep(&self, pause: Duration) -> Result<(), Refusal> {
        // Jitter keeps a failed host's clients from all coming back at once.
        let share = 0.5 + f64::from(RandomState::new().hash_one(()) as u8) / 512.0;
        let mut cancel = Vec::from_iter(self.cancel.map(|it| PollFd::new(it, PollFlags::IN)));
        match poll(&mut cancel, pause.mul_f64(share)) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(Refusal::host(format!("can't wait for the daemon: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests;

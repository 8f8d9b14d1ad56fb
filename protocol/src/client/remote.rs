//! Daemons on other hosts, and when a job that one of them failed is sent to another.

pub(super) mod link;

use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::Cancel;
use super::resubmit::pause;
use crate::{Refusal, RefusalKind};

/// A job that costs each host its life must not go through the whole fleet.
const MAX_FAULTS: u32 = 4;
/// One wait in a balancer's queue can outlast the patience.
const MIN_BUSY_TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A way to one of several daemons that are alike. Each opening may lead to another.
pub trait Remote: Debug + Send + Sync {
    /// Where it is, for a message.
    fn name(&self) -> &str;

    /// Streams that carry the socket's frames, all to one daemon: two for a pair, else one.
    /// Only a refusal that is `busy` is tried again, and a thrown `cancel` must give one.
    fn open(&self, purpose: Purpose, cancel: Option<&Cancel>) -> Result<Vec<UnixStream>, Refusal>;

    /// The slots of all its daemons, as far as they are known.
    fn slots(&self) -> usize;

    /// How long a job is sent again while the answer is `busy`.
    fn patience(&self) -> Duration;

    /// It has been down for longer than that, so no job is sent again.
    fn is_given_up(&self) -> bool;
}

impl dyn Remote + '_ {
    /// Makes an `attempt` again by the rules for one job. It is for pairs, which fail as a whole.
    pub fn persist<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut tries = Tries::new(self, None);
        loop {
            match attempt() {
                Err(refusal) => tries.allow_another(refusal)?,
                done => return done,
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A question, which needs no slot.
    Status,
    Job,
    Pair,
}

/// The tries of one job.
pub(super) struct Tries<'a> {
    remote: &'a dyn Remote,
    cancel: Option<&'a Cancel>,
    busy_since: Option<Instant>,
    busy: u32,
    faults: u32,
    pause: Duration,
}

impl<'a> Tries<'a> {
    pub fn new(remote: &'a dyn Remote, cancel: Option<&'a Cancel>) -> Self {
        Self { remote, cancel, busy_since: None, busy: 0, faults: 0, pause: FIRST_PAUSE }
    }

    pub fn open<const N: usize>(&mut self, purpose: Purpose) -> Result<[UnixStream; N], Refusal> {
        loop {
            match self.open_once(purpose) {
                Err(refusal) if refusal.kind == RefusalKind::Busy => self.allow_another(refusal)?,
                done => return done,
            }
        }
    }

    fn open_once<const N: usize>(&self, purpose: Purpose) -> Result<[UnixStream; N], Refusal> {
        let streams = self.remote.open(purpose, self.cancel)?;
        streams.try_into().map_err(|_| Refusal::host("a remote opened too few or too many streams"))
    }

    /// Waits before the next try, or gives `refusal` back where there will be none.
    pub fn allow_another(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        let is_allowed = match refusal.kind {
            RefusalKind::Request => false,
            RefusalKind::Host => {
                self.faults += 1;
                self.faults <= MAX_FAULTS
            }
            RefusalKind::Busy => {
                self.busy += 1;
                let since = self.busy_since.get_or_insert_with(Instant::now);
                self.busy < MIN_BUSY_TRIES || since.elapsed() < self.remote.patience()
            }
        };
        if !is_allowed || self.is_cancelled() || self.remote.is_given_up() {
            return Err(refusal);
        }
        // At random, so that all whom one host failed do not come back at once.
        let share = 0.5 + f64::from(RandomState::new().hash_one(()) as u8) / 512.0;
        pause(self.pause.mul_f64(share), self.cancel)?;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(Cancel::is_cancelled)
    }
}

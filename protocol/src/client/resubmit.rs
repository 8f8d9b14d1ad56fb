//! Carries a job that has not started over a restart of the daemon.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::Cancel;
use super::dial::dial;
use super::wire::{Wire, poll};
use crate::Refusal;

/// How long a daemon may say that it is draining. Its jobs may run for 10 minutes by default.
const DRAIN_LIMIT: Duration = Duration::from_secs(15 * 60);
/// How long nothing may listen.
const ABSENCE_LIMIT: Duration = Duration::from_secs(5);
/// A job that costs the daemon its life must not do so for ever.
const MAX_LOSSES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Why one submission gave no result.
pub(super) enum Setback {
    /// The daemon is stopping, and did not run the job.
    Draining(Refusal),
    /// The connection closed before the job started.
    Lost(Refusal),
    /// These folders can only be copied. The connection can take the job again.
    Unmappable(Refusal, Vec<String>, Box<Wire>),
    /// The job has started, or would be refused again.
    Final(Refusal),
}

impl Setback {
    pub fn into_refusal(self) -> Refusal {
        let (Self::Draining(refusal)
        | Self::Lost(refusal)
        | Self::Unmappable(refusal, ..)
        | Self::Final(refusal)) = self;
        refusal
    }
}

/// The waits of one job.
#[derive(Default)]
pub(super) struct Resubmission {
    /// What the caller is told if no daemon takes the job: the first cause, not its consequences.
    cause: Option<Refusal>,
    losses: u32,
    pause: Duration,
    paused: Duration,
}

impl Resubmission {
    /// A new connection to submit the job on. None where it was cancelled meanwhile.
    pub fn reconnect(
        &mut self,
        setback: Setback,
        socket: Option<&Path>,
        cancel: Option<&Cancel>,
    ) -> Result<Option<Wire>, Refusal> {
        self.losses += u32::from(matches!(setback, Setback::Lost(_)));
        let refusal = match setback {
            Setback::Final(refusal) | Setback::Unmappable(refusal, ..) => return Err(refusal),
            Setback::Draining(refusal) | Setback::Lost(refusal) => refusal,
        };
        let cause = self.cause.get_or_insert(refusal).clone();
        let Some(socket) = socket else { return Err(cause) };
        let last_heard = Instant::now();
        while self.losses <= MAX_LOSSES && self.paused < DRAIN_LIMIT {
            pause(self.pause, cancel)?;
            self.paused += self.pause;
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            if cancel.is_some_and(Cancel::is_cancelled) {
                return Ok(None);
            }
            match dial(socket) {
                Ok(socket) => return Ok(Some(Wire::new(socket))),
                Err(_) if last_heard.elapsed() < ABSENCE_LIMIT => {}
                Err(_) => break,
            }
        }
        Err(cause)
    }
}

/// Sleeps, unless `cancel` is thrown.
pub(super) fn pause(time: Duration, cancel: Option<&Cancel>) -> Result<(), Refusal> {
    let mut switch = Vec::from_iter(cancel.map(|cancel| PollFd::new(cancel, PollFlags::IN)));
    match poll(&mut switch, time) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(Refusal::host(format!("can't wait for the daemon: {error}"))),
    }
}

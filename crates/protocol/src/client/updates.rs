//! Files for a job that is running, sent from another thread.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use super::Files;
use super::upload::Upload;
use super::wire::{garbled, parse};
use crate::frame::{self, Frame};
use crate::{Refusal, Update};

type Answer = Sender<Result<(), Refusal>>;
/// Each update's frames, and where its answer goes.
type Unsent = VecDeque<(Vec<u8>, Answer)>;

/// Lets any thread write files into a running job, through a clone. It serves one connection. See
/// [`super::Connection::set_updates`].
#[derive(Debug, Clone)]
pub struct Updates {
    /// None while no run is in progress.
    unsent: Arc<Mutex<Option<Unsent>>>,
    /// Readable after an addition.
    added: Arc<OwnedFd>,
}

impl Updates {
    pub fn new() -> Result<Self, Refusal> {
        let added = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|error| Refusal::host(format!("can't make an eventfd: {error}")))?;
        Ok(Self { unsent: Arc::default(), added: added.into() })
    }

    /// Writes `files` into the job's `/work`, and returns once they are there, or the run is over.
    /// A job in the queue gets them after its start. A refusal leaves the job running.
    ///
    /// The run's own thread does the sending, so its sink must not call this.
    pub fn send(&self, files: &Files) -> Result<(), Refusal> {
        let update = Update { files: files.specs().cloned().collect() };
        update.check()?;
        let mut frames = Vec::new();
        frame::encode_json(frame::UPDATE, &update, &mut frames)
            .map_err(|error| Refusal::request(error.to_string()))?;
        let mut upload = Upload::new(files.parts());
        while !upload.is_done() {
            upload.fill(&mut frames)?;
        }
        let no_job = || {
            Refusal::request(
                "no job is running on a local daemon to take the files: send them with the next",
            )
        };
        let (answer, answered) = channel();
        self.unsent.lock().as_mut().ok_or_else(no_job)?.push_back((frames, answer));
        // A write fails only when earlier ones have filled the counter.
        rustix::io::write(&self.added, &1u64.to_ne_bytes()).unwrap_or_default();
        answered.recv().map_err(|_| no_job())?
    }
}

/// Sends one run's updates, one at a time. Dropping it fails those that have no answer.
pub(super) struct UpdateSender {
    updates: Updates,
    awaited: Option<Answer>,
}

impl UpdateSender {
    pub fn new(updates: Updates) -> Self {
        updates.unsent.lock().get_or_insert_default();
        Self { updates, awaited: None }
    }

    /// The descriptor to wait on.
    pub fn added(&self) -> BorrowedFd<'_> {
        self.updates.added.as_fd()
    }

    pub fn fill(&mut self, outbox: &mut Vec<u8>) {
        // A read fails when there has been no addition.
        rustix::io::read(&self.updates.added, &mut [0; 8]).unwrap_or_default();
        let mut unsent = self.updates.unsent.lock();
        let next = unsent.as_mut().filter(|_| self.awaited.is_none()).and_then(VecDeque::pop_front);
        if let Some((mut frames, answer)) = next {
            outbox.append(&mut frames);
            self.awaited = Some(answer);
        }
    }

    /// Takes the daemon's `A` frame.
    pub fn answer(&mut self, frame: &Frame) -> Result<(), Refusal> {
        let awaited = self.awaited.take().ok_or_else(|| garbled("an answer to no update"))?;
        let is_refused = parse::<serde_json::Value>(frame)?.get("error").is_some();
        // Its receiver waits for as long as this sender exists.
        awaited.send(if is_refused { Err(parse(frame)?) } else { Ok(()) }).unwrap_or_default();
        Ok(())
    }
}

impl Drop for UpdateSender {
    fn drop(&mut self) {
        *self.updates.unsent.lock() = None;
    }
}

//! The course of one job: send it, feed it, and listen, all in one loop.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::input::{Feed, Replay};
use super::reply::Reply;
use super::upload::Upload;
use super::wire::{Wire, queue_empty};
use super::{Cancel, Request, Sink};
use crate::frame::{self, FrameError};
use crate::{Outcome, Refusal, RefusalCode, Verdict};

/// How long a `K` frame may go unanswered before we hang up.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// The same, where it can be stuck behind input that nobody reads.
const GRACE_BEHIND_INPUT: Duration = Duration::from_secs(1);

pub(super) struct Exchange<'a> {
    job_frame: Vec<u8>,
    /// The bytes of the job's frame, its files and a seekable input.
    pub upload_size: u64,
    descriptors: Vec<Arc<OwnedFd>>,
    upload: Upload<'a>,
    feed: Feed<'a>,
    reply: Reply<'a>,
    cancel: Option<&'a Cancel>,
    cancelled: Option<Instant>,
    may_resubmit: bool,
    streams_input: bool,
    /// The daemon is between jobs, as far as it will know once it has read the outbox.
    pub leaves_wire_usable: bool,
}

impl<'a> Exchange<'a> {
    /// Does all that can fail before a byte is sent. With a `replay`, it can be rewound.
    pub fn prepare(
        request: &'a Request,
        sink: &'a mut dyn Sink,
        may_resubmit: bool,
        replay: Option<Replay>,
    ) -> Result<Self, Refusal> {
        let mut job = request.job.clone();
        let (seekable, mut feed) = request.input.plan(job.stdin_end)?;
        job.files = request.files.specs().cloned().collect();
        job.stdin = !feed.is_done();
        job.stdin_size = seekable.as_ref().map(|part| part.size);
        let descriptors = request.files.shared.announce(&mut job)?;
        // A job with folders may have to be sent again with copies.
        let may_resubmit = may_resubmit || !descriptors.is_empty();
        job.announce_start |= may_resubmit;
        job.check()?;
        let mut job_frame = Vec::new();
        frame::encode_json(frame::JOB, &job, &mut job_frame).map_err(|error| match error {
            FrameError::TooLong(_) => Refusal::new(
                RefusalCode::TooLarge,
                "the job's arguments, environment and file names take more than 1 MB: send long \
                 data as input or a file, and pack many files into an archive",
            ),
            other => Refusal::request(other.to_string()),
        })?;
        if let Some(replay) = replay {
            feed.resume(replay);
        }
        Ok(Self {
            streams_input: job.stdin,
            upload_size: job.upload_size().saturating_add(job_frame.len() as u64),
            job_frame,
            descriptors,
            upload: Upload::new(request.files.parts().chain(seekable)),
            feed,
            reply: Reply::new(&request.job, sink),
            cancel: request.cancel,
            cancelled: None,
            may_resubmit,
            leaves_wire_usable: false,
        })
    }

    pub fn streams_input(&self) -> bool {
        self.streams_input
    }

    pub fn has_started(&self) -> bool {
        self.reply.has_started
    }

    /// Whether the other end gave the refusal, and not this client.
    pub fn was_refused(&self) -> bool {
        self.reply.was_refused
    }

    /// Whether the job was refused for its folders, and `wire` can take it again with copies.
    pub fn needs_copies(&self, wire: &Wire) -> bool {
        !self.reply.has_started && !self.reply.unmappable.is_empty() && !wire.is_closed
    }

    /// The folders that can only be copied.
    pub fn into_unmappable(self) -> Vec<String> {
        self.reply.unmappable
    }

    /// The input that was read, for the next try. None where input or output can't be taken back.
    pub fn rewind(self) -> Option<Replay> {
        self.feed.replay.filter(|_| self.reply.take_back())
    }

    /// Dropping `wire` afterwards hangs up, which kills a job that is still running.
    pub fn run(&mut self, wire: &mut Wire) -> Result<Outcome, Refusal> {
        if self.cancel.is_some_and(Cancel::is_cancelled) {
            self.leaves_wire_usable = true;
            return Ok(self.abandoned());
        }
        wire.pass(std::mem::take(&mut self.descriptors));
        wire.outbox.append(&mut self.job_frame);
        self.fill(wire)?;
        let mut uploading = true;
        loop {
            // A daemon that takes files is alive. Input proves less: the socket's buffer takes it.
            if wire.send()? && uploading {
                wire.silence = Duration::ZERO;
            }
            uploading &= !(self.upload.is_done() && wire.outbox.is_empty());
            if wire.has_room() {
                self.fill(wire)?;
            }
            let may_feed = wire.has_room() && !uploading && self.cancelled.is_none();
            // A stream can be read only once, so it is left alone while the job may be sent again.
            let is_last_try = self.reply.has_started || !self.may_resubmit;
            let stream = self.feed.stream().filter(|_| may_feed && is_last_try);
            let switch = self.cancel.filter(|_| self.cancelled.is_none()).map(AsFd::as_fd);
            let [has_input, thrown] = wire.wait([stream, switch])?;

            while let Some(frame) = wire.next_frame()? {
                if let Some(outcome) = self.reply.take(frame)? {
                    self.leaves_wire_usable = self.upload.is_done();
                    return Ok(outcome);
                }
            }
            if thrown {
                if uploading {
                    return Ok(self.abandoned());
                }
                self.cancelled = Some(Instant::now());
                queue_empty(frame::CANCEL, &mut wire.outbox);
            } else if has_input {
                self.feed.read_stream(&mut wire.outbox)?;
            }
            let grace = if self.feed.has_sent_bytes() { GRACE_BEHIND_INPUT } else { CANCEL_GRACE };
            if self.cancelled.is_some_and(|since| since.elapsed() > grace) {
                return Ok(self.abandoned());
            }
        }
    }

    /// Queues the next piece of what needs no waiting for.
    fn fill(&mut self, wire: &mut Wire) -> Result<(), Refusal> {
        self.upload.fill(&mut wire.outbox)?;
        if self.upload.is_done() && self.cancelled.is_none() {
            self.feed.fill(&mut wire.outbox);
        }
        Ok(())
    }

    fn abandoned(&self) -> Outcome {
        let mut outcome = cancelled();
        [outcome.stdout.bytes, outcome.stderr.bytes] = self.reply.output_bytes;
        outcome
    }
}

/// The result of a job that was cancelled by hanging up, of which the daemon can say nothing.
pub fn cancelled() -> Outcome {
    Outcome {
        verdict: Verdict::Cancelled,
        message: "The job was cancelled.".into(),
        ..Outcome::default()
    }
}

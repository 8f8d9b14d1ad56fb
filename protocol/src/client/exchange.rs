//! The course of one job: send it, feed it, and listen, all in one loop.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::input::Feed;
use super::reply::Reply;
use super::upload::Upload;
use super::wire::{Wire, queue_empty};
use super::{Cancel, Request, Sink};
use crate::frame::{self, FrameError};
use crate::{Outcome, Refusal, Verdict};

/// How long a `K` frame may go unanswered before we hang up.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// The same, where it can be stuck behind input that nobody reads.
const GRACE_BEHIND_INPUT: Duration = Duration::from_secs(1);

pub(super) struct Exchange<'a> {
    job_frame: Vec<u8>,
    upload: Upload<'a>,
    feed: Feed<'a>,
    reply: Reply<'a>,
    cancel: Option<&'a Cancel>,
    cancelled: Option<Instant>,
}

impl<'a> Exchange<'a> {
    /// Does all that can fail before a byte is sent.
    pub fn prepare(request: &'a Request, sink: &'a mut dyn Sink) -> Result<Self, Refusal> {
        let mut job = request.job.clone();
        let (seekable, feed) = request.input.plan(job.stdin_end)?;
        job.files = request.files.specs().cloned().collect();
        job.stdin = !feed.is_done();
        job.stdin_size = seekable.as_ref().map(|part| part.size);
        job.check()?;
        let mut job_frame = Vec::new();
        frame::encode_json(frame::JOB, &job, &mut job_frame).map_err(|error| match error {
            FrameError::TooLong(_) => Refusal::request(
                "the job's arguments, environment and file names take more than 1 MB: send long \
                 data as input or a file, and pack many files into an archive",
            ),
            other => Refusal::request(other.to_string()),
        })?;
        Ok(Self {
            job_frame,
            upload: Upload::new(request.files.parts().chain(seekable)),
            feed,
            reply: Reply::new(&request.job.collect, sink),
            cancel: request.cancel,
            cancelled: None,
        })
    }

    /// Gives the wire back if it can take another job. Dropping it hangs up, which kills the job.
    pub fn run(mut self, mut wire: Wire) -> Result<(Outcome, Option<Wire>), Refusal> {
        if self.cancel.is_some_and(Cancel::is_cancelled) {
            return Ok((self.abandoned(), Some(wire)));
        }
        wire.outbox.append(&mut self.job_frame);
        self.fill(&mut wire)?;
        let mut uploading = true;
        loop {
            // A daemon that takes files is alive. Input proves less: the socket's buffer takes it.
            if wire.send()? && uploading {
                wire.silence = Duration::ZERO;
            }
            uploading &= !(self.upload.is_done() && wire.outbox.is_empty());
            if wire.has_room() {
                self.fill(&mut wire)?;
            }
            let may_feed = wire.has_room() && !uploading && self.cancelled.is_none();
            let stream = self.feed.stream().filter(|_| may_feed);
            let switch = self.cancel.filter(|_| self.cancelled.is_none()).map(AsFd::as_fd);
            let [has_input, thrown] = wire.wait([stream, switch])?;

            while let Some(frame) = wire.next_frame()? {
                if let Some(outcome) = self.reply.take(frame)? {
                    return Ok((outcome, self.upload.is_done().then_some(wire)));
                }
            }
            if thrown {
                if uploading {
                    return Ok((self.abandoned(), None));
                }
                self.cancelled = Some(Instant::now());
                queue_empty(frame::CANCEL, &mut wire.outbox);
            } else if has_input {
                self.feed.read_stream(&mut wire.outbox)?;
            }
            let grace = if self.feed.has_sent_bytes() { GRACE_BEHIND_INPUT } else { CANCEL_GRACE };
            if self.cancelled.is_some_and(|since| since.elapsed() > grace) {
                return Ok((self.abandoned(), None));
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

    /// The result of a job that was cancelled by hanging up, of which the daemon can say nothing.
    fn abandoned(&self) -> Outcome {
        let mut outcome = Outcome {
            verdict: Verdict::Cancelled,
            message: "The job was cancelled.".into(),
            ..Outcome::default()
        };
        [outcome.stdout.bytes, outcome.stderr.bytes] = self.reply.output_bytes;
        outcome
    }
}

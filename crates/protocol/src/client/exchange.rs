//! One try of one job: a poll loop that sends its files and input, and reads the reply.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::input::{InputSender, Replay};
use super::reply::{Reply, ReplyLimit};
use super::updates::UpdateSender;
use super::upload::Upload;
use super::window::SizeSender;
use super::wire::{Wire, queue_empty};
use super::{Cancel, Request, Sink, Updates, Window};
use crate::frame::{self, FrameError};
use crate::{Boundary, LimitSet, Outcome, Refusal, RefusalCode, Verdict};

/// How long a `K` frame may go unanswered before we hang up.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// The same once input has been sent, since the `K` may be stuck behind it.
const GRACE_BEHIND_INPUT: Duration = Duration::from_secs(1);

pub(super) struct Exchange<'a> {
    job_frame: Vec<u8>,
    /// The bytes of the job's frame, its files and a seekable input.
    pub upload_size: u64,
    descriptors: Vec<Arc<OwnedFd>>,
    upload: Upload<'a>,
    input: InputSender<'a>,
    /// None without `tty`.
    size: Option<SizeSender>,
    updates: Option<UpdateSender>,
    pub reply: Reply<'a>,
    cancel: Option<&'a Cancel>,
    cancelled: Option<Instant>,
    may_resubmit: bool,
    pub streams_input: bool,
    /// Whether the wire can take another job.
    pub leaves_wire_usable: bool,
}

impl<'a> Exchange<'a> {
    /// Does all that can fail before a byte is sent. With a `replay`, it can be rewound.
    pub fn prepare(
        (request, boundary): (&'a Request, Boundary),
        sink: &'a mut dyn Sink,
        may_resubmit: bool,
        is_remote: bool,
        replay: Option<Replay>,
        window: Option<Window>,
        updates: Option<Updates>,
    ) -> Result<Self, Refusal> {
        let mut job = request.job.clone();
        job.boundary = job.boundary.max(boundary);
        let (seekable, mut input) = request.input.plan(&job)?;
        job.files = request.files.specs().cloned().collect();
        job.stdin = !input.is_done();
        job.stdin_size = seekable.as_ref().map(|part| part.size);
        let descriptors = request.files.shared.announce(&mut job)?;
        // A job with folders may have to be sent again with copies.
        let may_resubmit = may_resubmit || !descriptors.is_empty();
        job.announce_start |= may_resubmit || updates.is_some();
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
            input.resume(replay);
        }
        // A local daemon is trusted to keep to its own ceilings.
        let ceilings = if is_remote { LimitSet::built_in_ceilings() } else { LimitSet::default() };
        Ok(Self {
            streams_input: job.stdin,
            upload_size: job.upload_size().saturating_add(job_frame.len() as u64),
            job_frame,
            descriptors,
            upload: Upload::new(request.files.parts().chain(seekable)),
            input,
            size: job.tty.then(|| SizeSender::new(window)),
            updates: updates.map(UpdateSender::new),
            reply: Reply::new(&request.job, ReplyLimit::new(&job, &ceilings), sink),
            cancel: request.cancel,
            cancelled: None,
            may_resubmit,
            leaves_wire_usable: false,
        })
    }

    /// The input that was read, for the next try. None where input or output can't be taken back.
    pub fn rewind(self) -> Option<Replay> {
        self.input.replay.filter(|_| self.reply.start_over())
    }

    /// Dropping `wire` afterwards hangs up, which kills a job that is still running.
    pub fn run(&mut self, wire: &mut Wire) -> Result<Outcome, Refusal> {
        if self.cancel.is_some_and(Cancel::is_cancelled) {
            self.leaves_wire_usable = true;
            return Ok(self.abandoned());
        }
        if let Some(size) = &mut self.size {
            size.fill(&mut wire.outbox);
        }
        wire.pass(std::mem::take(&mut self.descriptors));
        wire.outbox.append(&mut self.job_frame);
        self.fill(wire)?;
        let mut uploading = true;
        loop {
            // Progress of the upload shows that the daemon is alive. Input does not, since a slow
            // stream may only be filling the socket's buffer.
            if wire.send()? && uploading {
                wire.silence = Duration::ZERO;
            }
            uploading &= !(self.upload.is_done() && wire.outbox.is_empty());
            if wire.has_room() {
                self.fill(wire)?;
            }
            let may_send_input = wire.has_room() && !uploading && self.cancelled.is_none();
            // A stream can be read only once, so it is left alone while the job may be sent again.
            let is_last_try = self.reply.has_started || !self.may_resubmit;
            let stream = self.input.stream().filter(|_| may_send_input && is_last_try);
            let cancel = self.cancel.filter(|_| self.cancelled.is_none()).map(AsFd::as_fd);
            let resized =
                self.size.as_ref().filter(|_| may_send_input).and_then(SizeSender::changed);
            let updated = (self.updates.as_ref())
                .filter(|_| may_send_input && self.reply.has_started)
                .map(UpdateSender::added);
            let [has_input, is_cancelled, ..] = wire.wait([stream, cancel, resized, updated])?;

            while let Some(frame) = wire.next_frame()? {
                if let (frame::UPDATE, Some(updates)) = (frame.kind, &mut self.updates) {
                    updates.answer(&frame)?;
                } else if let Some(outcome) = self.reply.take(frame)? {
                    self.leaves_wire_usable = self.upload.is_done();
                    return Ok(outcome);
                }
            }
            // Before the input, so that keys which follow a change find the new size.
            if let Some(size) = self.size.as_mut().filter(|_| may_send_input) {
                size.fill(&mut wire.outbox);
            }
            if let Some(updates) =
                self.updates.as_mut().filter(|_| may_send_input && self.reply.has_started)
            {
                updates.fill(&mut wire.outbox);
            }
            if is_cancelled {
                if uploading {
                    return Ok(self.abandoned());
                }
                self.cancelled = Some(Instant::now());
                queue_empty(frame::CANCEL, &mut wire.outbox);
            } else if has_input {
                self.input.read_stream(&mut wire.outbox)?;
            }
            let grace = if self.input.has_sent_bytes() { GRACE_BEHIND_INPUT } else { CANCEL_GRACE };
            if self.cancelled.is_some_and(|since| since.elapsed() > grace) {
                return Ok(self.abandoned());
            }
        }
    }

    /// Queues the next piece of the files, or of an input that is in memory.
    fn fill(&mut self, wire: &mut Wire) -> Result<(), Refusal> {
        self.upload.fill(&mut wire.outbox)?;
        if self.upload.is_done() && self.cancelled.is_none() {
            self.input.fill(&mut wire.outbox);
        }
        Ok(())
    }

    fn abandoned(&self) -> Outcome {
        let mut outcome = cancelled();
        [outcome.stdout.bytes, outcome.stderr.bytes] = self.reply.output_bytes;
        outcome
    }
}

/// The result of a job that was cancelled by hanging up, so that the daemon sent none.
pub fn cancelled() -> Outcome {
    Outcome {
        verdict: Verdict::Cancelled,
        message: "The job was cancelled.".into(),
        ..Outcome::default()
    }
}

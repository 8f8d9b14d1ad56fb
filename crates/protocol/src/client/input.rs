//! A job's standard input.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::termios::{isatty, tcgetpgrp};

use super::file_refusal;
use super::files::{Bytes, Part};
use super::wire::{CHUNK, queue_empty};
use crate::{InputEnd, Job, Refusal, frame};

/// How much of a stream is kept, so that another host can be given it too.
const MAX_REPLAY: usize = 16 << 20;

/// Where a job's input comes from.
#[derive(Debug, Clone, Copy, Default)]
pub enum Input<'a> {
    #[default]
    None,
    /// These bytes, through a pipe.
    Bytes(&'a [u8]),
    /// What can be read from this descriptor, as it comes. Its flags are left alone.
    Stream(BorrowedFd<'a>),
    /// These bytes as a seekable file; streamed under `InputEnd::Stop` or `tty`.
    SeekableBytes(&'a [u8]),
    /// All of this file, seekable. Under `InputEnd::Stop` or `tty`, or if it is not regular, a stream.
    File(&'a File),
}

impl<'a> Input<'a> {
    /// Splits it into a seekable part, which is sent with the files, and the sender of `I` frames.
    pub(super) fn plan(self, job: &Job) -> Result<(Option<Part<'a>>, InputSender<'a>), Refusal> {
        let may_seek = job.stdin_end == InputEnd::Eof && !job.tty;
        let seekable = |bytes, size| (Some(Part { bytes, size }), Source::Done);
        let stream = |fd| (None, Source::Stream { fd, is_terminal: isatty(fd) });
        let (part, source) = match (self, may_seek) {
            (Self::None, _) => (None, Source::Done),
            (Self::Bytes(bytes), _) | (Self::SeekableBytes(bytes), false) => {
                (None, Source::Bytes(bytes))
            }
            (Self::SeekableBytes(bytes), _) => seekable(Bytes::Memory(bytes), bytes.len() as u64),
            (Self::Stream(fd), _) => stream(fd),
            (Self::File(file), _) => {
                let found = file.metadata().map_err(|e| file_refusal("read the input", e))?;
                // The files of /proc claim to be empty.
                let hides_size =
                    || found.len() == 0 && rustix::io::pread(file, &mut [0], 0) != Ok(0);
                if may_seek && found.is_file() && !hides_size() {
                    seekable(Bytes::Input(file), found.len())
                } else {
                    stream(file.as_fd())
                }
            }
        };
        Ok((part, InputSender { source, scratch: Vec::new(), has_sent_bytes: false, replay: None }))
    }
}

/// Turns input into `I` frames.
pub(super) struct InputSender<'a> {
    source: Source<'a>,
    scratch: Vec<u8>,
    has_sent_bytes: bool,
    /// None if the job won't be repeated, or more than [`MAX_REPLAY`] has been read.
    pub replay: Option<Replay>,
}

/// What has been read from a stream, as frames.
#[derive(Default)]
pub(super) struct Replay {
    frames: Vec<u8>,
    has_ended: bool,
    /// Whether `frames` has yet to be sent on this try.
    is_unsent: bool,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Done,
    Bytes(&'a [u8]),
    Stream { fd: BorrowedFd<'a>, is_terminal: bool },
}

impl<'a> InputSender<'a> {
    pub fn is_done(&self) -> bool {
        matches!(self.source, Source::Done)
    }

    pub fn has_sent_bytes(&self) -> bool {
        self.has_sent_bytes
    }

    /// Starts with what earlier tries have read, and adds to it.
    pub fn resume(&mut self, replay: Replay) {
        if replay.has_ended {
            self.source = Source::Done;
        }
        self.replay = Some(Replay { is_unsent: true, ..replay });
    }

    /// Queues the next piece of an input that is in memory.
    pub fn fill(&mut self, outbox: &mut Vec<u8>) {
        if let Some(replay) = self.replay.as_mut().filter(|replay| replay.is_unsent) {
            replay.is_unsent = false;
            self.has_sent_bytes |= replay.frames.len() > frame::HEADER_LEN;
            outbox.extend_from_slice(&replay.frames);
        }
        let Source::Bytes(bytes) = self.source else { return };
        let (piece, rest) = bytes.split_at(bytes.len().min(CHUNK));
        frame::encode_split(frame::INPUT, piece, outbox);
        self.has_sent_bytes |= !piece.is_empty();
        self.source = Source::Bytes(rest);
        if rest.is_empty() {
            self.end(outbox);
        }
    }

    /// The descriptor to wait on. A terminal is left alone while we are in its background,
    /// where a read would stop this process.
    pub fn stream(&self) -> Option<BorrowedFd<'a>> {
        let Source::Stream { fd, is_terminal } = self.source else { return None };
        let in_background =
            is_terminal && tcgetpgrp(fd).is_ok_and(|group| group != rustix::process::getpgrp());
        (!in_background).then_some(fd)
    }

    /// Queues one read's worth of a stream that is ready.
    pub fn read_stream(&mut self, outbox: &mut Vec<u8>) -> Result<(), Refusal> {
        let Some(fd) = self.stream() else { return Ok(()) };
        let before = outbox.len();
        self.scratch.clear();
        self.scratch.reserve(CHUNK);
        match (rustix::io::read(fd, spare_capacity(&mut self.scratch)), self.source) {
            // nohup leaves a descriptor that can't be read, and a terminal that is gone gives EIO.
            (Ok(0) | Err(Errno::BADF), _)
            | (Err(Errno::IO), Source::Stream { is_terminal: true, .. }) => self.end(outbox),
            (Ok(_), _) => {
                frame::encode_split(frame::INPUT, &self.scratch, outbox);
                self.has_sent_bytes = true;
            }
            (Err(Errno::AGAIN | Errno::INTR), _) => {}
            (Err(error), _) => return Err(file_refusal("read the input", error)),
        }
        let has_ended = self.is_done();
        self.replay.take_if(|replay| {
            replay.frames.extend_from_slice(&outbox[before..]);
            replay.has_ended = has_ended;
            replay.frames.len() > MAX_REPLAY
        });
        Ok(())
    }

    fn end(&mut self, outbox: &mut Vec<u8>) {
        queue_empty(frame::INPUT, outbox);
        self.source = Source::Done;
    }
}

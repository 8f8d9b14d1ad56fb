//! The job's streamed input, on its way from `I` frames to a pipe or a terminal.

use std::collections::VecDeque;

use std::os::fd::OwnedFd;

use jaild_protocol::InputEnd;
use jaild_protocol::frame::MAX_PAYLOAD;
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::plan::InputPlan;
use super::sys;
use jaild::common::error::{Context, Result};

/// With this much waiting, the client's socket is left unread.
const HIGH_WATER: usize = 64 << 10;

pub struct Input {
    pending: VecDeque<u8>,
    /// No more will come from the client.
    has_ended: bool,
    end: InputEnd,
    pipe: Pipe,
    newlines: u64,
    ends_inside_line: bool,
    /// Keys wait here while their job has no slot.
    pub is_held: bool,
    /// Set when input or its end arrives.
    pub has_news: bool,
}

enum Pipe {
    NotYet,
    Open(AsyncFd<OwnedFd>),
    Closed,
}

impl Input {
    pub fn new(plan: InputPlan) -> Self {
        Self {
            pending: VecDeque::new(),
            has_ended: !plan.streamed,
            end: plan.end,
            pipe: Pipe::NotYet,
            newlines: 0,
            ends_inside_line: false,
            is_held: false,
            has_news: false,
        }
    }

    pub fn wants_more(&self) -> bool {
        self.pending.len() < HIGH_WATER
    }

    pub fn is_overfull(&self) -> bool {
        self.pending.len() > MAX_PAYLOAD
    }

    /// An empty payload ends the input.
    pub fn accept(&mut self, payload: &[u8]) {
        self.has_news |= !self.has_ended;
        if payload.is_empty() {
            self.has_ended = true;
        } else if !self.has_ended && !matches!(self.pipe, Pipe::Closed) {
            if self.end == InputEnd::Stop {
                self.newlines += payload.iter().filter(|byte| **byte == b'\n').count() as u64;
                self.ends_inside_line = payload.last() != Some(&b'\n');
            }
            self.pending.extend(payload);
        }
        self.settle();
    }

    pub fn connect(&mut self, pipe: OwnedFd) -> Result<()> {
        if self.has_ended && self.pending.is_empty() && self.end == InputEnd::Eof {
            self.pipe = Pipe::Closed;
            return Ok(());
        }
        rustix::io::ioctl_fionbio(&pipe, true).context("prepare the job's input")?;
        self.pipe =
            Pipe::Open(sys::watch(pipe, Interest::WRITABLE).context("watch the job's input")?);
        Ok(())
    }

    /// The job has been given all that has come, and more may follow.
    pub fn awaits_client(&self) -> bool {
        !self.has_ended && self.pending.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.pipe, Pipe::Closed)
    }

    fn settle(&mut self) {
        if !self.has_ended {
            return;
        }
        // With no EOF to come, a last line without its newline would never be read as a line.
        if std::mem::take(&mut self.ends_inside_line) {
            self.pending.push_back(b'\n');
            self.newlines += 1;
        }
        if self.pending.is_empty()
            && self.end == InputEnd::Eof
            && matches!(self.pipe, Pipe::Open(_))
        {
            self.pipe = Pipe::Closed;
        }
    }

    /// Writes some of what is pending, and waits for ever where nothing is. May be cancelled.
    pub async fn feed(&mut self) -> Result<()> {
        let (Pipe::Open(pipe), false) = (&self.pipe, self.pending.is_empty() || self.is_held)
        else {
            return std::future::pending().await;
        };
        let mut ready = pipe.writable().await.context("watch the job's input")?;
        match rustix::io::write(pipe, self.pending.as_slices().0) {
            Ok(length) => drop(self.pending.drain(..length)),
            Err(Errno::AGAIN) if !ready.ready().is_write_closed() => ready.clear_ready(),
            // The job has closed its input. Should it open that again, tokio would still say "closed".
            Err(Errno::AGAIN | Errno::PIPE) => {
                (self.pipe, self.pending) = (Pipe::Closed, VecDeque::new())
            }
            Err(errno) => return Err(errno).context("write the job's input"),
        }
        self.settle();
        Ok(())
    }

    /// All the input that there will ever be is in the pipe, and the job gets no EOF after it.
    pub fn is_final(&self) -> bool {
        self.end == InputEnd::Stop && self.has_ended && self.pending.is_empty()
    }

    /// The pipe is open, and a read of it would block.
    pub fn is_dry(&self) -> bool {
        matches!(&self.pipe, Pipe::Open(pipe) if self.pending.is_empty() && rustix::io::ioctl_fionread(pipe) == Ok(0))
    }

    pub fn lines(&self) -> u64 {
        self.newlines
    }
}

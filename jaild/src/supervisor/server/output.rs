//! One of the job's output streams. It is counted where it is read, and always read, so that
//! neither the cap nor a slow client ever blocks the job.

use std::os::fd::{BorrowedFd, OwnedFd};

use jaild_protocol::Stream;
use rustix::io::Errno;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

use tokio::io::unix::AsyncFd;

use super::client::Client;
use jaild::common::error::{Context, Result};

const READ_SIZE: u64 = 64 << 10;
const TERMINAL_BUFFER: usize = 4096;
/// A flood costs fewer wake-ups through a larger pipe.
const FLOOD_PIPE_SIZE: usize = 256 << 10;

pub struct Output<'a> {
    /// A pipe, or a terminal's master.
    pub pipe: AsyncFd<OwnedFd>,
    is_terminal: bool,
    /// 0 for stdout, 1 for stderr.
    stream: usize,
    cap: u64,
    bytes: u64,
    null: BorrowedFd<'a>,
}

impl<'a> Output<'a> {
    /// What passes `cap` goes to `null`.
    pub fn new(pipe: AsyncFd<OwnedFd>, stream: usize, cap: u64, null: BorrowedFd<'a>) -> Self {
        Self { pipe, is_terminal: false, stream, cap, bytes: 0, null }
    }

    pub fn of_terminal(self, is_terminal: bool) -> Self {
        Self { is_terminal, ..self }
    }

    pub fn summary(&self) -> Stream {
        Stream { text: None, bytes: self.bytes, truncated: self.is_cut() }
    }

    pub fn is_cut(&self) -> bool {
        self.bytes > self.cap
    }

    /// Waits until there may be something for [`Self::forward`]. May be cancelled. The pipe never
    /// ends, since init holds it open.
    pub async fn arrival(&self) -> Result<()> {
        let mut ready = self.pipe.readable().await.context("watch the job's output")?;
        if rustix::io::ioctl_fionread(&self.pipe).context("watch the job's output")? == 0 {
            ready.clear_ready();
        }
        Ok(())
    }

    /// Passes on or drops one piece, and says whether there was one.
    pub fn forward(&mut self, client: &mut Client) -> Result<bool> {
        let (room, was_cut) = (self.cap.saturating_sub(self.bytes), self.is_cut());
        let moved = if room > 0 {
            let mut piece = vec![0; room.min(READ_SIZE) as usize];
            rustix::io::read(&self.pipe, &mut piece[..])
                .inspect(|&length| client.send_output(self.stream, &piece[..length]))
        } else if self.is_terminal {
            rustix::io::read(&self.pipe, &mut [0; TERMINAL_BUFFER])
        } else {
            // Nothing is copied: the pipe's pages are only let go.
            splice(&self.pipe, None, self.null, None, FLOOD_PIPE_SIZE, SpliceFlags::NONBLOCK)
        };
        match moved {
            Err(Errno::AGAIN) | Ok(0) => return Ok(false),
            other => self.bytes += other.context("read the job's output")? as u64,
        }
        if self.is_cut() && !was_cut && !self.is_terminal {
            match fcntl_setpipe_size(&self.pipe, FLOOD_PIPE_SIZE) {
                // The host's quota of pipe pages is spent, or the job chose a larger size itself.
                Err(Errno::PERM | Errno::BUSY) => {}
                other => drop(other.context("enlarge the job's output pipe")?),
            }
        }
        Ok(true)
    }
}

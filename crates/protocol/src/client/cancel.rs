//! Cancelling jobs from another thread or a signal handler.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};

use crate::Refusal;

/// A switch that cancels every job that is given it. Once thrown, it stays thrown.
#[derive(Debug)]
pub struct Cancel {
    read: OwnedFd,
    write: OwnedFd,
}

impl Cancel {
    pub fn new() -> Result<Self, Refusal> {
        let (read, write) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
            .map_err(|error| Refusal::host(format!("can't make a pipe: {error}")))?;
        Ok(Self { read, write })
    }

    pub fn cancel(&self) {
        // Both ends are open, so a write fails only when earlier ones have filled the pipe.
        let written = rustix::io::write(&self.write, &[0]);
        debug_assert!(matches!(written, Ok(_) | Err(Errno::AGAIN)));
    }

    pub fn is_cancelled(&self) -> bool {
        rustix::io::ioctl_fionread(&self.read).is_ok_and(|waiting| waiting > 0)
    }

    /// Another handle on the same switch.
    pub fn try_clone(&self) -> Result<Self, Refusal> {
        let copy = |end: &OwnedFd| {
            end.try_clone().map_err(|error| Refusal::host(format!("can't copy a pipe: {error}")))
        };
        Ok(Self { read: copy(&self.read)?, write: copy(&self.write)? })
    }

    /// A descriptor for a signal handler: writing a byte to it cancels.
    pub fn trigger(&self) -> io::Result<OwnedFd> {
        self.write.try_clone()
    }
}

/// Readable once cancelled. Poll it, and never read it.
impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.read.as_fd()
    }
}

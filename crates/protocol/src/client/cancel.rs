//! Cancelling jobs from another thread or a signal handler.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::pipe::{PipeFlags, pipe_with};

use crate::Refusal;

/// A token that cancels every job that is given it, or a clone of it. It can't be reset.
#[derive(Debug, Clone)]
pub struct Cancel {
    read: Arc<OwnedFd>,
    write: Arc<OwnedFd>,
}

impl Cancel {
    pub fn new() -> Result<Self, Refusal> {
        let (read, write) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
            .map_err(|error| Refusal::host(format!("can't make a pipe: {error}")))?;
        Ok(Self { read: read.into(), write: write.into() })
    }

    pub fn cancel(&self) {
        // Both ends are open, so a write fails only when earlier ones have filled the pipe.
        rustix::io::write(&self.write, &[0]).unwrap_or_default();
    }

    pub fn is_cancelled(&self) -> bool {
        rustix::io::ioctl_fionread(&self.read).is_ok_and(|waiting| waiting > 0)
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

//! The supervisor's end of a job's terminal.

use std::os::fd::OwnedFd;

use jaild::common::error::{Context, Result};
use jaild_protocol::WindowSize;
use rustix::termios::{Winsize, tcsetwinsize};

pub struct Terminal {
    master: OwnedFd,
    size: Option<WindowSize>,
}

impl Terminal {
    pub fn new(master: OwnedFd) -> Self {
        Self { master, size: None }
    }

    /// The kernel sends the job SIGWINCH where this changes anything.
    pub fn resize(&mut self, size: WindowSize) -> Result<()> {
        if self.size.replace(size) == Some(size) {
            return Ok(());
        }
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).context("size the job's terminal")
    }

    pub fn duplicate(&self) -> Result<OwnedFd> {
        self.master.try_clone().context("connect the job's terminal")
    }
}

//! The terminal of a job that asked for one. It comes from the jail's own devpts.

use std::os::fd::OwnedFd;

use jaild::common::credentials::JOB_ID;
use jaild::common::error::{Context, Hint, Result};
use jaild::common::fsutil;
use rustix::fs::{CWD, Gid, OFlags, Uid, fchown};
use rustix::io::Errno;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr,
};

use crate::input_watch::{self, InputFile, InputState};

const STEP: &str = "open the job's terminal";

/// Init holds both ends, so the terminal is never hung up while the jail stands.
pub struct Terminal {
    pub master: OwnedFd,
    pub slave: OwnedFd,
    pub has_input_ended: bool,
}

impl Terminal {
    pub fn open() -> Result<Self> {
        let master =
            fsutil::open(CWD, "/dev/ptmx", OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK)
                .hint("If the host is out of terminals, raise the sysctl kernel.pty.max")?;
        unlockpt(&master).context(STEP)?;
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let slave = ioctl_tiocgptpeer(&master, flags).context(STEP)?;
        fchown(&slave, Some(Uid::from_raw(JOB_ID)), Some(Gid::from_raw(JOB_ID))).context(STEP)?;
        let mut settings = tcgetattr(&slave).context(STEP)?;
        settings.input_modes |= InputModes::IUTF8;
        tcsetattr(&slave, OptionalActions::Now, &settings).context(STEP)?;
        Ok(Self { master, slave, has_input_ended: false })
    }

    /// A terminal has no lasting end of file, so each read that waits for one gets Ctrl-D. One that
    /// was typed ahead would turn into a NUL if the program then left canonical mode.
    pub fn end_waiting_read(&mut self, input: InputFile) -> Result<()> {
        if !self.has_input_ended {
            return Ok(());
        }
        let settings = tcgetattr(&self.master).context("read the terminal's settings")?;
        // In raw mode, a wait with a time-out is a program that looks for keys while it does other work.
        match input_watch::find_reader(input, settings.local_modes.contains(LocalModes::ICANON)) {
            InputState::Waiting => {}
            InputState::NotWaiting => return Ok(()),
            // It gets this one, and init stops looking.
            InputState::TooCostly => self.has_input_ended = false,
        }
        match rustix::io::write(&self.master, &[settings.special_codes[SpecialCodeIndex::VEOF]]) {
            Err(Errno::AGAIN) => Ok(()),
            other => other.map(drop).context("end the job's input"),
        }
    }
}

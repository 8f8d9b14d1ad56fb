//! What init keeps of a job on gVisor.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use jaild::common::channel::{self, Channel};
use jaild::common::error::{Context, Result};
use jaild::common::mount::{attach, clone_mount, mount_flags};
use jaild::unprivileged::sandbox::{GUEST_FOLDER, SandboxConfig};
use rustix::fs::{CWD, Mode, OFlags, fchmod, mkdirat, openat};

use super::runsc::PROGRAM;
use super::waits::SummaryFile;
use crate::input_watch::{self, InputFile, InputState};
use crate::scratch::Scratch;

/// Each question interrupts the job's threads, at its own cost. So they come ever more rarely.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct GuestWatch {
    pub is_out_of_pids: bool,
    pub network_attempts: u64,
    /// To gVisor's pid 1, which says whether any thread of the job will wake by itself.
    guest: Channel<(), bool>,
    question: Question,
    pause: Duration,
    /// Until a typist takes it.
    pub waits: Option<SummaryFile>,
}

/// What the launcher gets of it.
pub struct GuestEnds {
    /// Init's channel to gVisor's pid 1.
    pub to_guest: OwnedFd,
    pub waits: SummaryFile,
}

impl GuestEnds {
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.to_guest.as_raw_fd(), self.waits.0.as_raw_fd()]
    }
}

enum Question {
    DueAt(Instant),
    Asked,
    /// No thread will, and the input has ended, so that holds for good.
    Settled,
}

impl GuestWatch {
    /// Gives the jail a copy of this program, to run inside gVisor.
    pub fn prepare(sandbox: &SandboxConfig, scratch: &Scratch) -> Result<(Self, GuestEnds)> {
        scratch.uncap()?;
        let copy = || -> io::Result<_> {
            let (mode, flags) = (Mode::from_raw_mode(0o755), OFlags::CREATE | OFlags::WRONLY);
            mkdirat(&scratch.root, "guest", mode)?;
            let file =
                openat(&scratch.root, format!("guest/{PROGRAM}"), flags | OFlags::CLOEXEC, mode)?;
            fchmod(&file, mode)?;
            io::copy(&mut File::open("/proc/self/exe")?, &mut File::from(file))
        };
        copy().context("copy jaild-init for gVisor")?;
        let flags = mount_flags(sandbox.rights(GUEST_FOLDER));
        attach(clone_mount(&scratch.root, "guest", flags)?, CWD, GUEST_FOLDER)?;
        let (guest, to_guest) = channel::socket_pair()?;
        let [own_waits, waits] = SummaryFile::pair().context("make a file for the job's waits")?;
        let watch = Self {
            is_out_of_pids: false,
            network_attempts: 0,
            guest: guest.into(),
            question: Question::DueAt(Instant::now()),
            pause: FIRST_PAUSE,
            waits: Some(own_waits),
        };
        Ok((watch, GuestEnds { to_guest, waits }))
    }

    /// As [`input_watch::look`]. gVisor watches the input on the host only while the job waits for it,
    /// but keeps the job's timers to itself.
    pub fn look(&mut self, input: InputFile) -> InputState {
        match (input_watch::find_reader(input, true), &self.question) {
            (InputState::Waiting, Question::Settled) => return InputState::Waiting,
            (InputState::Waiting, Question::DueAt(due)) if Instant::now() >= *due => {
                if self.guest.send(&(), &[]).is_err() {
                    return InputState::TooCostly;
                }
                self.question = Question::Asked;
            }
            (InputState::TooCostly, _) => return InputState::TooCostly,
            (_, Question::Asked) => match self.guest.try_recv_short() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(Some(answer)) if answer.message => self.question = Question::Settled,
                Ok(Some(_)) => {
                    self.question = Question::DueAt(Instant::now() + self.pause);
                    self.pause = LONGEST_PAUSE.min(self.pause * 2);
                }
                _ => return InputState::TooCostly,
            },
            _ => {}
        }
        InputState::NotWaiting
    }
}

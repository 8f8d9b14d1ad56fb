//! The host uids of this daemon: one for the supervisor, and two for each jail.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::{Mode, OFlags};

use crate::failure::{Cure, Failure, Result, Step};

/// A lock on bytes N to M of this file claims the uids N to M, until its daemon dies.
const LOCK_FILE: &str = "/run/jaild-uids.lock";
const RANGE_LENGTH: u32 = 4096;
const MAX_DAEMONS: u32 = 4096;

/// Each is also the gid.
#[derive(Debug, Clone, Copy)]
pub struct JailUids {
    pub job: u32,
    pub init: u32,
}

pub struct Uids {
    pub supervisor: u32,
    /// The longest unused comes first.
    free: VecDeque<JailUids>,
    _lock: OwnedFd,
}

impl Uids {
    /// Claims the first range from `first` on that no other daemon holds.
    pub fn claim(first: u32) -> Result<Self> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let lock = rustix::fs::open(LOCK_FILE, flags, Mode::RUSR | Mode::WUSR)
            .step(format_args!("open {LOCK_FILE}"))
            .cure("Make /run writable for jaild")?;
        for start in (0..MAX_DAEMONS).map(|index| first + index * RANGE_LENGTH) {
            let range = libc::flock {
                l_type: libc::F_WRLCK as _,
                l_whence: libc::SEEK_SET as _,
                l_start: start.into(),
                l_len: RANGE_LENGTH.into(),
                l_pid: 0,
            };
            match fcntl(&lock, FcntlArg::F_OFD_SETLK(&range)) {
                Err(Errno::EAGAIN | Errno::EACCES) => continue,
                other => other.step(format_args!("lock {LOCK_FILE}"))?,
            };
            let free = (start + 2..start + RANGE_LENGTH)
                .step_by(2)
                .map(|job| JailUids { job, init: job + 1 });
            return Ok(Self { supervisor: start, free: free.collect(), _lock: lock });
        }
        Err(Failure::new("claim a range of uids", "other daemons hold them all")
            .cure("Run one jaild for all clients"))
    }

    pub fn take(&mut self) -> Result<JailUids> {
        self.free.pop_front().ok_or_else(|| {
            Failure::new("find a uid for a jail", "all are in use").cure("Lower `slots`")
        })
    }

    /// Only once no process has them any more.
    pub fn give_back(&mut self, uids: JailUids) {
        self.free.push_back(uids);
    }
}

//! The host uids of this daemon: one for the supervisor, and two for each jail.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use nix::errno::Errno;

use rustix::fs::{Mode, OFlags};

use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::fsutil;

/// A lock on bytes N to M of this file claims the uids N to M, until its daemon dies.
const LOCK_FILE: &str = "/run/jaild-uids.lock";
const RANGE_LENGTH: u32 = 4096;
/// The gids at the end of a range, which own nothing. In a folder, they stand for its caller's groups.
pub const SHARED_GROUPS: u32 = 64;
const MAX_DAEMONS: u32 = 4096;

/// Each is also the gid.
#[derive(Debug, Clone, Copy)]
pub struct JailUids {
    pub job: u32,
    pub init: u32,
}

pub struct Uids {
    /// The lowest that any daemon with this config has.
    pub first: u32,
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
            .context(format_args!("open {LOCK_FILE}"))
            .hint("Make /run writable for jaild")?;
        for start in (0..MAX_DAEMONS).map(|index| first + index * RANGE_LENGTH) {
            match fsutil::lock_range(&lock, libc::F_WRLCK, start, RANGE_LENGTH) {
                Err(Errno::EAGAIN | Errno::EACCES) => continue,
                other => other.context(format_args!("lock {LOCK_FILE}"))?,
            };
            let free = (start + 2..start + RANGE_LENGTH - SHARED_GROUPS)
                .step_by(2)
                .map(|job| JailUids { job, init: job + 1 });
            return Ok(Self { first, supervisor: start, free: free.collect(), _lock: lock });
        }
        Err(Error::new("claim a range of uids", "other daemons hold them all")
            .hint("Run one jaild for all clients"))
    }

    /// A uid that no process has.
    pub fn spare(&self) -> u32 {
        self.supervisor + 1
    }

    pub fn first_shared_group(&self) -> u32 {
        self.supervisor + RANGE_LENGTH - SHARED_GROUPS
    }

    pub fn take(&mut self) -> Result<JailUids> {
        self.free.pop_front().ok_or_else(|| {
            Error::new("find a uid for a jail", "all are in use").hint("Lower `slots`")
        })
    }

    /// Only once no process has them any more.
    pub fn give_back(&mut self, uids: JailUids) {
        self.free.push_back(uids);
    }
}

//! Notices that a package was installed or removed. A jail's root holds the entries that `/etc` had
//! when it was made, and a toolchain that misses its settings would fail a correct program.

use std::os::fd::OwnedFd;

use rustix::fs::{CWD, OFlags, fstat};

use crate::failure::{Result, Step};
use crate::fsutil;

/// Differs once an entry of `/etc` has been added, removed or replaced.
pub type Stamp = (i64, u64);

/// A path descriptor, through which nothing can be read.
pub struct EtcWatch(OwnedFd);

impl EtcWatch {
    pub fn new() -> Result<Self> {
        fsutil::open(CWD, "/etc", OFlags::PATH).map(Self)
    }

    pub fn stamp(&self) -> Result<Stamp> {
        fstat(&self.0).map(|etc| (etc.st_mtime, etc.st_mtime_nsec)).step("examine /etc")
    }
}

//! Estimates how far the first process's stack had grown when it crashed. That only words a
//! message, and decides no verdict.
//!
//! A dead process's stack can't be inspected, and test frameworks behave differently when they are
//! traced. So init notes the stack's size now and then, and adds a page for each page fault since.

use std::fs;

use super::procfs::{self, FIRST_PROCESS};
use jaild::common::fsutil;

/// About what even a static program has had by the time it reaches `main`.
const FAULTS_BEFORE_MAIN: u64 = 50;

pub struct StackWatch {
    size: u64,
    faults: u64,
}

impl StackWatch {
    pub fn new() -> Self {
        Self { size: 0, faults: FAULTS_BEFORE_MAIN }
    }

    pub fn sample(&mut self) {
        // A stack grows only by a page fault.
        if let Some(faults) = faults().filter(|faults| *faults != self.faults) {
            *self = size().map_or(Self { ..*self }, |size| Self { size, faults });
        }
    }

    /// For a process that has died and is not yet reaped.
    pub fn reach(&self) -> u64 {
        self.size
            + faults().map_or(0, |faults| faults.saturating_sub(self.faults))
                * rustix::param::page_size() as u64
    }
}

fn faults() -> Option<u64> {
    procfs::stat_field(FIRST_PROCESS, 10)
}

fn size() -> Option<u64> {
    let status = fs::read("/proc/2/status").ok()?;
    fsutil::number(fsutil::field(&String::from_utf8_lossy(&status), "VmStk:"), "VmStk")
        .ok()
        .map(|kilobytes| kilobytes << 10)
}

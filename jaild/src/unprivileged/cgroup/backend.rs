//! What cgroup v1 and v2 have in common: named files, and the operations on them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use crate::common::error::{Error, Result, confirm};
use crate::common::fsutil;

/// Whose limit was met.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitOwner {
    Job,
    /// That of an ancestor cgroup, or of the machine.
    Host,
}

/// What differs between cgroup v1 and v2.
pub trait Backend {
    fn set_memory(&self, files: &Files, bytes: u64) -> Result<()>;
    /// Fails unless memory is limited to `bytes`, with no swap.
    fn confirm_memory(&self, files: &Files, bytes: u64) -> Result<u64>;
    /// Microseconds in each period. None lifts the quota.
    fn set_cpu(&self, files: &Files, quota_us: Option<u64>) -> Result<()>;
    fn confirm_cpu(&self, files: &Files, quota_us: u64) -> Result<u64>;
    fn cpu_time(&self, files: &Files) -> Result<Duration>;
    fn memory_peak(&self, files: &Files) -> Result<u64>;
    fn memory_now(&self, files: &Files) -> Result<u64>;
    /// The lowest hold that can't have failed any of the job's syscalls so far.
    fn least_harmless_hold(&self, files: &Files) -> Result<u64>;
    /// Makes a job wait once it is past `roomy`, at about `bytes`. It is not killed.
    fn hold_memory(&self, files: &Files, roomy: u64, bytes: u64) -> Result<()>;
    /// Undoes that, back to a limit of `bytes`.
    fn release_memory(&self, files: &mut Files, bytes: u64) -> Result<()>;
    /// Stops a job that has the least CPU quota, as nearly as can be, or undoes that.
    fn pause(&self, files: &Files, is_paused: bool) -> Result<()>;
    fn out_of_memory(&self, files: &mut Files) -> Result<Option<LimitOwner>>;
}

/// The open files of one job's cgroup, by name.
pub struct Files {
    pub open: Vec<(String, OwnedFd)>,
    /// v1: OOM events seen in the job's cgroup, less those seen in its parent.
    pub own_ooms: i64,
}

impl Files {
    pub fn find(&self, name: &str) -> Option<BorrowedFd<'_>> {
        self.open.iter().find(|(known, _)| known == name).map(|(_, file)| file.as_fd())
    }

    pub fn get(&self, name: &str) -> Result<BorrowedFd<'_>> {
        self.find(name).ok_or_else(|| Error::new(format_args!("use {name}"), "it was not opened"))
    }

    pub fn read(&self, name: &str) -> Result<String> {
        fsutil::read_short(self.get(name)?, name)
    }

    pub fn number(&self, name: &str) -> Result<u64> {
        fsutil::number(Some(&self.read(name)?), name)
    }

    pub fn field(&self, name: &str, key: &str) -> Result<u64> {
        fsutil::number(fsutil::field(&self.read(name)?, key), name)
    }

    pub fn write(&self, name: &str, value: impl ToString) -> Result<()> {
        fsutil::write_once(self.get(name)?, name, &value.to_string())
    }

    pub fn confirm(&self, name: &str, wanted: impl ToString) -> Result<()> {
        confirm(name, wanted.to_string(), self.read(name)?).map(drop)
    }
}

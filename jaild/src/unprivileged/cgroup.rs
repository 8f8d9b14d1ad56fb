//! One job's cgroup, through the files that the builder opened. Every limit is read back.

mod backend;
mod v1;
mod v2;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use jaild_protocol::Limits;

pub use self::backend::LimitOwner;
use self::backend::{Backend, Files};
use crate::common::cgroup::v1::{JOB_OOMS, OOM_CONTROL, PARENT_OOMS};
use crate::common::cgroup::v2::MEMORY_EVENTS;
use crate::common::cgroup::{ANCESTOR_PIDS, CPU_PERIOD_US, PIDS, PIDS_EVENTS, PIDS_PEAK, Version};
use crate::common::error::{Hint, Result};
use crate::common::fsutil;
use crate::common::layer::Layer;

/// The least that the kernel takes: a hundredth of a core.
const LEAST_QUOTA_US: u64 = 1000;
/// A job whose memory is held may grow by this much freely, and is charged twice that.
const HEADROOM: u64 = 4 << 20;

/// The limits that a cgroup enforces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quota {
    pub memory: u64,
    pub pids: u64,
    /// Thousandths of a core.
    pub millicores: u64,
}

/// What a job used, and which limits it met.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub memory_peak: u64,
    pub out_of_memory: Option<LimitOwner>,
    pub out_of_pids: Option<LimitOwner>,
    /// It was short of memory while it was idle, so a syscall may have failed. Only on v1.
    pub has_met_hold: bool,
}

pub struct JobCgroup {
    backend: &'static dyn Backend,
    files: Files,
    written: Option<Quota>,
    /// [`Self::ancestors_refusals`] when the limits were last set.
    refusals_before: u64,
    /// What its memory is held to, while that is less than its limit.
    hold: Option<u64>,
    has_met_hold: bool,
    is_paused: bool,
}

impl JobCgroup {
    pub fn new(version: Version, open: Vec<(String, OwnedFd)>) -> Self {
        let backend: &dyn Backend = match version {
            Version::V1 => &v1::V1,
            Version::V2 => &v2::V2,
        };
        Self {
            backend,
            files: Files { open, own_ooms: 0 },
            written: None,
            refusals_before: 0,
            hold: None,
            has_met_hold: false,
            is_paused: false,
        }
    }

    /// Writes the limits that differ from the last ones, and returns all as read back.
    pub fn limit(&mut self, quota: Quota) -> Result<Quota> {
        let (backend, files, old) = (self.backend, &self.files, self.written.take());
        let page = rustix::param::page_size() as u64;
        let memory = quota.memory / page * page;
        let quota_us = quota.millicores.saturating_mul(CPU_PERIOD_US / 1000);
        if Layer::MemoryLimit.applies() && old.is_none_or(|old| old.memory != quota.memory) {
            backend.set_memory(files, memory).hint("Ask for more memory")?;
        }
        if Layer::PidsLimit.applies() && old.is_none_or(|old| old.pids != quota.pids) {
            files.write(PIDS, quota.pids).hint("Ask for fewer pids")?;
        }
        if Layer::CpuLimit.applies() && old.is_none_or(|old| old.millicores != quota.millicores) {
            backend
                .set_cpu(files, Some(quota_us))
                .hint("Ask for fewer cpus, or raise the CPU quota of the daemon's own cgroup")?;
        }
        self.written = Some(quota);
        self.refusals_before = self.ancestors_refusals()?;
        files.confirm(PIDS, quota.pids)?;
        Ok(Quota {
            memory: backend.confirm_memory(files, memory)?,
            pids: quota.pids,
            millicores: backend.confirm_cpu(files, quota_us)? / (CPU_PERIOD_US / 1000),
        })
    }

    /// Closes the files that set limits, and leaves those for [`Self::out_of_memory`].
    pub fn keep_only_oom_events(&mut self) {
        let kept = [JOB_OOMS, PARENT_OOMS, OOM_CONTROL, MEMORY_EVENTS];
        self.files.open.retain(|(name, _)| kept.contains(&name.as_str()));
    }

    /// Whether what has run so far would have had room under `limits`. A limit that is set later
    /// takes no process away, and may be met by reclaiming pages alone.
    pub fn has_stayed_well_within(&self, limits: &Limits) -> Result<bool> {
        Ok(self.pids_peak()? <= limits.pids
            && self.backend.memory_peak(&self.files)? * 2 <= limits.memory)
    }

    pub fn memory_now(&self) -> Result<u64> {
        self.backend.memory_now(&self.files)
    }

    pub fn pids_peak(&self) -> Result<u64> {
        self.files.number(PIDS_PEAK)
    }

    /// For a job that has been killed: a throttled process needs CPU time even to die.
    pub fn lift_cpu_quota(&mut self) -> Result<()> {
        self.backend.set_cpu(&self.files, None)?;
        self.pause(false)
    }

    /// Leaves the job a hundredth of a core.
    pub fn throttle(&self) -> Result<()> {
        self.backend.set_cpu(&self.files, Some(LEAST_QUOTA_US))?;
        self.backend.confirm_cpu(&self.files, LEAST_QUOTA_US).map(drop)
    }

    /// Freezes a throttled job, or on v1 leaves it a thousandth of a core.
    pub fn pause(&mut self, is_paused: bool) -> Result<()> {
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        self.backend.pause(&self.files, is_paused)
    }

    /// What [`Self::hold_memory`] could hold the job to now, in whole MB.
    pub fn memory_needed(&self) -> Result<u64> {
        let roomy = self.backend.memory_now(&self.files)? + 2 * HEADROOM;
        let harmless = self.backend.least_harmless_hold(&self.files)? + HEADROOM / 4;
        Ok(roomy.max(harmless).next_multiple_of(1 << 20))
    }

    /// Holds the job to less memory than its limit. False where it has outgrown `bytes` already.
    pub fn hold_memory(&mut self, bytes: u64) -> Result<bool> {
        match self.backend.hold_memory(&self.files, bytes - HEADROOM, bytes) {
            Err(error) if error.is(rustix::io::Errno::BUSY) => self.release_memory()?,
            held => self.hold = held.map(|()| Some(bytes))?,
        }
        Ok(self.hold.is_some())
    }

    fn release_memory(&mut self) -> Result<()> {
        let Some(Quota { memory, .. }) = self.written else { return Ok(()) };
        let page = rustix::param::page_size() as u64;
        self.backend.release_memory(&mut self.files, memory / page * page)
    }

    pub fn is_outgrowing_hold(&self) -> Result<bool> {
        let Some(bytes) = self.hold else { return Ok(false) };
        Ok(self.backend.memory_now(&self.files)? >= bytes - HEADROOM)
    }

    fn has_met_hold(&self) -> Result<bool> {
        let Some(bytes) = self.hold else { return Ok(self.has_met_hold) };
        Ok(self.has_met_hold || self.backend.least_harmless_hold(&self.files)? > bytes)
    }

    /// Gives a job that was throttled, paused or held its own limits again.
    pub fn restore(&mut self) -> Result<()> {
        let Some(Quota { millicores, .. }) = self.written else { return Ok(()) };
        if self.hold.is_some() {
            self.has_met_hold = self.has_met_hold()?;
            self.release_memory()?;
            self.hold = None;
        }
        self.pause(false)?;
        let quota_us = millicores.saturating_mul(CPU_PERIOD_US / 1000);
        self.backend.set_cpu(&self.files, Some(quota_us))?;
        self.backend.confirm_cpu(&self.files, quota_us).map(drop)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.backend.cpu_time(&self.files)
    }

    /// Readable after an OOM, where the kernel would leave the rest of the job running (v1).
    pub fn oom_alarm(&self) -> Option<BorrowedFd<'_>> {
        self.files.find(JOB_OOMS)
    }

    /// Has a priority event when a held job meets its brake (v2), and at some other times.
    pub fn brake_alarm(&self) -> Option<BorrowedFd<'_>> {
        self.files.find(MEMORY_EVENTS)
    }

    pub fn out_of_memory(&mut self) -> Result<Option<LimitOwner>> {
        self.backend.out_of_memory(&mut self.files)
    }

    pub fn usage(&mut self) -> Result<Usage> {
        Ok(Usage {
            cpu: self.cpu_time()?,
            memory_peak: self.backend.memory_peak(&self.files)?,
            out_of_memory: self.out_of_memory()?,
            out_of_pids: self.out_of_pids()?,
            has_met_hold: self.has_met_hold()?,
        })
    }

    fn ancestors_refusals(&self) -> Result<u64> {
        let counters = self.files.open.iter().filter(|(name, _)| name == ANCESTOR_PIDS);
        counters
            .map(|(name, file)| {
                fsutil::number(fsutil::field(&fsutil::read_whole(file, name)?, "max"), name)
            })
            .sum()
    }

    /// An ancestor's limit can raise the job's count of refusals too, so the peak decides.
    fn out_of_pids(&self) -> Result<Option<LimitOwner>> {
        if self.files.field(PIDS_EVENTS, "max")? == 0 {
            return Ok(
                (self.ancestors_refusals()? > self.refusals_before).then_some(LimitOwner::Host)
            );
        }
        let reached = self.files.number(PIDS_PEAK)? >= self.files.number(PIDS)?;
        // The kernel notes the peak without a lock. Where ancestors count for themselves, ask them.
        let is_cleared = self.files.find(ANCESTOR_PIDS).is_some()
            && self.ancestors_refusals()? == self.refusals_before;
        Ok(Some(if reached || is_cleared { LimitOwner::Job } else { LimitOwner::Host }))
    }
}

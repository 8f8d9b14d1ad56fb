//! Cgroup v1, for hybrid hosts: a hierarchy for each controller.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::io::Errno;

use super::backend::{Backend, Files, LimitOwner};
use crate::common::cgroup::CPU_PERIOD_US;
use crate::common::cgroup::v1::{
    CPU_PERIOD, CPU_QUOTA, CPU_USAGE, JOB_OOMS, MEMORY, MEMORY_AND_SWAP, MEMORY_NOW, MEMORY_PEAK,
    OOM_CONTROL, PARENT_OOMS, TCP_MEMORY,
};
use crate::common::error::{Context, Result, confirm};

const LONGEST_PERIOD_US: u64 = 1_000_000;
/// A syscall may fail while this much of the limit is still free, since it takes several pages at once.
const LARGEST_CHARGE: u64 = 1 << 20;
const KILLER_IS_OFF: &str = "oom_kill_disable";

pub struct V1;

impl Backend for V1 {
    /// The limit on memory and swap together may never be below the one on memory.
    fn set_memory(&self, files: &Files, bytes: u64) -> Result<()> {
        let mut order = [MEMORY, MEMORY_AND_SWAP, TCP_MEMORY];
        if bytes > files.number(MEMORY)? {
            order.reverse();
        }
        order
            .into_iter()
            .filter(|name| files.find(name).is_some())
            .try_for_each(|name| files.write(name, bytes))
    }

    fn confirm_memory(&self, files: &Files, bytes: u64) -> Result<u64> {
        for name in
            [MEMORY_AND_SWAP, TCP_MEMORY].into_iter().filter(|name| files.find(name).is_some())
        {
            files.confirm(name, bytes)?;
        }
        files.confirm(MEMORY, bytes).map(|()| bytes)
    }

    fn set_cpu(&self, files: &Files, quota_us: Option<u64>) -> Result<()> {
        files.write(CPU_QUOTA, quota_us.map_or("-1".into(), |quota| quota.to_string()))
    }

    fn confirm_cpu(&self, files: &Files, quota_us: u64) -> Result<u64> {
        files.confirm(CPU_QUOTA, quota_us).map(|()| quota_us)
    }

    fn cpu_time(&self, files: &Files) -> Result<Duration> {
        files.number(CPU_USAGE).map(Duration::from_nanos)
    }

    fn memory_peak(&self, files: &Files) -> Result<u64> {
        files.number(MEMORY_PEAK)
    }

    fn memory_now(&self, files: &Files) -> Result<u64> {
        files.number(MEMORY_NOW)
    }

    /// A hold is above the peak so far, so the peak shows whether the job has met it.
    fn least_harmless_hold(&self, files: &Files) -> Result<u64> {
        Ok(self.memory_peak(files)? + LARGEST_CHARGE)
    }

    /// With the OOM killer off, a page fault at the limit sleeps, and raises the OOM event.
    fn hold_memory(&self, files: &Files, _roomy: u64, bytes: u64) -> Result<()> {
        turn_killer_off(files, true)?;
        self.set_memory(files, bytes)?;
        self.confirm_memory(files, bytes).map(drop)
    }

    fn release_memory(&self, files: &mut Files, bytes: u64) -> Result<()> {
        self.set_memory(files, bytes)?;
        self.confirm_memory(files, bytes)?;
        // Drops the events of the hold.
        self.out_of_memory(files)?;
        turn_killer_off(files, false)
    }

    /// The freezer is another hierarchy here, and what it holds can't be killed.
    fn pause(&self, files: &Files, is_paused: bool) -> Result<()> {
        let period = if is_paused { LONGEST_PERIOD_US } else { CPU_PERIOD_US };
        files.write(CPU_PERIOD, period)?;
        files.confirm(CPU_PERIOD, period)
    }

    /// An ancestor's OOM is announced to the parent first and then to the job; the job's own, to
    /// the job alone. Reading in the other order therefore never takes one for the other.
    fn out_of_memory(&self, files: &mut Files) -> Result<Option<LimitOwner>> {
        let events = take_count(files.get(JOB_OOMS)?)? - take_count(files.get(PARENT_OOMS)?)?;
        // In a hold, they are not at the job's own limit.
        if events != 0 && files.field(OOM_CONTROL, KILLER_IS_OFF)? == 0 {
            files.own_ooms += events;
        }
        if files.own_ooms > 0 {
            return Ok(Some(LimitOwner::Job));
        }
        Ok((files.field(OOM_CONTROL, "oom_kill")? > 0).then_some(LimitOwner::Host))
    }
}

fn turn_killer_off(files: &Files, is_off: bool) -> Result<()> {
    files.write(OOM_CONTROL, u8::from(is_off))?;
    confirm(KILLER_IS_OFF, u64::from(is_off), files.field(OOM_CONTROL, KILLER_IS_OFF)?).map(drop)
}

fn take_count(events: BorrowedFd) -> Result<i64> {
    let mut count = [0; 8];
    match rustix::io::read(events, &mut count) {
        Err(Errno::AGAIN) => Ok(0),
        other => other.context("read OOM events").map(|_| i64::from_ne_bytes(count)),
    }
}

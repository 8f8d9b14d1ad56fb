//! Cgroup v2: one hierarchy, in a subtree that was delegated to the daemon.

use std::time::Duration;

use super::backend::{Backend, Files, LimitOwner};
use crate::common::cgroup::CPU_PERIOD_US;
use crate::common::cgroup::v2::{
    CPU_QUOTA, CPU_USAGE, FREEZE, MEMORY, MEMORY_BRAKE, MEMORY_EVENTS, MEMORY_NOW, MEMORY_PEAK,
};
use crate::common::error::Result;

pub struct V2;

impl Backend for V2 {
    fn set_memory(&self, files: &Files, bytes: u64) -> Result<()> {
        files.write(MEMORY, bytes)
    }

    fn confirm_memory(&self, files: &Files, bytes: u64) -> Result<u64> {
        files.confirm(MEMORY, bytes).map(|()| bytes)
    }

    fn set_cpu(&self, files: &Files, quota_us: Option<u64>) -> Result<()> {
        files.write(
            CPU_QUOTA,
            quota_us.map_or("max".into(), |quota| format!("{quota} {CPU_PERIOD_US}")),
        )
    }

    fn confirm_cpu(&self, files: &Files, quota_us: u64) -> Result<u64> {
        files.confirm(CPU_QUOTA, format!("{quota_us} {CPU_PERIOD_US}")).map(|()| quota_us)
    }

    fn cpu_time(&self, files: &Files) -> Result<Duration> {
        files.field(CPU_USAGE, "usage_usec").map(Duration::from_micros)
    }

    fn memory_peak(&self, files: &Files) -> Result<u64> {
        files.number(MEMORY_PEAK)
    }

    fn memory_now(&self, files: &Files) -> Result<u64> {
        files.number(MEMORY_NOW)
    }

    fn least_harmless_hold(&self, _files: &Files) -> Result<u64> {
        Ok(0)
    }

    /// Above `memory.high` the kernel puts whoever allocates to sleep, for 2 s at a time once the
    /// job is a fifth over. `memory.max` stays, since meeting that would kill the job.
    fn hold_memory(&self, files: &Files, roomy: u64, _bytes: u64) -> Result<()> {
        set(files, MEMORY_BRAKE, &roomy.to_string())
    }

    fn release_memory(&self, files: &mut Files, _bytes: u64) -> Result<()> {
        set(files, MEMORY_BRAKE, "max")
    }

    fn pause(&self, files: &Files, is_paused: bool) -> Result<()> {
        set(files, FREEZE, if is_paused { "1" } else { "0" })
    }

    /// `oom_kill` counts victims, whoever ran short; `oom` counts the job's own limit alone.
    fn out_of_memory(&self, files: &mut Files) -> Result<Option<LimitOwner>> {
        if files.field(MEMORY_EVENTS, "oom_kill")? == 0 {
            return Ok(None);
        }
        Ok(Some(if files.field(MEMORY_EVENTS, "oom")? > 0 {
            LimitOwner::Job
        } else {
            LimitOwner::Host
        }))
    }
}

fn set(files: &Files, name: &str, value: &str) -> Result<()> {
    files.write(name, value)?;
    files.confirm(name, value)
}

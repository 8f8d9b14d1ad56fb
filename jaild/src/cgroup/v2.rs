//! Cgroup v2: one hierarchy, in a subtree that was delegated to the daemon.

use std::time::Duration;

use rustix::fs::OFlags;

use super::tree::Group;
use super::{Backend, CPU_PERIOD_US, Files, Whose, fix};
use crate::failure::Result;

pub const CONTROLLERS: [&str; 3] = ["memory", "pids", "cpu"];
const MEMORY: &str = "memory.max";
const SWAP: &str = "memory.swap.max";
const MEMORY_PEAK: &str = "memory.peak";
const MEMORY_EVENTS: &str = "memory.events";
const CPU_QUOTA: &str = "cpu.max";
const CPU_USAGE: &str = "cpu.stat";

pub struct V2;

impl Backend for V2 {
    fn join_file(&self) -> &'static str {
        "cgroup.procs"
    }

    fn swap_file(&self) -> &'static str {
        SWAP
    }

    fn memory_file(&self) -> &'static str {
        MEMORY
    }

    fn open(&self, group: &Group, files: &mut Files) -> Result<()> {
        let folder = group.folder("memory");
        // The OOM killer takes the whole job, so no parent can hide a child's death.
        fix(folder, "memory.oom.group", "1")?;
        if group.accounts_swap {
            fix(folder, SWAP, "0")?;
        }
        files.add(folder, MEMORY, OFlags::RDWR)?;
        files.add(folder, CPU_QUOTA, OFlags::RDWR)?;
        [MEMORY_PEAK, MEMORY_EVENTS, CPU_USAGE]
            .into_iter()
            .try_for_each(|name| files.add(folder, name, OFlags::RDONLY))
    }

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

    /// `oom_kill` counts victims, whoever ran short; `oom` counts the job's own limit alone.
    fn out_of_memory(&self, files: &mut Files) -> Result<Option<Whose>> {
        if files.field(MEMORY_EVENTS, "oom_kill")? == 0 {
            return Ok(None);
        }
        Ok(Some(if files.field(MEMORY_EVENTS, "oom")? > 0 { Whose::Job } else { Whose::Host }))
    }
}

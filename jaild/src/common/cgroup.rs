//! The names of the cgroup files that the builder opens, and other processes then use.

use serde::{Deserialize, Serialize};

/// The period that a CPU quota is a share of. It is the kernel's default.
pub const CPU_PERIOD_US: u64 = 100_000;
pub const PIDS: &str = "pids.max";
pub const PIDS_EVENTS: &str = "pids.events";
pub const PIDS_PEAK: &str = "pids.peak";
pub const ANCESTOR_PIDS: &str = "an ancestor's pids.events.local";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    V1 = 1,
    V2 = 2,
}

pub mod v1 {
    pub const CONTROLLERS: [&str; 4] = ["memory", "pids", "cpu", "cpuacct"];
    pub const JOB_OOMS: &str = "the job's OOM events";
    pub const PARENT_OOMS: &str = "its parent's OOM events";
    pub const MEMORY: &str = "memory.limit_in_bytes";
    pub const MEMORY_AND_SWAP: &str = "memory.memsw.limit_in_bytes";
    /// v1 counts TCP buffers apart from all other memory, and only once this is set.
    pub const TCP_MEMORY: &str = "memory.kmem.tcp.limit_in_bytes";
    pub const MEMORY_PEAK: &str = "memory.max_usage_in_bytes";
    pub const MEMORY_NOW: &str = "memory.usage_in_bytes";
    pub const CPU_PERIOD: &str = "cpu.cfs_period_us";
    pub const OOM_CONTROL: &str = "memory.oom_control";
    pub const CPU_QUOTA: &str = "cpu.cfs_quota_us";
    pub const CPU_USAGE: &str = "cpuacct.usage";
}

pub mod v2 {
    pub const CONTROLLERS: [&str; 3] = ["memory", "pids", "cpu"];
    pub const MEMORY: &str = "memory.max";
    pub const SWAP: &str = "memory.swap.max";
    pub const MEMORY_PEAK: &str = "memory.peak";
    pub const MEMORY_NOW: &str = "memory.current";
    pub const MEMORY_BRAKE: &str = "memory.high";
    pub const FREEZE: &str = "cgroup.freeze";
    pub const MEMORY_EVENTS: &str = "memory.events";
    pub const CPU_QUOTA: &str = "cpu.max";
    pub const CPU_USAGE: &str = "cpu.stat";
}

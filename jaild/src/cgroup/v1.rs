//! Cgroup v1, for hybrid hosts: a hierarchy for each controller.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::tree::Group;
use super::{Backend, CPU_PERIOD_US, Files, Whose, fix};
use crate::failure::{Result, Step};
use crate::fsutil;

pub const CONTROLLERS: [&str; 4] = ["memory", "pids", "cpu", "cpuacct"];
pub const JOB_OOMS: &str = "the job's OOM events";
const PARENT_OOMS: &str = "its parent's OOM events";
const MEMORY: &str = "memory.limit_in_bytes";
const MEMORY_AND_SWAP: &str = "memory.memsw.limit_in_bytes";
/// v1 counts TCP buffers apart from all other memory, and only once this is set.
const TCP_MEMORY: &str = "memory.kmem.tcp.limit_in_bytes";
const MEMORY_PEAK: &str = "memory.max_usage_in_bytes";
const OOM_CONTROL: &str = "memory.oom_control";
const CPU_QUOTA: &str = "cpu.cfs_quota_us";
const CPU_USAGE: &str = "cpuacct.usage";

pub struct V1;

impl Backend for V1 {
    /// Moving one thread takes no host-wide lock, and the job process has only one.
    fn join_file(&self) -> &'static str {
        "tasks"
    }

    fn swap_file(&self) -> &'static str {
        MEMORY_AND_SWAP
    }

    fn memory_file(&self) -> &'static str {
        MEMORY
    }

    fn open(&self, group: &Group, files: &mut Files) -> Result<()> {
        let memory = group.folder("memory");
        fix(memory, "memory.swappiness", "0")?;
        fix(group.folder("cpu"), "cpu.cfs_period_us", &CPU_PERIOD_US.to_string())?;
        // A new cgroup inherits a disabled OOM killer, and its job would hang at the limit.
        fsutil::write(memory, OOM_CONTROL, "0")?;
        files.add(memory, MEMORY, OFlags::RDWR)?;
        if group.accounts_swap {
            files.add(memory, MEMORY_AND_SWAP, OFlags::RDWR)?;
        }
        if group.has_network {
            files.add(memory, TCP_MEMORY, OFlags::RDWR)?;
        }
        files.add(memory, MEMORY_PEAK, OFlags::RDONLY)?;
        files.add(memory, OOM_CONTROL, OFlags::RDONLY)?;
        files.add(group.folder("cpu"), CPU_QUOTA, OFlags::RDWR)?;
        files.add(group.folder("cpuacct"), CPU_USAGE, OFlags::RDONLY)?;
        files.open.push((PARENT_OOMS.into(), oom_events(group.parent("memory"))?));
        files.open.push((JOB_OOMS.into(), oom_events(memory)?));
        Ok(())
    }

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

    /// An ancestor's OOM is announced to the parent first and then to the job; the job's own, to
    /// the job alone. Reading in the other order therefore never takes one for the other.
    fn out_of_memory(&self, files: &mut Files) -> Result<Option<Whose>> {
        files.own_ooms += take_count(files.get(JOB_OOMS)?)?;
        files.own_ooms -= take_count(files.get(PARENT_OOMS)?)?;
        if files.own_ooms > 0 {
            return Ok(Some(Whose::Job));
        }
        Ok((files.field(OOM_CONTROL, "oom_kill")? > 0).then_some(Whose::Host))
    }
}

/// Gives all jobs together the weight of one process for each core. On v1 they compete with single
/// processes, and with the default weight a busy host would give all of them one process's share.
pub fn weigh_by_cores(jobs: BorrowedFd) -> Result<()> {
    const ONE_PROCESS: usize = 1024;
    const MOST: usize = 256 * ONE_PROCESS;
    let cores = std::thread::available_parallelism().step("count the cores")?.get();
    fix(jobs, "cpu.shares", &(cores * ONE_PROCESS).min(MOST).to_string())
}

fn oom_events(folder: BorrowedFd) -> Result<OwnedFd> {
    let events =
        eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).step("make an eventfd")?;
    let control = fsutil::open(folder, OOM_CONTROL, OFlags::RDONLY)?;
    let request = format!("{} {}", events.as_raw_fd(), control.as_raw_fd());
    fsutil::write(folder, "cgroup.event_control", &request)?;
    Ok(events)
}

fn take_count(events: BorrowedFd) -> Result<i64> {
    let mut count = [0; 8];
    match rustix::io::read(events, &mut count) {
        Err(Errno::AGAIN) => Ok(0),
        other => other.step("read OOM events").map(|_| i64::from_ne_bytes(count)),
    }
}

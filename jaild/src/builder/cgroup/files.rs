//! Opens the files of a new job's cgroup, and makes the settings that all jobs share.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use jaild::common::cgroup::{CPU_PERIOD_US, PIDS, PIDS_EVENTS, PIDS_PEAK, v1, v2};
use jaild::common::error::{Context, Hint, Result, confirm};
use jaild::common::fsutil;
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::OFlags;

/// Open files, by name.
pub type Files = Vec<(String, OwnedFd)>;

/// One cgroup's folder for each controller. On v2 they are all the same.
pub struct Folders<'a> {
    pub memory: BorrowedFd<'a>,
    pub memory_parent: BorrowedFd<'a>,
    pub pids: BorrowedFd<'a>,
    pub cpu: BorrowedFd<'a>,
    pub cpuacct: BorrowedFd<'a>,
}

pub fn open_v1(folders: &Folders, accounts_swap: bool, has_network: bool) -> Result<Files> {
    let &Folders { memory, cpu, .. } = folders;
    set(memory, "memory.swappiness", "0")?;
    set(cpu, v1::CPU_PERIOD, &CPU_PERIOD_US.to_string())?;
    // A new cgroup inherits a disabled OOM killer, and its job would hang at the limit.
    fsutil::write(memory, v1::OOM_CONTROL, "0")?;
    let mut limits = vec![(memory, v1::MEMORY), (cpu, v1::CPU_QUOTA)];
    limits.extend([(memory, v1::OOM_CONTROL), (cpu, v1::CPU_PERIOD)]);
    limits.extend(accounts_swap.then_some((memory, v1::MEMORY_AND_SWAP)));
    limits.extend(has_network.then_some((memory, v1::TCP_MEMORY)));
    let counters =
        [(memory, v1::MEMORY_PEAK), (memory, v1::MEMORY_NOW), (folders.cpuacct, v1::CPU_USAGE)];
    let mut files = open_all(folders.pids, &limits, &counters)?;
    files.push((v1::PARENT_OOMS.into(), oom_events(folders.memory_parent)?));
    files.push((v1::JOB_OOMS.into(), oom_events(memory)?));
    Ok(files)
}

pub fn open_v2(folder: BorrowedFd, accounts_swap: bool) -> Result<Files> {
    // The OOM killer takes the whole job, so no parent can hide a child's death.
    set(folder, "memory.oom.group", "1")?;
    if accounts_swap {
        set(folder, v2::SWAP, "0")?;
    }
    let limits =
        [v2::MEMORY, v2::MEMORY_BRAKE, v2::CPU_QUOTA, v2::FREEZE].map(|name| (folder, name));
    let counters = [v2::MEMORY_PEAK, v2::MEMORY_NOW, v2::MEMORY_EVENTS, v2::CPU_USAGE];
    open_all(folder, &limits, &counters.map(|name| (folder, name)))
}

/// Gives all jobs together the weight of one process for each core. On v1 they compete with single
/// processes, and with the default weight a busy host would give all of them one process's share.
pub fn weigh_by_cores(jobs: BorrowedFd, cores: usize) -> Result<()> {
    const ONE_PROCESS: usize = 1024;
    set(jobs, "cpu.shares", &(cores.min(256) * ONE_PROCESS).to_string())
}

type Named<'a> = (BorrowedFd<'a>, &'a str);

/// Adds the files of the pids controller, which both versions have.
fn open_all(pids: BorrowedFd, limits: &[Named], counters: &[Named]) -> Result<Files> {
    let (own_limit, own_counters) = ([(pids, PIDS)], [(pids, PIDS_EVENTS), (pids, PIDS_PEAK)]);
    let limits = limits.iter().chain(&own_limit).map(|file| (file, OFlags::RDWR));
    let counters = counters.iter().chain(&own_counters).map(|file| (file, OFlags::RDONLY));
    let open =
        |(&(folder, name), access): (&Named, _)| Ok((name.into(), open(folder, name, access)?));
    limits.chain(counters).map(open).collect()
}

fn open(folder: BorrowedFd, name: &str, access: OFlags) -> Result<OwnedFd> {
    fsutil::open(folder, name, access)
        .hint("jaild needs Linux 6.1 or later, with the memory, pids and cpu controllers")
}

/// Writes a setting that never changes, and reads it back.
fn set(folder: BorrowedFd, name: &str, value: &str) -> Result<()> {
    let file = open(folder, name, OFlags::RDWR)?;
    fsutil::write_once(&file, name, value)?;
    confirm(name, value, fsutil::read_short(&file, name)?.as_str()).map(drop)
}

fn oom_events(folder: BorrowedFd) -> Result<OwnedFd> {
    let events =
        eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).context("make an eventfd")?;
    let control = fsutil::open(folder, v1::OOM_CONTROL, OFlags::RDONLY)?;
    let request = format!("{} {}", events.as_raw_fd(), control.as_raw_fd());
    fsutil::write(folder, "cgroup.event_control", &request)?;
    Ok(events)
}

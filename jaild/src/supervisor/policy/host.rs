//! Learns what the host offers, at start-up.

use jaild::common::error::{Context, Error, Result};
use jaild::common::query::{Environment, Invocation};
use jaild::common::{fsutil, log};
use rustix::fs::CWD;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::config::Config;
use crate::settings::Host;

/// The gid of those who may connect. The look-up loads libraries, so it comes before the filter.
pub fn socket_gid() -> Result<Option<u32>> {
    let group = nix::unistd::Group::from_name("jaild").context("look up the group jaild");
    Ok(fsutil::optional(group)?.flatten().map(|group| group.gid.as_raw()))
}

/// The cores for the daemon and its jobs. Only a private engine keeps the affinity that it inherited.
pub fn choose_cores(config: &Config, is_private: bool) -> Result<Vec<usize>> {
    const STEP: &str = "choose the daemon's cores";
    let mut wanted = CpuSet::new();
    match &config.cpu_affinity {
        Some(cores) => cores.iter().for_each(|core| wanted.set(*core)),
        None if is_private => wanted = sched_getaffinity(None).context(STEP)?,
        None => (0..CpuSet::MAX_CPU).for_each(|core| wanted.set(core)),
    }
    // The kernel leaves out those that are offline, or outside the daemon's cpuset.
    let found = sched_setaffinity(None, &wanted).and_then(|()| sched_getaffinity(None));
    if config.cpu_affinity.is_some() && found != Ok(wanted) {
        return Err(Error::new(STEP, "`cpu_affinity` names a core that jaild can't use")
            .hint("Name only cores that `lscpu` shows online, and that jaild's cpuset holds"));
    }
    let found = found.context(STEP)?;
    Ok((0..CpuSet::MAX_CPU).filter(|core| found.is_set(*core)).collect())
}

pub fn survey(invocation: &Invocation, found: &Environment, landlock_abi: u8) -> Result<Host> {
    let (system, rootless) = (rustix::system::sysinfo(), invocation.uid != 0);
    check_core_handler(rootless)?;
    Ok(Host {
        cgroup: found.cgroup,
        landlock_abi,
        cores: std::thread::available_parallelism().context("count the cores")?.get(),
        machine_cores: sched_getaffinity(None).context("count the cores")?.count() as usize,
        memory: found.memory_limit.min(system.totalram * u64::from(system.mem_unit)),
        max_stack: getrlimit(Resource::Stack).maximum.unwrap_or(u64::MAX),
        max_descriptors: getrlimit(Resource::Nofile).current.map_or(usize::MAX, |it| it as usize),
        rootless,
        private: invocation.is_private,
        watchdog: found.watchdog,
    })
}

/// The kernel pipes no dump to a handler where the core limit is one byte, which jobs can't change.
fn check_core_handler(rootless: bool) -> Result<()> {
    let pattern = fsutil::optional(fsutil::read(CWD, "/proc/sys/kernel/core_pattern"))?;
    let pattern = pattern.unwrap_or_default();
    let is_exposed = pattern.starts_with('|') && getrlimit(Resource::Core).maximum == Some(0);
    if is_exposed && !rootless {
        let cause = "jaild inherited a hard core limit of 0, which a piped handler ignores";
        return Err(Error::new("keep jobs from the host's core dump handler", cause)
            .hint("Start jaild under `ulimit -Hc 1` or higher, or set the sysctl kernel.core_pattern=core"));
    }
    // A handler behind a socket gets a dump whatever the limit is.
    if is_exposed || pattern.starts_with('@') {
        log::warn(
            "a job that crashes can start this host's core dump handler: set the sysctl kernel.core_pattern=core",
        );
    }
    Ok(())
}

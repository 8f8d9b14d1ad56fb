//! Start-up: distrust what the daemon inherited, and learn what the host offers.

use caps::{CapSet, Capability};
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{CWD, Mode};
use rustix::process::{Resource, Rlimit, getegid, geteuid, getrlimit, setrlimit};

use crate::cgroup::Tree;
use crate::failure::{Cure, Failure, Result, Step};
use crate::jail::landlock_rules;
use crate::settings::Host;
use crate::{fsutil, sys};

const NEEDED: [Capability; 7] = [
    Capability::CAP_SYS_ADMIN,
    Capability::CAP_SYS_CHROOT,
    Capability::CAP_SETUID,
    Capability::CAP_SETGID,
    Capability::CAP_SETPCAP,
    Capability::CAP_CHOWN,
    Capability::CAP_KILL,
];

/// A job would inherit these, and fail at a limit that no result shows.
const MUST_BE_UNLIMITED: [(Resource, &str); 4] =
    [(Resource::Cpu, "-t"), (Resource::Fsize, "-f"), (Resource::Data, "-d"), (Resource::As, "-v")];

pub const USER_NAMESPACE_CURE: &str = "Allow user namespaces (sysctl user.max_user_namespaces, and the other \
     user.max_*_namespaces); a container needs CAP_SYS_ADMIN and no seccomp profile that forbids them";

/// Checks and resets the process's own state. Returns whether it runs without root.
pub fn prepare_process() -> Result<bool> {
    sys::reset_signals(true).step("reset signal actions")?;
    rustix::process::umask(Mode::from_raw_mode(0o022));
    for (resource, flag) in MUST_BE_UNLIMITED {
        if let Some(hard) = raise(resource, None)? {
            return Err(Failure::new(
                "lift an inherited limit",
                format_args!("the hard {resource:?} rlimit is {hard}"),
            )
            .cure(format_args!("Start jaild under `ulimit -H{} unlimited`", &flag[1..])));
        }
    }
    raise(Resource::Nproc, None)?;
    // Jobs need a limit of one byte, since piped dumps ignore zero.
    raise_hard(Resource::Core, Some(1))?;
    raise(Resource::Nofile, Some(1 << 20))?;
    let rootless = !geteuid().is_root();
    let held = caps::read(None, CapSet::Effective)
        .map_err(|error| Failure::new("read the daemon's capabilities", error))?;
    match NEEDED.iter().find(|needed| !rootless && !held.contains(needed)) {
        Some(missing) => {
            Err(Failure::new("build jails", format_args!("this root lacks {missing}")).cure(
                "Give the container or the systemd unit that capability, or run jaild on the host",
            ))
        }
        None => Ok(rootless),
    }
}

/// Raises a soft limit as far as it goes, and the hard one to `wanted` where that is allowed.
/// Returns the hard limit.
fn raise(resource: Resource, wanted: Option<u64>) -> Result<Option<u64>> {
    let hard = raise_hard(resource, wanted)?;
    setrlimit(resource, Rlimit { current: hard, maximum: hard })
        .step(format_args!("raise the {resource:?} rlimit"))?;
    Ok(hard)
}

fn raise_hard(resource: Resource, wanted: Option<u64>) -> Result<Option<u64>> {
    let inherited = getrlimit(resource);
    if inherited.maximum.is_some_and(|hard| wanted.is_none_or(|wanted| hard < wanted)) {
        match setrlimit(resource, Rlimit { maximum: wanted, ..inherited }) {
            // That takes CAP_SYS_RESOURCE. Each caller checks whether what is left will do.
            Err(rustix::io::Errno::PERM) => {}
            other => other.step(format_args!("raise the hard {resource:?} rlimit"))?,
        }
    }
    Ok(getrlimit(resource).maximum)
}

/// A job can lower the core limit that keeps its dumps from being piped.
pub fn warn_of_piped_core_dumps() -> Result<()> {
    let pattern = fsutil::optional(fsutil::read(CWD, "/proc/sys/kernel/core_pattern"))?;
    if pattern.is_some_and(|pattern| pattern.starts_with(['|', '@'])) {
        tracing::warn!(
            "a job that crashes can start this host's core dump handler: set the sysctl kernel.core_pattern=core"
        );
    }
    Ok(())
}

pub fn survey(cgroups: &Tree, rootless: bool, private: bool) -> Result<Host> {
    let system = rustix::system::sysinfo();
    Ok(Host {
        cgroup: cgroups.version,
        landlock_abi: landlock_rules::working_abi()?,
        cores: std::thread::available_parallelism().step("count the cores")?.get(),
        machine_cores: rustix::thread::sched_getaffinity(None).step("count the cores")?.count()
            as usize,
        memory: cgroups.memory_limit()?.min(system.totalram * u64::from(system.mem_unit)),
        max_stack: raise_hard(Resource::Stack, None)?.unwrap_or(u64::MAX),
        max_descriptors: getrlimit(Resource::Nofile)
            .current
            .map_or(usize::MAX, |most| most as usize),
        rootless,
        private,
        watchdog: super::systemd::watchdog_interval(),
    })
}

/// Gives an ordinary user's daemon the capabilities to build jails, over nothing but its own uid.
pub fn enter_own_user_namespace() -> Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .step("create a user namespace")
        .and_then(|()| fsutil::write(CWD, "/proc/self/setgroups", "deny"))
        .and_then(|()| fsutil::write(CWD, "/proc/self/uid_map", &format!("{uid} {uid} 1")))
        .and_then(|()| fsutil::write(CWD, "/proc/self/gid_map", &format!("{gid} {gid} 1")))
        .cure(ROOTLESS_CURE)
}

pub const ROOTLESS_CURE: &str = "This host keeps user namespaces from ordinary users (sysctl user.max_user_namespaces, \
     kernel.unprivileged_userns_clone or kernel.apparmor_restrict_unprivileged_userns): have root allow them, or use a jaild that runs as root";

//! Start-up: the builder checks and resets the state that it inherited, since jobs inherit it next.

use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::{fsutil, log, sys};
use jaild_protocol::cures;
use nix::sched::{CloneFlags, unshare};
use nix::sys::personality::{self, Persona};
use rustix::fs::{CWD, Mode};
use rustix::process::{
    Resource, Rlimit, getegid, geteuid, getrlimit, setpriority_process, setrlimit,
};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CpuSet};

const NEEDED: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::KILL);

/// A job would inherit these, and fail at a limit that no result shows.
const MUST_BE_UNLIMITED: [(Resource, &str); 4] =
    [(Resource::Cpu, "-t"), (Resource::Fsize, "-f"), (Resource::Data, "-d"), (Resource::As, "-v")];

pub fn prepare_process() -> Result<()> {
    sys::reset_signals(true).context("reset signal actions")?;
    rustix::process::umask(Mode::from_raw_mode(0o022));
    for (resource, flag) in MUST_BE_UNLIMITED {
        if let Some(hard) = raise(resource, None)? {
            return Err(Error::new(
                "lift an inherited limit",
                format_args!("the hard {resource:?} rlimit is {hard}"),
            )
            .hint(format_args!("Start jaild under `ulimit -H{} unlimited`", &flag[1..])));
        }
    }
    raise(Resource::Nproc, None)?;
    // Jobs need a limit of one byte, since piped dumps ignore zero.
    raise_hard(Resource::Core, Some(1))?;
    raise(Resource::Nofile, Some(1 << 20))?;
    raise_hard(Resource::Stack, None)?;
    if !geteuid().is_root() {
        return Ok(());
    }
    let held = thread::capabilities(None).context("read the daemon's capabilities")?.effective;
    if let Some((missing, _)) = NEEDED.difference(held).iter_names().next() {
        return Err(Error::new("build jails", format_args!("this root lacks CAP_{missing}")).hint(
            format_args!("Give the systemd unit that capability. In Docker or Podman, add `--cap-add {missing}`"),
        ));
    }
    keep_capabilities_on_setuid()
}

pub fn keep_capabilities_on_setuid() -> Result<()> {
    thread::set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)
        .context("set the daemon's secure bits")
}

/// Undoes what `nice`, `chrt`, `ionice` and `setarch` may have set.
pub fn reset_scheduling() -> Result<()> {
    personality::set(Persona::empty()).context("reset the personality")?;
    thread::set_current_timer_slack(std::num::NonZero::new(50_000))
        .context("reset the timer slack")?;
    // Without CAP_SYS_NICE, a low priority stays. It orders only the threads of one job's cgroup.
    if let Err(error) = sys::reset_scheduler().and_then(|()| Ok(setpriority_process(None, 0)?)) {
        log::warn(format_args!("jobs inherit a low priority, which jaild may not raise: {error}"));
    }
    Ok(())
}

/// The policy process has checked that these can be used.
pub fn set_affinity(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|core| set.set(*core));
    thread::sched_setaffinity(None, &set).context("choose the daemon's cores")
}

/// Raises a soft limit as far as it goes, and the hard one to `wanted` where that is allowed.
/// Returns the hard limit.
fn raise(resource: Resource, wanted: Option<u64>) -> Result<Option<u64>> {
    let hard = raise_hard(resource, wanted)?;
    setrlimit(resource, Rlimit { current: hard, maximum: hard })
        .context(format_args!("raise the {resource:?} rlimit"))?;
    Ok(hard)
}

fn raise_hard(resource: Resource, wanted: Option<u64>) -> Result<Option<u64>> {
    let inherited = getrlimit(resource);
    if inherited.maximum.is_some_and(|hard| wanted.is_none_or(|wanted| hard < wanted)) {
        match setrlimit(resource, Rlimit { maximum: wanted, ..inherited }) {
            // That takes CAP_SYS_RESOURCE. Each caller checks whether what is left will do.
            Err(rustix::io::Errno::PERM) => {}
            other => other.context(format_args!("raise the hard {resource:?} rlimit"))?,
        }
    }
    Ok(getrlimit(resource).maximum)
}

/// Gives an ordinary user's daemon the capabilities to build jails, over nothing but its own uid.
pub fn enter_own_user_namespace() -> Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .context("create a user namespace")
        .hint(cures::ROOTLESS_NAMESPACES)?;
    fsutil::write(CWD, "/proc/self/setgroups", "deny")
        .and_then(|()| fsutil::write(CWD, "/proc/self/uid_map", &format!("{uid} {uid} 1")))
        .and_then(|()| fsutil::write(CWD, "/proc/self/gid_map", &format!("{gid} {gid} 1")))
        .hint(cures::POWERLESS_NAMESPACE)
}

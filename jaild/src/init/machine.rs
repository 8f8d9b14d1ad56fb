//! Shows runtimes a machine of the job's size, so that they size their heaps and thread pools to it.
//!
//! There are made-up files for both versions of cgroups, since each runtime guesses the version in its
//! own way. The newest believe only in a real cgroup2, so on v2 the job's own goes on top. None of this
//! enforces anything.

use std::os::fd::OwnedFd;

use jaild::common::error::{Context, Result};
use jaild::common::fsutil;
use jaild::common::mount::{attach, mount_flags, new_filesystem};
use jaild::unprivileged::message::Setup;
use jaild_policy::paths::{CGROUP, Rights};
use rustix::fs::{CWD, Mode, mkdirat, symlinkat};
use rustix::io::Errno;

/// These are below the root of the jail's tmpfs.
const CPU_FOLDER: &str = "sys/devices/system/cpu";
const CGROUP_FOLDER: &str = "sys/fs/cgroup";
const PERIOD: u64 = 100_000;

/// Makes all that is the same for every job.
pub fn prepare(root: &OwnedFd) -> Result<()> {
    let link = |target: &str, path: String| {
        symlinkat(target, root, &path).context(format_args!("link /{path}"))
    };
    let folders = ["sys/devices", "sys/devices/system", CPU_FOLDER, "sys/fs", CGROUP_FOLDER];
    folders.into_iter().try_for_each(|folder| make_folder(root, folder))?;
    link("online", format!("{CPU_FOLDER}/possible"))?;
    link("online", format!("{CPU_FOLDER}/present"))?;
    for (name, target) in [
        ("memory", "."),
        ("cpu", "."),
        ("memory.limit_in_bytes", "memory.max"),
        ("memory.soft_limit_in_bytes", "memory.max"),
    ] {
        link(target, format!("{CGROUP_FOLDER}/{name}"))?;
    }
    fsutil::create(root, &format!("{CGROUP_FOLDER}/cpu.cfs_period_us"), &format!("{PERIOD}\n"))
}

pub fn describe(root: &OwnedFd, setup: Setup) -> Result<()> {
    let cores = if setup.cores > 1 { format!("0-{}\n", setup.cores - 1) } else { "0\n".into() };
    fsutil::create(root, &format!("{CPU_FOLDER}/online"), &cores)?;
    (0..setup.cores).try_for_each(|core| add_core(root, core))?;
    let quota = setup.cores * PERIOD;
    let files = [
        ("memory.max", format!("{}\n", setup.memory)),
        ("cpu.max", format!("{quota} {PERIOD}\n")),
        ("cpu.cfs_quota_us", format!("{quota}\n")),
    ];
    files
        .iter()
        .try_for_each(|(name, text)| fsutil::create(root, &format!("{CGROUP_FOLDER}/{name}"), text))
}

/// hwloc, and so MPI, complains where a core has no topology.
fn add_core(root: &OwnedFd, core: u64) -> Result<()> {
    let folder = format!("{CPU_FOLDER}/cpu{core}");
    match make_folder(root, &folder) {
        Err(error) if error.is(Errno::EXIST) => return Ok(()),
        other => other.and_then(|()| make_folder(root, &format!("{folder}/topology")))?,
    }
    let mask = format!("{:x}{}\n", 1u32 << (core % 32), ",00000000".repeat(core as usize / 32));
    fsutil::create(root, &format!("{folder}/topology/core_cpus"), &mask)
}

fn make_folder(root: &OwnedFd, folder: &str) -> Result<()> {
    mkdirat(root, folder, Mode::from_raw_mode(0o755)).context(format_args!("create /{folder}"))
}

/// For the job process, once it has its cgroup namespace. That makes its cgroup the mount's root.
pub fn mount_own_cgroup() -> Result<()> {
    match new_filesystem("cgroup2", &[], mount_flags(Rights::default())) {
        // A cgroup above the daemon's is closed to others. The made-up files then stay in view.
        Err(error) if error.is(Errno::ACCESS) => Ok(()),
        cgroup => attach(cgroup?, CWD, CGROUP),
    }
}

//! What the job sees of the file system, and the two layers that guard it.

use std::collections::BTreeMap;
use std::path::Path;

use jaild_policy::paths::{MQUEUE, OWN, PROC, PTS, SHM, TMP, WORK};
use jaild_protocol::{Boundary, CACHES_PATH, ProfileInfo};

use crate::check::{Check, SharedCheck};
use crate::finding::{Finding, Result, ensure, ensure_none};
use crate::probe_job::ProbeJob;
use crate::runner::Runner;

const LAYER: &str = "mount";
const WRITABLE: [&str; 3] = [WORK, TMP, SHM];
/// What the daemon writes itself, in place of the host's.
const MADE_UP: [&str; 15] = [
    "/etc/passwd",
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/etc/machine-id",
    "/var/tmp",
    "/dev/ptmx",
    PTS,
    MQUEUE,
    "/dev/fd",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
];

/// Were the mounts writable, Landlock would answer EACCES.
pub const READ_ONLY: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "a write outside its folders fails",
    actions: &[
        "create /work/control",
        "create /jaild-probe",
        "create /etc/jaild-probe",
        "create /program/jaild-probe",
        "create /usr/jaild-probe",
    ],
    judge: |seen, _| {
        seen.succeeds()?;
        (0..4).try_for_each(|_| seen.gives(libc::EROFS).map(drop))?;
        Ok("/, /etc, /program and /usr gave EROFS, and /work took a file".into())
    },
};

/// The mode and the mount of both devices let anyone write them.
pub const LANDLOCK: SharedCheck = SharedCheck {
    layer: "landlock",
    name: "a write that the mounts allow fails",
    actions: &["open-to-write /dev/null", "open-to-write /dev/urandom"],
    judge: |seen, _| {
        seen.succeeds()?;
        Ok(format!("{}, and /dev/null opened", seen.shows(libc::EACCES)?))
    },
};

pub fn checks() -> Vec<Check<'static>> {
    let is_device = |path: &str| path.starts_with("/dev/") && path != SHM;
    let of_host = [
        LANDLOCK.into(),
        Check::new(LAYER, "mounts are read-only", |runner| {
            flagged(runner, "ro", |path| !WRITABLE.contains(&path) || path == SHM)
        }),
        Check::new(LAYER, "writable mounts are noexec", |runner| {
            flagged(runner, "noexec", |path| WRITABLE.contains(&path) || path == PROC)
        }),
        Check::new(LAYER, "mounts are nosuid", |runner| flagged(runner, "nosuid", |_| true)),
        // The files that /proc hides are covered with /dev/null.
        Check::new(LAYER, "mounts are nodev", move |runner| {
            flagged(runner, "nodev", |path| !is_device(path) && !path.starts_with("/proc/"))
        }),
        Check::new(LAYER, "/proc tells nothing of the host", hidden_files),
    ];
    let anywhere = [READ_ONLY.into(), Check::new(LAYER, "only listed paths exist", only_listed)];
    anywhere.into_iter().chain(of_host.map(Check::of_host_kernel)).collect()
}

/// In a job with no capability, every mount that `applies` picks has this flag.
fn flagged(runner: &mut Runner, flag: &str, applies: impl Fn(&str) -> bool) -> Finding {
    let table = runner.run(ProbeJob::of(["read /proc/self/mountinfo"]).bare())?.succeeds()?;
    let mut mounts = topmost(&table)?;
    mounts.retain(|path, _| applies(path));
    let lacking = mounts.iter().filter(|(_, flags)| flags.split(',').all(|set| set != flag));
    ensure_none(&format!("not {flag}"), lacking.map(|(path, _)| *path))?;
    Ok(format!("{} mounts read back as {flag}", mounts.len()))
}

/// The flags of each mount point's last mount, which covers the others.
fn topmost(mountinfo: &str) -> Result<BTreeMap<&str, &str>> {
    let rows = mountinfo.lines().map(|line| line.split(' ').skip(4));
    let mounts: BTreeMap<_, _> = rows.filter_map(|mut row| row.next().zip(row.next())).collect();
    ensure_none("not mounted", OWN.into_iter().filter(|path| !mounts.contains_key(path)))?;
    Ok(mounts)
}

fn only_listed(runner: &mut Runner) -> Finding {
    // gVisor's devices are its own.
    let folders =
        &["/", "/etc/", "/dev/"][..3 - usize::from(runner.scope.boundary == Boundary::Gvisor)];
    let probe = ProbeJob::of(folders.iter().map(|folder| format!("list {folder}")));
    let profile = runner.profile(&probe)?;
    let mut seen = runner.run(probe)?;
    let mut paths = Vec::new();
    for folder in folders {
        paths.extend(seen.succeeds()?.lines().map(|name| format!("{folder}{name}")));
    }
    ensure(paths.iter().any(|path| path == WORK), "the listing of / lacks /work")?;
    let strays = paths.iter().map(String::as_str).filter(|path| !is_listed(profile, path));
    ensure_none("the profile does not list", strays)?;
    Ok(format!("the profile accounts for all {} entries of {}", paths.len(), folders.join(" ")))
}

/// Whether a jail of this profile is meant to have `path`, or something below it.
pub fn is_listed(profile: &ProfileInfo, path: &str) -> bool {
    let host_paths = profile.read.iter().chain(&profile.execute).map(String::as_str);
    host_paths.chain(OWN).chain(MADE_UP).chain([CACHES_PATH]).any(|known| {
        match known.strip_suffix('*') {
            Some(prefix) if path.starts_with(prefix) => true,
            _ => Path::new(known).starts_with(path),
        }
    })
}

fn hidden_files(runner: &mut Runner) -> Finding {
    let hidden = &runner.policy.table.base.hide;
    let paths = ["/proc/version"].into_iter().chain(hidden.iter().map(String::as_str));
    let mut seen = runner.run(ProbeJob::of(paths.map(|path| format!("peek {path}"))))?;
    ensure(seen.counts(0)? > 0, "/proc/version, the control, is empty")?;
    for path in hidden {
        // Not every kernel has every one.
        if seen.peek() == Some(libc::ENOENT) {
            seen.gives(libc::ENOENT)?;
        } else {
            ensure(seen.counts(0)? == 0, format_args!("{path} can be read"))?;
        }
    }
    Ok(format!("{} files, such as /proc/cmdline, are empty or absent", hidden.len()))
}

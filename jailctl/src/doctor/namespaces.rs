//! Namespaces: whether the kernel has them, and whether this user may make and use them.

use std::path::Path;
use std::process::{Command, Stdio};

use jaild_protocol::cures;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use rustix::fs::CWD;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    fsconfig_create, fsmount, fsopen, mount_change, move_mount,
};
use rustix::process::{fchdir, pivot_root};

use super::apparmor::Effect;
use super::check::Check;
use super::kernel_files::{read, sysctl};
use super::process::is_root;

const KINDS: [(&str, CloneFlags); 7] = [
    ("user", CloneFlags::CLONE_NEWUSER),
    ("pid", CloneFlags::CLONE_NEWPID),
    ("net", CloneFlags::CLONE_NEWNET),
    ("mnt", CloneFlags::CLONE_NEWNS),
    ("ipc", CloneFlags::CLONE_NEWIPC),
    ("uts", CloneFlags::CLONE_NEWUTS),
    ("cgroup", CloneFlags::CLONE_NEWCGROUP),
];

/// Running, parked and dying jails each hold one namespace of every kind.
const ENOUGH: u64 = 256;

/// Debian's sysctl that keeps user namespaces from ordinary users.
const USERNS_SWITCH: &str = "kernel.unprivileged_userns_clone";

pub fn kinds() -> Check {
    let check = Check::named("namespaces");
    let is_missing = |kind: &str| Path::new("/proc/self/ns").join(kind).symlink_metadata().is_err();
    if let Some((kind, _)) = KINDS.iter().find(|(kind, _)| is_missing(kind)) {
        return check.problem(
            format!("There is no /proc/self/ns/{kind}."),
            format!("Mount /proc, and use a kernel with {kind} namespaces, as stock ones have."),
        );
    }
    let limits = KINDS.iter().filter_map(|(kind, _)| {
        let name = format!("user.max_{kind}_namespaces");
        Some((sysctl(&name)?.parse::<u64>().ok()?, name))
    });
    let hint = |name| format!("Run `sysctl {name}=16384`, and keep that in /etc/sysctl.d.");
    match limits.min() {
        Some((0, name)) => check.problem(format!("{name} is 0."), hint(name)),
        Some((most @ ..ENOUGH, name)) => {
            check.warning(format!("{name} is {most}, which a busy daemon can use up."), hint(name))
        }
        _ => check.ok("The kernel has user, pid, net, mount, ipc, uts and cgroup namespaces."),
    }
}

/// The checks `namespace-trial` and `apparmor`, which explains some of the trial's failures.
pub fn trial() -> [Check; 2] {
    let (check, effect, tried) = (Check::named("namespace-trial"), Effect::find(), try_in_child());
    // AppArmor refuses a user namespace itself only with EACCES.
    let may_be_apparmor = |why: &str| {
        !why.starts_with("create a user namespace") || why.ends_with(Errno::EACCES.desc())
    };
    let trial = match (&tried, &effect) {
        (Ok(()), _) => check.ok("This user can create all seven, and a root inside them."),
        (Err(why), Effect::Lifted(_)) if may_be_apparmor(why) => {
            check.ok("It is not possible, since AppArmor gives user namespaces only to jaild.")
        }
        (Err(why), Effect::Restricted | Effect::Confined(_)) if may_be_apparmor(why) => {
            check.problem(format!("This user can't {why}."), "Cure `apparmor`.")
        }
        (Err(why), _) => check.problem(
            format!("This user can't {why}."),
            format!(
                "Cure `namespaces` and `rootless`, where they name a sysctl. {}.",
                cures::NO_ROOT_SWITCH
            ),
        ),
    };
    [trial, effect.check(tried.is_ok())]
}

/// Runs [`try_here`] in a child, since nothing can leave a user namespace again.
fn try_in_child() -> Result<(), String> {
    let mut child = Command::new("/proc/self/exe");
    match child.args(["doctor", "--try-namespaces"]).stdin(Stdio::null()).output() {
        Ok(ended) if ended.status.success() => Ok(()),
        Ok(ended) if ended.stderr.is_empty() => Err(format!("finish a trial ({})", ended.status)),
        Ok(ended) => Err(String::from_utf8_lossy(&ended.stderr).trim().to_owned()),
        Err(error) => Err(format!("start a trial: {error}")),
    }
}

/// Prints the step that failed. All that it makes ends with the process.
pub fn try_here() -> u8 {
    let enter = |(kind, flag): &(&str, CloneFlags)| {
        unshare(*flag).map_err(|errno| format!("create a {kind} namespace: {}", errno.desc()))
    };
    let tried = KINDS.iter().try_for_each(enter).and_then(|()| switch_root());
    u8::from(tried.inspect_err(|why| eprintln!("{why}")).is_err())
}

/// A container's profiles may allow namespaces, and forbid these steps in them.
fn switch_root() -> Result<(), String> {
    let mount = || {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let tmpfs = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&tmpfs)?;
        let root = fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        move_mount(&root, "", CWD, "/dev", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        fchdir(&root)
    };
    mount().map_err(|errno| format!("mount a tmpfs in a user namespace: {errno}"))?;
    pivot_root(".", ".").map_err(|errno| format!("switch to a new root: {errno}"))
}

/// What binds only a jaild without root. The trial decides whether a sysctl really does.
pub fn for_ordinary_users() -> Check {
    let check = Check::named("rootless");
    let is_off = sysctl(USERNS_SWITCH).as_deref() == Some("0");
    let obstacle = is_off.then(|| {
        check.warning(
            format!("{USERNS_SWITCH} is 0, which keeps user namespaces from ordinary users."),
            format!("Use a jaild that runs as root, or have root run `sysctl {USERNS_SWITCH}=1`."),
        )
    });
    let masked = masked_part_of_proc().map(|path| {
        check.problem(
            format!("A mount covers {path}, so an ordinary user's jail can't have its own /proc."),
            format!("{}.", cures::MASKED_PROC),
        )
    });
    match masked.or(obstacle) {
        Some(found) if is_root() => check.ok(format!("{} Root is not affected.", found.finding)),
        Some(found) => found,
        None => check.ok("No sysctl or mount keeps user namespaces from ordinary users."),
    }
}

fn masked_part_of_proc() -> Option<String> {
    // The kernel keeps these folders empty for the sake of mounts.
    const MOUNT_POINTS: [&str; 2] = ["/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd"];
    let mounts = read("/proc/self/mountinfo")?;
    let mut points = mounts.lines().filter_map(|line| line.split(' ').nth(4));
    points
        .find(|point| point.starts_with("/proc/") && !MOUNT_POINTS.contains(point))
        .map(Into::into)
}

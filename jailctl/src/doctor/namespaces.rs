//! Namespaces: whether the kernel has them, and whether this user may make and use them.

use std::path::Path;
use std::process::{Command, Stdio};

use nix::sched::{CloneFlags, unshare};
use rustix::mount::{FsOpenFlags, fsconfig_create, fsopen};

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

/// Sysctls that keep user namespaces from ordinary users: the value that does, and the hint.
const RESTRICTIONS: [(&str, &str, &str); 2] = [
    ("kernel.unprivileged_userns_clone", "0", "run `sysctl kernel.unprivileged_userns_clone=1`"),
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "give jaild and jailctl an AppArmor profile with the rule `userns,`",
    ),
];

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

/// Runs [`try_here`] in a child, since nothing can leave a user namespace again.
pub fn trial() -> Check {
    let check = Check::named("namespace-trial");
    let mut child = Command::new("/proc/self/exe");
    let why = match child.args(["doctor", "--try-namespaces"]).stdin(Stdio::null()).output() {
        Ok(ended) if ended.status.success() => {
            return check.ok("This user can create all seven, and a file system inside them.");
        }
        Ok(ended) if ended.stderr.is_empty() => format!("finish a trial ({})", ended.status),
        Ok(ended) => String::from_utf8_lossy(&ended.stderr).trim().to_owned(),
        Err(error) => format!("start a trial: {error}"),
    };
    check.problem(
        format!("This user can't {why}."),
        "Cure `namespaces` and `rootless`, where they name a sysctl. A container needs \
         CAP_SYS_ADMIN, and no seccomp or AppArmor profile that forbids namespaces and mounts. \
         A chroot can't hold jails.",
    )
}

/// Prints the step that failed. All that it makes ends with the process.
pub fn try_here() -> u8 {
    let enter = |(kind, flag): &(&str, CloneFlags)| {
        unshare(*flag).map_err(|errno| format!("create a {kind} namespace: {}", errno.desc()))
    };
    // AppArmor may grant a user namespace and withhold every capability in it.
    let tried = KINDS.iter().try_for_each(enter).and_then(|()| {
        fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)
            .and_then(fsconfig_create)
            .map_err(|errno| format!("make a tmpfs in a user namespace: {errno}"))
    });
    u8::from(tried.inspect_err(|why| eprintln!("{why}")).is_err())
}

/// What binds only a jaild without root. The trial decides whether a sysctl really does.
pub fn for_ordinary_users() -> Check {
    let check = Check::named("rootless");
    let is_set = |(name, value, _): &&(&str, &str, &str)| sysctl(name).as_deref() == Some(*value);
    let obstacle = RESTRICTIONS.iter().find(is_set).map(|(name, value, hint)| {
        let finding =
            format!("{name} is {value}, which keeps user namespaces from ordinary users.");
        check.warning(finding, format!("Use a jaild that runs as root, or have root {hint}."))
    });
    let masked = masked_part_of_proc().map(|path| {
        check.problem(
            format!("A mount covers {path}, so an ordinary user's jail can't have its own /proc."),
            "Use a jaild that runs as root, or leave /proc unmasked in this container.",
        )
    });
    match masked.or(obstacle) {
        Some(found) if is_root() => check.ok(format!("{} Root is not affected.", found.finding)),
        Some(found) => found,
        None => {
            check.ok("No sysctl or AppArmor setting keeps user namespaces from ordinary users.")
        }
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

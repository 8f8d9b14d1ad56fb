//! Gets a v2 cgroup whose controllers the daemon may hand down to its jobs.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{Access, AtFlags, Mode, accessat, fgetxattr, mkdirat, unlinkat};
use rustix::process::{geteuid, getpid};

use jaild::common::cgroup::v2::CONTROLLERS;
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::fsutil;
use jaild_protocol::{CONTAINER_LEAF, cures};

/// A cgroup can't both hold processes and hand controllers down, so the daemon's go here.
const LEAF: &str = "daemon";
const SYSTEMD_RUN: &str = "/usr/bin/systemd-run";

/// Makes the controllers available to children of `own`, and says whether to [`release`] it later.
/// Where `own` won't do, starts the daemon again in a scope from systemd, unless it is `in_scope`.
pub fn claim(own: BorrowedFd, path: &str, in_scope: bool) -> Result<bool> {
    let has_systemd = Path::new("/run/systemd/system").is_dir();
    // Without systemd, nobody else divides up the cgroup of a container's pid 1.
    let is_container = !has_systemd
        && (fsutil::read(own, "cgroup.procs")?.lines().any(|pid| pid == "1")
            || Path::new(&format!("{path}{CONTAINER_LEAF}")).exists());
    if let Some((obstacle, cure)) = obstacle(own, has_systemd && !in_scope, is_container)? {
        let error = Error::new(format_args!("use the cgroup {path}"), obstacle);
        return Err(if has_systemd && !in_scope {
            restart_in_scope(error)
        } else {
            error.hint(if in_scope && !geteuid().is_root() { cures::USER_SCOPE } else { cure })
        });
    }
    if is_root(own) {
        return hand_down(own, '+').map(|()| false);
    }
    let leaf = if is_container { &CONTAINER_LEAF[1..] } else { LEAF };
    match mkdirat(own, leaf, Mode::from_raw_mode(0o755)) {
        Err(rustix::io::Errno::EXIST) => {}
        other => other.context(format_args!("create the cgroup {path}/{leaf}"))?,
    }
    // Processes may fork or exit meanwhile. One that can't be moved makes `hand_down` fail.
    for _ in 0..10_000 {
        let pids = fsutil::read(own, "cgroup.procs")?;
        let Some(pid) = pids.lines().next() else { break };
        drop(fsutil::write(own, &format!("{leaf}/cgroup.procs"), pid));
    }
    hand_down(own, '+').map(|()| !is_container).hint(cures::CGROUP_SHARED)
}

/// Undoes the move of [`claim`], so that the cgroup can take a process again.
pub fn release(own: BorrowedFd) -> Result<()> {
    hand_down(own, '-')?;
    fsutil::write(own, "cgroup.procs", "0")?;
    unlinkat(own, LEAF, AtFlags::REMOVEDIR).context("remove the daemon's cgroup")
}

/// Turns the controllers on (`+`) or off (`-`) for the children of `folder`.
pub fn hand_down(folder: impl AsFd, sign: char) -> Result<()> {
    let change = CONTROLLERS.map(|controller| format!("{sign}{controller}")).join(" ");
    fsutil::write(folder, "cgroup.subtree_control", &change)
}

fn is_root(own: BorrowedFd) -> bool {
    accessat(own, "cgroup.type", Access::EXISTS, AtFlags::empty()).is_err()
}

/// What is wrong, and its cure.
type Obstacle = (String, &'static str);

fn obstacle(own: BorrowedFd, of_systemd: bool, may_share: bool) -> Result<Option<Obstacle>> {
    let available = fsutil::read(own, "cgroup.controllers")?;
    let missing = CONTROLLERS
        .iter()
        .find(|wanted| !available.split_whitespace().any(|have| have == **wanted));
    let is_marked = |mark: &str| fgetxattr(own, mark, &mut [0u8; 8]).is_ok();
    let own_pid = getpid().as_raw_nonzero().to_string();
    let is_shared = fsutil::read(own, "cgroup.procs")?.lines().any(|pid| pid != own_pid);
    Ok(if accessat(own, "cgroup.subtree_control", Access::WRITE_OK, AtFlags::EACCESS).is_err() {
        Some(("it is read-only, or belongs to another user".into(), cures::CGROUP_READ_ONLY))
    } else if let Some(name) = missing {
        Some((format!("the {name} controller is not delegated to it"), cures::CGROUP_CONTROLLERS))
    } else if is_shared && !may_share && !is_root(own) {
        Some(("other processes share it".into(), cures::CGROUP_SHARED))
    } else if of_systemd && !is_marked("user.delegate") && !is_marked("trusted.delegate") {
        Some(("systemd has not delegated it".into(), cures::CGROUP_SHARED))
    } else {
        None
    })
}

/// `systemd-run --scope` execs in place, so the pid and the descriptors stay. Returns only on error.
fn restart_in_scope(reason: Error) -> Error {
    let mut command = Command::new(SYSTEMD_RUN);
    command.env_clear();
    if !geteuid().is_root() {
        let runtime = format!("/run/user/{}", geteuid().as_raw());
        if !Path::new(&runtime).join("systemd/private").exists() {
            return reason.hint(cures::NO_USER_MANAGER);
        }
        command.env("XDG_RUNTIME_DIR", runtime).arg("--user");
    }
    let error = match std::env::current_exe() {
        Ok(program) => command
            .args(["--scope", "--quiet", "--collect", "--description=jaild"])
            .args(["--property=Delegate=yes", "--property=TasksMax=infinity", "--"])
            .arg(program)
            .args(std::env::args_os().skip(1))
            .arg("--in-scope")
            .exec(),
        Err(error) => error,
    };
    reason.hint(format_args!("{SYSTEMD_RUN} could not be run ({error}). {}", cures::CGROUP_SHARED))
}

//! Gets a v2 cgroup whose controllers the daemon may hand down to its jobs.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{Access, AtFlags, Mode, accessat, fgetxattr, mkdirat, unlinkat};
use rustix::process::{geteuid, getpid};

use jaild::common::cgroup::v2::CONTROLLERS;
use jaild::common::error::{Context, Error, Result};
use jaild::common::fsutil;

/// A cgroup can't both hold processes and hand controllers down, so the daemon's go here.
const LEAF: &str = "daemon";
const SYSTEMD_RUN: &str = "/usr/bin/systemd-run";
const HINT: &str = "Give jaild a cgroup of its own with the memory, pids and cpu controllers: \
                    `Delegate=yes` in its systemd unit, or in a container an empty, writable cgroup \
                    (see docs/administration.md)";
/// A user's manager can pass on only what it was given, and before systemd 252 that lacked cpu.
const USER_SCOPE_HINT: &str = "Have root run `systemctl edit user@.service` and put `Delegate=memory pids cpu` \
                               under [Service], then log in again; or use a jaild that runs as root";

/// Makes the controllers available to children of `own`, and says whether the daemon moved for it.
/// Where `own` won't do, starts the daemon again in a scope from systemd, unless it is `in_scope`.
pub fn claim(own: BorrowedFd, path: &str, in_scope: bool) -> Result<bool> {
    let has_systemd = Path::new("/run/systemd/system").is_dir();
    if let Some(obstacle) = obstacle(own, has_systemd && !in_scope)? {
        let error = Error::new(format_args!("use the cgroup {path}"), obstacle);
        return Err(if has_systemd && !in_scope {
            restart_in_scope(error)
        } else if in_scope && !geteuid().is_root() {
            error.hint(USER_SCOPE_HINT)
        } else {
            error.hint(HINT)
        });
    }
    let must_move = !is_root(own);
    if must_move {
        match mkdirat(own, LEAF, Mode::from_raw_mode(0o755)) {
            Err(rustix::io::Errno::EXIST) => {}
            other => other.context(format_args!("create the cgroup {path}/{LEAF}"))?,
        }
        fsutil::write(own, &format!("{LEAF}/cgroup.procs"), "0")?;
    }
    hand_down(own, '+').map(|()| must_move)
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

fn obstacle(own: BorrowedFd, belongs_to_systemd: bool) -> Result<Option<String>> {
    let available = fsutil::read(own, "cgroup.controllers")?;
    let missing = CONTROLLERS
        .iter()
        .find(|wanted| !available.split_whitespace().any(|have| have == **wanted));
    let is_marked = |mark: &str| fgetxattr(own, mark, &mut [0u8; 8]).is_ok();
    let own_pid = getpid().as_raw_nonzero().to_string();
    Ok(if accessat(own, "cgroup.subtree_control", Access::WRITE_OK, AtFlags::EACCESS).is_err() {
        Some("it is read-only, or belongs to another user".into())
    } else if let Some(controller) = missing {
        Some(format!("the {controller} controller is not delegated to it"))
    } else if !is_root(own) && fsutil::read(own, "cgroup.procs")?.lines().any(|pid| pid != own_pid)
    {
        Some("other processes share it".into())
    } else if belongs_to_systemd && !is_marked("user.delegate") && !is_marked("trusted.delegate") {
        Some("systemd has not delegated it".into())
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
            return reason.hint(
                "This user has no systemd user manager to ask for another: log in normally, have \
                 root run `loginctl enable-linger` for this user, or use a jaild that runs as root",
            );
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
    reason.hint(format_args!("{SYSTEMD_RUN} could not be asked for another ({error}). {HINT}"))
}

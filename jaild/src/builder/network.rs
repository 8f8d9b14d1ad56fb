//! The part of a bridge network that needs root: starting its helper in a root of its own.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use jaild::common::channel::{self, Channel};
use jaild::common::error::{Context, Hint, Result};
use jaild::common::mount::{NOSUID_NODEV, attach, new_filesystem};
use jaild::common::query::{TUN_DEVICE, TUN_HINT};
use jaild::common::{fsutil, sys};
use jaild_policy::paths::PROC;
use jaild_protocol::EXIT_REFUSED;
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{CWD, FileType, Mode, chmod, mknodat, stat};
use rustix::mount::{MountFlags, mount};
use rustix::process::Pid;
use rustix::thread::CapabilitySet;

use crate::program::{Program, drop_root};

pub struct NetworkTemplate {
    /// The mount namespace of the helper's root.
    pub root: OwnedFd,
    /// A sealed memfd, for the helper.
    pub config: OwnedFd,
}

impl NetworkTemplate {
    /// Starts a helper, and returns init's channel to it. Init waits for it, and the builder doesn't.
    pub fn start(&self, program: &Program, joins: &[OwnedFd], uid: u32) -> Result<(Pid, OwnedFd)> {
        const STEP: &str = "start a network helper";
        let (to_helper, to_init): (_, Channel<Result<()>, ()>) = channel::pair()?;
        to_helper.send(&(), &[self.config.as_fd()]).context(STEP)?;
        let own = [self.root.as_fd(), program.as_fd(), to_init.as_fd()];
        let keep: Vec<_> =
            joins.iter().map(AsFd::as_fd).chain(own).map(|fd| fd.as_raw_fd()).collect();
        let helper = sys::fork(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC, &keep, || {
            let exec = |()| program.exec(c"jaild-bridge", to_init.as_fd());
            let Err(error) = self.enter(joins, uid).and_then(exec);
            // Where this can't be sent, init sees the channel close.
            to_init.send(&Err(error), &[]).map_or(EXIT_REFUSED, |()| 0)
        });
        Ok((helper.context(STEP)?, to_helper.into()))
    }

    fn enter(&self, joins: &[OwnedFd], uid: u32) -> Result<()> {
        joins.iter().try_for_each(|join| fsutil::write_once(join, "the bridge's cgroup", "0"))?;
        setns(&self.root, CloneFlags::CLONE_NEWNS)
            .and_then(|()| unshare(CloneFlags::CLONE_NEWNS))
            .context("enter the bridge's root")?;
        attach(new_filesystem("proc", &[("subset", "pid")], NOSUID_NODEV)?, CWD, PROC)?;
        fsutil::write(CWD, "/proc/self/oom_score_adj", "1000")?;
        offer_tun_device().hint(TUN_HINT)?;
        drop_root(Some(uid), CapabilitySet::empty())
    }
}

/// Without udev, as in a container, only root can open the device. The stack then gets its own node.
fn offer_tun_device() -> Result<()> {
    let device = stat(TUN_DEVICE).context(format_args!("find {TUN_DEVICE}"))?;
    let for_all = Mode::from_raw_mode(0o666);
    if Mode::from_raw_mode(device.st_mode).contains(for_all) {
        return Ok(());
    }
    mount("tmpfs", "/dev/net", "tmpfs", MountFlags::NOSUID | MountFlags::NOEXEC, c"mode=0755")
        .and_then(|()| mknodat(CWD, TUN_DEVICE, FileType::CharacterDevice, for_all, device.st_rdev))
        .and_then(|()| chmod(TUN_DEVICE, for_all))
        .context(format_args!("let the network stack open {TUN_DEVICE}"))
}

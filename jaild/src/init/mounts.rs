//! The mounts that each jail makes for itself, on top of the template's read-only root.

use std::os::fd::AsFd;

use jaild::common::error::{Context, Hint, Result, confirm};
use jaild::common::layer::Layer;
use jaild::common::mount::{NOSUID_NODEV, attach, clone_mount, mount_flags, new_filesystem};
use jaild::common::{fsutil, sys};
use jaild::unprivileged::sandbox::{CONTROLLER_LIST, SandboxConfig};
use jaild_policy::paths::{MQUEUE, PROC, PTS, Rights};
use jaild_protocol::cures;
use rustix::fs::CWD;
use rustix::mount::{MountAttrFlags, MoveMountFlags, move_mount};

/// `kernel.pty.max` is the whole host's, so each jail gets only this many.
const MAX_TERMINALS: &str = "32";

/// As [`attach`], at a place that is held open.
pub fn attach_at(mount: impl AsFd, place: impl AsFd) -> Result<()> {
    let both = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    move_mount(mount, "", place, "", both).context("mount a folder")
}

/// A `/proc` that shows only the job's own processes.
pub fn mount_proc(sandbox: &SandboxConfig) -> Result<()> {
    let proc = new_filesystem("proc", &[("hidepid", "invisible")], NOSUID_NODEV)
        .hint(cures::MASKED_PROC)?;
    attach(&proc, CWD, PROC)?;
    // The filter forbids nested user namespaces too; this holds even without it.
    let nesting = "sys/user/max_user_namespaces";
    fsutil::write(&proc, nesting, "0")?;
    confirm(nesting, "0\n", &fsutil::read(&proc, nesting)?)?;
    sys::restrict_mount(proc.as_fd(), mount_flags(sandbox.rights(PROC)))
        .context("restrict /proc")?;
    // A debugger writes to its tracee's files, but needs none of the kernel's settings.
    if sandbox.rights(PROC).write {
        attach(clone_mount(&proc, "sys", mount_flags(Rights::default()))?, &proc, "sys")?;
    }
    for path in &sandbox.hidden {
        let empty = clone_mount(CWD, "/dev/null", MountAttrFlags::MOUNT_ATTR_RDONLY)?;
        fsutil::optional(attach(empty, CWD, path))?;
    }
    let controllers = clone_mount(CWD, CONTROLLER_LIST, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
    fsutil::optional(attach(controllers, CWD, "/proc/cgroups"))?;
    Ok(())
}

/// The jail's own terminals and message queues, where the job is granted them. Landlock lets a job
/// open a queue only with a rule on this mount's root.
pub fn mount_devices(sandbox: &SandboxConfig) -> Result<()> {
    let flags = NOSUID_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    if sandbox.paths.contains_key(PTS) {
        let options = [("max", MAX_TERMINALS), ("ptmxmode", "0666"), ("mode", "0620")];
        // A devpts holds only its own terminals, and nothing can be created in it.
        let flags = flags - MountAttrFlags::MOUNT_ATTR_NODEV;
        attach(new_filesystem("devpts", &options, flags)?, CWD, PTS)?;
    }
    if sandbox.paths.contains_key(MQUEUE) && Layer::IpcNamespace.applies() {
        let queues =
            new_filesystem("mqueue", &[], flags).hint("Use a kernel with CONFIG_POSIX_MQUEUE")?;
        attach(queues, CWD, MQUEUE)?;
    }
    Ok(())
}

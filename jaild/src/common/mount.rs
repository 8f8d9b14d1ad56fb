//! Mounts, made and attached by descriptor.

use std::os::fd::{AsFd, OwnedFd};

use jaild_policy::paths::Rights;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
    fsconfig_create, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, fchdir, pivot_root};

use super::error::{Context, Result};
use super::layer::Layer;
use super::sys;

pub const NOSUID_NODEV: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);

pub fn mount_flags(rights: Rights) -> MountAttrFlags {
    let mut flags = NOSUID_NODEV;
    flags.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !rights.write && Layer::ReadOnly.applies());
    flags.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, !rights.execute && Layer::Noexec.applies());
    flags
}

/// A new file system, restricted by `flags`, that is mounted nowhere yet.
pub fn new_filesystem(
    kind: &str,
    options: &[(&str, &str)],
    flags: MountAttrFlags,
) -> Result<OwnedFd> {
    let make = || {
        let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        options.iter().try_for_each(|(key, value)| fsconfig_set_string(&context, *key, *value))?;
        fsconfig_create(&context)?;
        fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)
    };
    make().context(format_args!("mount a {kind} file system"))
}

/// A copy of the mounts at `path`, restricted by `flags`, that is mounted nowhere yet.
pub fn clone_mount(folder: impl AsFd, path: &str, flags: MountAttrFlags) -> Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = open_tree(folder, path, how).context(format_args!("bind {path}"))?;
    sys::restrict_mount(mount.as_fd(), flags)
        .context(format_args!("restrict the mount of {path}"))?;
    Ok(mount)
}

pub fn attach(mount: impl AsFd, folder: impl AsFd, path: &str) -> Result<()> {
    move_mount(mount, "", folder, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
        .context(format_args!("mount {path}"))
}

/// Makes `mount` the root of this mount namespace, and detaches the old one.
pub fn switch_root(mount: impl AsFd) -> Result<()> {
    fchdir(mount)
        .and_then(|()| pivot_root(".", "."))
        .and_then(|()| unmount(".", UnmountFlags::DETACH))
        .and_then(|()| chdir("/"))
        .context("switch to the jails' root")
}

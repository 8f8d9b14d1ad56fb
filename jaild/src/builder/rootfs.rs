//! Builds a read-only root, kept as a mount namespace that each jail starts as a copy of.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::mount::{
    NOSUID_NODEV, attach, clone_mount, mount_flags, new_filesystem, switch_root,
};
use jaild::common::query::{Bind, RootSpec};
use jaild::common::{fsutil, sys};
use jaild_policy::paths::{self, Rights};
use jaild_protocol::{cures, name};
use nix::sched::CloneFlags;
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, mkdirat, symlinkat};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, MountPropagationFlags, mount_change};

use crate::child::run_in_child;

/// Returns the mount namespace.
pub fn build(spec: &RootSpec) -> Result<OwnedFd> {
    let inside = spec.links.iter().chain(&spec.files).map(|(path, _)| path);
    for path in inside.chain(&spec.folders).chain(spec.binds.iter().map(|bind| &bind.path)) {
        name::check(path.strip_prefix('/').unwrap_or_default()).map_err(Error::explained)?;
    }
    // A jail may mount /proc only where one is in view. That of a dead pid namespace shows nothing.
    // And in a cgroup namespace of its own, mounting cgroup2 changes none of the host's options.
    let namespaces =
        CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWCGROUP;
    run_in_child("build the jails' root", namespaces, || enter(spec), |_| Ok(()))
        .hint(cures::NAMESPACES)?
}

fn enter(spec: &RootSpec) -> Result<OwnedFd> {
    let namespace = fsutil::open(CWD, "/proc/self/ns/mnt", OFlags::RDONLY)?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("detach from the host's mounts")
        .hint(cures::MOUNTS_FORBIDDEN)?;
    let binds =
        spec.binds.iter().map(|it| Ok((&it.path, bind(it)?))).collect::<Result<Vec<_>>>()?;
    let image_etc = spec.image_etc.as_deref().map(bind_folder).transpose()?;
    let markers = cgroup_markers(&spec.cgroup_markers)?;
    let proc = new_filesystem("proc", &[], NOSUID_NODEV).hint(cures::MASKED_PROC)?;

    // Any folder will do to work in, now that all that is needed of the host is held.
    let root = new_filesystem("tmpfs", &[("mode", "0755"), ("size", "1m")], NOSUID_NODEV)?;
    attach(&root, CWD, "/dev")?;
    populate(&root, spec)?;
    for (path, mount) in &binds {
        let mode = fstat(mount).context("examine a mount")?.st_mode;
        make_mount_point(&root, path, FileType::from_raw_mode(mode).is_dir())?;
    }
    markers.iter().try_for_each(|(path, _)| make_mount_point(&root, path, true))?;
    sys::restrict_mount(root.as_fd(), mount_flags(Rights::default()))
        .context("make the root read-only")?;
    image_etc.map_or(Ok(()), |etc| swap_etc(&root, etc, spec))?;
    attach(proc, &root, "proc")?;
    markers.iter().try_for_each(|(path, mount)| attach(mount, &root, &path[1..]))?;
    for (path, mount) in binds {
        attach(mount, &root, &path[1..])?;
    }
    switch_root(&root).hint(cures::NO_ROOT_SWITCH)?;
    Ok(namespace)
}

/// Makes the folders, files and links. The links come last, so that no file is written through one.
fn populate(root: &OwnedFd, spec: &RootSpec) -> Result<()> {
    spec.folders.iter().try_for_each(|folder| make_mount_point(root, folder, true))?;
    spec.files.iter().try_for_each(|(path, text)| {
        make_folders(root, name::parents(&path[1..]))?;
        fsutil::create(root, &path[1..], text)
    })?;
    spec.links.iter().try_for_each(|(path, target)| {
        make_folders(root, name::parents(&path[1..]))?;
        symlinkat(target, root, &path[1..]).context(format_args!("link {path}"))
    })
}

/// Mounts an image's `/etc`, and over it the made-up files that were there.
fn swap_etc(root: &OwnedFd, etc: OwnedFd, spec: &RootSpec) -> Result<()> {
    let files = spec.files.iter().map(|(path, _)| &path[1..]).filter(|it| it.starts_with("etc/"));
    let clone = |file| Ok((clone_mount(root, file, mount_flags(Rights::default()))?, file));
    let made_up = files.map(clone).collect::<Result<Vec<_>>>()?;
    attach(etc, root, "etc")?;
    let mut made_up = made_up.into_iter();
    made_up.try_for_each(|(mount, file)| attach(mount, root, file)).hint("Import the image again")
}

/// Follows no link at the end, which would lead out of the image.
fn bind_folder(path: &str) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    let folder = fsutil::open(CWD, path, flags).hint("Import the image again")?;
    clone_mount(folder, "", mount_flags(Rights::default()))
}

/// Runtimes read their limits only from where the mount table shows a cgroup, some of either version.
/// Each jail covers these with its made-up `/sys`, so no job can reach them.
fn cgroup_markers(controllers: &[String]) -> Result<Vec<(String, OwnedFd)>> {
    let (mut markers, flags) = (Vec::new(), mount_flags(Rights::default()));
    for path in controllers.iter().map(|name| format!("{}/{name}", paths::CGROUP)) {
        name::check(&path[1..]).map_err(Error::explained)?;
        markers.extend(fsutil::optional(clone_mount(CWD, &path, flags))?.map(|it| (path, it)));
    }
    markers.push((paths::CGROUP.into(), new_filesystem("cgroup2", &[], flags)?));
    Ok(markers)
}

/// The host's paths are read-only whatever their rights. A device can be written all the same.
fn bind(Bind { source: path, execute, .. }: &Bind) -> Result<OwnedFd> {
    let mut flags = mount_flags(Rights { write: false, execute: *execute });
    let source = fsutil::open(CWD, path, OFlags::PATH)?;
    if path.starts_with("/dev/") {
        flags.remove(MountAttrFlags::MOUNT_ATTR_NODEV);
    } else {
        // Checked on the descriptor, since a link may have been changed after the profile was read.
        let real = fs::read_link(format!("/proc/self/fd/{}", source.as_raw_fd()))
            .context(format_args!("resolve {path}"))?;
        paths::check_shareable(&real).map_err(|why| {
            Error::explained(format!("{path} leads to {}: {why}", real.display()))
        })?;
    }
    clone_mount(&source, "", flags).map_err(|error| Error::explained(format!("{path}: {error}")))
}

fn make_mount_point(root: &OwnedFd, path: &str, is_folder: bool) -> Result<()> {
    let path = &path[1..];
    make_folders(root, name::parents(path).chain(is_folder.then_some(path)))?;
    if is_folder {
        return Ok(());
    }
    fsutil::open(root, path, OFlags::CREATE | OFlags::NOFOLLOW).map(drop)
}

fn make_folders<'a>(root: &OwnedFd, folders: impl Iterator<Item = &'a str>) -> Result<()> {
    for folder in folders {
        match mkdirat(root, folder, Mode::from_raw_mode(0o755)) {
            // Never through a link, which would lead into the host's own /usr.
            Err(Errno::EXIST) => drop(fsutil::open(
                root,
                folder,
                OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW,
            )?),
            other => other.context(format_args!("create /{folder}"))?,
        }
    }
    Ok(())
}

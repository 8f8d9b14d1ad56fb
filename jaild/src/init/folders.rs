//! Mounts the caller's folders. Their paths are the client's words, so init does this, inside the
//! jail, before the job process exists, and through no link.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use jaild_policy::paths::{PathRights, Rights, TMP, WORK};
use jaild_protocol::text::quoted;
use jaild_protocol::{WORKSPACE_PATH, name};
use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, mkdirat, openat2, readlinkat, statat,
    symlinkat,
};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, OpenTreeFlags, open_tree};

use crate::mounts::attach_at;
use crate::scratch::Scratch;
use crate::tree::make_folder;
use jaild::common::channel::{Channel, Descriptors, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::common::mount::{
    NOSUID_NODEV, attach, clone_mount, mount_flags, new_filesystem, switch_root,
};
use jaild::common::request::Folder;
use jaild::common::{fsutil, sys};
use jaild::unprivileged::sandbox::SandboxConfig;

/// The most entries of a read-only folder that can be given a new one.
const MAX_NEIGHBOURS: usize = 512;
const MAKE: &str = "make a mount point";

/// Waits for the builder's helper to make a mount for each folder that is passed.
pub fn receive_mounts(folders: &[Folder], handover: &mut Descriptors) -> Result<Vec<OwnedFd>> {
    const STEP: &str = "mount the caller's folders";
    if !folders.iter().any(|folder| folder.is_passed) {
        return Ok(Vec::new());
    }
    let received = Channel::<(), Result<()>>::from(handover.take()?).recv().context(STEP)?;
    let Received { message, mut descriptors } =
        received.ok_or_else(|| Error::new(STEP, "their helper died"))?;
    message?;
    folders.iter().filter(|folder| folder.is_passed).map(|_| descriptors.take()).collect()
}

/// `passed` has a mount for each folder that is passed. Returns the job's rights on them all.
pub fn mount_all(
    sandbox: &SandboxConfig,
    scratch: &mut Scratch,
    folders: &[Folder],
    passed: Vec<OwnedFd>,
) -> Result<PathRights> {
    let (mut passed, mut paths) = (passed.into_iter(), PathRights::new());
    if !folders.is_empty() {
        scratch.uncap()?;
    }
    for folder in folders {
        let rights = Rights { write: folder.is_workspace(), execute: sandbox.rights(WORK).execute };
        let mount = match folder.is_passed {
            true => passed.next().ok_or(Errno::BADF).context("find a folder's mount")?,
            false => clone_mount(scratch.add_copy(&folder.path)?, "", MountAttrFlags::empty())?,
        };
        sys::restrict_mount(mount.as_fd(), mount_flags(rights))
            .context("restrict a folder's mount")?;
        let point =
            own_mount_point(&folder.path, scratch).map_err(|error| explain(folder, error))?;
        attach_at(mount, point)?;
        paths.insert(folder.path.clone(), rights);
    }
    Ok(paths)
}

/// Blames the request where the error lies in its choice of path.
fn explain(folder: &Folder, error: Error) -> Error {
    let why = match error.errno.map(Errno::from_raw_os_error) {
        Some(Errno::LOOP) => {
            "the way there leads through a link. Give the place that the link leads to"
        }
        Some(Errno::NOTDIR) => "a file is in the way. Give another path, such as /data",
        Some(Errno::ACCESS) => {
            "a folder on the way is closed to the job. Give another path, such as /data"
        }
        Some(Errno::NOENT) => "the workspace has no such folder. Create it first",
        Some(Errno::TOOBIG) => {
            "the folder above it is too full to take another. Give a path such as /data"
        }
        _ => return error,
    };
    Error::request(format!("can't mount a folder at {}: {why}", quoted(&folder.path)))
}

pub fn closed_to_job(path: &str) -> Error {
    Error::request(format!(
        "the folder for {} is closed to the job, which has only the rights that its mode gives the caller: change its owner or mode",
        quoted(path)
    ))
}

pub fn open_folder(path: &str) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        .context("open a folder's place")
}

/// The deepest folder that exists on the way to `path`, and the rest of the way. None if all does.
fn find_gap(path: &str) -> Result<Option<(&str, &str)>> {
    let mut existing = "";
    for step in name::parents(path).skip(1).chain([path]) {
        match fsutil::optional(open_folder(step))? {
            Some(_) => existing = step,
            None => return Ok(Some((existing, &path[existing.len() + 1..]))),
        }
    }
    Ok(None)
}

/// Makes the missing mount points in the read-only root. It comes before the jail's own mounts,
/// since a new root takes along no mount that another covers.
pub fn make_room(folders: &[Folder]) -> Result<()> {
    let make = |path| {
        let Some((existing, missing)) = find_gap(path)? else { return Ok(()) };
        let parent = shadow(existing)?;
        let mut names = name::parents(missing).chain([missing]);
        names
            .try_for_each(|name| mkdirat(&parent, name, Mode::from_raw_mode(0o755)))
            .context(MAKE)?;
        sys::restrict_one_mount(parent.as_fd(), mount_flags(Rights::default())).context(MAKE)
    };
    let is_in_root = |folder: &&Folder| {
        ![WORK, TMP, WORKSPACE_PATH].iter().any(|own| Path::new(&folder.path).starts_with(own))
    };
    folders
        .iter()
        .filter(is_in_root)
        .try_for_each(|folder| make(&folder.path).map_err(|error| explain(folder, error)))
}

/// Makes what is still missing, which is on the jail's tmpfs, but nothing in the caller's own folder.
fn own_mount_point(path: &str, scratch: &Scratch) -> Result<OwnedFd> {
    if let Some((existing, missing)) = find_gap(path)? {
        if Path::new(path).starts_with(WORKSPACE_PATH) && scratch.copy(WORKSPACE_PATH).is_none() {
            return Err(Errno::NOENT).context(MAKE);
        }
        let parent = open_folder(existing)?;
        let mut names = name::parents(missing).chain([missing]);
        names.try_for_each(|name| make_folder(parent.as_fd(), name)).context(MAKE)?;
    }
    open_folder(path)
}

/// Covers a read-only folder ("" is the root) with a writable one that shows the same entries.
fn shadow(path: &str) -> Result<OwnedFd> {
    const STEP: &str = "make room for a mount point";
    let old = fsutil::open_folder(CWD, &format!("{path}/"))?;
    let new = new_filesystem("tmpfs", &[("mode", "0755"), ("size", "1m")], NOSUID_NODEV)?;
    let mut mounts = Vec::new();
    for entry in Dir::read_from(&old).context(STEP)? {
        let name = entry.context(STEP)?.file_name().to_owned();
        if name.as_c_str() == c"." || name.as_c_str() == c".." {
            continue;
        }
        if mounts.len() == MAX_NEIGHBOURS {
            return Err(Errno::TOOBIG).context(STEP);
        }
        let mut mirror = || -> io::Result<()> {
            let mode = Mode::from_raw_mode(0o755);
            match FileType::from_raw_mode(statat(&old, &name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
                FileType::Symlink => {
                    return Ok(symlinkat(readlinkat(&old, &name, Vec::new())?, &new, &name)?);
                }
                FileType::Directory => mkdirat(&new, &name, mode)?,
                _ => drop(rustix::fs::openat(&new, &name, OFlags::CREATE | OFlags::CLOEXEC, mode)?),
            }
            let how = OpenTreeFlags::OPEN_TREE_CLONE
                | OpenTreeFlags::OPEN_TREE_CLOEXEC
                | OpenTreeFlags::AT_RECURSIVE;
            mounts.push((open_tree(&old, &name, how)?, name.clone()));
            Ok(())
        };
        mirror().context(STEP)?;
    }
    // Any folder will do to build a new root in, now that all its mounts are held.
    attach(&new, CWD, if path.is_empty() { WORK } else { path })?;
    for (mount, name) in mounts {
        attach_at(
            mount,
            rustix::fs::openat(&new, &name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
                .context(STEP)?,
        )?;
    }
    if path.is_empty() {
        switch_root(&new)?;
    }
    Ok(new)
}

//! Walks a tree that others may be changing, with the caller's own rights and through no link.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild::common::credentials::JOB_ID;
use jaild::common::error::{Context, Result};
use rustix::fs::{
    Access, AtFlags, FileType, Mode, OFlags, RawDir, Stat, StatVfsMountFlags, accessat, fstat,
    fstatvfs, openat, statat,
};
use rustix::io::Errno;

pub const STEP: &str = "examine the workspace";
const MAX_DEPTH: usize = 128;

/// Where there is a name, the descriptor is that of the folder above.
pub enum Entry<'a> {
    Folder(&'a OwnedFd, &'a Stat),
    /// Anything but a folder.
    File(BorrowedFd<'a>, &'a CStr, &'a Stat),
    /// A read-only mount, which is not entered.
    ReadOnly(BorrowedFd<'a>, &'a CStr),
    /// A folder that the job may be able to use, but that can't be listed or lies too deep.
    Unlisted(BorrowedFd<'a>, &'a CStr),
}

/// Visits the folder `name` and all below it, until `visit` returns false. Returns false if it did.
pub fn walk(
    parent: BorrowedFd,
    name: &CStr,
    depth: usize,
    visit: &mut impl FnMut(Entry) -> Result<bool>,
) -> Result<bool> {
    let open = |access| {
        let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat(parent, name, flags, Mode::empty()).map(|folder| (folder, access == OFlags::RDONLY))
    };
    let (folder, is_readable) = match open(OFlags::RDONLY).or_else(|errno| match errno {
        Errno::ACCESS => open(OFlags::PATH),
        other => Err(other),
    }) {
        Err(Errno::ACCESS) => return visit(Entry::Unlisted(parent, name)),
        // It has been removed or replaced since it was listed.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(true),
        other => other.context(STEP)?,
    };
    if fstatvfs(&folder).context(STEP)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return visit(Entry::ReadOnly(parent, name));
    }
    let status = fstat(&folder).context(STEP)?;
    let is_searchable = accessat(&folder, c".", Access::EXEC_OK, AtFlags::EACCESS).is_ok();
    if !is_readable || !is_searchable || depth > MAX_DEPTH {
        // Its owner can open it with `chmod`.
        let is_usable = is_searchable || status.st_uid == JOB_ID;
        return if is_usable { visit(Entry::Unlisted(parent, name)) } else { Ok(true) };
    }
    let mut goes_on = visit(Entry::Folder(&folder, &status))?;
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(&folder, &mut buffer);
    while goes_on {
        let entry = match entries.next() {
            None | Some(Err(Errno::NOENT)) => break,
            Some(other) => other.context(STEP)?,
        };
        let child = entry.file_name();
        if child == c"." || child == c".." {
            continue;
        }
        goes_on = match statat(&folder, child, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(status) if FileType::from_raw_mode(status.st_mode).is_dir() => {
                walk(folder.as_fd(), child, depth + 1, visit)?
            }
            Err(Errno::NOENT) => true,
            Err(Errno::ACCESS) => return visit(Entry::Unlisted(parent, name)),
            other => visit(Entry::File(folder.as_fd(), child, &other.context(STEP)?))?,
        };
    }
    Ok(goes_on)
}

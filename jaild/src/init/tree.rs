//! Opening and making things in a tree that the job, or its caller, has had a hand in.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild::common::credentials::JOB_ID;
use rustix::fs::{Gid, Mode, OFlags, ResolveFlags, Uid, fchmod, fchown, mkdirat, openat2};

/// Opens a path that stays below `folder`, through no link and no mount.
pub fn open_beneath(
    folder: impl AsFd,
    path: impl rustix::path::Arg,
    flags: OFlags,
) -> io::Result<OwnedFd> {
    let strictly = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    Ok(openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), strictly)?)
}

/// Makes a folder for the job, or gives it one that exists. The caller has made its parents.
pub fn make_folder(home: BorrowedFd, name: &str) -> io::Result<()> {
    match mkdirat(home, name, Mode::empty()) {
        Err(rustix::io::Errno::EXIST) => {}
        other => other?,
    }
    give_to_job(open_beneath(home, name, OFlags::DIRECTORY)?, 0o755)
}

pub fn give_to_job(file: impl AsFd, mode: u32) -> io::Result<()> {
    fchown(&file, Some(Uid::from_raw(JOB_ID)), Some(Gid::from_raw(JOB_ID)))?;
    Ok(fchmod(&file, Mode::from_raw_mode(mode))?)
}

//! Puts a job's input files into its jail, before the job has run a single instruction.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild_protocol::name;
use jaild_protocol::text::quoted;
use rustix::fs::{
    Gid, Mode, OFlags, ResolveFlags, Timespec, Timestamps, Uid, fchmod, fchown, futimens, mkdirat,
    openat2,
};

use super::JOB_ID;
use super::mounts::Scratch;
use crate::failure::{Failure, Result, Step};
use crate::message::InputFile;

/// Opens a path that stays below `folder`, through no link and no mount.
pub fn open_beneath(
    folder: impl AsFd,
    path: impl rustix::path::Arg,
    flags: OFlags,
) -> io::Result<OwnedFd> {
    let strictly = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    Ok(openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), strictly)?)
}

/// `bytes` holds the files' contents, in order.
pub fn files(scratch: &Scratch, files: &[InputFile], bytes: OwnedFd) -> Result<()> {
    let (work, program) = (scratch.folder("work")?, scratch.folder("program")?);
    let home_of = |file: &InputFile| if file.program { program.as_fd() } else { work.as_fd() };
    let mut bytes = File::from(bytes);
    bytes.rewind().step("read the job's files")?;
    let mut made = HashSet::new();
    for file in files {
        name::check(&file.name).map_err(Failure::explained)?;
        let step = || format!("place {}", quoted(&file.name));
        for folder in name::parents(&file.name).chain(file.folder.then_some(file.name.as_str())) {
            if made.insert((file.program, folder)) {
                make_folder(home_of(file), folder).step(step())?;
            }
        }
        if !file.folder {
            write_file(home_of(file), file, &bytes).step(step())?;
        }
    }
    // Last, since filling a folder changes its time.
    for folder in files.iter().filter(|file| file.folder) {
        open_beneath(home_of(folder), &folder.name, OFlags::DIRECTORY)
            .and_then(|opened| set_time(opened, folder.mtime))
            .step(format_args!("date {}", quoted(&folder.name)))?;
    }
    Ok(())
}

fn make_folder(home: BorrowedFd, name: &str) -> io::Result<()> {
    mkdirat(home, name, Mode::empty())?;
    give_to_job(open_beneath(home, name, OFlags::DIRECTORY)?, 0o755)
}

fn write_file(home: BorrowedFd, spec: &InputFile, bytes: &File) -> io::Result<()> {
    let mut file = File::from(open_beneath(
        home,
        &spec.name,
        OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC,
    )?);
    if io::copy(&mut bytes.take(spec.size), &mut file)? != spec.size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    give_to_job(&file, if spec.executable || spec.program { 0o755 } else { 0o644 })?;
    set_time(&file, spec.mtime)
}

fn give_to_job(file: impl AsFd, mode: u32) -> io::Result<()> {
    fchown(&file, Some(Uid::from_raw(JOB_ID)), Some(Gid::from_raw(JOB_ID)))?;
    Ok(fchmod(&file, Mode::from_raw_mode(mode))?)
}

fn set_time(file: impl AsFd, mtime: Option<f64>) -> io::Result<()> {
    let Some(mtime) = mtime else { return Ok(()) };
    let time = Timespec {
        tv_sec: mtime.floor() as i64,
        tv_nsec: (((mtime - mtime.floor()) * 1e9) as i64).min(999_999_999),
    };
    Ok(futimens(file, &Timestamps { last_access: time, last_modification: time })?)
}

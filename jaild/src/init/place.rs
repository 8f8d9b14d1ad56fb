//! Puts a job's input files into its jail: before it has run a single instruction, or while it runs.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild_protocol::name;
use jaild_protocol::text::quoted;
use rustix::fs::{
    AtFlags, Gid, OFlags, Timespec, Timestamps, Uid, chownat, futimens, renameat, symlinkat,
    unlinkat,
};

use crate::scratch::Scratch;
use crate::tree::{give_to_job, make_folder, open_beneath};
use jaild::common::credentials::JOB_ID;
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::message::InputFile;

/// Where an update's file is written: in the tmpfs's root, which the job can't reach.
const DRAFT: &str = "draft";

/// `bytes` holds the files' contents, in order.
pub fn files(scratch: &Scratch, files: &[InputFile], bytes: OwnedFd) -> Result<()> {
    let (work, program) = (scratch.folder("work")?, scratch.folder("program")?);
    let home_of = |file: &InputFile| match &file.into {
        Some(path) => scratch.copy(path).ok_or(io::Error::from(io::ErrorKind::NotFound)),
        None => Ok(if file.program { program.as_fd() } else { work.as_fd() }),
    };
    let mut bytes = File::from(bytes);
    bytes.rewind().context("read the job's files")?;
    let mut made = HashSet::new();
    for file in files {
        name::check(&file.name).map_err(Error::explained)?;
        let step = || format!("place {}", quoted(&file.name));
        let home = home_of(file).context(step())?;
        for folder in name::parents(&file.name).chain(file.folder.then_some(file.name.as_str())) {
            if made.insert((file.program, &file.into, folder)) {
                make_folder(home, folder).context(step())?;
            }
        }
        let placed = match &file.link {
            Some(target) => make_link(home, &file.name, target),
            None if file.folder => Ok(()),
            None => write_file(home, &file.name, file, &bytes),
        };
        placed.map_err(|error| match error.raw_os_error() {
            Some(libc::EEXIST | libc::EISDIR | libc::ELOOP) => Error::request(format!(
                "a link or a mount already has the name {}: rename one",
                quoted(&file.name)
            )),
            _ => Error::new(step(), error),
        })?;
    }
    // Last, since filling a folder changes its time.
    for folder in files.iter().filter(|file| file.folder) {
        home_of(folder)
            .and_then(|home| open_beneath(home, &folder.name, OFlags::DIRECTORY))
            .and_then(|opened| set_time(opened, folder.mtime))
            .context(format_args!("date {}", quoted(&folder.name)))?;
    }
    Ok(())
}

/// Writes into the `/work` of a job that is running, within its disk limit. Each file is finished
/// out of the job's reach and then renamed into place, so nothing that the job made is opened but folders.
pub fn update(scratch: &Scratch, files: &[InputFile], bytes: OwnedFd) -> Result<()> {
    let mut bytes = File::from(bytes);
    bytes.rewind().context("read the job's files")?;
    for file in files {
        name::check(&file.name).map_err(Error::explained)?;
        // Asked first, so that a file which can't fit never fills the disk under the job.
        let placed = match file.size <= scratch.free_bytes()? {
            true => replace(scratch, scratch.folder("work")?, file, &bytes),
            false => Err(io::Error::from_raw_os_error(libc::ENOSPC)),
        };
        let Err(error) = placed else { continue };
        match unlinkat(&scratch.root, DRAFT, AtFlags::empty()) {
            Err(rustix::io::Errno::NOENT) => {}
            other => other.context("remove an unfinished file")?,
        }
        let why = match error.raw_os_error() {
            Some(libc::ENOSPC) => {
                "the job's disk is full: have it delete files, or raise its `disk`"
            }
            Some(libc::EISDIR | libc::EBUSY) => "a folder or a mount has that name: use another",
            Some(libc::ENOTDIR | libc::ELOOP) => {
                "a link or a file is in the place of a folder: use another name"
            }
            Some(libc::ENOENT | libc::EAGAIN) => {
                "the job removed its folder meanwhile: send it again"
            }
            _ => return Err(Error::new(format_args!("write {}", quoted(&file.name)), error)),
        };
        return Err(Error::request(format!("can't write {}, since {why}", quoted(&file.name))));
    }
    Ok(())
}

/// Goes down one part at a time, since the job may swap any folder for a link.
fn replace(scratch: &Scratch, work: OwnedFd, file: &InputFile, bytes: &File) -> io::Result<()> {
    let mut parts = file.name.split('/');
    let last = if file.folder { None } else { parts.next_back() };
    let folder = parts.try_fold(work, |parent, part| {
        match open_beneath(&parent, part, OFlags::DIRECTORY) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                make_folder(parent.as_fd(), part)?
            }
            other => return other,
        }
        open_beneath(&parent, part, OFlags::DIRECTORY)
    })?;
    let Some(last) = last else { return set_time(folder, file.mtime) };
    write_file(scratch.root.as_fd(), DRAFT, file, bytes)?;
    Ok(renameat(&scratch.root, DRAFT, folder, last)?)
}

fn make_link(home: BorrowedFd, name: &str, target: &str) -> io::Result<()> {
    symlinkat(target, home, name)?;
    let (uid, gid) = (Uid::from_raw(JOB_ID), Gid::from_raw(JOB_ID));
    Ok(chownat(home, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn write_file(home: BorrowedFd, name: &str, spec: &InputFile, bytes: &File) -> io::Result<()> {
    let mut file =
        File::from(open_beneath(home, name, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?);
    if io::copy(&mut bytes.take(spec.size), &mut file)? != spec.size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    give_to_job(&file, if spec.executable || spec.program { 0o755 } else { 0o644 })?;
    set_time(&file, spec.mtime)
}

fn set_time(file: impl AsFd, mtime: Option<f64>) -> io::Result<()> {
    let Some(mtime) = mtime else { return Ok(()) };
    let time = Timespec {
        tv_sec: mtime.floor() as i64,
        tv_nsec: (((mtime - mtime.floor()) * 1e9) as i64).min(999_999_999),
    };
    Ok(futimens(file, &Timestamps { last_access: time, last_modification: time })?)
}

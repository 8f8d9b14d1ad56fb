//! Puts a job's input files into its jail, before the job has run a single instruction.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild_protocol::name;
use jaild_protocol::text::quoted;
use rustix::fs::{AtFlags, Gid, OFlags, Timespec, Timestamps, Uid, chownat, futimens, symlinkat};

use crate::scratch::Scratch;
use crate::tree::{give_to_job, make_folder, open_beneath};
use jaild::common::credentials::JOB_ID;
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::message::InputFile;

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
            None => write_file(home, file, &bytes),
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

fn make_link(home: BorrowedFd, name: &str, target: &str) -> io::Result<()> {
    symlinkat(target, home, name)?;
    let (uid, gid) = (Uid::from_raw(JOB_ID), Gid::from_raw(JOB_ID));
    Ok(chownat(home, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?)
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

fn set_time(file: impl AsFd, mtime: Option<f64>) -> io::Result<()> {
    let Some(mtime) = mtime else { return Ok(()) };
    let time = Timespec {
        tv_sec: mtime.floor() as i64,
        tv_nsec: (((mtime - mtime.floor()) * 1e9) as i64).min(999_999_999),
    };
    Ok(futimens(file, &Timestamps { last_access: time, last_modification: time })?)
}

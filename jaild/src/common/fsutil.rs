//! Small reads and writes of kernel files, relative to a held folder.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat};

use crate::common::error::{Context, Error, Result};

pub fn open(folder: impl AsFd, path: &str, flags: OFlags) -> Result<OwnedFd> {
    openat(folder, path, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o644))
        .context(format_args!("open {path}"))
}

pub fn open_folder(parent: impl AsFd, path: &str) -> Result<OwnedFd> {
    open(parent, path, OFlags::RDONLY | OFlags::DIRECTORY)
}

pub fn read(folder: impl AsFd, path: &str) -> Result<String> {
    read_whole(open(folder, path, OFlags::RDONLY)?, path)
}

/// Reads from the start, so that one descriptor serves many times.
pub fn read_whole(file: impl AsFd, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let mut chunk = [0; 4096];
    loop {
        match rustix::io::pread(&file, &mut chunk, bytes.len() as u64)
            .context(format_args!("read {name}"))?
        {
            0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
            length => bytes.extend_from_slice(&chunk[..length]),
        }
    }
}

/// For a file that the kernel gives in one read. Leaves out the newline at its end.
pub fn read_short(file: impl AsFd, name: &str) -> Result<String> {
    let mut text = [0; 1024];
    let length = rustix::io::pread(file, &mut text, 0).context(format_args!("read {name}"))?;
    Ok(String::from_utf8_lossy(&text[..length]).trim_end().to_owned())
}

pub fn write(folder: impl AsFd, path: &str, text: &str) -> Result<()> {
    write_once(open(folder, path, OFlags::WRONLY)?, path, text)
}

/// Creates or replaces a file, readable by all.
pub fn create(folder: impl AsFd, path: &str, text: &str) -> Result<()> {
    write_once(open(folder, path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?, path, text)
}

/// The kernel takes a setting in one write, or not at all.
pub fn write_once(file: impl AsFd, name: &str, text: &str) -> Result<()> {
    let step = || format!("write '{}' to {name}", text.trim_end().escape_debug());
    match rustix::io::write(file, text.as_bytes()) {
        Ok(written) if written == text.len() => Ok(()),
        Ok(_) => Err(Error::new(step(), "only a part was taken")),
        Err(errno) => Err(errno).context(step()),
    }
}

/// Locks `length` bytes (0 is all) from `start` without waiting, for as long as `file` is open.
pub fn lock_range(file: impl AsFd, kind: i32, start: u32, length: u32) -> nix::Result<()> {
    let range = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start.into(),
        l_len: length.into(),
        l_pid: 0,
    };
    nix::fcntl::fcntl(file, nix::fcntl::FcntlArg::F_OFD_SETLK(&range)).map(drop)
}

/// What follows `key` on its line, in a file of `key value` lines.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(key).filter(|rest| rest.starts_with([' ', '\t']));
    text.lines().find_map(value).map(str::trim)
}

/// The number that `value` starts with. `name` is where it came from.
pub fn number(value: Option<&str>, name: &str) -> Result<u64> {
    let word = value.and_then(|value| value.split_whitespace().next());
    word.and_then(|word| word.parse().ok()).ok_or_else(|| {
        Error::new(
            format_args!("read {name}"),
            format_args!("found {value:?} in place of a number"),
        )
    })
}

/// None where the one cause of error is that the file is not there.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is(rustix::io::Errno::NOENT) => Ok(None),
        other => other.map(Some),
    }
}

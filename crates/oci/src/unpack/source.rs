//! A folder or a tar, as something to read files from by name.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Error, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use jaild_protocol::client::quoted_path;
use rustix::fs::{Mode, OFlags};

use super::clean::Cleaner;
use super::stream::{ReadLimit, damaged, decompress};
use crate::limits::{MAX_ENTRIES, check_totals};

/// The folder that is open as stdin.
const FOLDER: &str = "/proc/self/fd/0/";
/// Holds a source that is compressed or piped, since an image's parts come in any order.
const SPOOL: &str = "source.tar";
/// No part of an image lies deeper than `blobs/sha256/DIGEST`.
const INDEXED_DEPTH: usize = 3;
const MAX_LINKS: usize = 8;

pub enum Source {
    Folder,
    Tar { file: File, members: HashMap<PathBuf, Member> },
}

pub enum Member {
    File {
        start: u64,
        size: u64,
    },
    /// `docker save` writes a repeated layer as a link.
    Link(PathBuf),
    Other,
}

impl Source {
    pub fn open(mut file: File, max_size: u64) -> io::Result<Self> {
        let found = file.metadata()?;
        if found.is_dir() {
            return Ok(Self::Folder);
        }
        let (plain, was_compressed) = decompress(file.try_clone()?)?;
        if was_compressed || !found.is_file() {
            file = File::options().read(true).write(true).create_new(true).open(SPOOL)?;
            // Headers come on top of the files' bytes.
            let most = max_size.saturating_add((max_size / 4).clamp(1 << 20, MAX_ENTRIES * 1024));
            if io::copy(&mut plain.take(most), &mut file)? == most {
                check_totals(most, 0, max_size)?;
            }
        }
        file.rewind()?;
        Ok(Self::Tar { members: index(&file, max_size)?, file })
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Folder => Path::new(FOLDER).join(name).symlink_metadata().is_ok(),
            Self::Tar { members, .. } => members.keys().any(|path| path.starts_with(name)),
        }
    }

    /// Readers of a tar share one file offset, so only the latest can be used.
    pub fn read(&self, name: &str) -> io::Result<io::Take<File>> {
        let mut path = resolve(Path::new(name));
        let shown = quoted_path(&path);
        let Self::Tar { file, members } = self else {
            let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = rustix::fs::open(Path::new(FOLDER).join(path), flags, Mode::empty());
            let file =
                File::from(file.map_err(|why| damaged(format!("can't read {shown}: {why}")))?);
            let found = file.metadata()?;
            if !found.is_file() {
                return Err(damaged(format!("{shown} is no file")));
            }
            return Ok(file.take(found.len()));
        };
        for _ in 0..MAX_LINKS {
            match members.get(&path) {
                Some(Member::Link(target)) => path = target.clone(),
                Some(Member::File { start, size }) => {
                    let mut file = file.try_clone()?;
                    file.seek(SeekFrom::Start(*start))?;
                    return Ok(file.take(*size));
                }
                Some(Member::Other) | None => break,
            }
        }
        Err(damaged(format!("{shown} is missing")))
    }

    pub fn copy_root(
        &self,
        cleaner: &mut Cleaner,
        to: &mut tar::Builder<impl Write>,
    ) -> io::Result<()> {
        match self {
            Self::Folder => cleaner.copy_folder(Path::new(FOLDER), Path::new(""), to),
            Self::Tar { file, .. } => {
                let mut file = file;
                file.rewind()?;
                cleaner.copy_tar(BufReader::new(file), to)
            }
        }
    }

    /// Frees the spool's space.
    pub fn close(self) -> io::Result<()> {
        if fs::exists(SPOOL)? { fs::remove_file(SPOOL) } else { Ok(()) }
    }
}

fn index(file: &File, max_size: u64) -> io::Result<HashMap<PathBuf, Member>> {
    const FORMS: &str = "it is no tar (plain, gzip, zstd or xz): name an OCI layout, a `docker save` \
        archive, or a root file system as a tar or a folder";
    let (limit, mut members) = (ReadLimit::default(), HashMap::new());
    let mut archive = limit.archive(file);
    for (count, entry) in (1..).zip(archive.entries_with_seek()?) {
        let entry = entry.map_err(|error| match count == 1 && !limit.is_exceeded.get() {
            true => Error::other(FORMS),
            false => damaged(error),
        })?;
        limit.allow(0);
        check_totals(0, count, max_size)?;
        let path = resolve(Path::new(OsStr::from_bytes(&entry.path_bytes())));
        let (kind, target) = (entry.header().entry_type(), entry.link_name()?);
        let member = match target {
            Some(target) if kind.is_symlink() => {
                Member::Link(resolve(&path.with_file_name("").join(target)))
            }
            Some(target) if kind.is_hard_link() => Member::Link(resolve(&target)),
            _ if kind.is_file() => {
                Member::File { start: entry.raw_file_position(), size: entry.size() }
            }
            _ => Member::Other,
        };
        if path.iter().count() <= INDEXED_DEPTH {
            members.insert(path, member);
        }
    }
    match limit.hit_eof.get() {
        true if file.metadata()?.len() == 0 => Err(Error::other("it is empty")),
        true => Err(damaged("the tar is cut short")),
        false => Ok(members),
    }
}

/// The path without `.` and `..`, which can't lead above the top.
fn resolve(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            _ => {}
        }
    }
    plain
}

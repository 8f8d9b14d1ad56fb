//! Reads the files to collect, once every process of the job is gone.
//!
//! The job made this tree, so no link is followed, only regular files are read, and the bytes,
//! the count and the depth are all bounded, which bounds the time too.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};

use jaild_protocol::{CollectedFile, CollectedFolder, CollectedLink, Job, WORKSPACE_PATH, name};
use rustix::fs::{Dir, FileType, MemfdFlags, OFlags, fstat, memfd_create};
use rustix::io::Errno;

use crate::scratch::Scratch;
use crate::tree::open_beneath;
use jaild::common::error::{Context, Result};
use jaild::unprivileged::message::{Collected, Collection};

struct Collector<'a> {
    /// The folder that is being read, and what its files' names start with.
    work: BorrowedFd<'a>,
    prefix: String,
    bytes: File,
    /// Holes and hard links can make files add up to more than the tmpfs holds.
    bytes_left: u64,
    seen: HashSet<String>,
    found: Collection,
}

/// What was found, and a memfd with the files' bytes.
pub fn files(scratch: &Scratch, names: &[String]) -> Result<(Collection, File)> {
    let work = scratch.folder("work")?;
    let mut collector = Collector {
        work: work.as_fd(),
        prefix: String::new(),
        bytes: memfd_create("collected", MemfdFlags::CLOEXEC)
            .context("make room for collected files")?
            .into(),
        bytes_left: scratch.capacity()?,
        seen: HashSet::new(),
        found: Collection::default(),
    };
    for name in names.iter().filter(|name| *name != WORKSPACE_PATH) {
        collector.visit(name).context("collect files")?;
    }
    if let Some(copy) =
        scratch.copy(WORKSPACE_PATH).filter(|_| names.iter().any(|name| name == WORKSPACE_PATH))
    {
        (collector.work, collector.prefix) = (copy, format!("{WORKSPACE_PATH}/"));
        collector.visit(".").context("collect the workspace")?;
    }
    Ok((collector.found, collector.bytes))
}

impl Collector<'_> {
    fn is_full(&self) -> bool {
        self.seen.len() > Job::MAX_FILES
    }

    fn full(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn skip(&mut self, name: &str, why: &str) -> io::Result<()> {
        self.found.skipped.push((self.full(name), why.into()));
        Ok(())
    }

    fn skip_special(&mut self, name: &str) -> io::Result<()> {
        self.found.special.insert(self.full(name));
        self.skip(name, "it is not a regular file")
    }

    fn visit(&mut self, name: &str) -> io::Result<()> {
        if !self.seen.insert(self.full(name)) {
            return Ok(());
        }
        if self.is_full() {
            return self.skip(name, "there are more than 10000 files to collect");
        }
        if name != "." && name::check(name).is_err() {
            return self.skip(name, "its name is too long or too deep");
        }
        // A path descriptor opens nothing, so a FIFO can't block and a socket can't fail.
        let status = match open_beneath(self.work, name, OFlags::PATH | OFlags::NOFOLLOW) {
            Ok(path) => fstat(path)?,
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR) => return self.skip(name, "it does not exist"),
                Some(Errno::LOOP) => return self.skip(name, "it is behind a link"),
                _ => return Err(error),
            },
        };
        match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => self.visit_folder(name),
            FileType::RegularFile => self.copy(name),
            FileType::Symlink if !self.prefix.is_empty() => self.link(name),
            FileType::Symlink => self.skip(name, "it is a link"),
            _ => self.skip_special(name),
        }
    }

    fn visit_folder(&mut self, name: &str) -> io::Result<()> {
        let prefix = if name == "." { String::new() } else { format!("{name}/") };
        if name != "." {
            self.found.entries.push(Collected::Folder(CollectedFolder { name: self.full(name) }));
        }
        let listing = Dir::new(open_beneath(self.work, name, OFlags::DIRECTORY)?)?;
        let mut entries =
            listing.take(Job::MAX_FILES + 3).collect::<std::result::Result<Vec<_>, _>>()?;
        entries.retain(|entry| entry.file_name() != c"." && entry.file_name() != c"..");
        entries.sort_by(|a, b| a.file_name().cmp(b.file_name()));
        for entry in entries {
            if self.is_full() {
                return self.skip(
                    name,
                    "only a part was collected, since there are more than 10000 files",
                );
            }
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if entry.file_name().to_str().is_ok() {
                self.visit(&path)?;
            } else {
                self.skip(&path, "its name is not UTF-8")?;
                // Counted, under a key that no name has.
                self.seen.insert(format!("/{}", self.seen.len()));
            }
        }
        Ok(())
    }

    /// Only its text is read.
    fn link(&mut self, name: &str) -> io::Result<()> {
        let link = open_beneath(self.work, name, OFlags::PATH | OFlags::NOFOLLOW)?;
        let Ok(target) = rustix::fs::readlinkat(link, "", Vec::new())?.into_string() else {
            return self.skip(name, "it links to a name that is not UTF-8");
        };
        self.found.entries.push(Collected::Link(CollectedLink { name: self.full(name), target }));
        Ok(())
    }

    fn copy(&mut self, name: &str) -> io::Result<()> {
        let file = match open_beneath(self.work, name, OFlags::RDONLY | OFlags::NONBLOCK) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return self.skip(name, "the program left a lease on it");
            }
            opened => File::from(opened?),
        };
        let status = fstat(&file)?;
        let size = status.st_size as u64;
        if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
            return self.skip_special(name);
        }
        let Some(left) = self.bytes_left.checked_sub(size) else {
            return self
                .skip(name, "with it, the collected files would be larger than the disk limit");
        };
        self.bytes_left = left;
        if io::copy(&mut file.take(size), &mut self.bytes)? != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.found.entries.push(Collected::File(CollectedFile {
            name: self.full(name),
            size,
            executable: status.st_mode & 0o100 != 0,
            mtime: Some(status.st_mtime as f64 + status.st_mtime_nsec as f64 / 1e9),
        }));
        Ok(())
    }
}

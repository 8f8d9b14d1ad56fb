//! Keeps an output from replacing a file that the command reads, or another of its outputs.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jaild_protocol::Refusal;
use jaild_protocol::client::{Output, quoted_path};

/// The most entries that are looked at below one input. No command reads a larger folder.
const MAX_ENTRIES: usize = 200_000;

/// A file's identity, whatever path names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FileId {
    /// The device and inode of the file, or of its nearest existing ancestor.
    device: u64,
    inode: u64,
    /// The names from that folder down, last first.
    missing: Vec<OsString>,
}

impl FileId {
    /// The id of what `path` leads to, which need not exist.
    pub fn of(path: &Path) -> Option<Self> {
        let path = Output::regular_file(path).ok().flatten().unwrap_or_else(|| path.into());
        let mut missing = Vec::new();
        for place in std::path::absolute(path).ok()?.ancestors() {
            match place.metadata() {
                Ok(found) => return Some(Self { missing, ..Self::from(&found) }),
                Err(_) => missing.push(place.file_name()?.into()),
            }
        }
        None
    }

    pub fn of_descriptor(fd: BorrowedFd) -> Option<Self> {
        let found = rustix::fs::fstat(fd).ok()?;
        Some(Self { device: found.st_dev, inode: found.st_ino, missing: Vec::new() })
    }

    /// The id of the file that writing to `path` would create or replace. None for a pipe or a
    /// device.
    pub fn replaced_by(path: &Path) -> Option<Self> {
        Self::of(&Output::regular_file(path).ok()??)
    }
}

impl From<&Metadata> for FileId {
    fn from(found: &Metadata) -> Self {
        Self { device: found.dev(), inode: found.ino(), missing: Vec::new() }
    }
}

/// Whether the command follows the links inside a folder. One that the caller names always is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    Followed,
    Skipped,
}

/// The regular files that a command reads, each with a name for a message.
#[derive(Default)]
pub struct Inputs(HashMap<FileId, String>);

impl Inputs {
    /// Adds a file, or all in a folder. What can't be listed is left for its reader to report.
    pub fn add(&mut self, path: &Path, links: Links) {
        let (mut waiting, mut seen) = (vec![(path.to_owned(), true)], HashSet::new());
        let mut left = MAX_ENTRIES;
        while let Some((path, follow)) = waiting.pop() {
            let Ok(found) = (if follow { path.metadata() } else { path.symlink_metadata() }) else {
                continue;
            };
            if found.is_file() {
                self.0.entry(FileId::from(&found)).or_insert_with(|| quoted_path(&path));
            } else if found.is_dir() && seen.insert(FileId::from(&found)) {
                for child in path.read_dir().into_iter().flatten().flatten().take(left) {
                    waiting.push((child.path(), links == Links::Followed));
                    left -= 1;
                }
            }
        }
    }

    pub fn add_stdin(&mut self) {
        let stdin = FileId::of_descriptor(rustix::stdio::stdin());
        self.0.extend(stdin.map(|id| (id, "its standard input".into())));
    }

    pub fn contains(&self, file: &FileId) -> bool {
        self.0.contains_key(file)
    }

    /// Refuses to let `option` write to `path` if that is one of the inputs.
    pub fn check(&self, option: &str, path: &Path) -> Result<(), Refusal> {
        match FileId::replaced_by(path).and_then(|file| self.0.get(&file)) {
            None => Ok(()),
            Some(input) => Err(Refusal::request(format!(
                "{option} would replace {input}, which this command reads: write somewhere else \
                 than {}",
                quoted_path(path)
            ))),
        }
    }
}

/// Refuses two outputs, each an option and its path, that are one file.
pub fn check_distinct(outputs: &[(&str, PathBuf)]) -> Result<(), Refusal> {
    let mut writers = HashMap::new();
    for (option, path) in outputs {
        if let Some(first) = FileId::replaced_by(path).and_then(|id| writers.insert(id, option)) {
            return Err(Refusal::request(format!(
                "{first} and {option} would both write {}: give each a file of its own",
                quoted_path(path)
            )));
        }
    }
    Ok(())
}

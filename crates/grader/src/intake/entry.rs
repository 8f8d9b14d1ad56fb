//! Something in a folder or an archive that has not been read yet.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jaild_protocol::text::quoted;
use rustix::fs::{Access, FileType, Mode, OFlags};

use super::archive::Member;
use super::limits::Budget;
use super::{Unfit, names};

#[derive(Debug, Clone)]
pub struct Entry {
    /// With forward slashes, but not yet checked.
    pub name: String,
    pub kind: FileType,
    pub executable: bool,
    /// What it claims. No more is ever read.
    pub size: u64,
    pub source: Source,
}

#[derive(Debug, Clone)]
pub enum Source {
    Disk(PathBuf),
    Zip(Member),
    Memory(Arc<[u8]>),
    /// Inside a folder, with a mode that keeps even its owner out.
    Locked,
}

impl Entry {
    /// The caller named `path`, so it may be a link. No link inside a folder is followed.
    pub fn at(path: &Path) -> Result<Self, Unfit> {
        let failed = |error| unreadable(path, &error);
        let entry = Self::on_disk(path.to_owned(), &path.metadata().map_err(failed)?);
        if !path.is_symlink() {
            return Ok(entry);
        }
        Ok(Self { source: Source::Disk(path.canonicalize().map_err(failed)?), ..entry })
    }

    /// As [`Self::children`] of its folder would give it.
    pub fn inside(path: &Path) -> Result<Self, Unfit> {
        let metadata = path.symlink_metadata().map_err(|error| unreadable(path, &error))?;
        Ok(Self::on_disk(path.to_owned(), &metadata))
    }

    fn on_disk(path: PathBuf, metadata: &Metadata) -> Self {
        let mode = metadata.permissions().mode();
        Self {
            name: names::decode(path.file_name().unwrap_or_default().as_bytes()),
            kind: FileType::from_raw_mode(mode),
            executable: mode & 0o100 != 0,
            size: metadata.len(),
            source: Source::Disk(path),
        }
    }

    pub fn is_file(&self) -> bool {
        self.kind == FileType::RegularFile
    }

    pub fn is_folder(&self) -> bool {
        self.kind == FileType::Directory
    }

    /// What a folder on disk holds, by their own names. An archive lists those beside the folder.
    pub fn children(&self, budget: &mut Budget) -> Result<Vec<Self>, Unfit> {
        let path = match &self.source {
            Source::Disk(path) => path,
            Source::Locked => return Err(self.locked()),
            Source::Zip(_) | Source::Memory(_) => return Ok(Vec::new()),
        };
        let failed = |error| unreadable(path, &error);
        let mut listing = Listing::default();
        for child in path.read_dir().map_err(failed)? {
            let child = child.map_err(failed)?;
            let metadata = child.metadata().map_err(failed)?;
            let mut entry = Self::on_disk(child.path(), &metadata);
            if is_locked(&child.path(), &metadata) {
                entry.source = Source::Locked;
            }
            listing.add(entry, budget)?;
        }
        listing.entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(listing.entries)
    }

    /// The caller has weighed `size`.
    pub fn read(&self) -> Result<Arc<[u8]>, Unfit> {
        match &self.source {
            Source::Memory(bytes) => Ok(bytes.clone()),
            Source::Locked => Err(self.locked()),
            Source::Zip(member) => member.read(&self.name),
            Source::Disk(path) => open_file(path)
                .and_then(|file| read_exactly(file, self.size))
                .map_err(|error| unreadable(path, &error)),
        }
    }

    fn locked(&self) -> Unfit {
        let name = quoted(&self.name);
        Unfit::Invalid(format!("{name} has permissions that let nobody read it. Make it readable."))
    }
}

/// A mode comes with the submission. If it lets the owner read, a refusal is the host's fault.
fn is_locked(path: &Path, metadata: &Metadata) -> bool {
    let (bits, access) = if metadata.is_dir() {
        (0o500, Access::READ_OK | Access::EXEC_OK)
    } else {
        (0o400, Access::READ_OK)
    };
    metadata.permissions().mode() & bits != bits && rustix::fs::access(path, access).is_err()
}

/// The entries of one folder or archive, without litter and within the limits.
#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    name_bytes: u64,
}

impl Listing {
    pub fn add(&mut self, mut entry: Entry, budget: &mut Budget) -> Result<(), Unfit> {
        budget.see_entry()?;
        if names::is_litter(&entry.name) && !names::escapes(&entry.name) {
            // A student who sent nothing else must still be found in a bulk download.
            let parts = entry.name.split_inclusive('/');
            let folder: String = parts.take_while(|part| !names::is_litter(part)).collect();
            let is_known = self.entries.last().is_some_and(|last| last.name.starts_with(&folder));
            if is_known || folder.is_empty() {
                return Ok(());
            }
            (entry.name, entry.kind) = (folder, FileType::Directory);
            entry.source = Source::Memory(Arc::default());
        }
        self.name_bytes += entry.name.len() as u64;
        self.entries.push(entry);
        budget.limits.check_names(self.entries.len(), self.name_bytes)
    }
}

/// Neither follows a link nor waits for a FIFO that was put there since the folder was listed.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Allocates once, and fails if the reader has more or fewer bytes.
pub fn read_exactly(mut reader: impl Read, size: u64) -> io::Result<Arc<[u8]>> {
    let size = usize::try_from(size).map_err(io::Error::other)?;
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, size).collect();
    reader.read_exact(Arc::make_mut(&mut bytes))?;
    match reader.read(&mut [0])? {
        0 => Ok(bytes),
        _ => Err(io::Error::other("it is larger than its stated size")),
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Unfit {
    Unfit::Unreadable(format!("{} can't be read: {error}.", quoted(&path.to_string_lossy())))
}

//! Something in a folder or an archive that has not been read yet.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jaild_protocol::text::quoted;
use rustix::fs::{Access, FileType};

use super::error::unreadable;
use super::limits::{Budget, Limits, too_large};
use super::read::{Member, open_file, read_exactly};
use super::{LoadError, names};

#[derive(Debug, Clone)]
pub struct Entry {
    /// The name with forward slashes. It has not been checked yet.
    pub name: String,
    pub kind: FileType,
    pub executable: bool,
    /// The stated size. No more than this is ever read.
    pub size: u64,
    pub source: Source,
}

#[derive(Debug, Clone)]
pub enum Source {
    Disk(PathBuf),
    Zip(Member),
    Memory(Arc<[u8]>),
    /// The file at this position in a tar or a 7z, for which there has been no room so far.
    Packed(usize),
    /// A file that can't be read, and why.
    Failed(Box<LoadError>),
    /// A folder's entry whose mode denies even its owner.
    Locked,
}

impl Entry {
    /// The caller named `path`, so it may be a link. No link inside a folder is followed.
    pub fn at(path: &Path) -> Result<Self, LoadError> {
        let failed = |error| unreadable(path, &error);
        let entry = Self::on_disk(path.to_owned(), &path.metadata().map_err(failed)?);
        if !path.is_symlink() {
            return Ok(entry);
        }
        Ok(Self { source: Source::Disk(path.canonicalize().map_err(failed)?), ..entry })
    }

    /// The entry at `path`, without following a symlink.
    pub fn inside(path: &Path) -> Result<Self, LoadError> {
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

    /// Lists a folder on disk. A folder in an archive has no children, since an archive's list is
    /// flat.
    pub fn children(&self, budget: &mut Budget) -> Result<Vec<Self>, LoadError> {
        let path = match &self.source {
            Source::Disk(path) => path,
            Source::Locked => return Err(self.locked()),
            _ => return Ok(Vec::new()),
        };
        let failed = |error| unreadable(path, &error);
        let mut listing = EntryList::default();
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

    /// The caller must have charged `size` to its budget.
    pub fn read(&self) -> Result<Arc<[u8]>, LoadError> {
        match &self.source {
            Source::Memory(bytes) => Ok(bytes.clone()),
            Source::Locked => Err(self.locked()),
            Source::Zip(member) => member.read(&self.name, |bytes| read_exactly(bytes, self.size)),
            Source::Failed(error) => Err((**error).clone()),
            Source::Packed(_) => {
                Err(too_large("files", &self.name, Limits::SUBMISSION.packed_bytes))
            }
            Source::Disk(path) => open_file(path)
                .and_then(|file| read_exactly(file, self.size))
                .map_err(|error| unreadable(path, &error)),
        }
    }

    pub fn locked(&self) -> LoadError {
        let name = quoted(&self.name);
        LoadError::Invalid(format!(
            "{name} has permissions that let nobody read it. Make it readable."
        ))
    }
}

/// Whether the mode, which the student chose, denies reading. Any other denial is the host's fault.
fn is_locked(path: &Path, metadata: &Metadata) -> bool {
    let (bits, access) = if metadata.is_dir() {
        (0o500, Access::READ_OK | Access::EXEC_OK)
    } else {
        (0o400, Access::READ_OK)
    };
    metadata.permissions().mode() & bits != bits && rustix::fs::access(path, access).is_err()
}

/// The entries of one folder or archive, without junk and within the limits.
#[derive(Default)]
pub struct EntryList {
    pub entries: Vec<Entry>,
    name_bytes: u64,
}

impl EntryList {
    pub fn add(&mut self, mut entry: Entry, budget: &mut Budget) -> Result<(), LoadError> {
        budget.count_entry()?;
        if names::is_junk(&entry.name) && !names::escapes(&entry.name) {
            // Keep the folder, so that a student who sent only junk still appears in a bulk
            // download.
            let parts = entry.name.split_inclusive('/');
            let folder: String = parts.take_while(|part| !names::is_junk(part)).collect();
            let junk = entry.name[folder.len()..].split('/').next().unwrap_or_default();
            if ["node_modules", "venv", ".venv"].contains(&junk) && budget.left_out.len() < 100 {
                budget.left_out.insert(junk.into(), "a folder of libraries");
            }
            let is_known = self.entries.last().is_some_and(|last| last.name.starts_with(&folder));
            if is_known || folder.is_empty() {
                return Ok(());
            }
            (entry.name, entry.kind) = (folder, FileType::Directory);
            entry.source = Source::Memory(Arc::default());
        }
        self.name_bytes += entry.name.len() as u64;
        self.entries.push(entry);
        // A submission's own limits apply once its build output is left out.
        Limits::DOWNLOAD.check_names(self.entries.len(), self.name_bytes)
    }
}

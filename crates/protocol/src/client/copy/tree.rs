//! A folder's contents in memory, read through descriptors without following links.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, fstat, openat, readlinkat, statat};

use crate::client::files::mtime;
use crate::client::shared::SharedFolder;
use crate::client::{file_refusal, quoted_path};
use crate::units::{MIB, format_size};
use crate::{FileSpec, Job, Refusal, name};

/// The most bytes that are copied into one job.
pub const MAX_COPY: u64 = 256 * MIB;

/// By name, so that a folder comes before its contents.
pub type Tree = BTreeMap<String, Entry>;

#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    Folder,
    File { bytes: Arc<[u8]>, executable: bool, mtime: f64 },
    Link(String),
}

impl Entry {
    pub fn to_spec(&self, name: &str) -> (FileSpec, Arc<[u8]>) {
        let file = FileSpec::file(name, 0);
        match self.clone() {
            Self::Folder => (FileSpec::folder(name), Arc::default()),
            Self::File { bytes, executable, mtime } => {
                (FileSpec { executable, mtime: Some(mtime), ..file }, bytes)
            }
            Self::Link(target) => (FileSpec { link: Some(target), ..file }, Arc::default()),
        }
    }

    /// Equal, apart from rounding in the modification time.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::File { bytes, executable, mtime },
                Self::File { bytes: other_bytes, executable: other_executable, mtime: other_mtime },
            ) => {
                (bytes, executable) == (other_bytes, other_executable)
                    && (mtime - other_mtime).abs() < 1e-5
            }
            _ => self == other,
        }
    }
}

/// Reads the folders of one job, which share its limits.
#[derive(Default)]
pub struct Reader {
    bytes: u64,
    entries: usize,
    pub left_out: Vec<(PathBuf, &'static str)>,
}

impl Reader {
    pub fn read(&mut self, folder: &SharedFolder) -> Result<Tree, Refusal> {
        let mut tree = Tree::new();
        let mut path = folder.path.clone();
        self.read_folder(folder.fd.as_fd(), "", &mut path, &mut tree).map_err(|error| {
            if error.kind() != io::ErrorKind::FileTooLarge {
                return file_refusal(&format!("copy {}", quoted_path(&path)), error);
            }
            Refusal::request(format!(
                "{} can't be shared live, and a job's copies hold at most {} and {} entries: use \
                 a smaller folder, or one on ext4, XFS or Btrfs with a jaild that runs as root",
                quoted_path(&folder.path),
                format_size(MAX_COPY),
                Job::MAX_FILES
            ))
        })?;
        Ok(tree)
    }

    /// After an error, `path` is where it happened.
    fn read_folder(
        &mut self,
        folder: BorrowedFd,
        prefix: &str,
        path: &mut PathBuf,
        tree: &mut Tree,
    ) -> io::Result<()> {
        for listed in Dir::read_from(folder)? {
            let listed = listed?;
            let part = listed.file_name();
            if part == c"." || part == c".." {
                continue;
            }
            self.entries += 1;
            if self.entries > Job::MAX_FILES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            path.push(Path::new(OsStr::from_bytes(part.to_bytes())));
            let name = part.to_str().ok().map(|part| format!("{prefix}{part}"));
            let problem = match name.filter(|name| name::check(name).is_ok()) {
                None => Some("its name is not UTF-8, or is too long or too deep"),
                Some(name) => match self.read_entry(folder, part, name, path, tree) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        Some("you may not read it")
                    }
                    other => other?,
                },
            };
            self.left_out.extend(problem.map(|why| (path.clone(), why)));
            path.pop();
        }
        Ok(())
    }

    /// Gives the reason, if it is left out.
    fn read_entry(
        &mut self,
        folder: BorrowedFd,
        part: &CStr,
        name: String,
        path: &mut PathBuf,
        tree: &mut Tree,
    ) -> io::Result<Option<&'static str>> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let found = statat(folder, part, AtFlags::SYMLINK_NOFOLLOW)?;
        let entry = match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => {
                let inner = openat(folder, part, flags | OFlags::DIRECTORY, Mode::empty())?;
                self.read_folder(inner.as_fd(), &format!("{name}/"), path, tree)?;
                Entry::Folder
            }
            FileType::Symlink => match readlinkat(folder, part, Vec::new())?.into_string() {
                Ok(target) => Entry::Link(target),
                Err(_) => return Ok(Some("it links to a name that is not UTF-8")),
            },
            FileType::RegularFile => {
                self.read_file(openat(folder, part, flags, Mode::empty())?.into())?
            }
            _ => return Ok(Some("it is a special file")),
        };
        tree.insert(name, entry);
        Ok(None)
    }

    fn read_file(&mut self, file: File) -> io::Result<Entry> {
        let found = fstat(&file)?;
        self.bytes = self.bytes.saturating_add(found.st_size as u64);
        if self.bytes > MAX_COPY {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::with_capacity(found.st_size as usize);
        file.take(found.st_size as u64).read_to_end(&mut bytes)?;
        let executable = found.st_mode & 0o111 != 0;
        Ok(Entry::File { bytes: bytes.into(), executable, mtime: mtime(&found) })
    }
}

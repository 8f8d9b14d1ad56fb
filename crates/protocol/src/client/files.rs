//! The files that a job starts with. Those on disk are only listed here, and read when sent.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::shared::{SharedFolder, SharedFolders};
use super::{file_refusal, quoted_path};
use crate::{FileSpec, Job, Refusal, WORKSPACE_PATH, name};

/// Where in the jail a file goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// `/work`.
    Work,
    /// `/program`, which is read-only and executable.
    Program,
}

/// A tree of files, and the folders that the job shares with the caller.
/// A later entry replaces whatever is in its way, and folders merge.
/// A clone shares the bytes that are in memory.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// In this order a folder comes before its contents.
    entries: BTreeMap<Key, (FileSpec, Content)>,
    pub(super) shared: SharedFolders,
}

/// The area, or the copied folder, and the name in it.
type Key = ((Area, Option<String>), String);

#[derive(Debug, Clone)]
enum Content {
    Folder,
    Memory(Arc<[u8]>),
    Disk(DiskFile),
}

/// One file's bytes, and how many the daemon was told to expect.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub bytes: Bytes<'a>,
    pub size: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Bytes<'a> {
    Memory(&'a [u8]),
    Disk(&'a DiskFile),
    Input(&'a File),
}

/// Something in a folder that was left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skipped {
    pub path: PathBuf,
    pub reason: &'static str,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "skipped {}: {}", quoted_path(&self.path), self.reason)
    }
}

impl Files {
    /// Adds a plain file to `/work`.
    pub fn add_bytes(&mut self, name: &str, bytes: impl Into<Arc<[u8]>>) -> Result<(), Refusal> {
        self.add(FileSpec::file(name, 0), bytes)
    }

    /// Adds a plain file to `/program`.
    pub fn add_program(&mut self, name: &str, bytes: impl Into<Arc<[u8]>>) -> Result<(), Refusal> {
        self.add(FileSpec { program: true, ..FileSpec::file(name, 0) }, bytes)
    }

    /// Adds a file or an empty folder as `spec` describes it. The size is that of `bytes`.
    pub fn add(&mut self, mut spec: FileSpec, bytes: impl Into<Arc<[u8]>>) -> Result<(), Refusal> {
        let bytes = bytes.into();
        spec.size = bytes.len() as u64;
        let content = if spec.folder { Content::Folder } else { Content::Memory(bytes) };
        self.insert(spec, content)
    }

    /// Adds the file or folder at `path` as `name`; with `.`, a folder's contents.
    /// `path` itself may be a link. Links inside a folder are never followed.
    pub fn add_path(
        &mut self,
        path: &Path,
        name: &str,
        area: Area,
    ) -> Result<Vec<Skipped>, Refusal> {
        let mut walk = Walk { files: self, area, skipped: Vec::new() };
        walk.visit(Location { parent: CWD, entry: path, path, follow: true }, name)?;
        Ok(walk.skipped)
    }

    /// Adds the entries and mounts of `other`, but not its workspace.
    pub fn extend(&mut self, other: &Self) -> Result<(), Refusal> {
        self.shared.mounts.retain(|own| other.mount_places().all(|place| place != own.place));
        self.shared.mounts.extend_from_slice(&other.shared.mounts);
        other
            .entries
            .values()
            .try_for_each(|(spec, content)| self.insert(spec.clone(), content.clone()))
    }

    /// Keeps only the entries that `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&FileSpec) -> bool) {
        self.entries.retain(|_, (spec, _)| keep(spec));
    }

    /// Makes the folder at `path` the job's writable `/workspace`, where it starts.
    pub fn set_workspace(&mut self, path: &Path) -> Result<(), Refusal> {
        self.shared.workspace = Some(SharedFolder::open(path, WORKSPACE_PATH)?);
        Ok(())
    }

    pub fn has_workspace(&self) -> bool {
        self.shared.workspace.is_some()
    }

    /// Takes the workspace away, with the mounts inside it.
    pub fn remove_workspace(&mut self) {
        self.shared.remove_workspace();
    }

    /// Shows the folder at `path` read-only at `place`, such as `/data`.
    pub fn add_mount(&mut self, path: &Path, place: &str) -> Result<(), Refusal> {
        self.shared.mounts.push(SharedFolder::open(path, place)?);
        Ok(())
    }

    /// Where the job sees its mounts.
    pub fn mount_places(&self) -> impl Iterator<Item = &str> {
        self.shared.mounts.iter().map(|mount| mount.place.as_str())
    }

    /// Every entry, in the order sent.
    pub fn specs(&self) -> impl Iterator<Item = &FileSpec> {
        self.entries.values().map(|(spec, _)| spec)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.entries.values().filter_map(|(spec, content)| match content {
            Content::Folder => None,
            Content::Memory(bytes) => Some(Part { bytes: Bytes::Memory(bytes), size: spec.size }),
            Content::Disk(file) => Some(Part { bytes: Bytes::Disk(file), size: spec.size }),
        })
    }

    fn insert(&mut self, spec: FileSpec, content: Content) -> Result<(), Refusal> {
        name::check(&spec.name).map_err(|error| Refusal::request(error.to_string()))?;
        let area = (if spec.program { Area::Program } else { Area::Work }, spec.into.clone());
        for parent in name::parents(&spec.name) {
            let key = (area.clone(), parent.to_owned());
            if self.entries.get(&key).is_some_and(|(old, _)| !old.folder) {
                self.entries.remove(&key);
            }
        }
        if !spec.folder {
            // '0' is the character after '/'.
            let inside = (area.clone(), format!("{}/", spec.name))
                ..(area.clone(), format!("{}0", spec.name));
            let replaced: Vec<_> = self.entries.range(inside).map(|(key, _)| key.clone()).collect();
            for key in replaced {
                self.entries.remove(&key);
            }
        }
        self.entries.insert((area, spec.name.clone()), (spec, content));
        if self.entries.len() > Job::MAX_FILES {
            return Err(Refusal::request(format!(
                "the job has more than {} files and folders: send fewer, or pack them into an \
                 archive",
                Job::MAX_FILES
            )));
        }
        Ok(())
    }
}

/// A regular file that was seen on disk.
#[derive(Debug, Clone)]
pub(super) struct DiskFile {
    pub path: PathBuf,
    identity: (u64, u64),
    follow: bool,
}

impl DiskFile {
    /// Fails if the path now leads to another file than the one that was listed.
    pub fn open(&self) -> Result<File, Refusal> {
        let failed = |errno| unreadable(&self.path, errno);
        let flags = read_flags(self.follow) | OFlags::NONBLOCK | OFlags::NOCTTY;
        let fd = rustix::fs::open(&self.path, flags, Mode::empty()).map_err(failed)?;
        let found = rustix::fs::fstat(&fd).map_err(failed)?;
        if identity(&found) != self.identity || !FileType::from_raw_mode(found.st_mode).is_file() {
            return Err(Refusal::request(format!(
                "{} was replaced while it was read: wait until it is written, or send a copy",
                quoted_path(&self.path)
            )));
        }
        Ok(fd.into())
    }
}

/// Lists a tree through descriptors, so that a link swapped in meanwhile leads nowhere.
struct Walk<'a> {
    files: &'a mut Files,
    area: Area,
    skipped: Vec<Skipped>,
}

/// The entry `entry` of the folder `parent`. Messages call it `path`.
#[derive(Clone, Copy)]
struct Location<'a> {
    parent: BorrowedFd<'a>,
    entry: &'a Path,
    path: &'a Path,
    /// The caller named it, so it may be a link.
    follow: bool,
}

impl Walk<'_> {
    fn visit(&mut self, at: Location, name: &str) -> Result<(), Refusal> {
        let Location { parent, entry, path, follow } = at;
        let flags = if follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let found = rustix::fs::statat(parent, entry, flags).map_err(|e| unreadable(path, e))?;
        let mut spec = FileSpec::file(name, 0);
        spec.program = self.area == Area::Program;
        spec.mtime = Some(mtime(&found));
        match FileType::from_raw_mode(found.st_mode) {
            FileType::RegularFile => {
                spec.size = found.st_size as u64;
                spec.executable = found.st_mode & 0o111 != 0;
                let file = DiskFile { path: path.into(), identity: identity(&found), follow };
                self.files.insert(spec, Content::Disk(file))
            }
            FileType::Directory => {
                if name != "." {
                    spec.folder = true;
                    self.files.insert(spec, Content::Folder)?;
                }
                self.visit_contents(at, name)
            }
            _ if follow => Err(Refusal::request(format!(
                "{} is a special file, not a regular file or a folder: save its bytes to a file",
                quoted_path(path)
            ))),
            FileType::Symlink => self.skip(path, "it is a link, and links are never followed"),
            _ => self.skip(path, "it is a special file"),
        }
    }

    fn visit_contents(&mut self, at: Location, name: &str) -> Result<(), Refusal> {
        let failed = |errno| unreadable(at.path, errno);
        let flags = read_flags(at.follow) | OFlags::DIRECTORY;
        let folder =
            rustix::fs::openat(at.parent, at.entry, flags, Mode::empty()).map_err(failed)?;
        for entry in Dir::read_from(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let entry = Path::new(OsStr::from_bytes(entry.file_name().to_bytes()));
            let path = at.path.join(entry);
            let inner = Location { parent: folder.as_fd(), entry, path: &path, follow: false };
            match entry.to_str() {
                Some("." | "..") => {}
                Some(part) if name == "." => self.visit(inner, part)?,
                Some(part) => self.visit(inner, &format!("{name}/{part}"))?,
                None => self.skip(&path, "its name is not UTF-8, so rename it to send it")?,
            }
        }
        Ok(())
    }

    fn skip(&mut self, path: &Path, reason: &'static str) -> Result<(), Refusal> {
        if self.skipped.len() == Job::MAX_FILES {
            return Err(Refusal::request(format!(
                "more than {} entries, such as {}, can't be sent: pack the folder into an archive",
                Job::MAX_FILES,
                quoted_path(path)
            )));
        }
        self.skipped.push(Skipped { path: path.into(), reason });
        Ok(())
    }
}

fn read_flags(follow: bool) -> OFlags {
    OFlags::RDONLY | OFlags::CLOEXEC | if follow { OFlags::empty() } else { OFlags::NOFOLLOW }
}

pub(super) fn mtime(found: &Stat) -> f64 {
    found.st_mtime as f64 + found.st_mtime_nsec as f64 / 1e9
}

fn identity(found: &Stat) -> (u64, u64) {
    (found.st_dev, found.st_ino)
}

fn unreadable(path: &Path, errno: Errno) -> Refusal {
    file_refusal(&format!("read {}", quoted_path(path)), errno)
}

//! Writing the caller's files. A regular file is written beside its target and then renamed, so a
//! failure leaves the earlier one whole.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, FallocateFlags, FileType, Gid, Mode, OFlags, Stat, Uid, fallocate, fchmod, fchown,
    openat, renameat, statat, symlinkat, unlinkat,
};
use rustix::io::Errno;

/// The most links that the kernel follows in one path.
pub const MAX_LINKS: usize = 40;

/// A path that the caller named for writing.
#[derive(Debug)]
pub enum Output {
    /// A pipe, a device or one of the caller's descriptors, which is appended to.
    Stream(File),
    /// A regular file, which need not exist. It is no link.
    File(PathBuf),
}

impl Output {
    /// Follows links, checks that the file can be replaced, and leaves it as it is.
    pub fn open(named: &Path) -> io::Result<Self> {
        let append = || File::options().append(true).open(named);
        let Some(path) = Self::regular_file(named)? else { return append().map(Self::Stream) };
        // A rename would get past a file's being read-only.
        if path.exists() {
            append()?;
        }
        Draft::beside(&path, None)?.file().write_all(b"\n")?;
        Ok(Self::File(path))
    }

    /// The file that writing to `named` would create or replace. None for a stream.
    pub fn regular_file(named: &Path) -> io::Result<Option<PathBuf>> {
        let mut path = named.to_owned();
        for _ in 0..MAX_LINKS {
            if names_descriptor(&path) {
                return Ok(None);
            }
            match path.symlink_metadata() {
                Ok(found) if found.is_symlink() => path.set_file_name(read_trusted_link(&path)?),
                Ok(found) => return Ok(found.is_file().then_some(path)),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                Err(_) if path.as_os_str().as_bytes().ends_with(b"/") => {
                    return Err(Errno::ISDIR.into());
                }
                Err(_) => return Ok(Some(path)),
            }
        }
        Err(Errno::LOOP.into())
    }

    /// What `fill` writes is added to a stream, and takes the place of a file.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::Stream(stream) => buffered(stream, fill),
            Self::File(path) => Draft::beside(path, None)?.write(fill),
        }
    }
}

/// A link's target, by the rule of `fs.protected_symlinks`, which `readlink` itself does not obey.
pub fn read_trusted_link(link: &Path) -> io::Result<PathBuf> {
    let target = link.read_link()?;
    let folder = rustix::fs::stat(Path::new(".").join(link.parent().unwrap_or(link)))?;
    match is_planted(&rustix::fs::lstat(link)?, &folder) {
        true => Err(Errno::ACCESS.into()),
        false => Ok(target),
    }
}

/// Whether another user made the entry, in a folder such as `/tmp` where anyone can.
fn is_planted(entry: &Stat, folder: &Stat) -> bool {
    Mode::from(folder.st_mode).contains(Mode::SVTX | Mode::WOTH)
        && ![folder.st_uid, rustix::process::geteuid().as_raw()].contains(&entry.st_uid)
}

/// Whether `path` names one of the caller's open descriptors, whose file must not be replaced.
fn names_descriptor(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    ["/dev/stdout", "/dev/stderr"].iter().any(|name| path == Path::new(name))
        || folder == Path::new("/dev/fd")
        || folder.starts_with("/proc") && folder.ends_with("fd")
}

fn buffered(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    fill(&mut out)?;
    out.flush()
}

/// A new file under a temporary name. Dropped before [`Draft::commit`], it leaves nothing behind.
#[derive(Debug)]
pub struct Draft {
    file: File,
    name: TemporaryName,
    replaces: bool,
}

impl Draft {
    /// A draft of the entry `name` of `folder`. It gets the owner and mode of a regular file that
    /// is there, less setuid and setgid. `executable` overrides the run bit.
    pub fn create(folder: OwnedFd, name: &OsStr, executable: Option<bool>) -> io::Result<Self> {
        let old = match statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => None,
            found => Some(found?).filter(|old| FileType::from_raw_mode(old.st_mode).is_file()),
        };
        let (replaces, place) = (old.is_some(), rustix::fs::fstat(&folder)?);
        let old = old.filter(|old| !is_planted(old, &place));
        let mode = match (old, executable) {
            (Some(_), _) => 0o600,
            (None, Some(true)) => 0o777,
            (None, _) => 0o666,
        };
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let name = TemporaryName::new(folder, name);
        let file = openat(&name.folder, &name.temporary, flags, Mode::from(mode))?.into();
        old.map_or(Ok(()), |old| inherit(&file, &old, executable))?;
        Ok(Self { file, name, replaces })
    }

    /// A draft of `path`. Where that is a link, the link itself will be replaced.
    pub fn beside(path: &Path, executable: Option<bool>) -> io::Result<Self> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(Path::new(".").join(folder), flags, Mode::empty())?;
        Self::create(folder, name, executable)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Fills it and commits it, for a file that the caller named.
    pub fn write(mut self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        buffered(&self.file, fill)?;
        match self.rename() {
            // A file that is mounted into a container can only be written in place.
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                let mounted = openat(&self.name.folder, &self.name.target, flags, Mode::empty())?;
                self.overwrite(mounted.into())
            }
            renamed => renamed,
        }
    }

    /// Allocates the space first, so that a full disk leaves the earlier contents.
    fn overwrite(&mut self, mut target: File) -> io::Result<()> {
        let size = self.file.stream_position()?;
        match fallocate(&target, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
            Ok(()) | Err(Errno::OPNOTSUPP) => {}
            Err(errno) => return Err(errno.into()),
        }
        self.file.rewind()?;
        io::copy(&mut self.file, &mut target)?;
        target.set_len(size)
    }

    /// Renames it to its target. A link of that name, hard or symbolic, is never written through.
    pub fn commit(mut self) -> io::Result<()> {
        self.rename()
    }

    fn rename(&mut self) -> io::Result<()> {
        // Without a sync, a power cut could lose both the old and the new file. A file that replaces
        // nothing is not synced, since that would make collecting a tree slow.
        if self.replaces {
            self.file.sync_all()?;
        }
        Ok(self.name.rename()?)
    }
}

/// Puts a symbolic link at the entry `name` of `folder`, in one step.
pub(super) fn replace_with_link(folder: OwnedFd, name: &OsStr, target: &str) -> io::Result<()> {
    let mut name = TemporaryName::new(folder, name);
    symlinkat(target, &name.folder, &name.temporary)?;
    Ok(name.rename()?)
}

fn inherit(file: &File, old: &Stat, executable: Option<bool>) -> io::Result<()> {
    let (owner, group) = (Uid::from_raw(old.st_uid), Gid::from_raw(old.st_gid));
    for (owner, group) in [(None, Some(group)), (Some(owner), None)] {
        match fchown(file, owner, group) {
            // Only root can give a file away, and only to an id that its namespace has.
            Err(Errno::PERM | Errno::INVAL) => {}
            other => other?,
        }
    }
    let mode = match (old.st_mode & 0o777, executable) {
        (mode, Some(true)) if mode & 0o111 == 0 => mode | 0o100 | (mode & 0o044) >> 2,
        (mode, Some(false)) => mode & !0o111,
        (mode, _) => mode,
    };
    match fchmod(file, Mode::from(mode)) {
        // A file system without modes, such as a memory stick's.
        Err(Errno::PERM) => Ok(()),
        other => Ok(other?),
    }
}

/// Unlinked when dropped, unless it has been renamed to `target`.
#[derive(Debug)]
struct TemporaryName {
    folder: OwnedFd,
    temporary: String,
    target: OsString,
    is_renamed: bool,
}

impl TemporaryName {
    fn new(folder: OwnedFd, target: &OsStr) -> Self {
        let temporary = format!(".jailctl-{:016x}", RandomState::new().hash_one(target));
        Self { folder, temporary, target: target.into(), is_renamed: false }
    }

    fn rename(&mut self) -> Result<(), Errno> {
        renameat(&self.folder, &self.temporary, &self.folder, &self.target)?;
        self.is_renamed = true;
        Ok(())
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        if !self.is_renamed {
            // The failure that led here is the one to report.
            unlinkat(&self.folder, &self.temporary, AtFlags::empty()).ok();
        }
    }
}

//! Writes a collected file. The path that the caller named is trusted; below it, where the job
//! chooses the names, no link is followed. A file appears whole or not at all.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::{CollectedFile, Refusal};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

/// A file that is being written.
pub struct Arrival {
    file: File,
    path: PathBuf,
    mtime: Option<f64>,
    /// None for a device or a pipe, which is written to directly.
    draft: Option<Draft>,
}

/// A file under a temporary name, which is removed unless it gets its real one.
struct Draft {
    folder: OwnedFd,
    temporary: String,
    name: OsString,
    is_named: bool,
}

impl Arrival {
    /// The caller named `path`, so it may be a link.
    pub fn at_named_path(path: &Path, file: &CollectedFile) -> Result<Self, Refusal> {
        let failed = |error| unwritable(path, error);
        let real = match fs::metadata(path).ok() {
            Some(found) if !found.is_file() || names_descriptor(path) => {
                let file = File::options().append(true).open(path).map_err(failed)?;
                return Ok(Self { file, path: path.into(), mtime: None, draft: None });
            }
            Some(_) => fs::canonicalize(path).map_err(failed)?,
            None => path.into(),
        };
        let (folder, name) = split(&real).map_err(failed)?;
        Self::below(folder, name, file)
    }

    pub fn below(base: &Path, below: &Path, file: &CollectedFile) -> Result<Self, Refusal> {
        let path = base.join(below);
        let (parents, name) = split(below).map_err(|error| unwritable(&path, error))?;
        let folder = open_folder(base, parents)?;
        let temporary = format!(".jailctl-{:016x}", RandomState::new().hash_one(&path));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from(if file.executable { 0o777 } else { 0o666 });
        let fd = rustix::fs::openat(&folder, &temporary, flags, mode)
            .map_err(|error| unwritable(&path, error.into()))?;
        let draft = Draft { folder, temporary, name: name.into(), is_named: false };
        Ok(Self { file: fd.into(), path, mtime: file.mtime, draft: Some(draft) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.file.write_all(bytes).map_err(|error| unwritable(&self.path, error))
    }

    pub fn finish(mut self) -> Result<(), Refusal> {
        self.take_name().map_err(|error| unwritable(&self.path, error))
    }

    fn take_name(&mut self) -> io::Result<()> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        // The job chose the time. One that no clock can hold is left as now.
        let age = self.mtime.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        if let Some(mtime) = age.and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age)) {
            self.file.set_modified(mtime)?;
        }
        // A rename replaces a link, and never writes through it.
        rustix::fs::renameat(&draft.folder, &draft.temporary, &draft.folder, &draft.name)?;
        draft.is_named = true;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_named {
            // The failure that led here is the one to report.
            rustix::fs::unlinkat(&self.folder, &self.temporary, AtFlags::empty()).ok();
        }
    }
}

/// Opens `base/below`, making what is missing. No link in `below` is followed.
pub fn open_folder(base: &Path, below: &Path) -> Result<OwnedFd, Refusal> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let start = if base.as_os_str().is_empty() { Path::new(".") } else { base };
    let mut folder = fs::create_dir_all(start)
        .and_then(|()| Ok(rustix::fs::open(start, flags, Mode::empty())?))
        .map_err(|error| unwritable(start, error))?;
    let mut path = base.to_path_buf();
    for part in below {
        path.push(part);
        let opened = match rustix::fs::mkdirat(&folder, part, Mode::from(0o777)) {
            Ok(()) | Err(Errno::EXIST) => {
                rustix::fs::openat(&folder, part, flags | OFlags::NOFOLLOW, Mode::empty())
            }
            Err(error) => Err(error),
        };
        folder = opened.map_err(|error| match error {
            Errno::NOTDIR | Errno::LOOP => Refusal::request(format!(
                "can't collect into {}: it is a link or a file, not a folder: remove it, or \
                 collect somewhere else",
                quoted_path(&path)
            )),
            _ => unwritable(&path, error.into()),
        })?;
    }
    Ok(folder)
}

/// Whatever file stands behind such a path, the caller has it open, so it must not be replaced.
pub fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|at| path.starts_with(at))
}

fn split(path: &Path) -> io::Result<(&Path, &Path)> {
    let name = path.file_name().map(Path::new);
    path.parent().zip(name).ok_or_else(|| Errno::NOENT.into())
}

fn unwritable(path: &Path, error: io::Error) -> Refusal {
    file_refusal(&format!("write {}", quoted_path(path)), error)
}

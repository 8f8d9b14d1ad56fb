//! Writes a collected file. The path that the caller named is trusted; below it, where the job
//! chooses the names, no link is followed. A file appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jaild_protocol::client::{Draft, Output, file_refusal, quoted_path};
use jaild_protocol::{CollectedFile, Refusal};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::overwrite::FileId;

/// A file that is being written.
pub struct FileWriter {
    path: PathBuf,
    sink: Sink,
}

enum Sink {
    Stream(File),
    Draft { draft: Draft, mtime: Option<f64> },
}

impl FileWriter {
    /// The caller named `path`, so it may be a link.
    pub fn at_named_path(path: &Path, file: &CollectedFile) -> Result<Self, Refusal> {
        let failed = |error| unwritable(path, error);
        let Some(real) = Output::regular_file(path).map_err(failed)? else {
            let stream = File::options().append(true).open(path).map_err(failed)?;
            return Ok(Self { path: path.into(), sink: Sink::Stream(stream) });
        };
        let (folder, name) = split(&real).map_err(failed)?;
        Self::below(folder, name, file)
    }

    pub fn below(base: &Path, below: &Path, file: &CollectedFile) -> Result<Self, Refusal> {
        let path = base.join(below);
        let failed = |error| unwritable(&path, error);
        let (parents, name) = split(below).map_err(failed)?;
        let folder = open_folder(base, parents)?;
        let draft = Draft::create(folder, name.as_ref(), Some(file.executable)).map_err(failed)?;
        Ok(Self { path, sink: Sink::Draft { draft, mtime: file.mtime } })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let mut file = match &self.sink {
            Sink::Stream(stream) => stream,
            Sink::Draft { draft, .. } => draft.file(),
        };
        file.write_all(bytes).map_err(|error| unwritable(&self.path, error))
    }

    /// Gives the regular file that it has made.
    pub fn finish(self) -> Result<Option<FileId>, Refusal> {
        let Sink::Draft { draft, mtime } = self.sink else { return Ok(None) };
        let commit = || {
            // The job chose the mtime. If it is out of range, the file keeps the current time.
            let age = mtime.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            if let Some(mtime) = age.and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age)) {
                draft.file().set_modified(mtime)?;
            }
            let made = FileId::from(&draft.file().metadata()?);
            draft.commit().map(|()| Some(made))
        };
        commit().map_err(|error| unwritable(&self.path, error))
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

fn split(path: &Path) -> io::Result<(&Path, &Path)> {
    let name = path.file_name().map(Path::new);
    path.parent().zip(name).ok_or_else(|| Errno::NOENT.into())
}

fn unwritable(path: &Path, error: io::Error) -> Refusal {
    file_refusal(&format!("write {}", quoted_path(path)), error)
}

//! A hidden folder of the store, which every image passes through on its way in or out.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use jaild_protocol::Refusal;
use jaild_protocol::client::{allow_most_open_files, file_refusal, quoted_path};
use jaild_protocol::image::ENVIRONMENT;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use rustix::fs::{CWD, FlockOperation, Mode, OFlags, RenameFlags, flock, renameat_with, syncfs};
use rustix::io::Errno;
use rustix::process::umask;

use crate::store::{Notify, Store};

const PREFIX: &str = ".stage-";
/// The image's folder, in [`StagingDir::scratch`].
pub const IMAGE: &str = "image";

pub struct StagingDir {
    path: PathBuf,
    /// Locked while a command uses it. The kernel releases the lock however that command ends.
    folder: File,
}

/// Deletes what killed commands have left, and old images whose last job has ended.
pub fn remove_stale(store: &Store) -> Result<(), Refusal> {
    for name in store.names()?.iter().filter(|name| name.starts_with(PREFIX)) {
        let stage = StagingDir::try_lock(store.path.join(name));
        if let Some(stage) = stage.map_err(|error| store.refusal("tidy", error))? {
            stage.delete()?;
        }
    }
    Ok(())
}

impl StagingDir {
    pub fn new(store: &Store) -> Result<Self, Refusal> {
        umask(Mode::from_raw_mode(0o022));
        let create = || {
            fs::create_dir_all(&store.path)?;
            // Another command's `remove_stale` can delete the folder before it is locked.
            for _ in 0..10 {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                let name = format!("{PREFIX}{}-{}", std::process::id(), now.as_nanos());
                let path = store.path.join(name);
                DirBuilder::new().mode(0o711).create(&path)?;
                if let Some(stage) = Self::try_lock(path)? {
                    DirBuilder::new().mode(0o700).create(stage.scratch())?;
                    return Ok(stage);
                }
            }
            Err(io::Error::other("new folders keep vanishing"))
        };
        create().map_err(|error| store.refusal("write to", error))
    }

    /// None if another command holds the folder's lock, or has deleted it.
    fn try_lock(path: PathBuf) -> io::Result<Option<Self>> {
        let folder = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            folder => folder?,
        };
        match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => return Ok(None),
            locked => locked?,
        }
        let is_there = folder.metadata()?.nlink() > 0 && path.try_exists()?;
        Ok(is_there.then_some(Self { path, folder }))
    }

    /// The only folder that the unpacker may write to.
    pub fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    pub fn image(&self) -> PathBuf {
        self.scratch().join(IMAGE)
    }

    /// Renames the staged image to `place` atomically. An image that was there moves into this
    /// folder.
    pub fn publish(&self, place: &Path) -> Result<(), Refusal> {
        let rename = |flags| renameat_with(CWD, self.image(), CWD, place, flags);
        syncfs(&self.folder)
            .and_then(|()| match rename(RenameFlags::NOREPLACE) {
                Err(Errno::EXIST) => rename(RenameFlags::EXCHANGE),
                renamed => renamed,
            })
            .map_err(|errno| file_refusal(&format!("create {}", quoted_path(place)), errno))
    }

    pub fn withdraw(&self, place: &Path) -> Result<(), Refusal> {
        fs::rename(place, self.image())
            .map_err(|error| file_refusal(&format!("remove {}", quoted_path(place)), error))
    }

    pub fn close(self, notify: Notify) -> Result<(), Refusal> {
        if self.delete()? {
            return Ok(());
        }
        notify("the old image is still in use: a later `jailctl image` command will free its space")
    }

    /// Returns false, and deletes nothing, if a job still uses the image in this folder.
    fn delete(self) -> Result<bool, Refusal> {
        let delete = || {
            let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            // A job locks this file while it uses the image. If the file is missing, no job does.
            let file = rustix::fs::open(self.image().join(ENVIRONMENT), flags, Mode::empty());
            let whole = libc::flock {
                l_type: libc::F_WRLCK as _,
                l_whence: libc::SEEK_SET as _,
                l_start: 0,
                l_len: 0,
                l_pid: 0,
            };
            match file.as_ref().map(|file| fcntl(file, FcntlArg::F_OFD_SETLK(&whole))) {
                Ok(Err(nix::Error::EAGAIN | nix::Error::EACCES)) => return Ok(false),
                Ok(locked) => drop(locked?),
                Err(&(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ISDIR | Errno::NXIO)) => {
                }
                Err(errno) => return Err(io::Error::from(*errno)),
            }
            // Deleting takes a descriptor for each level of a tree.
            allow_most_open_files()?;
            fs::remove_dir_all(&self.path).map(|()| true)
        };
        delete()
            .map_err(|error| file_refusal(&format!("delete {}", quoted_path(&self.path)), error))
    }
}

//! The folder of all caches. Only its owner writes to it, and a cache appears in it atomically.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jaild_protocol::Refusal;
use jaild_protocol::client::{CapturedFile, quoted_path};
use jaild_protocol::text::excerpt;
use rustix::fs::{FlockOperation, flock, syncfs};
use rustix::process::geteuid;

/// A file in each cache that holds the total size of the others.
pub const SIZE_FILE: &str = ".size";
const LOCK_FILE: &str = ".lock";
/// The suffix of the folder that a build writes to.
const PARTIAL: &str = ".partial";
/// The suffix of a file that is empty during a build, and then holds the reason for a failure.
const ATTEMPT: &str = ".attempt";

const LOCK_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const RETRY_DELAY: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CacheState {
    /// With its size in bytes.
    Ready(u64),
    Missing,
    /// A build is under way, or was interrupted.
    Unfinished,
    /// Its files are not those that were built.
    Damaged,
    /// With the reason.
    Failed(String),
}

#[derive(Debug, Clone)]
pub struct Store(PathBuf);

/// The right to change the store, which one process has at a time.
pub struct Locked<'a> {
    store: &'a Store,
    lock: File,
}

pub fn folder_name(language: &str, hash: u64) -> String {
    format!("{language}-{hash:016x}")
}

/// The language and the cache that an entry belongs to. None if no build made the entry.
fn parse_entry(entry: &str) -> Option<(&str, &str)> {
    let name = entry.strip_suffix(PARTIAL).or(entry.strip_suffix(ATTEMPT)).unwrap_or(entry);
    let (language, hash) = name.rsplit_once('-')?;
    (hash.len() == 16 && hash.bytes().all(|c| c.is_ascii_hexdigit())).then_some((language, name))
}

impl Store {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).join(SIZE_FILE).is_file()
    }

    pub fn state(&self, name: &str) -> CacheState {
        let folder = self.path(name);
        let noted = fs::read_to_string(folder.join(SIZE_FILE)).ok();
        match (size_of(&folder), fs::read_to_string(self.attempt(name))) {
            (Ok(size), _) if noted == Some(size.to_string()) => CacheState::Ready(size),
            (_, Ok(why)) if why.is_empty() => CacheState::Unfinished,
            (_, Ok(why)) => CacheState::Failed(excerpt(&why, 1000)),
            _ if folder.exists() => CacheState::Damaged,
            _ => CacheState::Missing,
        }
    }

    pub fn is_due(&self, name: &str) -> bool {
        let tried = fs::metadata(self.attempt(name)).and_then(|file| file.modified());
        let is_recent = tried.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < RETRY_DELAY));
        !is_recent
            && self.try_lock().is_ok_and(|locked| locked.is_some())
            && !matches!(self.state(name), CacheState::Ready(_))
    }

    /// Waits for any other build.
    pub fn lock(&self) -> Result<Locked<'_>, Refusal> {
        let start = Instant::now();
        while start.elapsed() < LOCK_TIMEOUT {
            match self.try_lock()? {
                Some(locked) => return Ok(locked),
                None => sleep(Duration::from_millis(100)),
            }
        }
        let lock = quoted_path(&self.path(LOCK_FILE));
        Err(Refusal::host(format!("another build has held {lock} for 15 minutes: end it")))
    }

    /// None while another process has the lock.
    pub fn try_lock(&self) -> Result<Option<Locked<'_>>, Refusal> {
        let folder = quoted_path(&self.0);
        let owner = fs::metadata(&self.0).map(|found| found.uid()).map_err(|error| {
            Refusal::host(format!("can't use {folder}: {error}. Create it, and reload jaild"))
        })?;
        // Root is refused too, since the owner could redirect root's writes with a symlink.
        if owner != geteuid().as_raw() {
            return Err(Refusal::host(format!(
                "only uid {owner}, who owns {folder}, builds caches: run `sudo jailctl caches build`"
            )));
        }
        // Jobs see this folder, and could take the lock if they could open the file.
        let mut options = File::options();
        let lock = options.append(true).create(true).mode(0o200).open(self.path(LOCK_FILE));
        let lock = lock.map_err(|error| self.unwritable(error))?;
        match flock(&lock, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Some(Locked { store: self, lock })),
            Err(rustix::io::Errno::WOULDBLOCK) => Ok(None),
            Err(errno) => Err(self.unwritable(errno.into())),
        }
    }

    fn attempt(&self, name: &str) -> PathBuf {
        self.path(&format!("{name}{ATTEMPT}"))
    }

    fn unwritable(&self, error: io::Error) -> Refusal {
        let folder = quoted_path(&self.0);
        Refusal::host(format!("can't write to {folder}: {error}. Check its disk and its mode"))
    }
}

impl Locked<'_> {
    /// Records that a build has begun, with an empty `failure`, or how it failed.
    pub fn note_attempt(&self, name: &str, failure: &str) -> Result<(), Refusal> {
        write(&self.store.attempt(name), failure.as_bytes()).map_err(|e| self.store.unwritable(e))
    }

    /// Writes the files to a folder that no compile looks for, and returns its name.
    pub fn stage(
        &self,
        name: &str,
        files: &BTreeMap<String, CapturedFile>,
    ) -> Result<String, Refusal> {
        let partial = format!("{name}{PARTIAL}");
        let root = self.store.path(&partial);
        let write_all = || {
            for (name, file) in files {
                let path = root.join(name);
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o755)
                    .create(path.parent().unwrap_or(&root))?;
                for folder in path.ancestors().skip(1).take_while(|up| up.starts_with(&root)) {
                    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
                }
                write(&path, &file.bytes)?;
            }
            write(&root.join(SIZE_FILE), size_of(&root)?.to_string().as_bytes())?;
            // Without this, a power cut could leave a published cache half written.
            Ok(syncfs(&self.lock)?)
        };
        write_all().map(|()| partial).map_err(|error| self.store.unwritable(error))
    }

    pub fn publish(&self, name: &str) -> Result<(), Refusal> {
        fs::rename(self.store.path(&format!("{name}{PARTIAL}")), self.store.path(name))
            .and_then(|()| fs::remove_file(self.store.attempt(name)))
            .map_err(|error| self.store.unwritable(error))
    }

    /// Removes all traces of the caches that `is_unwanted` picks by their language and name.
    pub fn prune(&self, is_unwanted: impl Fn(&str, &str) -> bool) -> Result<(), Refusal> {
        let remove_all = || {
            for entry in fs::read_dir(&self.store.0)? {
                let (entry, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
                let parsed = name.to_str().and_then(parse_entry);
                if parsed.is_some_and(|(language, name)| is_unwanted(language, name)) {
                    remove(&entry)?;
                }
            }
            Ok(())
        };
        remove_all().map_err(|error| self.store.unwritable(error))
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => fs::remove_dir_all(path),
        other => other,
    }
}

/// Writes a file that jobs can read, whatever the umask.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o644).open(path)?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(bytes)
}

fn size_of(folder: &Path) -> io::Result<u64> {
    let size = |entry: io::Result<fs::DirEntry>| match entry? {
        entry if entry.file_type()?.is_dir() => size_of(&entry.path()),
        entry if entry.file_name() == SIZE_FILE => Ok(0),
        entry => Ok(entry.metadata()?.len()),
    };
    fs::read_dir(folder)?.map(size).sum()
}

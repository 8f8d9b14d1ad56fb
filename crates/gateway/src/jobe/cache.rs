//! The files that callers upload: a folder for each key, where a file's mtime is its last use.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jaild_protocol::client::quoted_path;
use jaild_protocol::units::format_size;
use jaild_protocol::{Job, Refusal, name};
use rustix::fs::{FlockOperation, flock};
use tempfile::NamedTempFile;

use crate::access::Caller;

/// The most files that one key may cache: enough for the largest job.
const MAX_FILES: usize = Job::MAX_FILES;

/// Letters and digits only, so it names a file inside its folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileId(String);

/// Files by their names in the job.
pub type Contents = Vec<(String, Vec<u8>)>;

pub struct FileCache {
    root: PathBuf,
}

impl FileId {
    pub fn new(id: &str) -> Option<Self> {
        let fits = (1..=name::MAX_PART).contains(&id.len());
        (fits && id.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| Self(id.into()))
    }
}

impl FileCache {
    pub fn open(given: Option<&Path>) -> Result<Self, Refusal> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let base = (given.map(PathBuf::from))
            .or_else(|| env::split_paths(&variable("CACHE_DIRECTORY")?).next())
            .or_else(|| Some(Path::new(&variable("HOME")?).join(".cache/jaild-gateway")))
            .ok_or_else(|| {
                Refusal::request("there is no HOME to keep uploaded files in: give --cache-dir")
            })?;
        let root = base.join("jobe");
        make_folder(&root).and_then(|()| NamedTempFile::new_in(&root)).map_err(|error| {
            Refusal::request(format!(
                "can't keep uploaded files in {}: {}: give a writable --cache-dir",
                quoted_path(&base),
                error.kind()
            ))
        })?;
        Ok(Self { root })
    }

    /// A check counts as a use of the file, so it delays its eviction.
    pub fn has(&self, caller: &Caller, id: &FileId) -> Result<bool, Refusal> {
        Ok(self.open_and_touch(caller, id)?.is_some())
    }

    /// None if any of them is missing. Together they may have `most` bytes.
    pub fn read(
        &self,
        caller: &Caller,
        files: &[(FileId, String)],
        most: u64,
    ) -> Result<Option<Contents>, Refusal> {
        let (mut contents, mut room) = (Vec::new(), most);
        for (id, name) in files {
            let Some(file) = self.open_and_touch(caller, id)? else { return Ok(None) };
            let mut bytes = Vec::new();
            let size =
                file.take(room.saturating_add(1)).read_to_end(&mut bytes).map_err(cache_failure)?;
            room = room.checked_sub(size as u64).ok_or_else(|| {
                Refusal::request(format!(
                    "The files of file_list are over {} together: send fewer or smaller ones",
                    format_size(most)
                ))
            })?;
            contents.push((name.clone(), bytes));
        }
        Ok(Some(contents))
    }

    /// Replaces the file whole or not at all, and drops the least recently used to make room.
    pub fn store(&self, caller: &Caller, id: &FileId, bytes: &[u8]) -> Result<(), Refusal> {
        let room = caller.cache_size.checked_sub(bytes.len() as u64).ok_or_else(|| {
            Refusal::host(format!(
                "the file is larger than this key's cache of {}: have that raised",
                format_size(caller.cache_size)
            ))
        })?;
        let folder = self.root.join(&*caller.name);
        let write = || {
            make_folder(&folder)?;
            // A file lock, since another gateway may share the folder.
            let lock = File::open(&folder)?;
            flock(&lock, FlockOperation::LockExclusive)?;
            let path = folder.join(&id.0);
            evict(&folder, &path, room, MAX_FILES - 1)?;
            let mut file = NamedTempFile::new_in(&folder)?;
            file.write_all(bytes)?;
            file.as_file().set_modified(SystemTime::now())?;
            // Without the sync, a power cut could leave an empty file that later runs would use.
            file.as_file().sync_data()?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        write().map_err(cache_failure)
    }

    fn open_and_touch(&self, caller: &Caller, id: &FileId) -> Result<Option<File>, Refusal> {
        let file = if_present(File::open(self.root.join(&*caller.name).join(&id.0)));
        let touch = |file: File| file.set_modified(SystemTime::now()).map(|()| file);
        file.and_then(|file| file.map(touch).transpose()).map_err(cache_failure)
    }
}

/// Leaves the most recently used files that fit, not counting the one about to be `replaced`.
/// A temporary file that a crash left behind is evicted like any other.
fn evict(folder: &Path, replaced: &Path, mut room: u64, count: usize) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if let Some(file) = if_present(entry.metadata())?.filter(|_| entry.path() != replaced) {
            files.push((file.modified()?, file.len(), entry.path()));
        }
    }
    files.sort();
    for _ in 0..count {
        let Some(left) = files.last().and_then(|(_, size, _)| room.checked_sub(*size)) else {
            break;
        };
        room = left;
        files.pop();
    }
    files.iter().try_for_each(|(.., path)| if_present(fs::remove_file(path)).map(drop))
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn if_present<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Names only the error's kind, since its text may hold a path of the host.
fn cache_failure(error: io::Error) -> Refusal {
    Refusal::host(format!(
        "the file cache failed: {}: check the gateway's --cache-dir",
        error.kind()
    ))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_newest_files_are_kept_past_the_count() {
        let folder = tempfile::tempdir().unwrap();
        for (name, seconds) in [("b", 1), ("c", 2), ("a", 3)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        evict(folder.path(), Path::new("new"), u64::MAX, 2).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| folder.path().join(name).exists()),
            [true, false, true]
        );
    }
}

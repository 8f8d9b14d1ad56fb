//! Temporary folders that can be removed without unwinding, as when a signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

/// The folders that exist. Whoever writes to one holds the lock, so none comes back once removed.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removed when dropped.
#[derive(Debug)]
pub struct Scratch(Option<tempfile::TempDir>, PathBuf);

impl Scratch {
    pub fn new(prefix: &str) -> io::Result<Self> {
        let mut live = live();
        let folder = tempfile::TempDir::with_prefix(prefix)?;
        let path = folder.path().to_owned();
        live.push(path.clone());
        Ok(Self(Some(folder), path))
    }

    pub fn path(&self) -> &Path {
        &self.1
    }

    /// Every change to the folder's contents goes through here.
    pub fn change<T>(&self, change: impl FnOnce() -> T) -> T {
        let _live = live();
        change()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = live();
        live.retain(|path| *path != self.1);
        drop(self.0.take());
    }
}

/// Removes the temporary folders of every loaded task, and calls `exit` with how that went. A
/// thread that would write to one waits meanwhile, so `exit` should end the process.
pub fn remove_temporary_folders<T>(exit: impl FnOnce(io::Result<()>) -> T) -> T {
    let live = live();
    exit(live.iter().try_for_each(fs::remove_dir_all))
}

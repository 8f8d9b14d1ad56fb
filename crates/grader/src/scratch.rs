//! Temporary folders that can be removed without unwinding, as when a signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use crate::memo::lock;

/// The folders that exist. Whoever writes to one holds the lock, so none comes back once removed.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A temporary folder, which is removed when dropped.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(prefix: &str) -> io::Result<Self> {
        let mut live = lock(&LIVE);
        let path = tempfile::TempDir::with_prefix(prefix)?.keep();
        live.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Every change to the folder's contents goes through here.
    pub fn change<T>(&self, change: impl FnOnce() -> T) -> T {
        let _live = lock(&LIVE);
        change()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = lock(&LIVE);
        live.retain(|path| *path != self.0);
        // A destructor has nobody to report a failure to.
        drop(fs::remove_dir_all(&self.0));
    }
}

/// Removes the temporary folders of every loaded task, and calls `exit` with how that went. A
/// thread that would write to one waits meanwhile, so `exit` should end the process.
pub fn remove_temporary_folders<T>(exit: impl FnOnce(io::Result<()>) -> T) -> T {
    let live = lock(&LIVE);
    exit(live.iter().try_for_each(fs::remove_dir_all))
}

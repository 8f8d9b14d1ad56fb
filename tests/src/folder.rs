//! A temporary folder on the host.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Run, execute};

/// Removed when dropped.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self::inside(std::env::temp_dir())
    }
}

impl Folder {
    pub fn inside(parent: impl AsRef<Path>) -> Self {
        let folder = TempDir::with_prefix_in("jaild-test-", parent).unwrap();
        // Override the umask, so that a test can act as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    /// A new folder, filled by a shell script.
    #[track_caller]
    pub fn made_by(script: &str) -> Self {
        let folder = Self::default();
        folder.sh(script).exits(0);
        folder
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> String {
        self.root().join(name).display().to_string()
    }

    /// Writes a file, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        // jaild refuses a config that the group can write.
        fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("can't read {name}: {error}"))
    }

    /// Runs a script here, outside any jail.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Run {
        execute(Command::new("sh").args(["-ec", script]).current_dir(self.root()))
    }
}

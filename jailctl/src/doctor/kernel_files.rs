//! Reading `/proc` and `/sys`.

use std::path::Path;

/// A file of `/proc` or `/sys`, trimmed. None where this kernel has none, or hides it.
pub fn read(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
}

pub fn sysctl(name: &str) -> Option<String> {
    read(format!("/proc/sys/{}", name.replace('.', "/")))
}

/// The paths in a folder. There are none where it is missing.
pub fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = std::path::PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

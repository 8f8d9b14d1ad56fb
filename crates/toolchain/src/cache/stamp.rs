//! Detects a change to a toolchain from its files' metadata.

use std::fs;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jaild_protocol::JOB_PATH;

use crate::definition::StampPath;

/// Hashes the size and times of the `tool` that a jail finds, and of each path. None without a tool.
pub fn hash(tool: &str, patterns: &[StampPath], hasher: &mut impl Hasher) -> Option<()> {
    let mut places = JOB_PATH.split(':').map(|folder| Path::new(folder).join(tool));
    let tool = places.find(|path| path.is_file())?;
    for path in patterns.iter().flat_map(|pattern| expand(&pattern.0)).chain([tool]) {
        // A package sets a file's mtime, but nothing can set its ctime.
        let stamp =
            |file: fs::Metadata| (file.len(), file.mtime(), file.ctime(), file.ctime_nsec());
        (fs::metadata(&path).map(stamp).ok(), path).hash(hasher);
    }
    Some(())
}

/// A part that is `*` stands for each entry of its folder.
fn expand(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        if part == "*" {
            let entries = paths.iter().flat_map(fs::read_dir).flatten().flatten();
            paths = entries.map(|entry| entry.path()).collect();
            paths.sort();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    paths
}

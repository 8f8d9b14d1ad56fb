//! Folders of the caller's that a job sees: its workspace, and read-only mounts.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::text::quoted;
use crate::{CACHES_PATH, GVISOR_PATH, WORKSPACE_PATH, name};

/// How a folder gets into the jail.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderSource {
    /// Its descriptor comes with the `J` frame, and the job sees the folder itself.
    #[default]
    Passed,
    /// It starts empty, and takes the job's files whose `into` names it.
    Copied,
}

/// A folder that the job can only read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MountSpec {
    /// Where the job sees it.
    pub path: String,
    #[serde(default)]
    pub source: FolderSource,
}

/// The payload of a `U` frame, which comes just before a refusal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unmappable {
    /// Folders, by their paths in the jail, that can't be passed on this host but can be copied.
    pub paths: Vec<String>,
}

/// What a client adds to the result where it sent copies of folders.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copied {
    /// By their paths in the jail.
    pub paths: Vec<String>,
    /// One line for the caller.
    pub message: String,
}

/// The payload of an `L` frame: a symbolic link in a copied workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectedLink {
    pub name: String,
    pub target: String,
}

impl MountSpec {
    /// The most mounts of one job.
    pub const MAX_COUNT: usize = 8;
    /// The longest `path`, in bytes.
    pub const MAX_PATH: usize = 255;

    pub fn new(path: impl Into<String>, source: FolderSource) -> Self {
        Self { path: path.into(), source }
    }

    /// Whether `path` is a plain path below it.
    pub(crate) fn holds(&self, path: &str) -> bool {
        let rest = path.strip_prefix(&self.path).and_then(|rest| rest.strip_prefix('/'));
        rest.is_some_and(|rest| name::check(rest).is_ok())
    }

    pub(crate) fn check_all(mounts: &[Self]) -> Result<(), String> {
        if mounts.len() > Self::MAX_COUNT {
            let most = Self::MAX_COUNT;
            return Err(format!(
                "a job takes at most {most} mounts: mount a folder that holds several"
            ));
        }
        for (index, mount) in mounts.iter().enumerate() {
            let refuse =
                |why: &str| format!("can't mount a folder at {}: {why}", quoted(&mount.path));
            check_path(&mount.path).map_err(refuse)?;
            let (path, earlier) = (Path::new(&mount.path), &mounts[..index]);
            if earlier
                .iter()
                .any(|it| path.starts_with(&it.path) || Path::new(&it.path).starts_with(path))
            {
                return Err(refuse(
                    "another mount is at, above or below it. Give each a place of its own",
                ));
            }
        }
        Ok(())
    }
}

fn check_path(path: &str) -> Result<(), &'static str> {
    const CLOSED: [&str; 6] = ["/proc", "/sys", "/dev", "/program", CACHES_PATH, GVISOR_PATH];
    const NEEDED: [&str; 6] = ["/work", "/tmp", "/usr", "/etc", "/run", WORKSPACE_PATH];
    if path.len() > MountSpec::MAX_PATH {
        Err("keep the path within 255 bytes")
    } else if path.strip_prefix('/').is_none_or(|rest| name::check(rest).is_err()) {
        Err("give a plain absolute path, such as /data")
    } else if NEEDED.contains(&path) || CLOSED.iter().any(|own| Path::new(path).starts_with(own)) {
        Err("the jail needs that place itself. Give another, such as /data")
    } else {
        Ok(())
    }
}

//! The paths of a jail, and the rights on each. The mounts and the Landlock rules both follow them.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

pub const WORK: &str = "/work";
pub const TMP: &str = "/tmp";
pub const SHM: &str = "/dev/shm";
pub const PROGRAM: &str = "/program";
pub const SYS: &str = "/sys";
pub const CGROUP: &str = "/sys/fs/cgroup";
pub const PROC: &str = "/proc";
pub const PTS: &str = "/dev/pts";
pub const MQUEUE: &str = "/dev/mqueue";

/// What each jail makes for itself.
pub const OWN: [&str; 6] = [WORK, TMP, SHM, PROGRAM, SYS, PROC];

/// These two are a jail's own too, where a capability grants them. Every other path is the host's.
pub fn is_own(path: &str) -> bool {
    OWN.contains(&path) || [PTS, MQUEUE].contains(&path)
}

/// Files that each jail has a made-up version of.
const MADE_UP: [&str; 5] =
    ["/etc/passwd", "/etc/group", "/etc/hostname", "/etc/hosts", "/etc/nsswitch.conf"];

/// What a job may do beneath a path, besides reading.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights {
    pub write: bool,
    pub execute: bool,
}

/// Readable paths, parents first. A host path of the table may end in `*`.
pub type PathRights = BTreeMap<String, Rights>;

/// Accepts a host path that a profile may show to jobs.
pub fn check_shareable(path: &Path) -> Result<(), String> {
    let is_plain = |part| matches!(part, Component::RootDir | Component::Normal(_));
    let text = path.to_string_lossy();
    if !path.is_absolute() || !path.components().all(is_plain) || text.contains(['*', '\0']) {
        return Err("give an absolute path, without '..' or '*'".into());
    }
    if path == Path::new("/") || path == Path::new("/etc") {
        return Err(
            "this would show every job the host's own settings: name a path inside it".into()
        );
    }
    if MADE_UP.iter().any(|file| path == Path::new(file)) {
        return Err("every jail has its own version of this file: remove it from the list".into());
    }
    // /run holds the host's sockets, which a read-only mount would leave usable.
    match OWN.into_iter().chain(["/dev", "/run"]).find(|taken| path.starts_with(taken)) {
        Some(taken) => Err(format!(
            "the host's {taken} is never shown to a job: move the files to /opt or /srv"
        )),
        None => Ok(()),
    }
}

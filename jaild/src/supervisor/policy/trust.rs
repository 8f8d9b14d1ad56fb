//! Checks that nobody but root and the daemon's own user can change a path that the daemon relies on.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jaild_policy::paths;
use jaild_protocol::text::printable;

/// The kernel follows no more in one path.
const MAX_LINKS: usize = 40;

/// Nothing, or what is wrong and how to fix it.
pub type Checked = std::result::Result<(), String>;

#[derive(Clone, Copy)]
pub struct Trust {
    pub daemon_uid: u32,
}

impl Trust {
    /// Accepts a file or folder that nobody else can change or replace.
    pub fn check(self, path: &Path, metadata: &Metadata) -> Checked {
        self.check_one(path, metadata, false).and_then(|()| self.check_way_to(path, 0))
    }

    /// Accepts a folder in which nobody else can replace the daemon's socket.
    pub fn check_socket_folder(self, folder: &Path) -> Checked {
        let metadata = fs::metadata(folder).map_err(|error| format!("{error}. Check the path"))?;
        self.check_one(folder, &metadata, true).and_then(|()| self.check_way_to(folder, 0))
    }

    fn check_one(self, path: &Path, metadata: &Metadata, is_on_the_way: bool) -> Checked {
        let (path, owner) = (shown(path), metadata.uid());
        if owner != 0 && owner != self.daemon_uid {
            return Err(format!(
                "{path} belongs to uid {owner}, who could change it. Run `chown -h root` on it"
            ));
        }
        // In a sticky folder such as /tmp, nobody can replace another user's file.
        let is_harmless = metadata.is_symlink() || is_on_the_way && is_sticky(metadata);
        if metadata.mode() & 0o022 != 0 && !is_harmless {
            return Err(format!(
                "{path} is writable by its group or by others. Run `chmod go-w` on it"
            ));
        }
        Ok(())
    }

    /// Accepts a path that nobody else can make lead elsewhere, through any number of links.
    fn check_way_to(self, path: &Path, links_followed: usize) -> Checked {
        if links_followed > MAX_LINKS {
            return Err(format!("{} leads through too many links. Name its target", shown(path)));
        }
        for (step, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
            let unreadable = |error| format!("{}: {error}. Check the path", shown(step));
            let outer = fs::metadata(folder).map_err(unreadable)?;
            let inner = fs::symlink_metadata(step).map_err(unreadable)?;
            self.check_one(folder, &outer, true)?;
            if is_sticky(&outer) {
                self.check_one(step, &inner, true)?;
            }
            if inner.is_symlink() {
                let target = folder.join(fs::read_link(step).map_err(unreadable)?);
                self.check_way_to(&target, links_followed + 1)?;
            }
        }
        Ok(())
    }

    /// Says what is wrong with a host path that a profile lists.
    pub fn check_path(self, path: &Path) -> Checked {
        let unusable = |error| {
            format!("this path can't be used: {error}. Create it, or remove it from the list")
        };
        let resolved = fs::canonicalize(path).map_err(unusable)?;
        paths::check_shareable(&resolved)?;
        let metadata = fs::metadata(&resolved).map_err(unusable)?;
        if !metadata.is_dir() && !metadata.is_file() {
            return Err(
                "only a folder or a regular file can be shown to jobs: remove it from the list"
                    .into(),
            );
        }
        // Without root, jobs have the daemon's uid, and it can mount only what that uid can read.
        if self.daemon_uid != 0 {
            return Ok(());
        }
        let needed = if metadata.is_dir() { libc::S_IXOTH } else { libc::S_IROTH };
        if metadata.mode() & needed == 0 {
            return Err(
                "jobs run as other users, who can't read this: run `chmod o+rX` on it".into()
            );
        }
        // Root mounts it long after this check.
        self.check_way_to(path, 0).map_err(|why| {
            format!(
                "someone else could swap this path for another: {why}, or move the files to /srv"
            )
        })
    }

    /// Says what is wrong with the root of an image, which only root or the daemon's user may change.
    pub fn check_store(self, root: &Path) -> Checked {
        self.check_path(root)?;
        let metadata = fs::metadata(root).map_err(|error| error.to_string())?;
        self.check_one(root, &metadata, false)
    }
}

fn is_sticky(metadata: &Metadata) -> bool {
    metadata.is_dir() && metadata.mode() & 0o1000 != 0
}

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

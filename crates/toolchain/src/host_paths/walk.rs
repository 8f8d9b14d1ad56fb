//! Follows a path on the host one name at a time, to where it leaves what a jail shows.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use jaild_policy::paths;
use jaild_protocol::WORKSPACE_PATH;

const MAX_LINKS: usize = 16;
/// The folders that hold one folder for each package.
const PACKAGE_PARENTS: [&str; 4] = ["/etc", "/opt", "/srv", "/var/lib"];

/// How far to look outside the jail's view.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// At a package's own folder, if every user can read it.
    Package,
    /// As far as every user could.
    Public,
    /// As far as this process can.
    Any,
}

pub struct View {
    /// The profile's paths, which may end in `*`.
    pub shown: Vec<String>,
    /// Where the job has folders of its own.
    pub mounted: Vec<PathBuf>,
    /// Mounts that must not be touched.
    pub slow: BTreeSet<PathBuf>,
}

/// Whether every jail has its own version of this path.
pub fn is_jails_own(path: &Path) -> bool {
    let others = [WORKSPACE_PATH, "/dev", "/run", "/etc/resolv.conf"];
    paths::OWN.into_iter().chain(others).any(|own| path.starts_with(own))
        || path.parent() == Some(Path::new("/etc")) && paths::check_shareable(path).is_err()
}

impl View {
    /// What the host has, and the jail lacks, of `path` or of the place that it leads to.
    pub fn lacking(&self, path: &Path, depth: Depth) -> Option<PathBuf> {
        let (mut here, mut rest, mut links) = (PathBuf::from("/"), Vec::new(), 0);
        push_names(&mut rest, path);
        while let Some(name) = rest.pop() {
            if name == ".." {
                here.pop();
                continue;
            }
            here.push(name);
            if self.is_replaced(&here) {
                return None;
            }
            if !self.shows(&here) && !self.is_on_the_way(&here) {
                return self.outside(here, rest, depth);
            }
            // The job can look at these names too, unless their folder is closed to it.
            let found = self.look(&here)?;
            if found.is_symlink() {
                let (target, is_listed) = (fs::read_link(&here).ok()?, self.lists(&here));
                here.pop();
                links += 1;
                // A link that the profile lists brings its target along.
                if links > MAX_LINKS || is_listed && !self.shows(&here.join(&target)) {
                    return None;
                }
                if target.is_absolute() {
                    here = "/".into();
                }
                push_names(&mut rest, &target);
            } else if !is_open(&found) {
                return None;
            }
        }
        None
    }

    /// `here` is the first place that the jail lacks, and `rest` leads on from it.
    fn outside(&self, here: PathBuf, rest: Vec<OsString>, depth: Depth) -> Option<PathBuf> {
        let path = rest.iter().rev().fold(here.clone(), |path, name| path.join(name));
        if depth == Depth::Package {
            // A package that the profile shows in part is still the one to name.
            let package = package_of(&path)?;
            let is_public = |it: Metadata| it.is_dir() && it.mode() & 0o005 == 0o005;
            return self.package_folder(&package).is_some_and(is_public).then_some(package);
        }
        let (mut here, mut rest, mut links) = (here, rest, 0);
        loop {
            if self.slow.contains(&here) {
                return Some(here);
            }
            let found = self.look(&here)?;
            if found.is_symlink() && !rest.is_empty() && links < MAX_LINKS {
                let target = fs::read_link(&here).ok()?;
                here = if target.is_absolute() { "/".into() } else { here.parent()?.into() };
                push_names(&mut rest, &target);
                links += 1;
            } else if rest.is_empty() {
                // A jail has its own /tmp, but none of the host's files there.
                return (path.parent()?.parent().is_some() || !is_jails_own(&path)).then_some(path);
            } else if !found.is_dir() {
                return None;
            } else if depth == Depth::Public && !is_open(&found) {
                return Some(here);
            }
            while let Some(name) = rest.pop() {
                if name != ".." {
                    here.push(name);
                    break;
                }
                here.pop();
            }
        }
    }

    /// The folder, or the one beside it that it is a link to, as /opt/jdk is to /opt/jdk-21.
    fn package_folder(&self, package: &Path) -> Option<Metadata> {
        let parent = package.parent()?;
        let above = Vec::from_iter(parent.ancestors());
        above
            .into_iter()
            .rev()
            .skip(1)
            .try_for_each(|it| self.look(it).filter(is_open).map(drop))?;
        let found = self.look(package)?;
        if !found.is_symlink() {
            return Some(found);
        }
        let target = parent.join(fs::read_link(package).ok()?);
        self.look(&package_of(&target).filter(|it| *it == target && it.parent() == Some(parent))?)
    }

    /// No folder above `path` may be a link or a slow mount.
    fn look(&self, path: &Path) -> Option<Metadata> {
        (!self.slow.contains(path)).then(|| fs::symlink_metadata(path).ok())?
    }

    /// Whether the job has something else there. The host's /tmp holds users' files, so those
    /// count as lacking.
    fn is_replaced(&self, path: &Path) -> bool {
        let is_for_users = path.starts_with(paths::TMP);
        is_jails_own(path) && !is_for_users || self.mounted.iter().any(|it| path.starts_with(it))
    }

    fn lists(&self, path: &Path) -> bool {
        self.shown.iter().any(|listed| match listed.strip_suffix('*') {
            Some(start) => {
                path.to_string_lossy().strip_prefix(start).is_some_and(|end| !end.contains('/'))
            }
            None => path == Path::new(listed),
        })
    }

    fn shows(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.lists(above))
    }

    /// Whether the jail has this folder only to hold what it shows.
    fn is_on_the_way(&self, path: &Path) -> bool {
        let shown = self.shown.iter().map(Path::new);
        shown.chain(self.mounted.iter().map(PathBuf::as_path)).any(|it| it.starts_with(path))
    }
}

/// Whether it is a folder in which every user can look up a name.
fn is_open(found: &Metadata) -> bool {
    found.is_dir() && found.mode() & 0o001 != 0
}

/// `names` is a stack, with the next name last.
fn push_names(names: &mut Vec<OsString>, path: &Path) {
    let is_name = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    names.extend(path.components().rev().filter(is_name).map(|part| part.as_os_str().into()));
}

fn package_of(path: &Path) -> Option<PathBuf> {
    PACKAGE_PARENTS.iter().find_map(|parent| {
        match path.strip_prefix(parent).ok()?.components().next()? {
            Component::Normal(name) => Some(Path::new(parent).join(name)),
            _ => None,
        }
    })
}

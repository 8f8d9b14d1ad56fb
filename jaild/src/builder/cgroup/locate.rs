//! Finds the folders of the cgroup that this process is in.

use rustix::fs::CWD;

use jaild::common::cgroup::{Version, v1, v2};
use jaild::common::error::{Error, Result};
use jaild::common::fsutil;
use jaild_protocol::CONTAINER_LEAF;

/// The daemon's own cgroup in one hierarchy.
#[derive(Debug, PartialEq, Eq)]
pub struct Location {
    pub mount_point: String,
    pub path: String,
    /// Those of the hierarchy's controllers that jails need.
    pub controllers: Vec<&'static str>,
}

pub fn own_cgroup() -> Result<(Version, Vec<Location>)> {
    locate(&fsutil::read(CWD, "/proc/self/cgroup")?, &fsutil::read(CWD, "/proc/self/mountinfo")?)
}

fn locate(membership: &str, mounts: &str) -> Result<(Version, Vec<Location>)> {
    let lists = |list: &str, word: &str| list.split(',').any(|listed| listed == word);
    // The v2 hierarchy has an empty list of controllers.
    let cgroup_of = |controller: &str| {
        membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            lists(controllers, controller).then_some(path)
        })
    };
    let (version, controllers) = match cgroup_of("memory") {
        Some(_) => (Version::V1, &v1::CONTROLLERS[..]),
        None => (Version::V2, &v2::CONTROLLERS[..]),
    };
    let find = |controller: &str| {
        let cgroup = cgroup_of(if version == Version::V1 { controller } else { "" })?;
        mounts.lines().rev().find_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let (mut mount, mut filesystem) = (mount.split(' '), filesystem.split(' '));
            let (root, point) = (unescape(mount.nth(3)?), unescape(mount.next()?));
            let fits = match (version, filesystem.next()?) {
                (Version::V1, "cgroup") => lists(filesystem.nth(1)?, controller),
                (Version::V2, "cgroup2") => true,
                _ => false,
            };
            let below = std::path::Path::new(cgroup).strip_prefix(root).ok().filter(|_| fits)?;
            let path = format!("{point}/{}", below.display());
            Some((point, path.trim_end_matches('/').trim_end_matches(CONTAINER_LEAF).to_owned()))
        })
    };
    let mut locations: Vec<Location> = Vec::new();
    for &controller in controllers {
        let (mount_point, path) = find(controller).ok_or_else(|| {
            Error::new(format_args!("find the {controller} cgroup controller"), "it is not mounted here")
                .hint("Mount the cgroup file system at /sys/fs/cgroup; in a container, give it a writable one")
        })?;
        match locations.iter_mut().find(|known| known.path == path) {
            Some(shared) => shared.controllers.push(controller),
            None => locations.push(Location { mount_point, path, controllers: vec![controller] }),
        }
    }
    Ok((version, locations))
}

fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_that_share_a_hierarchy_share_a_folder() {
        let membership = "4:memory:/a\n3:cpu,cpuacct:/b\n2:pids:/\n0::/c\n";
        let mounts = "1 0 0:1 / /cg/memory rw - cgroup cgroup rw,memory\n\
                      2 0 0:2 / /cg/cpu,cpuacct rw shared:2 - cgroup cgroup rw,cpu,cpuacct\n\
                      3 0 0:3 / /cg/pids rw - cgroup cgroup rw,pids\n\
                      4 0 0:4 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        let (version, found) = locate(membership, mounts).unwrap();
        assert_eq!(version, Version::V1);
        let paths: Vec<&str> = found.iter().map(|location| location.path.as_str()).collect();
        assert_eq!(paths, ["/cg/memory/a", "/cg/pids", "/cg/cpu,cpuacct/b"]);
        assert_eq!(found[2].controllers, ["cpu", "cpuacct"]);
    }

    #[test]
    fn a_container_sees_its_own_cgroup_as_the_mount() {
        let mounts = "1 0 0:1 /box/7 /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n";
        let (version, found) = locate("0::/box/7/main\n", mounts).unwrap();
        assert_eq!((version, found[0].path.as_str()), (Version::V2, "/sys/fs/cgroup/main"));
        let error = locate("0::/box/70\n", mounts).unwrap_err();
        assert!(error.to_string().contains("not mounted"), "{error}");
    }
}

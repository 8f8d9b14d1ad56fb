//! What the policy process tells each jail's init.

use jaild_policy::paths::{PathRights, Rights};
use serde::{Deserialize, Serialize};

use crate::common::cgroup::Version;
use crate::common::error::{Context, Result};
use crate::common::sys::Filter;

pub const HOSTNAME: &str = "jail";
/// A file of the template that stands in for `/proc/cgroups`.
pub const CONTROLLER_LIST: &str = "/sys/cgroups";

/// The namespaces of a jail, by their names in `/proc/self/ns`.
pub const NAMESPACES: [&str; 7] = ["user", "pid", "net", "mnt", "ipc", "uts", "cgroup"];

/// The same for all jails of one template.
#[derive(Serialize, Deserialize)]
pub struct SandboxConfig {
    /// Every path that the job can use. Each exists in the jail.
    pub paths: PathRights,
    pub hidden: Vec<String>,
    pub loopback: bool,
    pub job_filter: Filter,
    pub init_filter: Filter,
    pub landlock_abi: u8,
    pub cgroup: Version,
    pub rootless: bool,
    pub max_workspace_growth: u64,
    /// The daemon's own, which the job must not share.
    pub host_namespaces: [u64; NAMESPACES.len()],
}

impl SandboxConfig {
    pub fn rights(&self, path: &str) -> Rights {
        self.paths.get(path).copied().unwrap_or_default()
    }
}

/// The inode numbers that identify this process's [`NAMESPACES`]. Reading the links is cheaper
/// than following them.
pub fn own_namespaces() -> Result<[u64; NAMESPACES.len()]> {
    let folder =
        crate::common::fsutil::open(rustix::fs::CWD, "/proc/self/ns", rustix::fs::OFlags::PATH)?;
    let mut inodes = [0; NAMESPACES.len()];
    for (inode, name) in inodes.iter_mut().zip(NAMESPACES) {
        let link = rustix::fs::readlinkat(&folder, name, Vec::new())
            .context(format_args!("find the {name} namespace"))?;
        *inode =
            crate::common::fsutil::number(link.to_string_lossy().split(['[', ']']).nth(1), name)?;
    }
    Ok(inodes)
}

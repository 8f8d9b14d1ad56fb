//! What the policy process tells each jail's init.

use jaild_policy::paths::{PathRights, Rights};
use serde::{Deserialize, Serialize};

use crate::common::cgroup::Version;
use crate::common::error::{Context, Result};
use crate::common::sys::Filter;

pub const HOSTNAME: &str = "jail";
/// A file of the template that stands in for `/proc/cgroups`.
pub const CONTROLLER_LIST: &str = "/sys/cgroups";

/// In a jail with gVisor: the host's `runsc`, and the folder with a copy of `jaild-init`.
pub const RUNSC: &str = "/run/gvisor/runsc";
pub const GUEST_FOLDER: &str = "/run/gvisor/guest";

/// The namespaces of a jail, by their names in `/proc/self/ns`.
pub const NAMESPACES: [&str; 7] = ["user", "pid", "net", "mnt", "ipc", "uts", "cgroup"];

/// The same for all jails of one template.
#[derive(Serialize, Deserialize)]
pub struct SandboxConfig {
    /// Every path that the job can use. Each exists in the jail.
    pub paths: PathRights,
    pub hidden: Vec<String>,
    pub loopback: bool,
    /// With gVisor, this is the one for `runsc`.
    pub job_filter: Filter,
    pub gvisor: Option<GvisorConfig>,
    pub init_filter: Filter,
    pub landlock_abi: u8,
    pub cgroup: Version,
    pub rootless: bool,
    pub max_workspace_growth: u64,
    /// The daemon's own, which the job must not share.
    pub host_namespaces: [u64; NAMESPACES.len()],
}

#[derive(Serialize, Deserialize)]
pub struct GvisorConfig {
    /// This `runsc` has the options that came in 2023.
    pub is_recent: bool,
    /// The job's filter, which gVisor's kernel applies.
    pub guest_filter: Filter,
    /// The syscalls that gVisor is to report.
    pub traced: Vec<u32>,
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

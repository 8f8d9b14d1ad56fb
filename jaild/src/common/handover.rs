//! What the builder sends to a new jail's init.

use serde::{Deserialize, Serialize};

use super::request::Folder;

/// The first message on init's channel, sent once the id maps are written. Its descriptors are:
///
/// 1. the memfd of the jail's `SandboxConfig`;
/// 2. the job process's channel, stdin, stdout and stderr;
/// 3. the files through which the job joins its cgroup;
/// 4. if any folder is passed, the channel on which its helper sends the mounts;
/// 5. with a bridge, the channel to the network helper, and the files of that helper's cgroup.
#[derive(Debug, Serialize, Deserialize)]
pub struct Handover {
    pub cgroup_name: String,
    pub cgroup_joins: usize,
    pub folders: Vec<Folder>,
    /// How many groups stand for the supplementary ones of the folders' caller.
    pub groups: u32,
    pub network_cgroup_files: Option<Vec<String>>,
}

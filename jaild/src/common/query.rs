//! The messages between the builder and the policy process, which reads the config and the profiles
//! in root's place. It hears from nobody else.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jaild_policy::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::cgroup::Version;
use super::request::{Generation, JailSpec, Stamp};
use super::sys::Filter;

pub const TUN_DEVICE: &str = "/dev/net/tun";
pub const TUN_HINT: &str = "Run `modprobe tun`, and give the device the mode 0666, as udev does";

#[derive(Debug, Serialize, Deserialize)]
pub enum Query {
    /// Answered with [`Answer::Valid`], and nothing follows.
    Check(Invocation),
    /// Loads generation 0. Answered with [`Answer::Started`].
    Start(Invocation, Environment),
    /// Answered with [`Answer::Reloaded`].
    Reload(Generation),
    /// Answered with [`Answer::Resolved`].
    Resolve(Generation, JailSpec),
    /// Answered with [`Answer::Template`].
    Describe(Generation, JailSpec),
    /// Answered with [`Answer::Images`].
    ListImages(Generation),
    /// Not answered.
    Forget(Generation),
    /// Follows [`Answer::CreateFolder`], with the reason if that failed.
    Created(Result<(), String>),
}

/// How `jaild` was run. Its paths are absolute.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub uid: u32,
    pub config: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    /// systemd made the socket.
    pub is_activated: bool,
    /// It serves one jailctl, reads no config, and builds no jail ahead.
    pub is_private: bool,
}

/// What only the builder can find out about the host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Environment {
    pub cgroup: Version,
    /// The lowest limit of the daemon's cgroup and its ancestors.
    pub memory_limit: u64,
    pub watchdog: Option<std::time::Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The names of the profiles.
    Valid(Vec<String>),
    /// These two come with a memfd of the supervisor's settings.
    Started(DaemonConfig, Offers),
    Reloaded(Offers),
    /// Comes with the image's environment file, if the jail has an image.
    Resolved(TemplateKey, Stamp),
    /// Comes with a memfd for init, and one for the network helper if the jail has a bridge.
    Template(TemplateSpec),
    Images(BTreeMap<String, String>),
    /// May precede the answer to a load, since the policy process can't write.
    CreateFolder(PathBuf),
}

/// Jails with equal keys and stamps can share a template.
pub type TemplateKey = Vec<u8>;

/// The settings that hold until a restart.
#[derive(Debug, Serialize, Deserialize)]
pub struct DaemonConfig {
    /// None where the daemon makes no socket of its own.
    pub socket: Option<PathBuf>,
    pub socket_gid: Option<u32>,
    pub first_uid: u32,
    pub cores: Vec<usize>,
    pub folder_helper_filter: Filter,
}

/// The most that the supervisor may ask for under one generation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offers {
    /// By profile.
    pub capabilities: Vec<CapabilitySet>,
    pub workspaces: bool,
    pub mounts: bool,
    pub bridge: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TemplateSpec {
    pub root: RootSpec,
    pub network_helper_root: Option<RootSpec>,
    pub has_loopback: bool,
}

/// A read-only root file system. Every path in it is absolute.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RootSpec {
    pub folders: Vec<String>,
    /// Paths, and their targets.
    pub links: Vec<(String, String)>,
    /// Paths, and their text.
    pub files: Vec<(String, String)>,
    /// Parents first.
    pub binds: Vec<Bind>,
    /// An image's `/etc`, which goes beneath those of `files` that are in `/etc`.
    pub image_etc: Option<String>,
    /// On cgroup v1, the controllers that a job's mount table is to show.
    pub cgroup_markers: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bind {
    pub path: String,
    /// On the host.
    pub source: String,
    pub execute: bool,
}

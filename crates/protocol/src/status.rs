//! The daemon's answer to a `Q` frame.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Boundary, Limit, LimitSet};

/// What a daemon offers, and how busy it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The protocol's version.
    pub v: u32,
    /// The daemon's release.
    pub version: String,
    pub profiles: Vec<ProfileInfo>,
    pub capabilities: Vec<CapabilityInfo>,
    /// The administrator's profile files that define a language. The daemon only passes them on.
    pub language_files: Vec<LanguageFile>,
    pub ceilings: LimitSet,
    /// The most bytes of files, with a seekable input, that one job may bring.
    pub max_upload: u64,
    /// The store of images. It need not exist.
    pub image_dir: Option<String>,
    /// A digest of each image, by its name in lower case. It changes with the image's contents.
    pub images: BTreeMap<String, String>,
    /// Whether jobs may have a workspace, and mounts.
    pub workspaces: bool,
    pub mounts: bool,
    /// Whether a job's `imports` can make it start sooner. An older daemon refuses that key.
    #[serde(default)]
    pub forks: bool,
    /// The host's folder of toolchain caches, which jobs see as [`crate::CACHES_PATH`].
    pub cache_dir: Option<String>,
    /// Why there is none, unless they are turned off.
    pub cache_error: Option<String>,
    /// The least that this caller's jobs get.
    pub boundary: Boundary,
    /// Where the daemon looks for gVisor. It need not exist.
    pub runsc: Option<String>,
    pub load: Load,
    pub host: Host,
    pub totals: Totals,
}

impl Status {
    /// A default `amount`, or the most that this host allows where that is less.
    pub fn lowered(&self, limit: Limit, amount: u64) -> u64 {
        let room = (limit == Limit::Memory && self.load.memory > 0).then_some(self.load.memory);
        self.ceilings.get(limit).into_iter().chain(room).fold(amount, u64::min)
    }
}

/// What a job of one profile may see and do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProfileInfo {
    pub name: String,
    pub about: String,
    pub capabilities: Vec<String>,
    /// What `allow` may add.
    pub optional: Vec<String>,
    /// Host paths that the job can read.
    pub read: Vec<String>,
    /// Host paths that the job can read and run programs from.
    pub execute: Vec<String>,
    /// Syscalls that it allows beyond those of its capabilities.
    pub syscalls: Vec<String>,
    /// The image that its jobs run in, unless they name another.
    pub image: Option<String>,
    pub boundary: Boundary,
    /// Its default limits.
    pub limits: LimitSet,
    /// Changes with all that the profile sets, also with what the other fields leave out.
    pub digest: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CapabilityInfo {
    pub name: String,
    pub about: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LanguageFile {
    pub path: String,
    /// TOML, with a `[language]` table.
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    /// Jobs that may run at once.
    pub slots: usize,
    pub running: usize,
    /// Jobs with `tty` that may exist at once, and those of them that hold no slot.
    pub terminals: usize,
    pub idle: usize,
    /// Jobs that may wait.
    pub queue: usize,
    pub waiting: usize,
    /// Jails that are built and waiting for a job.
    pub parked: usize,
    /// Further jails, in which a runtime has started and waits for its program.
    pub warm: usize,
    pub connections: usize,
    /// What the running jobs' memory limits may add up to, and what they do add up to.
    pub memory: u64,
    pub memory_reserved: u64,
    /// Bytes of files and output that the daemon may hold for clients, and that it does hold.
    pub spool: u64,
    pub spool_used: u64,
    /// It is stopping, and takes no new job.
    pub draining: bool,
}

/// The kernel features that the jails rest on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// 1 or 2.
    pub cgroup_version: u8,
    pub landlock_abi: u8,
    /// The cores that the daemon may use.
    pub cores: usize,
    /// The daemon runs without root, so all jobs have its user's uid.
    pub rootless: bool,
    /// By process of the daemon: which of the calls that it tried, once it had installed its own
    /// seccomp filter, were refused. A private engine has `init` only once a job has run.
    pub refused_calls: BTreeMap<String, Vec<String>>,
}

/// Counts since the daemon started.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub uptime_ms: u64,
    /// By verdict.
    pub verdicts: BTreeMap<String, u64>,
    /// By kind.
    pub refusals: BTreeMap<String, u64>,
    /// Time spent waiting for a slot and a jail, over the last 1024 jobs.
    pub queue_ms: Latency,
    /// Time spent running, over the last 1024 jobs.
    pub wall_ms: Latency,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

//! The messages between the supervisor and the builder. The builder trusts none of them.

use std::collections::BTreeMap;

use jaild_policy::Grant;
use serde::{Deserialize, Serialize};

/// Counts the loads of the config. A job keeps the one that it was accepted under.
pub type Generation = u32;
pub type JailId = u64;
/// Names the descriptors that one caller passed with one job.
pub type PassedId = u64;
/// A hash of the host's paths that a jail shows. It changes when one of them is replaced.
pub type Stamp = u64;

/// The most bytes that [`Request::TakePassed`] takes.
pub const MAX_TAKEN: usize = 64 << 10;

/// All that the supervisor can ask of root.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Reply::Built`]. Uses up the passed descriptors.
    Build(Generation, JailSpec, Option<PassedId>),
    /// Answered with [`Reply::Images`].
    ListImages(Generation),
    /// Answered with [`Reply::Stamp`].
    Stamp(Generation, Grant),
    /// Comes with a caller's socket. A helper takes this many bytes off it, and keeps the descriptors
    /// that come with them. With 0 it only holds the socket. Answered with [`Reply::Taking`].
    TakePassed(usize),
    /// Ends that helper.
    ReleasePassed(PassedId),
    /// Kills a jail whose init may not be listening.
    Destroy(JailId),
    /// No job needs this generation any more.
    Forget(Generation),
    /// The self-test has passed. Answered with [`Notice::Listen`].
    Ready,
    /// For systemd's watchdog, which thus covers both processes.
    Alive,
}

/// What one jail is to be. Its text is the client's: the policy process compares the image's name
/// with those in the store, and only init resolves the folders' paths.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JailSpec {
    pub grant: Grant,
    pub image: Option<String>,
    /// The workspace first.
    pub folders: Vec<Folder>,
    pub has_bridge: bool,
    pub has_gvisor: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: String,
    /// Otherwise it is a copy, on the jail's tmpfs.
    pub is_passed: bool,
}

impl JailSpec {
    pub fn plain(grant: Grant) -> Self {
        Self { grant, image: None, folders: Vec::new(), has_bridge: false, has_gvisor: false }
    }

    /// Whether it can be built ahead: it holds nothing of one caller's, and nothing that may be removed.
    pub fn is_plain(&self) -> bool {
        *self == Self { has_gvisor: self.has_gvisor, ..Self::plain(self.grant) }
    }
}

impl Folder {
    pub fn is_workspace(&self) -> bool {
        self.path == jaild_protocol::WORKSPACE_PATH
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Built(Built),
    /// The digest of each image in the store, by its name.
    Images(BTreeMap<String, String>),
    /// The one that a jail would get if it were built now.
    Stamp(Stamp),
    /// Comes with a channel, on which the helper reports each descriptor's [`PassedKind`].
    Taking(PassedId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PassedKind {
    Folder,
    /// Opened with `O_PATH`, which takes no right to the folder.
    PathOnly,
    MountNamespace,
    Other,
}

/// With it come the channels to init and the job, the job's stdin, stdout
/// and stderr, then `cgroup_files`, and the environment of its image if it has one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Built {
    pub id: JailId,
    pub cgroup_files: Vec<String>,
    /// What the host was like when its template was made.
    pub stamp: Stamp,
}

/// Builder to supervisor, unasked.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// Comes with a memfd of the settings, from the policy process. The first also brings the
    /// channel for requests.
    Loaded(Generation),
    /// Comes with the socket that clients arrive on.
    Listen,
    Drain,
}

//! All that the daemon's processes say to each other. The supervisor is at one end of every channel.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jaild_policy::{Grant, Source};
use serde::{Deserialize, Serialize};

use crate::channel::Message;
use crate::failure::Failure;
use crate::host_watch::Stamp;

/// Counts the loads of the config. A job keeps the one that it was accepted under.
pub type Generation = u32;
pub type JailId = u64;

/// Supervisor to builder. This is the whole vocabulary of the root process.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Answered with [`Answer::Built`]. Where folders are passed, their descriptors come with it, then the
    /// caller's mount namespace, and the caller's socket.
    Build(Generation, Design),
    /// Answered with [`Answer::Images`].
    ListImages(Generation),
    /// Answered with [`Answer::Stamp`].
    Stamp(Generation, Grant),
    /// Kills a jail whose init may not be listening.
    Destroy(JailId),
    /// No job needs this generation any more.
    Forget(Generation),
    /// The self-test has passed. Answered with [`Notice::Listen`].
    Ready,
    /// For systemd's watchdog, which so covers both processes.
    Alive,
}

impl Message for Order {
    const MAX_SIZE: u64 = 4000;
}

/// What one jail is to be. Its text is the client's: the builder only compares the image's name
/// with those that it has, and leaves the folders' paths to init.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub grant: Grant,
    pub image: Option<String>,
    /// The workspace first.
    pub folders: Vec<Folder>,
    pub has_bridge: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: String,
    /// Otherwise it is a copy, on the jail's tmpfs.
    pub is_passed: bool,
}

impl Design {
    pub fn plain(grant: Grant) -> Self {
        Self { grant, image: None, folders: Vec::new(), has_bridge: false }
    }

    /// Whether it can be built ahead: it holds nothing of one caller's, and nothing that may be removed.
    pub fn is_plain(&self) -> bool {
        *self == Self::plain(self.grant)
    }
}

impl Folder {
    pub fn is_workspace(&self) -> bool {
        self.path == jaild_protocol::WORKSPACE_PATH
    }
}

/// Builder to supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Built(Built),
    /// The digest of each image in the store, by its name.
    Images(BTreeMap<String, String>),
    /// The one that a jail would get if it were built now.
    Stamp(Stamp),
}

impl Message for Result<Answer, Failure> {}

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
    /// Comes with the socket that clients arrive on.
    Listen,
    Reloaded(Generation, Sources),
    Drain,
}

impl Message for Notice {}

/// The text of the config and of the administrator's profiles.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sources {
    pub config: Source,
    pub profiles: Vec<Source>,
    /// The folder of toolchain caches, once the builder has checked it; or what is wrong with it.
    pub cache_dir: Option<String>,
    pub cache_error: Option<String>,
}

/// The other direction of a channel that has only one.
#[derive(Debug, Serialize, Deserialize)]
pub enum Nothing {}

impl Message for Nothing {}

/// Supervisor to init.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToInit {
    /// Where there are files, a memfd with their bytes comes with it.
    Prepare(Setup, Vec<InputFile>),
    /// The job process has parked. Its waits for a core until now are not the job's.
    NoteParked,
    /// The same for a warm runtime that has started. Answered with [`FromInit::Noted`].
    NoteRuntime,
    /// Keep an eye on the job, which was launched at this time. Short jobs are spared this message.
    Watch(Duration),
    /// Answered with [`FromInit::Measured`], unless the job has ended.
    Measure,
    /// Report each time that the job is found waiting for input.
    WatchInput,
    Kill,
    Collect(Vec<String>),
}

impl Message for ToInit {}

/// What init sets up for one job, files aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub disk: u64,
    /// What the job is shown of the machine.
    pub cores: u64,
    pub memory: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InputFile {
    pub name: String,
    pub size: u64,
    pub folder: bool,
    pub executable: bool,
    pub program: bool,
    pub mtime: Option<f64>,
    /// The path of a copied folder.
    pub into: Option<String>,
    pub link: Option<String>,
}

/// Init to supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromInit {
    /// The bytes that the job can write, as read back.
    Prepared(u64),
    Noted,
    Measured(Demand),
    /// Nothing of the job is running, and one of its threads is reading its empty input pipe.
    WaitingForInput,
    /// Every process of the job is gone.
    Ended(Ending),
    /// Comes with a memfd that holds the files' bytes, in order.
    Collected(Collection),
    Failed(Failure),
}

impl Message for FromInit {}

/// What a job has asked of the cores since its launch.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Demand {
    /// When this was measured, on the monotonic clock.
    pub at: Duration,
    /// For how long any of its threads was running, or waiting to.
    pub runnable: Duration,
    /// How many cores it could have kept busy meanwhile, on average.
    pub threads: f64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ending {
    pub status: ExitStatus,
    /// As measured when the first process ended.
    pub demand: Demand,
    /// It was killed while it was still the daemon's own code.
    pub died_before_exec: bool,
    pub disk_full: bool,
    pub disk_written: u64,
    /// Packets and connections that found no route.
    pub network_attempts: u64,
    /// After a segmentation fault: about how large the first process's stack had become.
    pub stack_reach: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitStatus {
    Code(u8),
    Signal(u8),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Collection {
    pub entries: Vec<Collected>,
    /// Names, and why each was left.
    pub skipped: Vec<(String, String)>,
    /// Those of `skipped` that are FIFOs or sockets.
    pub special: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Collected {
    Folder(jaild_protocol::CollectedFolder),
    File(jaild_protocol::CollectedFile),
    Link(jaild_protocol::CollectedLink),
}

/// Supervisor to the parked job process.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<String>,
    /// Each is `KEY=VALUE`.
    pub env: Vec<String>,
    pub stack: u64,
    pub address_space: Option<u64>,
    /// Where there are any, the job is pinned to these.
    pub cores: Vec<usize>,
    pub handed: Handed,
}

/// The descriptor that comes with a [`Launch`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handed {
    #[default]
    Nothing,
    /// A file or a partner's output, to be stdin in place of the pipe.
    Input,
    /// What a warm runtime waits on for its program.
    LoaderSocket,
}

impl Message for Launch {}

/// The job process to the supervisor. `execve` closes this channel, so the program never has it.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromJob {
    /// Every fence is up. Comes with the seccomp listener.
    Parked,
    /// Sent just before `execve`, with the monotonic time and the rlimits as read back.
    Starting {
        at: Duration,
        stack: u64,
        address_space: Option<u64>,
    },
    /// `found` tells a missing command from one whose interpreter is missing.
    ExecFailed {
        errno: i32,
        found: bool,
    },
    Failed(Failure),
}

impl Message for FromJob {}

/// The monotonic clock, which all the daemon's processes share.
pub fn now() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

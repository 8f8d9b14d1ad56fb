//! The messages between the supervisor and a jail's two processes.

use std::collections::BTreeSet;
use std::time::Duration;

use jaild_policy::Call;
use jaild_protocol::{FileSpec, TypedInput};
use serde::{Deserialize, Serialize};

use crate::common::error::Error;

/// Supervisor to init.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToInit {
    /// Where there are files, a memfd with their bytes comes with it.
    Prepare(Setup, Vec<InputFile>),
    /// The job process has parked. Its waits for a core until now are not the job's.
    NoteParked,
    /// The same for a warm runtime or a gVisor that has started. Answered with [`FromInit::Noted`].
    NoteRuntime,
    /// Start sampling the job, which was launched at this time. Short jobs are spared this message.
    Watch(Duration),
    /// Answered with [`FromInit::Measured`], unless the job has ended.
    Measure,
    /// Report each time that the job is found waiting for input.
    WatchInput,
    /// Comes with the input's file, and the end of the job's input pipe to write it to.
    /// The number is the job's `cpus`.
    TypeInput(TypedInput, f64),
    /// Answered with [`FromInit::Terminal`].
    OpenTerminal,
    /// All the input is in the terminal. Each further read is to get Ctrl-D.
    EndInput,
    /// Answered with [`FromInit::Reader`], unless the job has ended.
    FindReader,
    /// Whether the job is without a slot. Meanwhile it is not sampled.
    Rest(bool),
    /// Files for the running job, and a memfd with their bytes. Answered with [`FromInit::Updated`],
    /// unless the job has ended.
    Update(Vec<InputFile>),
    /// Answers [`FromInit::Call`]: the call fails with EPERM.
    Refuse,
    Kill,
    Collect(Vec<String>),
}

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

impl From<FileSpec> for InputFile {
    fn from(file: FileSpec) -> Self {
        let FileSpec { name, size, folder, executable, program, mtime, into, link, .. } = file;
        Self { name, size, folder, executable, program, mtime, into, link }
    }
}

/// Init to supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromInit {
    Prepared {
        /// The bytes that the job can write, as read back.
        disk: u64,
        /// The canary calls that init's own filter refuses.
        refused_calls: Vec<String>,
    },
    Noted,
    /// Comes with the terminal's master and its slave.
    Terminal,
    /// The job's filter has refused this call. No other is reported until it has been answered.
    Call(Call),
    Measured(Demand),
    /// Nothing of the job is running, and one of its threads is reading its empty input pipe.
    WaitingForInput,
    /// Whether a thread waits for the terminal, and the CPU time that it took to find out.
    Reader {
        is_found: bool,
        cost: Duration,
    },
    /// With the bytes that the jail's tmpfs has gained since the job's first files.
    Updated {
        done: Result<(), Error>,
        used: u64,
    },
    /// Why gVisor can't take the job to its end. [`FromInit::Ended`] follows.
    GvisorFailed(Error),
    /// Every process of the job is gone.
    Ended(JobEnd),
    /// Comes with a memfd that holds the files' bytes, in order.
    Collected(Collection),
    Failed(Error),
}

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
pub struct JobEnd {
    pub status: ExitStatus,
    /// As measured when the first process ended.
    pub demand: Demand,
    /// It was killed while it was still the daemon's own code. On gVisor: that ended before the job did.
    pub died_before_exec: bool,
    pub disk_full: bool,
    pub disk_written: u64,
    pub workspace_overflow: Option<WorkspaceOverflow>,
    /// Packets and connections that found no route.
    pub network_attempts: u64,
    /// gVisor has refused the job a process or a thread.
    pub is_out_of_guest_pids: bool,
    /// After a segmentation fault: about how large the first process's stack had become.
    pub stack_reach: u64,
}

/// Why init ended a job that has a live workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkspaceOverflow {
    /// The job added more than this many bytes.
    Limit(u64),
    /// The file system is about to fill up, although the job is within its limit.
    HostDisk,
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
    pub fd: LaunchFd,
    /// The limit on processes and threads, where no cgroup can count them: on gVisor.
    pub pids: Option<u64>,
}

/// Supervisor to the parked job process of a jail with gVisor, which starts that and no program.
/// A process inside gVisor then takes the channel over, parks, and waits for the [`Launch`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Boot {
    /// What the job is shown of the machine.
    pub cores: u64,
    pub memory: u64,
    /// Where there are any, gVisor is pinned to these.
    pub pinned: Vec<usize>,
    /// A terminal's slave comes with it.
    pub has_terminal: bool,
    /// gVisor then reports the job's waits too.
    pub has_typed_input: bool,
}

/// The descriptor that comes with a [`Launch`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchFd {
    #[default]
    Nothing,
    /// A file or a partner's output, to be stdin in place of the pipe.
    Input,
    /// A terminal's slave, to be all three streams.
    Terminal,
    /// What a warm runtime waits on for its program.
    LoaderSocket,
    /// The same, and then the library that saves or restores it, and its snapshot.
    Snapshot,
}

/// Where that library and the snapshot are kept across `execve`. `snapshot/lib.rs` has these too.
pub const LIBRARY_FD: i32 = 62;
pub const SNAPSHOT_FD: i32 = 63;

/// The job process to the supervisor. `execve` closes this channel, so the program never has it.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromJob {
    /// Every fence is up, and init has the seccomp listener.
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
    Failed(Error),
}

/// gVisor has ended before its job did.
pub fn gvisor_failed(why: &str) -> Error {
    Error::new("finish the job on gVisor", why)
        .hint("Run the job again. If only this one fails, it may be attacking gVisor")
}

/// The monotonic clock, which all the daemon's processes share.
pub fn now() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

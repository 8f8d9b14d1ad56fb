//! The jaild socket protocol, version 1. `docs/protocol.md` describes the wire format.

#![forbid(unsafe_code)]

#[cfg(feature = "client")]
pub mod client;
pub mod cures;
pub mod explain;
mod folders;
pub mod frame;
pub mod image;
mod job;
mod json;
mod limits;
pub mod name;
mod outcome;
mod refusal;
mod status;
pub mod systemd;
pub mod text;
pub mod units;

pub use folders::{CollectedLink, Copied, FolderSource, MountSpec, Unmappable};
pub use job::{Boundary, Update, WindowSize};
pub use job::{FileSpec, Idle, InputEnd, Job, Network, OutputPolicy, TypedInput, TypedUnit};
pub use limits::{Limit, LimitSet, Limits, RelativeLimits, WrittenLimits};
pub use outcome::{CollectedFile, CollectedFolder, Denial, NotStarted, Outcome, Stream, Verdict};
pub use refusal::{Refusal, RefusalCode, RefusalKind};
pub use status::{CapabilityInfo, Host, LanguageFile, Latency, Load, ProfileInfo, Status, Totals};

/// The value of `v` in a job.
pub const VERSION: u32 = 1;

/// Where the daemon listens unless told otherwise.
pub const DEFAULT_SOCKET: &str = "/run/jaild/jaild.sock";

/// The config that the daemon reads, where it exists.
pub const DEFAULT_CONFIG: &str = "/etc/jaild/jaild.toml";

/// The cgroup to which a daemon moves a container's processes, below the container's own.
pub const CONTAINER_LEAF: &str = "/container-processes";

/// Where the daemon looks for gVisor unless told otherwise.
pub const DEFAULT_RUNSC: &str = "/usr/bin/runsc";

/// The exit status for whatever is not the job's fault.
pub const EXIT_REFUSED: u8 = 71;

/// The job's `PATH`, unless its `env` sets another.
pub const JOB_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Where a job sees its workspace.
pub const WORKSPACE_PATH: &str = "/workspace";
/// Where a job sees the toolchain caches. No profile can list a path in `/run`, so none collides.
pub const CACHES_PATH: &str = "/run/caches";
/// Where a jail with gVisor has the programs that start it. No caller's folder may cover them.
pub const GVISOR_PATH: &str = "/run/gvisor";

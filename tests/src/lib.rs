//! The harness of the black-box tests. It knows jaild only by its binaries and its wire format.
//!
//! ```text
//! sh("echo hi").options("--memory 32M").run().ok().prints("hi\n");
//! ```
//!
//! Whatever goes wrong here panics, with all that the processes printed.

mod background;
mod balancer;
mod built;
mod busy_host;
mod daemon;
mod folder;
mod gateway;
mod http;
mod job;
mod keys;
mod probe;
mod process;
mod run;
mod time;
mod wire;

pub use background::{Background, execute, under};
pub use balancer::{Balancer, spare_address};
pub use built::{PROGRAMS, binary, program_path};
pub use busy_host::BusyHost;
pub use daemon::Daemon;
pub use folder::Folder;
pub use gateway::Gateway;
pub use http::{Http, Response};
pub use job::{Job, Running, command, held, program, python, sh, transcript};
pub use keys::Keys;
pub use probe::Probe;
pub use process::Process;
pub use run::Run;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use time::{eventually, patience, scaled_ms, time_scale, wait_for};
pub use wire::{Client, frame, job_frame};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

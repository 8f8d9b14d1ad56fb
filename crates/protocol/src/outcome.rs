//! What comes back: a result with its verdict.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Boundary, Copied, EXIT_REFUSED, Limits};

/// What ended a job.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Ok,
    Exit,
    Signal,
    WallTime,
    CpuTime,
    Memory,
    Pids,
    Disk,
    Output,
    Input,
    Denied,
    Compile,
    Cancelled,
}

impl Verdict {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Exit => "exit",
            Self::Signal => "signal",
            Self::WallTime => "wall_time",
            Self::CpuTime => "cpu_time",
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Disk => "disk",
            Self::Output => "output",
            Self::Input => "input",
            Self::Denied => "denied",
            Self::Compile => "compile",
            Self::Cancelled => "cancelled",
        }
    }
}

/// The result of a job: the payload of an `R` frame.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub verdict: Verdict,
    /// The verdict in plain words.
    pub message: String,
    pub exit_code: Option<u8>,
    /// The name of the signal that ended the first process.
    pub signal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal_number: Option<u8>,
    /// The real time from its start to its end, `starved_ms` included.
    pub wall_ms: f64,
    /// How long it was ready to run while other work had the cores. That does not count against
    /// its wall limit. In a pair, the other job's counts too.
    #[serde(default)]
    pub starved_ms: f64,
    pub cpu_ms: f64,
    pub queue_ms: f64,
    /// Includes page cache, and decides nothing.
    pub memory_peak: u64,
    pub limits: Limits,
    /// The one that it ran behind.
    #[serde(default)]
    pub boundary: Boundary,
    /// Limits that the job ran into, each by the name of its verdict.
    pub limits_hit: Vec<Verdict>,
    pub denied: Vec<Denial>,
    pub stdout: Stream,
    pub stderr: Stream,
    /// Names that were to be collected, and were not.
    #[serde(default)]
    pub not_collected: Vec<String>,
    /// Why, for each of `not_collected`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub not_collected_reasons: BTreeMap<String, String>,
    /// Those of `not_collected` that are FIFOs or sockets, so that no data is lost with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub special_files: Vec<String>,
    /// With the verdict `exit`: `message` names a likely cause, which the status does not tell.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub diagnosed: bool,
    /// Set where the command itself never started. The job can't imitate it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_started: Option<NotStarted>,
    /// The job's runtime had started before the job came.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub warm: bool,
    /// That runtime was a copy of a saved one, which had made the job's first imports.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forked: bool,
    /// Set by a client that had to send copies of the job's folders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied: Option<Copied>,
    /// In a pair, whether this job ended before the other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_first: Option<bool>,
    /// The compiler's result, in a source run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compile: Option<Box<Outcome>>,
}

impl Outcome {
    /// The exit status that `jailctl run` gives for this result.
    pub fn exit_status(&self) -> u8 {
        match (self.verdict, self.exit_code, self.signal_number) {
            (Verdict::WallTime | Verdict::CpuTime, ..) => 124,
            (Verdict::Compile, ..) => 1,
            (Verdict::Memory | Verdict::Output | Verdict::Input, ..) => 137,
            (Verdict::Denied | Verdict::Cancelled, ..) => 137,
            (_, Some(EXIT_REFUSED), _) | (_, None, None) => 1,
            (_, Some(code), _) => code,
            (_, None, Some(signal)) => signal.saturating_add(128),
        }
    }
}

/// Why `execve` failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotStarted {
    /// Exit code 127.
    NotFound,
    /// Exit code 126.
    NotExecutable,
}

/// One of a job's two output streams.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// What was kept. The daemon leaves it out, and a client may fill it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// All that the job wrote, kept or not.
    pub bytes: u64,
    pub truncated: bool,
}

/// A syscall that the jail refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub syscall: String,
    /// What would have allowed it. None for a call that nothing allows.
    pub capability: Option<String>,
    /// Approximate: a signal can interrupt a refusal before it is counted.
    pub count: u64,
}

/// The payload of an `N` frame.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CollectedFile {
    pub name: String,
    pub size: u64,
    pub executable: bool,
    /// Seconds since 1970.
    #[serde(default)]
    pub mtime: Option<f64>,
}

/// The payload of a `D` frame.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectedFolder {
    pub name: String,
}

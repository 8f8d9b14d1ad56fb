//! What comes back in place of a verdict.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

/// Whose fault a refusal is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    /// The caller's: the same job will be refused again.
    Request,
    /// The host's.
    Host,
    /// Nobody's: nothing ran, and the same job may be sent again.
    Busy,
}

/// A stable word for the cause of a refusal. Each belongs to one [kind](Self::kind).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RefusalCode {
    /// A value breaks a rule, or asks for what the host does not offer.
    Invalid,
    /// The frames or the JSON can't be read.
    Malformed,
    /// The job brings more bytes than the host takes.
    TooLarge,
    /// The job's files did not arrive in time.
    TooSlow,
    /// A passed folder can only be copied.
    Unmappable,
    /// The other job of a pair never came.
    NoPartner,
    MissingKey,
    UnknownKey,
    ForeignHost,
    ForeignOrigin,
    NotFound,
    WrongMethod,
    UpgradeRequired,

    /// The host has no room for the job now.
    Busy,
    QueueFull,
    /// The daemon holds as many files and unread results as it may.
    SpoolFull,
    TooManyConnections,
    /// The host is stopping, and its successor may take the job.
    Restarting,
    /// The other job of the pair was refused, cancelled or lost.
    PartnerLost,
    RateLimited,
    TooManySockets,

    /// A step of the host's own failed.
    HostFault,
    /// Nothing takes a connection.
    Unreachable,
    /// The connection closed or fell silent before the answer.
    ConnectionLost,
    /// The job waited too long for a core to be timed fairly.
    Starved,
    /// The host ran short of memory or processes while the job was within its limits.
    OutOfResources,
    /// The job's memory limit is more than the host has, or too low to start a process.
    MemoryLimit,
    ToolchainMissing,
    /// The toolchain fails on a correct program, or its definition is faulty.
    ToolchainBroken,

    /// One host of a fleet refused a job that another might take.
    HostRefused,
    /// The URL leads to no gateway, or to one whose certificate is not trusted.
    BadServer,
}

impl RefusalCode {
    pub fn kind(self) -> RefusalKind {
        use RefusalCode::*;
        match self {
            Invalid | Malformed | TooLarge | TooSlow | Unmappable | NoPartner | MissingKey
            | UnknownKey | ForeignHost | ForeignOrigin | NotFound | WrongMethod
            | UpgradeRequired => RefusalKind::Request,
            Busy | QueueFull | SpoolFull | TooManyConnections | Restarting | PartnerLost
            | RateLimited | TooManySockets => RefusalKind::Busy,
            HostFault | Unreachable | ConnectionLost | Starved | OutOfResources | MemoryLimit
            | ToolchainMissing | ToolchainBroken | HostRefused | BadServer => RefusalKind::Host,
        }
    }
}

impl RefusalKind {
    /// The code for a cause of this kind that has no word of its own.
    pub fn general_code(self) -> RefusalCode {
        match self {
            Self::Request => RefusalCode::Invalid,
            Self::Host => RefusalCode::HostFault,
            Self::Busy => RefusalCode::Busy,
        }
    }
}

/// Why there is no verdict. In JSON it is `{"error": {"kind": ..., "code": ..., "message": ...}}`.
///
/// A code that is missing or unknown is read as its kind's [general one](RefusalKind::general_code).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(from = "Envelope<Option<String>>", into = "Envelope<RefusalCode>")]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub code: RefusalCode,
    /// The cause, then what to do.
    pub message: String,
}

impl Refusal {
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { kind: code.kind(), code, message: message.into() }
    }

    pub fn request(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Invalid, message)
    }

    pub fn host(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::HostFault, message)
    }

    pub fn busy(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Busy, message)
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<Code> {
    error: Contents<Code>,
}

#[derive(Serialize, Deserialize)]
struct Contents<Code> {
    kind: RefusalKind,
    code: Code,
    message: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    restarting: bool,
}

impl From<Envelope<Option<String>>> for Refusal {
    fn from(Envelope { error }: Envelope<Option<String>>) -> Self {
        let parse = |word: String| -> Result<_, serde::de::value::Error> {
            RefusalCode::deserialize(word.into_deserializer())
        };
        let code = (error.restarting.then_some(RefusalCode::Restarting))
            .or_else(|| parse(error.code?).ok())
            .filter(|code| code.kind() == error.kind);
        Self::new(code.unwrap_or(error.kind.general_code()), error.message)
    }
}

impl From<Refusal> for Envelope<RefusalCode> {
    fn from(Refusal { kind, code, message }: Refusal) -> Self {
        let restarting = code == RefusalCode::Restarting;
        Self { error: Contents { kind, code, message, restarting } }
    }
}

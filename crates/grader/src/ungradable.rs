//! Why a submission has no mark.

use jaild_protocol::{Refusal, RefusalCode, RefusalKind};
use serde::{Deserialize, Serialize};

pub type Result<T, E = Ungradable> = std::result::Result<T, E>;

/// Nothing that a student submits may lead here.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Ungradable {
    /// A mistake of the instructor's, which a retry would not change.
    #[error("{0}")]
    Assignment(String),
    /// A job or a file was refused, and the client's retries are used up.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The submission can't be read, through no fault of the student's.
    #[error("{0}")]
    Unreadable(String),
    #[error("the grading was interrupted before this submission: grade it again")]
    Interrupted,
}

/// What has to be mended before a submission can be graded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Assignment,
    Host,
    Unreadable,
    Interrupted,
}

impl Ungradable {
    pub fn fault(&self) -> Fault {
        match self {
            Self::Assignment(_) => Fault::Assignment,
            // A refusal that a submission caused became `invalid` earlier, so this one is the
            // assignment's.
            Self::Refused(refusal) if refusal.kind == RefusalKind::Request => Fault::Assignment,
            Self::Refused(_) => Fault::Host,
            Self::Unreadable(_) => Fault::Unreadable,
            Self::Interrupted => Fault::Interrupted,
        }
    }

    pub fn code(&self) -> Option<RefusalCode> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            _ => None,
        }
    }
}

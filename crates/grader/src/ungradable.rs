//! Why a submission has no mark.

use std::io;
use std::path::Path;

use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::{Refusal, RefusalCode, RefusalKind};
use serde::{Deserialize, Serialize};

/// Nothing that a student submits may lead here.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Ungradable {
    /// A mistake of the instructor's. Another try gives the same.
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
            // Of the jobs that a daemon refuses, only the assignment's own get this far.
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

    /// The same error, with `context` before its message.
    #[must_use]
    pub fn context(self, context: &str) -> Self {
        let message = format!("{context}: {self}");
        match self {
            Self::Assignment(_) => Self::Assignment(message),
            Self::Refused(refusal) => Self::Refused(Refusal::new(refusal.code, message)),
            Self::Unreadable(_) => Self::Unreadable(message),
            Self::Interrupted => self,
        }
    }
}

/// For `map_err`, on one of the assignment's files.
pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> Refusal {
    move |error| file_refusal(&format!("read {}", quoted_path(path)), error)
}

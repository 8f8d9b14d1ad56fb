//! What a check concludes.

use std::fmt::Display;

use jaild_protocol::Refusal;

pub type Result<T> = std::result::Result<T, CheckError>;

/// A check that passes says what it saw.
pub type Finding = Result<String>;

/// Why a check did not pass.
#[derive(Debug)]
pub enum CheckError {
    Failed(String),
    /// This host or its config gives no way to show it.
    NotChecked(String),
    /// The daemon is gone, or stays busy.
    Aborted(Refusal),
}

impl CheckError {
    pub fn into_reason(self) -> String {
        match self {
            Self::Failed(reason) | Self::NotChecked(reason) => reason,
            Self::Aborted(refusal) => refusal.message,
        }
    }
}

pub fn failed(reason: impl Display) -> CheckError {
    CheckError::Failed(reason.to_string())
}

pub fn not_checked<T>(reason: impl Display) -> Result<T> {
    Err(CheckError::NotChecked(reason.to_string()))
}

pub fn ensure(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(failed(otherwise)) }
}

/// Fails where there is any of `strays`, and names them after `what`.
pub fn ensure_none<'a>(what: &str, strays: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let strays: Vec<&str> = strays.into_iter().collect();
    ensure(strays.is_empty(), format_args!("{what}: {}", strays.join(", ")))
}

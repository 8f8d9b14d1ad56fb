//! Why a submission can't be loaded, and whose fault that is.

use std::io;
use std::path::Path;

use jaild_protocol::text::{excerpt, quoted};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The student's fault, in words for the student.
    #[error("{0}")]
    Invalid(String),
    /// The fault of the host or of the download.
    #[error("{0}")]
    Unreadable(String),
    /// Nobody's fault: only a person can tell what was handed in.
    #[error("{0}")]
    NeedsReview(String),
}

/// Who made an archive, and so is at fault if it is damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Student,
    Lms,
}

pub fn damaged(name: &str, origin: Origin, error: &io::Error) -> LoadError {
    let (name, cause) = (quoted(name), excerpt(&error.to_string(), 200));
    match origin {
        _ if error.raw_os_error().is_some() => {
            LoadError::Unreadable(format!("{name} can't be read: {cause}."))
        }
        Origin::Student if error.kind() == io::ErrorKind::Unsupported => LoadError::NeedsReview(
            format!("{name} can't be opened here: {cause}. Unpack it by hand, or submit a zip."),
        ),
        Origin::Lms => LoadError::Unreadable(format!(
            "The bulk download is damaged at {name} ({cause}). Download it again."
        )),
        Origin::Student => LoadError::Invalid(format!(
            "{name} is damaged ({cause}). Make the archive again, and check that it opens."
        )),
    }
}

/// For an archive that may be sound, but that this program can't open.
pub fn unsupported(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, why.into())
}

pub fn unreadable(path: &Path, error: &io::Error) -> LoadError {
    LoadError::Unreadable(format!("{} can't be read: {error}.", quoted(&path.to_string_lossy())))
}

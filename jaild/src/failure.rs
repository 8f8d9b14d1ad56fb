//! The daemon's one error type: the step that failed, its cause, and the cure.

use std::fmt::{self, Display};
use std::io;

use jaild_protocol::text::printable;
use jaild_protocol::{Refusal, RefusalCode};
use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Failure>;

/// A fault of the host, unless `blame` says otherwise. It crosses between processes as it is, and never becomes a verdict.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    what: String,
    pub errno: Option<i32>,
    cure: Option<String>,
    pub blame: Blame,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blame {
    Host,
    /// The host's, which can't start a process within the job's memory limit.
    MemoryLimit,
    Request,
    /// The request's, for passing these folders where they can only be copied.
    Unmappable(Vec<String>),
}

impl Failure {
    /// `step` completes "could not ...".
    pub fn new(step: impl Display, cause: impl Display) -> Self {
        Self {
            what: format!("could not {step}: {cause}"),
            errno: None,
            cure: None,
            blame: Blame::Host,
        }
    }

    /// A message that already names its cause and cure.
    pub fn explained(message: impl Display) -> Self {
        Self {
            what: message.to_string(),
            errno: None,
            cure: Some(String::new()),
            blame: Blame::Host,
        }
    }

    /// A fault of the request that only the builder or init can see.
    pub fn request(message: impl Display) -> Self {
        Self { blame: Blame::Request, ..Self::explained(message) }
    }

    pub fn memory_limit_too_low() -> Self {
        let failure = Self::new("start the job", "its memory limit is too low");
        Self { blame: Blame::MemoryLimit, ..failure.cure("Ask for more memory") }
    }

    pub fn unmappable(paths: Vec<String>, why: impl Display) -> Self {
        let shown = printable(&paths.join(", "));
        let message =
            format!("the folder for {shown} can't be used live, since {why}: send a copy");
        Self { blame: Blame::Unmappable(paths), ..Self::explained(message) }
    }

    /// Names the cure, unless a step nearer to the cause already has.
    #[must_use]
    pub fn cure(mut self, cure: impl Display) -> Self {
        self.cure.get_or_insert_with(|| cure.to_string());
        self
    }

    pub fn is(&self, errno: rustix::io::Errno) -> bool {
        self.errno == Some(errno.raw_os_error())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.cure.as_deref() {
            Some("") => f.write_str(&self.what),
            Some(cure) => write!(f, "{}. {cure}", self.what),
            None => {
                write!(f, "{}. Run `jailctl doctor` on the host to see what it lacks", self.what)
            }
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let code = match failure.blame {
            Blame::Host => RefusalCode::HostFault,
            Blame::MemoryLimit => RefusalCode::MemoryLimit,
            Blame::Request => RefusalCode::Invalid,
            Blame::Unmappable(_) => RefusalCode::Unmappable,
        };
        Self::new(code, failure.to_string())
    }
}

/// Names the step that a system call belongs to.
pub trait Step<T> {
    fn step(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Step<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Failure { errno: error.raw_os_error(), ..Failure::new(step, error) }
        })
    }
}

/// [`Failure::cure`] on a result.
pub trait Cure {
    #[must_use]
    fn cure(self, cure: impl Display) -> Self;
}

impl<T> Cure for Result<T> {
    fn cure(self, cure: impl Display) -> Self {
        self.map_err(|failure| failure.cure(cure))
    }
}

/// Fails unless the kernel reports what was just set.
pub fn confirm<T: PartialEq + fmt::Debug>(what: impl Display, wanted: T, found: T) -> Result<T> {
    if wanted == found || !crate::layer::checks_itself() {
        return Ok(wanted);
    }
    Err(Failure::new(
        format_args!("apply {what}"),
        format_args!("it reads back as {found:?}, not {wanted:?}"),
    ))
}

/// Prints why the daemon is stopping, and returns its exit status.
pub fn report(failure: Failure) -> u8 {
    eprintln!("jaild: {failure}");
    jaild_protocol::EXIT_REFUSED
}

//! The daemon's one error type: the step that failed, its cause, and a hint at the fix.

use std::fmt::{self, Display};
use std::io;

use jaild_protocol::text::printable;
use serde::{Deserialize, Serialize};

use super::{layer, log, sys};

pub type Result<T> = std::result::Result<T, Error>;

/// A fault of the host, unless `blame` says otherwise. It is sent between processes as it is, and
/// never becomes a verdict.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    what: String,
    pub errno: Option<i32>,
    hint: Option<String>,
    pub blame: Blame,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blame {
    Host,
    /// No process can start within the job's memory limit.
    MemoryLimit,
    Request,
    /// The request passed these folders, which can only be copied.
    Unmappable(Vec<String>),
}

impl Error {
    /// `step` completes "could not ...".
    pub fn new(step: impl Display, cause: impl Display) -> Self {
        Self {
            what: format!("could not {step}: {cause}"),
            errno: None,
            hint: None,
            blame: Blame::Host,
        }
    }

    /// A message that already names its cause and hint.
    pub fn explained(message: impl Display) -> Self {
        Self {
            what: message.to_string(),
            errno: None,
            hint: Some(String::new()),
            blame: Blame::Host,
        }
    }

    /// A fault of the request that only the builder or init can see.
    pub fn request(message: impl Display) -> Self {
        Self::explained(message).blame(Blame::Request)
    }

    pub fn unmappable(paths: Vec<String>, why: impl Display) -> Self {
        let shown = printable(&paths.join(", "));
        let message =
            format!("the folder for {shown} can't be used live, since {why}: send a copy");
        Self::explained(message).blame(Blame::Unmappable(paths))
    }

    /// Adds a hint, unless a step nearer to the cause already has.
    #[must_use]
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint.get_or_insert_with(|| hint.to_string());
        self
    }

    #[must_use]
    pub fn blame(self, blame: Blame) -> Self {
        Self { blame, ..self }
    }

    pub fn is(&self, errno: rustix::io::Errno) -> bool {
        self.errno == Some(errno.raw_os_error())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.hint.as_deref() {
            Some("") => f.write_str(&self.what),
            Some(hint) => write!(f, "{}. {hint}", self.what),
            None => {
                write!(f, "{}. Run `jailctl doctor` on the host to see what it lacks", self.what)
            }
        }
    }
}

/// Names the step that a system call belongs to.
pub trait Context<T> {
    fn context(self, step: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn context(self, step: impl Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { errno: error.raw_os_error(), ..Error::new(step, error) }
        })
    }
}

/// [`Error::hint`] on a result.
pub trait Hint {
    #[must_use]
    fn hint(self, hint: impl Display) -> Self;
}

impl<T> Hint for Result<T> {
    fn hint(self, hint: impl Display) -> Self {
        self.map_err(|error| error.hint(hint))
    }
}

/// Fails unless the kernel reports what was just set.
pub fn confirm<T: PartialEq + fmt::Debug>(what: impl Display, wanted: T, found: T) -> Result<T> {
    if wanted == found || !layer::checks_itself() {
        return Ok(wanted);
    }
    Err(Error::new(
        format_args!("apply {what}"),
        format_args!("it reads back as {found:?}, not {wanted:?}"),
    ))
}

/// Prints why the daemon is stopping, and returns its exit status.
pub fn report(error: Error) -> u8 {
    log::write_line(format_args!("jaild: {error}"));
    jaild_protocol::EXIT_REFUSED
}

/// Ends the process at a panic. Unwinding could leave a daemon that runs on without one of its tasks.
pub fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| sys::exit(report(Error::explained(panic)))));
}

//! A blocking client. It needs no thread and no runtime.
//!
//! The cargo feature `remote` adds `Server`, which reaches daemons through a gateway.
//!
//! ```no_run
//! use jaild_protocol::Job;
//! use jaild_protocol::client::{Engine, Input, Request};
//!
//! let engine = Engine::select(None)?;
//! let mut request = Request::new(Job::new(["python3", "main.py"]));
//! request.files.add_bytes("main.py", b"print(input())".as_slice())?;
//! request.input = Input::Bytes(b"hello\n");
//! let run = engine.connect()?.capture(&request)?;
//! assert_eq!(run.stdout, b"hello\n");
//! # Ok::<(), jaild_protocol::Refusal>(())
//! ```

mod cancel;
mod connection;
mod connector;
mod copy;
mod dial;
mod engine;
mod exchange;
mod files;
mod groups;
mod host;
mod input;
mod output;
mod pool;
mod private;
mod remote;
mod reply;
mod request;
mod retry;
mod route;
#[cfg(feature = "remote")]
mod server;
mod shared;
mod sink;
mod updates;
mod upload;
mod window;
mod wire;

use std::io;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use cancel::Cancel;
pub use connection::Connection;
pub use copy::MAX_COPY;
pub use engine::Engine;
pub use exchange::cancelled;
pub use files::{Area, Files, Skipped};
pub use groups::local_groups;
pub use host::{Concurrency, Host};
pub use input::Input;
pub use output::{Draft, MAX_LINKS, Output, read_trusted_link};
pub use pool::Pool;
pub use remote::{Purpose, Remote, RemoteStreams};
pub use reply::ReplyLimit;
pub use request::Request;
#[cfg(feature = "remote")]
pub use server::Server;
pub use sink::{Captured, CapturedFile, Channel, Sink};
pub use updates::Updates;
pub use upload::UploadLimit;
pub use window::Window;

use crate::Refusal;
use crate::text::printable;

/// Lets this process have as many open files as its hard limit allows, and gives that number.
/// None is no limit.
pub fn allow_most_open_files() -> rustix::io::Result<Option<u64>> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).map(|()| most)
}

/// A path in quotes, with control characters escaped.
pub fn quoted_path(path: &Path) -> String {
    format!("'{}'", printable(&path.to_string_lossy()))
}

/// The refusal for a failed `action` on one of the caller's own files, such as "read 'a.txt'".
pub fn file_refusal(action: &str, error: impl Into<io::Error>) -> Refusal {
    use io::ErrorKind::*;
    let error = error.into();
    let (refusal, hint): (fn(String) -> Refusal, _) = match error.kind() {
        NotFound | NotADirectory | IsADirectory | AlreadyExists => {
            (Refusal::request, "check the path")
        }
        PermissionDenied | ReadOnlyFilesystem => (Refusal::request, "check its permissions"),
        StorageFull | QuotaExceeded | FileTooLarge => (Refusal::host, "make room for it"),
        _ => (Refusal::host, "check the file and its device"),
    };
    refusal(format!("can't {action}: {error}: {hint}"))
}

//! Where a connection gets its next socket.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Weak};

use super::dial::dial;
use super::private::PrivateDaemon;
use super::remote::{Purpose, Remote};
use crate::{Refusal, RefusalCode};

#[derive(Debug, Clone)]
pub(super) enum Connector {
    Socket(Arc<Path>),
    /// Weak, since dropping the engine must stop the daemon.
    Private(Weak<PrivateDaemon>),
    Remote(Arc<dyn Remote>),
}

impl Connector {
    /// Tries once.
    pub fn connect(&self) -> Result<UnixStream, Refusal> {
        match self {
            Self::Socket(path) => dial(path),
            Self::Private(daemon) => {
                daemon.upgrade().ok_or_else(|| lost("it was stopped"))?.connect().map_err(lost)
            }
            Self::Remote(remote) => Ok(remote.open(Purpose::Job, None)?.stream),
        }
    }

    pub fn remote(&self) -> Option<&Arc<dyn Remote>> {
        if let Self::Remote(remote) = self { Some(remote) } else { None }
    }
}

fn lost(why: impl std::fmt::Display) -> Refusal {
    let message = format!("lost the private jaild: {why}: run the job again");
    Refusal::new(RefusalCode::Unreachable, message)
}

//! Where a connection gets its next wire.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Weak};

use super::Remote;
use super::dial::dial;
use super::private::Private;
use crate::{Refusal, RefusalCode};

#[derive(Debug, Clone)]
pub(super) enum Connector {
    Local(Local),
    Remote(Arc<dyn Remote>),
}

#[derive(Debug, Clone)]
pub(super) enum Local {
    Socket(Arc<Path>),
    /// Weak, since dropping the engine must end it.
    Private(Weak<Private>),
}

impl Local {
    pub fn connect(&self) -> Result<OwnedFd, Refusal> {
        match self {
            Self::Socket(path) => dial(path),
            Self::Private(private) => {
                let private = private.upgrade().ok_or_else(|| lost("it was stopped"))?;
                private.connect().map(OwnedFd::from).map_err(lost)
            }
        }
    }
}

fn lost(why: impl std::fmt::Display) -> Refusal {
    let message = format!("lost the private jaild: {why}: run the job again");
    Refusal::new(RefusalCode::Unreachable, message)
}

//! Daemons on other hosts, and how to get past a balancer to a chosen one.

use std::fmt::Debug;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::Cancel;
use crate::Refusal;

/// The most connections, and the longest time, spent on reaching a chosen host.
const MAX_ATTEMPTS: usize = 64;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(15);

/// A way to one of several daemons that are alike. Each connection may reach a different one.
pub trait Remote: Debug + Send + Sync {
    /// Its URL, for a message.
    fn name(&self) -> &str;

    /// Tries once. A triggered `cancel` must end the wait with a refusal.
    fn open(&self, purpose: Purpose, cancel: Option<&Cancel>) -> Result<RemoteStreams, Refusal>;

    /// The ids of its hosts, as far as they are known.
    fn hosts(&self) -> Vec<String>;

    /// The slots of all its daemons, as far as they are known.
    fn slots(&self) -> usize;

    /// How long a job is sent again while the answer is `busy`.
    fn retry_for(&self) -> Duration;

    /// Whether it has been down for longer than `retry_for`, so that no job is sent again.
    fn is_given_up(&self) -> bool;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A status request, which needs no slot.
    Status,
    Job,
    Pair,
}

/// A connection to one host of a [`Remote`].
#[derive(Debug)]
pub struct RemoteStreams {
    /// The host's id.
    pub host: String,
    /// Carries the socket protocol's frames.
    pub stream: UnixStream,
    /// The other side, for [`Purpose::Pair`].
    pub second: Option<UnixStream>,
}

/// Opens connections until one reaches a host that `is_wanted`. Past the limits, any will do.
///
/// The others stay open meanwhile, since a balancer picks the host with the fewest connections.
pub(super) fn open_wanted(
    remote: &dyn Remote,
    purpose: Purpose,
    cancel: Option<&Cancel>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<RemoteStreams, Refusal> {
    let (began, mut unwanted) = (Instant::now(), Vec::new());
    loop {
        let opened = remote.open(purpose, cancel)?;
        let is_last = unwanted.len() == MAX_ATTEMPTS || began.elapsed() > SEARCH_TIMEOUT;
        if is_wanted(&opened.host) || is_last {
            return Ok(opened);
        }
        unwanted.push(opened);
    }
}

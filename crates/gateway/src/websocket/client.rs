//! Who is on a socket, and what its jobs may be.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use jaild_protocol::{Job, Refusal, RefusalCode};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::access::Caller;
use crate::daemon::DaemonInfo;
use crate::error::ApiError;
use crate::quota::{Quota, Reservation};
use crate::state::{Gateway, Shared};

/// What the WebSockets of all keys share.
#[derive(Default)]
pub struct SocketQuotas {
    open_sides: Quota,
    frame_memory: Quota,
    /// The turns in the queue that `P` frames keep because their output is not read.
    pub stalled_turns: Quota,
}

pub struct Client {
    pub gateway: Shared,
    pub caller: Caller,
    pub quotas: Arc<SocketQuotas>,
    /// As of the handshake. It names the host's paths, which the caller is not shown.
    pub info: Arc<DaemonInfo>,
    /// The socket carries two sides.
    pub is_pair: bool,
    /// The second job of a pair was charged to the key's rate along with the first.
    pub is_prepaid: AtomicBool,
    /// How many sides are answering a request.
    pub busy_sides: watch::Sender<u8>,
}

/// Keeps a socket from counting as idle.
pub struct Busy<'a>(&'a watch::Sender<u8>);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|sides| *sides -= 1);
    }
}

impl Client {
    /// Each side may hold a connection to the daemon. Several keys share twice `--max-sockets`,
    /// which by default is the daemon's `connections`.
    pub fn reserve_sides(&self) -> Result<Reservation, ApiError> {
        let most = self.gateway.options.max_sockets;
        let sides = self.quotas.open_sides.reservation(&self.caller);
        if sides.resize_up_to(1 + u64::from(self.is_pair), most) {
            return Ok(sides);
        }
        let message = format!(
            "this key has its share of WebSockets open, {most} at most: close some, or raise \
             --max-sockets"
        );
        Err(ApiError::new(RefusalCode::TooManySockets, message))
    }

    pub fn frame_memory(&self) -> Reservation {
        self.quotas.frame_memory.reservation(&self.caller)
    }

    pub fn busy(&self) -> Busy<'_> {
        self.busy_sides.send_modify(|sides| *sides += 1);
        Busy(&self.busy_sides)
    }

    /// Ends once no side has had a request for `--socket-idle`.
    pub async fn idle_timeout(&self) {
        let mut busy_sides = self.busy_sides.subscribe();
        loop {
            let is_idle = *busy_sides.borrow_and_update() == 0;
            tokio::select! {
                () = sleep(self.gateway.options.socket_idle), if is_idle => return,
                _ = busy_sides.changed() => {}
            }
        }
    }

    /// Lets one more job in, and counts it against the caller's rate. `is_half` is for a job
    /// that names a `pair`.
    pub fn admit(&self, is_half: bool) -> Result<(), Refusal> {
        self.gateway.takes_work()?;
        let charge = |runs| self.gateway.access.charge(&self.caller, runs);
        if !(self.is_pair && is_half) {
            charge(1)?;
        } else if !self.is_prepaid.swap(false, Relaxed) {
            // Charged one by one, a first half could take the last run and wait for a partner in vain.
            charge(2)?;
            self.is_prepaid.store(true, Relaxed);
        }
        Ok(())
    }
}

/// The job as the daemon gets it. Resolving a cache's alias reads files, so this blocks.
pub fn confine(
    mut job: Job,
    gateway: &Gateway,
    caller: &Caller,
    info: &DaemonInfo,
) -> Result<Job, Refusal> {
    if job.folders().next().is_some() {
        return Err(Refusal::request(
            "the gateway offers no workspace and no mounts: send the folder as `files`, and name \
             what should come back in `collect`",
        ));
    }
    gateway.options.check_network(job.network)?;
    info.languages.resolve_cache_alias(&mut job)?;
    job.queue_key = Some(caller.name.to_string());
    job.boundary = job.boundary.max(caller.boundary);
    // The daemon sees one user, so pairs get the key's name. Hashing keeps that within the limit.
    let scoped = |pair| BASE64_STANDARD.encode(Sha256::digest(format!("{}/{pair}", caller.name)));
    job.pair = job.pair.map(scoped);
    Ok(job)
}

/// On a pair, input that one side's job left unread would hold up the other side's frames.
pub fn streamed_input_on_pair() -> Refusal {
    Refusal::request(
        "/v1/pair carries no streamed input, so no `stdin` and no P frame: use /v1/socket",
    )
}

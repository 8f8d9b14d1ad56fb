//! Who is on a socket, and what its jobs may be.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::http::header::{AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use jaild_protocol::{Job, Refusal};
use jaild_toolchain::Languages;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Shared;
use crate::access::{Caller, Denied};
use crate::blocking::blocking;
use crate::daemon::Offer;
use crate::error::ApiError;

pub struct Client {
    pub gateway: Shared,
    pub caller: Caller,
    /// See [`credentials`].
    pub credentials: HeaderMap,
    /// As of the handshake. It names the host's paths, which the caller is not shown.
    pub offer: Arc<Offer>,
    /// The socket carries two sides.
    pub is_pair: bool,
    /// The second half of a pair has been counted with the first.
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

    /// Asked anew for each request, since a socket can outlive its key.
    pub fn check_key(&self) -> Result<(), Refusal> {
        let holder = self.gateway.access.identify(&self.credentials);
        if holder.is_ok_and(|holder| holder.name == self.caller.name) {
            return Ok(());
        }
        Err(ApiError::from(Denied::UnknownKey).into())
    }

    /// Lets one more job in, and counts it against the caller's rate. `is_half` is for a job
    /// that names a `pair`.
    pub fn admit(&self, is_half: bool) -> Result<(), Refusal> {
        self.gateway.takes_work()?;
        let charge =
            |runs| self.gateway.access.charge(&self.caller, runs).map_err(ApiError::rate_limited);
        if !(self.is_pair && is_half) {
            charge(1)?;
        } else if !self.is_prepaid.swap(false, Relaxed) {
            // Counted apart, one half would take each run that comes free, and the other get none.
            charge(2)?;
            self.is_prepaid.store(true, Relaxed);
        }
        Ok(())
    }

    /// The job as the daemon gets it.
    pub async fn confine(&self, mut job: Job) -> Result<Job, Refusal> {
        if job.folders().next().is_some() {
            return Err(Refusal::request(
                "the gateway offers no workspace and no mounts: send the folder as `files`, and \
                 name what should come back in `collect`",
            ));
        }
        self.gateway.options.check_network(job.network)?;
        if job.stdin {
            self.allow_streamed_input()?;
        }
        if Languages::has_cache_alias(&job) {
            let offer = self.offer.clone();
            job = blocking(move || offer.languages.resolve_cache_alias(&mut job).map(|()| job))
                .await?;
        }
        let name = &self.caller.name;
        job.queue_key = Some(name.to_string());
        // To the daemon all callers are one user. A hash keeps the name within its limit.
        let own = |pair| BASE64_STANDARD.encode(Sha256::digest(format!("{name}/{pair}")));
        job.pair = job.pair.map(own);
        Ok(job)
    }

    /// Input that one side's job left unread would hold up the other side's frames.
    pub fn allow_streamed_input(&self) -> Result<(), Refusal> {
        if !self.is_pair {
            return Ok(());
        }
        Err(Refusal::request(
            "/v1/pair carries no streamed input, so no `stdin` and no P frame: use /v1/socket",
        ))
    }
}

/// The headers that may hold a key. Clones would keep the whole buffer of the request.
pub fn credentials(headers: &HeaderMap) -> HeaderMap {
    let names = [HeaderName::from_static("x-api-key"), AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL];
    let copy = |(name, value): (&HeaderName, &HeaderValue)| {
        Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
    };
    headers.iter().filter(|(name, _)| names.contains(name)).filter_map(copy).collect()
}

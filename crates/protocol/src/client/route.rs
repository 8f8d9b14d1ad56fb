//! Which daemon a connection's next job goes to, and the wire to it.

use std::collections::BTreeSet;

use super::cancel::Cancel;
use super::connector::Connector;
use super::remote::{Purpose, open_wanted};
use super::retry::{Retry, RetryPolicy};
use super::wire::Wire;
use crate::{Refusal, RefusalCode, RefusalKind};

/// A job that this many hosts refuse is taken to be at fault itself.
const AGREEING_HOSTS: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Route {
    /// None once a refusal or an abandoned job has closed it.
    pub wire: Option<Wire>,
    /// None if the route can't connect again.
    pub connector: Option<Connector>,
    pub is_remote: bool,
    pub pin: Option<Pin>,
    /// The id of the remote host that the last job went to.
    pub host: Option<String>,
}

/// Keeps a route on the host of its first job. A pinned route never retries: whoever pinned it does.
#[derive(Debug, Default)]
pub(super) struct Pin {
    /// The hosts that the first job should not go to.
    pub avoided: Vec<String>,
    /// The second wire for a pair. On a remote, it shares one WebSocket with the first.
    pub spare: Option<Wire>,
    /// Whether to turn a `request` refusal into a `host` one where the job may not be at fault.
    pub blames_host: bool,
    /// [`Route::is_last_host`] for a side of a pair, which has no remote to ask.
    pub is_last_host: bool,
}

impl Route {
    pub fn new(wire: Option<Wire>, connector: Connector) -> Self {
        let is_remote = connector.remote().is_some();
        Self { wire, is_remote, connector: Some(connector), ..Self::default() }
    }

    /// Whether a failed job is sent again. A private engine is never restarted, so not to that.
    pub fn retries(&self) -> bool {
        matches!(self.connector, Some(Connector::Socket(_) | Connector::Remote(_)))
            && self.pin.is_none()
    }

    pub fn retry<'a>(&self, cancel: Option<&'a Cancel>) -> Retry<'a> {
        match &self.connector {
            _ if !self.retries() => Retry::local(RetryPolicy::NEVER, cancel),
            Some(Connector::Remote(remote)) => Retry::remote(remote, cancel),
            _ => Retry::local(RetryPolicy::LOCAL_JOB, cancel),
        }
    }

    /// Connects a pinned remote route now, so that its host's id is known.
    pub fn choose_host(&mut self, purpose: Purpose) -> Result<(), Refusal> {
        if self.is_remote {
            self.wire = Some(self.open(purpose, &[], None)?);
        }
        Ok(())
    }

    /// The two sides of a pair, on a pinned route's host.
    pub fn split(&mut self) -> Result<[Self; 2], Refusal> {
        let mut wires = self.take_both().map(|wire| wire.filter(Wire::is_idle));
        if self.is_remote && wires.iter().any(Option::is_none) {
            drop(wires);
            self.choose_host(Purpose::Pair)?;
            wires = self.take_both();
        }
        let is_last_host = self.is_last_host();
        Ok(wires.map(|wire| Self {
            wire,
            // A remote side that connected again would get a WebSocket of its own.
            connector: self.connector.clone().filter(|_| !self.is_remote),
            is_remote: self.is_remote,
            pin: Some(Pin { blames_host: true, is_last_host, ..Pin::default() }),
            host: self.host.clone(),
        }))
    }

    /// Takes back what [`Self::split`] gave.
    pub fn join(&mut self, [first, second]: [Self; 2]) {
        let is_whole = first.wire.is_some() && second.wire.is_some();
        if let Some(pin) = self.pin.as_mut().filter(|_| is_whole || !self.is_remote) {
            (self.wire, pin.spare) = (first.wire, second.wire);
        }
    }

    /// The wires that a pool may keep. A remote one would hold a slot of the balancer.
    pub fn into_local_wires(mut self) -> impl Iterator<Item = Wire> {
        self.take_both().into_iter().flatten().filter(move |_| !self.is_remote)
    }

    /// A pair's WebSocket carries no streamed input, so a job that has some needs another.
    pub fn leave_pair_socket(&mut self) {
        if self.is_remote && self.pin.as_ref().is_some_and(|pin| pin.spare.is_some()) {
            self.take_both();
        }
    }

    fn take_both(&mut self) -> [Option<Wire>; 2] {
        [self.wire.take(), self.pin.as_mut().and_then(|pin| pin.spare.take())]
    }

    /// The wire of the last job, or else a new one.
    pub fn take_wire(&mut self, purpose: Purpose, retry: &Retry) -> Result<Wire, Refusal> {
        // On a pinned route, using a wire that has timed out would repeat all the earlier jobs.
        match self.wire.take().filter(|wire| self.pin.is_none() || wire.is_idle()) {
            Some(wire) => Ok(wire),
            None => self.open(purpose, &retry.avoided, retry.cancel),
        }
    }

    /// Keeps `wire` for the next job. Remote jobs that are not pinned each get a new one, so that a
    /// balancer sees the real load.
    pub fn keep(&mut self, wire: Wire) {
        if !self.is_remote || (self.pin.is_some() && self.host.is_some()) {
            self.wire = Some(wire);
        }
    }

    fn open(
        &mut self,
        purpose: Purpose,
        avoided: &[String],
        cancel: Option<&Cancel>,
    ) -> Result<Wire, Refusal> {
        let lost = |message| Refusal::new(RefusalCode::ConnectionLost, message);
        let remote = match &self.connector {
            None => return Err(lost("an earlier job ended this connection: open another")),
            Some(Connector::Remote(remote)) => remote.clone(),
            Some(local) => return local.connect().map(Wire::new),
        };
        // The other side of a pair's WebSocket may hold the host's only slot.
        self.take_both();
        self.host.take_if(|_| self.pin.is_none());
        let purpose =
            if self.host.is_some() && purpose == Purpose::Status { Purpose::Job } else { purpose };
        let avoided = self.pin.as_ref().map_or(avoided, |pin| &pin.avoided);
        let opened = open_wanted(&*remote, purpose, cancel, |host| match &self.host {
            Some(pinned) => host == pinned,
            None => !avoided.iter().any(|avoided| avoided == host),
        });
        let opened = opened.map_err(|refusal| self.assign_blame(refusal))?;
        if self.host.as_ref().is_some_and(|pinned| *pinned != opened.host) {
            return Err(lost("lost the host of the earlier jobs: run them again"));
        }
        // A status request skips the balancer's queue, so no job may follow it on that wire.
        self.host = Some(opened.host).filter(|_| purpose != Purpose::Status);
        if let Some(pin) = &mut self.pin {
            pin.spare = opened.second.map(Wire::new);
        }
        Ok(Wire::new(opened.stream))
    }

    /// Whether the remote's other hosts have refused this piece of work already.
    fn is_last_host(&self) -> bool {
        let (Some(pin), Some(host)) = (&self.pin, &self.host) else { return false };
        let Some(Connector::Remote(remote)) = &self.connector else { return pin.is_last_host };
        let tried: BTreeSet<_> = pin.avoided.iter().chain([host]).collect();
        tried.len() >= AGREEING_HOSTS || remote.hosts().iter().all(|id| tried.contains(id))
    }

    /// Applies [`Pin::blames_host`] to a refusal from the daemon or the gateway.
    pub fn assign_blame(&self, refusal: Refusal) -> Refusal {
        let may_blame = self.pin.as_ref().is_some_and(|pin| pin.blames_host);
        let code = match refusal.code {
            _ if !may_blame || refusal.kind != RefusalKind::Request => return refusal,
            // A slow machine or network causes these.
            RefusalCode::TooSlow | RefusalCode::NoPartner => RefusalCode::HostFault,
            _ if self.is_remote && !self.is_last_host() => RefusalCode::HostRefused,
            _ => return refusal,
        };
        Refusal::new(code, refusal.message)
    }
}

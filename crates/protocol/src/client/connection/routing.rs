//! Which daemon a connection's next job goes to.

use std::collections::BTreeSet;

use super::Connection;
use crate::client::connector::Connector;
use crate::client::remote::{Purpose, open_wanted};
use crate::client::retry::Retry;
use crate::client::wire::Wire;
use crate::client::{Cancel, Width};
use crate::{Refusal, RefusalCode, RefusalKind};

/// What this many hosts refuse is taken to be refused by all.
const AGREEING_HOSTS: usize = 3;

/// Holds a connection to the host of its first job. Its holder makes the next try, and not it.
#[derive(Debug, Default)]
pub(in crate::client) struct Pin {
    /// The hosts that the first job should not go to.
    pub avoided: Vec<String>,
    /// The second wire for a pair. On a remote, it shares one WebSocket with the first.
    pub spare: Option<Wire>,
    /// Whether a `request` refusal that may not be the job's fault becomes the host's.
    pub blames_host: bool,
    /// For a side of a pair, which has no remote to ask: [`Connection::is_last_host`].
    pub is_last_host: bool,
}

impl Connection {
    /// Does `work` with all its jobs on one host. Where a remote host is busy or fails, all of
    /// `work` is done again, so it must stream nothing.
    pub fn on_one_host<T>(
        &mut self,
        cancel: Option<&Cancel>,
        mut work: impl FnMut(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (Some(Connector::Remote(remote)), None) = (&self.connector, &self.pin) else {
            return work(self);
        };
        let mut retry = Retry::remote(remote, cancel);
        loop {
            self.host = None;
            self.pin = Some(Pin { avoided: retry.avoided.clone(), ..Pin::default() });
            let done = work(self);
            (self.pin, self.wire) = (None, None);
            match done {
                Err(refusal) => retry.wait(refusal, self.host.as_deref())?,
                done => return done,
            }
        }
    }

    /// Has a pinned connection to a fleet reach its host now, so that its id is known.
    pub(in crate::client) fn choose_host(&mut self, width: Width) -> Result<(), Refusal> {
        if self.is_remote {
            let purpose = if width == Width::Pair { Purpose::Pair } else { Purpose::Job };
            self.wire = Some(self.open(purpose, &[], None)?);
        }
        Ok(())
    }

    /// The two sides of a pair, on a pinned connection's host.
    pub(in crate::client) fn split(&mut self) -> Result<[Self; 2], Refusal> {
        let mut wires = self.take_both().map(|wire| wire.filter(Wire::is_quiet));
        if self.is_remote && wires.iter().any(Option::is_none) {
            drop(wires);
            self.choose_host(Width::Pair)?;
            wires = self.take_both();
        }
        let is_last_host = self.is_last_host();
        Ok(wires.map(|wire| Self {
            // A remote side that connected again would get a WebSocket of its own.
            connector: self.connector.clone().filter(|_| !self.is_remote),
            pin: Some(Pin { blames_host: true, is_last_host, ..Pin::default() }),
            is_remote: self.is_remote,
            host: self.host.clone(),
            ..Self::new(wire, None)
        }))
    }

    /// Takes back what [`Self::split`] gave.
    pub(in crate::client) fn join(&mut self, [first, second]: [Self; 2]) {
        self.has_result |= first.has_result;
        let is_whole = first.wire.is_some() && second.wire.is_some();
        if let Some(pin) = self.pin.as_mut().filter(|_| is_whole || !self.is_remote) {
            (self.wire, pin.spare) = (first.wire, second.wire);
        }
    }

    /// Those that a pool may keep. A remote one would hold a slot of the balancer.
    pub(in crate::client) fn into_local_wires(mut self) -> impl Iterator<Item = Wire> {
        let is_local = !self.is_remote;
        self.take_both().into_iter().flatten().filter(move |_| is_local)
    }

    /// A pair's WebSocket carries no streamed input, so a job that has some needs another.
    pub(super) fn leave_pair_socket(&mut self) {
        if self.is_remote && self.pin.as_ref().is_some_and(|pin| pin.spare.is_some()) {
            self.take_both();
        }
    }

    fn take_both(&mut self) -> [Option<Wire>; 2] {
        [self.wire.take(), self.pin.as_mut().and_then(|pin| pin.spare.take())]
    }

    /// The wire of the last job, or else a new one.
    pub(super) fn take_wire(
        &mut self,
        purpose: Purpose,
        retry: &Retry,
        cancel: Option<&Cancel>,
    ) -> Result<Wire, Refusal> {
        // One that was closed as idle would cost a pinned connection's holder a whole try.
        let is_usable = |wire: &Wire| self.pin.is_none() || wire.is_quiet();
        let mut wire = match self.wire.take().filter(is_usable) {
            Some(wire) => wire,
            None => self.open(purpose, &retry.avoided, cancel)?,
        };
        (wire.silence, wire.timeout) = (Default::default(), self.timeout);
        Ok(wire)
    }

    /// Unless it is pinned, each remote job gets a wire of its own, so that a balancer sees the
    /// real load.
    pub(super) fn keep(&mut self, wire: Wire) {
        if !self.is_remote || self.pinned_host().is_some() {
            self.wire = Some(wire);
        }
    }

    fn pinned_host(&self) -> Option<&str> {
        self.pin.as_ref().and(self.host.as_deref())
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
            Some(Connector::Local(local)) => return local.connect().map(Wire::new),
            Some(Connector::Remote(remote)) => remote.clone(),
        };
        // The rest of a pair's WebSocket may hold the host's only slot.
        self.take_both();
        let pinned = self.host.take().filter(|_| self.pin.is_some());
        let purpose =
            if pinned.is_some() && purpose == Purpose::Status { Purpose::Job } else { purpose };
        let avoided = self.pin.as_ref().map_or(avoided, |pin| &pin.avoided);
        let opened = open_wanted(&*remote, purpose, cancel, |host| match &pinned {
            Some(pinned) => host == pinned,
            None => !avoided.iter().any(|avoided| avoided == host),
        });
        self.host = pinned;
        let opening = opened.map_err(|refusal| self.blamed(refusal))?;
        if self.host.as_ref().is_some_and(|pinned| *pinned != opening.host) {
            return Err(lost("lost the host of the earlier jobs: run them again"));
        }
        // A question skips the balancer's queue, so no job may follow it on that wire.
        self.host = Some(opening.host).filter(|_| purpose != Purpose::Status);
        let mut wires = opening.streams.into_iter().map(|stream| Wire::new(stream.into()));
        let first = wires.next().ok_or_else(|| Refusal::host("a remote opened no stream"));
        if let Some(pin) = &mut self.pin {
            pin.spare = wires.next();
        }
        first
    }

    /// Whether the fleet's other hosts have refused this piece of work already.
    fn is_last_host(&self) -> bool {
        let (Some(pin), Some(host)) = (&self.pin, &self.host) else { return false };
        let Some(Connector::Remote(remote)) = &self.connector else { return pin.is_last_host };
        let tried: BTreeSet<_> = pin.avoided.iter().chain([host]).collect();
        tried.len() >= AGREEING_HOSTS || remote.hosts().iter().all(|id| tried.contains(id))
    }

    /// For a refusal that the other end gave. See [`Pin::blames_host`].
    pub(super) fn blamed(&self, refusal: Refusal) -> Refusal {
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

//! One daemon, for work whose jobs must all run on the same host.

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;
use std::thread;

use super::Connection;
use crate::{Refusal, RefusalCode};

/// How many jobs a piece of work runs at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concurrency {
    Single,
    /// It uses [`Host::pair`].
    Pair,
}

/// What [`Pool::on_one_host`](super::Pool::on_one_host) lends. It tries no job twice.
///
/// A `request` refusal from it is the job's own fault. While other remote hosts remain to be tried,
/// such a refusal becomes `host_refused`, since this host's ceiling or profile may differ.
#[derive(Debug)]
pub struct Host(pub(super) Connection);

impl Host {
    /// Tells one host of a fleet from another. Constant for a local daemon.
    pub fn id(&self) -> &str {
        self.name().unwrap_or("local")
    }

    /// The id of a remote host. None for a local daemon.
    pub fn name(&self) -> Option<&str> {
        self.0.route.host.as_deref()
    }

    /// For single jobs, any number one after another.
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.0
    }

    /// Runs two jobs as a pair. Each side gets a connection, and the name to give as its job's
    /// `pair`. `give_up` is called where one side is refused, and must cancel the other.
    pub fn pair<A: Send, B>(
        &mut self,
        one: impl FnOnce(&mut Connection, &str) -> Result<A, Refusal> + Send,
        other: impl FnOnce(&mut Connection, &str) -> Result<B, Refusal>,
        give_up: impl Fn() + Sync,
    ) -> Result<(A, B), Refusal> {
        let name = format!("{:016x}", RandomState::new().hash_one(()));
        let [mut first, mut second] = self.0.route.split()?.map(Connection::new);
        (first.boundary, second.boundary) = (self.0.boundary, self.0.boundary);
        let cause = OnceLock::new();
        // The first refusal is the cause, unless it only reports that the partner is gone.
        let fail = |refusal: &Refusal| {
            if refusal.code != RefusalCode::PartnerLost {
                cause.get_or_init(|| refusal.clone());
            }
            give_up();
        };
        let (one, other) = thread::scope(|scope| {
            let one = scope.spawn(|| one(&mut first, &name).inspect_err(fail));
            let other = other(&mut second, &name).inspect_err(fail);
            (one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), other)
        });
        self.0.has_result |= first.has_result;
        self.0.route.join([first.route, second.route]);
        cause.into_inner().map_or_else(|| Ok((one?, other?)), Err)
    }
}

//! Every check, a module for each topic.

mod capabilities;
pub mod identity;
mod leftovers;
pub mod limits;
pub mod mounts;
pub mod namespaces;
mod network;
pub mod syscalls;

use jaild_policy::Policy;
use jaild_protocol::{Host, Status};

use crate::bench::Bench;
use crate::finding::Finding;
use crate::trial::{Seen, Trial};

type Procedure<'a> = dyn Fn(&mut Bench) -> Finding + Sync + 'a;

pub struct Check<'a> {
    pub layer: String,
    pub name: String,
    pub run: Box<Procedure<'a>>,
}

impl<'a> Check<'a> {
    fn new(
        layer: &str,
        name: impl Into<String>,
        run: impl Fn(&mut Bench) -> Finding + Sync + 'a,
    ) -> Self {
        Self { layer: layer.into(), name: name.into(), run: Box::new(run) }
    }
}

/// A check that holds in any jail and needs no job of its own, so the self-test can use it too.
pub struct Reading {
    pub layer: &'static str,
    pub name: &'static str,
    pub actions: &'static [&'static str],
    /// Takes one answer for each action.
    pub judge: fn(&mut Seen, &Host) -> Finding,
}

impl From<Reading> for Check<'_> {
    fn from(reading: Reading) -> Self {
        Self::new(reading.layer, reading.name, move |bench| {
            (reading.judge)(&mut bench.run(Trial::of(reading.actions))?, &bench.status.host)
        })
    }
}

/// The limits come first, so that their waits overlap the other checks.
pub fn all<'a>(policy: &'a Policy, status: &'a Status) -> Vec<Check<'a>> {
    let topics = [
        limits::checks(),
        namespaces::checks(),
        identity::checks(),
        mounts::checks(),
        network::checks(),
        leftovers::checks(),
        capabilities::checks(&policy.table, status),
        syscalls::checks(&policy.table),
    ];
    topics.into_iter().flatten().collect()
}

/// The value of `key` in a file such as `/proc/self/status`.
fn field<'a>(text: &'a str, key: &str) -> &'a str {
    text.lines().find_map(|line| line.strip_prefix(key)).map_or("missing", str::trim)
}

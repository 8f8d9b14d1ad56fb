//! Every check, a module for each topic.

mod capabilities;
mod daemon;
mod forks;
mod gvisor;
pub mod identity;
mod leftovers;
pub mod limits;
pub mod mounts;
pub mod namespaces;
mod network;
mod ordinary;
pub mod syscalls;

use jaild_policy::Policy;
use jaild_protocol::Status;

use crate::check::Check;
use crate::runner::Scope;

/// The limits come first, so that their waits overlap the other checks.
pub fn all<'a>(policy: &'a Policy, status: &'a Status, scope: &'a Scope) -> Vec<Check<'a>> {
    let topics = [
        limits::checks(),
        namespaces::checks(),
        identity::checks(),
        mounts::checks(),
        network::checks(),
        ordinary::checks(),
        leftovers::checks(),
        forks::checks().into_iter().map(Check::of_host_kernel).collect(),
        gvisor::checks(),
        daemon::checks(),
        capabilities::checks(&policy.table, status, scope),
        syscalls::checks(&policy.table),
    ];
    let applies = |check: &Check| check.only.is_none_or(|only| only == scope.boundary);
    topics.into_iter().flatten().filter(applies).collect()
}

//! Every check, a module for each topic.

mod capabilities;
mod daemon;
mod forks;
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

/// The limits come first, so that their waits overlap the other checks.
pub fn all<'a>(policy: &'a Policy, status: &'a Status) -> Vec<Check<'a>> {
    let topics = [
        limits::checks(),
        namespaces::checks(),
        identity::checks(),
        mounts::checks(),
        network::checks(),
        ordinary::checks(),
        leftovers::checks(),
        forks::checks(),
        daemon::checks(),
        capabilities::checks(&policy.table, status),
        syscalls::checks(&policy.table),
    ];
    topics.into_iter().flatten().collect()
}

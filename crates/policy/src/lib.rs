//! What a job may see and do: the capability table, the profiles, and the seccomp filter that
//! follows from them. All of it is plain data and pure functions.

#![forbid(unsafe_code)]

mod action;
pub mod filter;
mod grant;
pub mod gvisor;
pub mod paths;
mod policy;
mod profile;
mod rule;
mod source;
mod table;
pub mod uids;
mod warm;

pub use action::{Call, SeccompAction, SyscallPolicy};
pub use grant::{CapabilitySet, Grant};
pub use policy::Policy;
pub use profile::Profile;
pub use rule::{Condition, Rule};
pub use source::{Source, SourceError};
pub use table::{Capability, Guard, Probe, Quiet, Table};
pub use warm::Warm;

//! What init and the network helper of a jail with a bridge say to each other.

use serde::{Deserialize, Serialize};

use crate::common::error::Error;

/// The jail's end of the link to the network stack.
pub const INTERFACE: &str = "tap0";

/// From init, with the jail's user and network namespaces. The helper answers `Ok` once the rules
/// have been read back and the stack runs. After that it sends only an error.
#[derive(Serialize, Deserialize)]
pub struct Connect;

pub fn stack_died() -> Error {
    Error::new("keep the job's network up", "its network stack was killed or crashed")
        .hint("Run the job again")
}

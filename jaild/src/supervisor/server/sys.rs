//! The supervisor's one `unsafe` block of its own.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Has the runtime watch a descriptor that `owner` owns.
pub fn watch<T: AsRawFd + AsFd + 'static>(owner: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: `AsFd + 'static` keeps the descriptor open for as long as `owner` lives, in the `AsyncFd`.
    // clippy.toml forbids `AsyncFd::get_mut`, through which it could be swapped.
    Ok(unsafe { AsyncFd::register_with_interest(owner, interest) }?)
}

//! Counts the bytes that the daemon holds for clients: files on their way in, and output and
//! files on their way out.

use std::cell::RefCell;
use std::collections::HashMap;

use jaild_protocol::Refusal;
use jaild_protocol::units::format_size;

#[derive(Default)]
pub struct Spool {
    /// By the caller's uid.
    held: RefCell<HashMap<u32, u64>>,
}

/// Gives its bytes back when dropped.
pub struct Lease<'a> {
    spool: &'a Spool,
    uid: u32,
    bytes: u64,
}

impl Spool {
    pub fn used(&self) -> u64 {
        self.held.borrow().values().sum()
    }

    /// A caller with several jobs leaves a quarter of what is free to it for the others.
    pub fn reserve(&self, uid: u32, bytes: u64, capacity: u64) -> Result<Lease<'_>, Refusal> {
        let own = self.held.borrow().get(&uid).copied().unwrap_or(0);
        let free = capacity.saturating_sub(self.used() - own);
        let allowance = if own == 0 { free } else { free - free / 4 };
        // A job without files always passes, unless its own caller has overdrawn.
        if own + bytes > if bytes == 0 { capacity } else { allowance } {
            return Err(Refusal::busy(format!(
                "the daemon holds as many files and unread results as it may ({} of {}): try again shortly",
                format_size(self.used()),
                format_size(capacity)
            )));
        }
        Ok(self.charge(uid, bytes))
    }

    /// For results, which exist already. They may overdraw, and then hold new jobs off.
    pub fn charge(&self, uid: u32, bytes: u64) -> Lease<'_> {
        *self.held.borrow_mut().entry(uid).or_default() += bytes;
        Lease { spool: self, uid, bytes }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut held = self.spool.held.borrow_mut();
        *held.entry(self.uid).or_default() -= self.bytes;
        held.retain(|_, bytes| *bytes > 0);
    }
}

//! Counts the bytes that the daemon holds for clients: files on their way in, and output and
//! files on their way out.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;

use jaild::common::error::{Context, Error};
use jaild_protocol::units::format_size;
use jaild_protocol::{Refusal, RefusalCode};
use rustix::fs::{MemfdFlags, memfd_create};

const SMALL_UPLOAD: u64 = 256 << 10;
/// The unread output of jobs without a slot may fill one part in this many of the spool.
const UNREAD_SHARE: u64 = 4;

/// A file in memory, for an upload.
pub fn new_file() -> Result<File, Error> {
    let file = memfd_create("upload", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
    file.map(File::from).context("make room for the job's files")
}

#[derive(Default)]
pub struct Spool {
    /// By the caller's uid.
    held: RefCell<HashMap<u32, u64>>,
    /// The part of that which is [`Unread`].
    unread: Cell<u64>,
}

/// The output of a terminal that has given up its slot, which its client has yet to read.
pub struct Unread<'a> {
    lease: Lease<'a>,
    capacity: u64,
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

    fn held_by(&self, uid: u32) -> u64 {
        self.held.borrow().get(&uid).copied().unwrap_or(0)
    }

    /// No job starts for a caller whose unread results have overdrawn the spool.
    pub fn check_overdraft(&self, uid: u32, capacity: u64) -> Result<(), Refusal> {
        self.check(uid, 0, 0, capacity)
    }

    /// Says whether `more` bytes would fit now, for a job that holds `held` already.
    fn check(&self, uid: u32, held: u64, more: u64, capacity: u64) -> Result<(), Refusal> {
        let own = self.held_by(uid);
        let share = |bytes: u64| bytes - bytes / 4;
        // What other callers have overdrawn is held against them, and not against this one.
        let free = capacity - (self.used() - own).min(share(capacity));
        let allowance = match held + more {
            0 => capacity,
            size if size <= SMALL_UPLOAD || own == held => free,
            // A caller with several large jobs leaves a quarter for small ones.
            _ => share(free),
        };
        if own + more > allowance {
            return Err(Refusal::new(
                RefusalCode::SpoolFull,
                format!(
                    "the daemon holds as many files and unread results as it may ({} of {}): try again shortly",
                    format_size(self.used()),
                    format_size(capacity)
                ),
            ));
        }
        Ok(())
    }

    /// For results, which exist already. They may overdraw, and then hold new jobs off.
    pub fn charge(&self, uid: u32, bytes: u64) -> Lease<'_> {
        *self.held.borrow_mut().entry(uid).or_default() += bytes;
        Lease { spool: self, uid, bytes }
    }

    pub fn unread(&self, uid: u32, capacity: u64) -> Unread<'_> {
        Unread { lease: self.charge(uid, 0), capacity }
    }
}

impl Unread<'_> {
    /// Takes its present size, and says whether it may grow.
    pub fn note(&mut self, bytes: u64) -> bool {
        let Lease { spool, uid, bytes: before } = self.lease;
        if bytes != before {
            spool.unread.set(spool.unread.get() - before + bytes);
            self.lease = spool.charge(uid, bytes);
        }
        spool.unread.get() < self.capacity / UNREAD_SHARE && spool.used() < self.capacity
    }
}

impl Drop for Unread<'_> {
    fn drop(&mut self) {
        self.note(0);
    }
}

impl Lease<'_> {
    /// Fails where `bytes` more would not fit now. It sets nothing aside, so a client that
    /// announces files and stalls takes no room from others.
    pub fn check(&self, bytes: u64, capacity: u64) -> Result<(), Refusal> {
        self.spool.check(self.uid, self.bytes, bytes, capacity)
    }

    pub fn grow(&mut self, bytes: u64, capacity: u64) -> Result<(), Refusal> {
        self.check(bytes, capacity)?;
        *self.spool.held.borrow_mut().entry(self.uid).or_default() += bytes;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut held = self.spool.held.borrow_mut();
        *held.entry(self.uid).or_default() -= self.bytes;
        held.retain(|_, bytes| *bytes > 0);
    }
}

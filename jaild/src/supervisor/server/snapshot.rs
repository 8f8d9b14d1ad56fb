//! The saved memory of a started runtime. `jaild/snapshot/` writes and reads it, inside jails.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use jaild::common::channel;
use jaild::common::error::{Context, Result};
use jaild::common::request::Stamp;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, memfd_create};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/snapshot.so"));

/// The two memfds that a runtime is exec'd with.
pub struct Files {
    pub library: Rc<OwnedFd>,
    /// Empty for the runtime that is to fill it.
    pub memory: OwnedFd,
}

impl Files {
    pub fn library() -> Result<Rc<OwnedFd>> {
        channel::sealed_memfd(LIBRARY).map(Rc::new).context("store the snapshot library")
    }

    pub fn new(library: Rc<OwnedFd>) -> Result<Self> {
        let memory = memfd_create("snapshot", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
        Ok(Self { library, memory: memory.context("make room for a snapshot")? })
    }

    /// From here on nothing can change the snapshot. Returns its size.
    pub fn seal(&self) -> Result<u64> {
        let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
        let sealed = fcntl_add_seals(&self.memory, seals).and_then(|()| fstat(&self.memory));
        Ok(sealed.context("seal a snapshot")?.st_size as u64)
    }
}

pub struct Snapshot {
    pub files: Files,
    pub size: u64,
    /// What the runtime's start and imports took. Each fork is charged for both.
    pub cpu: Duration,
    pub wall: Duration,
    /// The most tasks that it had at once.
    pub pids: u64,
    /// What the host was like.
    pub stamp: Stamp,
    /// How many jobs it has served.
    pub forks: Cell<u32>,
    pub is_outdated: Cell<bool>,
}

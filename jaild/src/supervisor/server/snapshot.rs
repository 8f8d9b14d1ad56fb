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
}

pub struct Snapshot {
    pub files: Files,
    pub size: u64,
    /// What the runtime's start and imports took. Each fork is charged for it.
    pub cpu: Duration,
    /// The most tasks that it had at once.
    pub pids: u64,
    /// What the host was like.
    pub stamp: Stamp,
    pub restores: Cell<u32>,
    pub is_outdated: Cell<bool>,
}

impl Snapshot {
    /// From here on nothing can change it.
    pub fn seal(files: Files, cpu: Duration, pids: u64, stamp: Stamp) -> Result<Self> {
        let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
        let sealed = fcntl_add_seals(&files.memory, seals).and_then(|()| fstat(&files.memory));
        let size = sealed.context("seal a snapshot")?.st_size as u64;
        Ok(Self {
            files,
            size,
            cpu,
            pids,
            stamp,
            restores: Cell::new(0),
            is_outdated: Cell::new(false),
        })
    }

    pub fn note_restore(&self, has_worked: bool) {
        if has_worked {
            self.restores.set(self.restores.get() + 1);
        } else {
            self.is_outdated.set(true);
        }
    }
}

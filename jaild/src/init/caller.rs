//! A thread of the job that waits in a brokered call. Errors are that call's own.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;

use jaild::common::fsutil;
use jaild::unprivileged::sys::signal_thread;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::fs::{CWD, Mode, OFlags, open};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

const PATH_MAX: usize = 4096;

/// A signal that the caller does not block, and that nobody has taken yet.
pub enum Pending {
    /// The kernel has chosen this thread for it.
    Own,
    /// Another thread may be about to take it.
    Shared,
}

pub struct Caller {
    thread: i32,
    process: Pid,
}

impl Caller {
    pub fn find(thread: u32) -> Result<Self> {
        let status = status(thread as i32)?;
        let process =
            fsutil::field(&status, "Tgid:").and_then(|id| Pid::from_raw(id.parse().ok()?));
        Ok(Self { thread: thread as i32, process: process.ok_or(Errno::SRCH)? })
    }

    pub fn descriptor(&self, number: u64) -> Result<OwnedFd> {
        if (number as i32) < 0 {
            return Err(Errno::BADF);
        }
        // Before Linux 6.9 only the first thread's descriptors can be had, which are nearly always the same.
        let thread = Pid::from_raw(self.thread).ok_or(Errno::SRCH)?;
        let process = match pidfd_open(thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)) {
            Err(Errno::INVAL) => pidfd_open(self.process, PidfdFlags::empty())?,
            other => other?,
        };
        pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty())
    }

    pub fn working_folder(&self) -> Result<OwnedFd> {
        open(format!("/proc/{}/cwd", self.thread), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
    }

    pub fn read<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        let length =
            self.read_pieces(&mut bytes, &[RemoteIoVec { base: address as usize, len: N }])?;
        if length == N { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    pub fn read_path(&self, address: u64) -> Result<Vec<u8>> {
        // In two pieces, since the page after the path's end may not be mapped.
        let (start, first) = (address as usize, PATH_MAX - address as usize % PATH_MAX);
        let pieces = [(start, first), (start.wrapping_add(first), PATH_MAX - first)];
        let mut path = vec![0; PATH_MAX];
        let length =
            self.read_pieces(&mut path, &pieces.map(|(base, len)| RemoteIoVec { base, len }))?;
        let unended = if length == PATH_MAX { Errno::NAMETOOLONG } else { Errno::FAULT };
        path.truncate(path[..length].iter().position(|byte| *byte == 0).ok_or(unended)?);
        Ok(path)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let place = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let thread = nix::unistd::Pid::from_raw(self.thread);
        let length = process_vm_writev(thread, &[IoSlice::new(bytes)], &place);
        if length == Ok(bytes.len()) { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn signal(&self, signal: i32) -> Result<()> {
        signal_thread(self.process, self.thread, signal).map_err(|_| Errno::SRCH)
    }

    pub fn pending_signal(&self) -> Option<Pending> {
        let status = status(self.thread).unwrap_or_default();
        let set = |key| {
            let set = fsutil::field(&status, key);
            set.and_then(|set| u64::from_str_radix(set, 16).ok()).unwrap_or(0)
        };
        let is_pending = |key| set(key) & !set("SigBlk:") != 0;
        match (is_pending("SigPnd:"), is_pending("ShdPnd:")) {
            (false, false) => None,
            (false, true) if fsutil::field(&status, "Threads:") != Some("1") => {
                Some(Pending::Shared)
            }
            _ => Some(Pending::Own),
        }
    }

    fn read_pieces(&self, bytes: &mut [u8], pieces: &[RemoteIoVec]) -> Result<usize> {
        let thread = nix::unistd::Pid::from_raw(self.thread);
        process_vm_readv(thread, &mut [IoSliceMut::new(bytes)], pieces)
            .map_err(|errno| Errno::from_raw_os_error(errno as i32))
    }
}

fn status(thread: i32) -> Result<String> {
    fsutil::read(CWD, &format!("/proc/{thread}/status")).map_err(|_| Errno::SRCH)
}

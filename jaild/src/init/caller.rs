//! A thread of the job that waits in a brokered call. Errors are that call's own.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;

use jaild::common::fsutil;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::fs::{CWD, Mode, OFlags, open};
use rustix::io::{Errno, Result};
use rustix::process::{
    Pid, PidfdFlags, PidfdGetfdFlags, Signal, kill_process, pidfd_getfd, pidfd_open,
};

const PATH_MAX: usize = 4096;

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
        let process = pidfd_open(self.process, PidfdFlags::empty())?;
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

    pub fn signal(&self, signal: Signal) -> Result<()> {
        kill_process(self.process, signal)
    }

    /// Whether a signal waits for it to return. One for the whole process goes to the first thread.
    pub fn is_interrupted(&self) -> bool {
        let status = status(self.thread).unwrap_or_default();
        let set = |key| {
            let set = fsutil::field(&status, key);
            set.and_then(|set| u64::from_str_radix(set, 16).ok()).unwrap_or(0)
        };
        let shared = if self.thread == self.process.as_raw_pid() { set("ShdPnd:") } else { 0 };
        (set("SigPnd:") | shared) & !set("SigBlk:") != 0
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

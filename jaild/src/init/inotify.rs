//! Adds an inotify watch for the job. A watch on a shared file would show what other jobs open, and
//! neither seccomp nor Landlock can tell which file a watch is for.
//!
//! The path is read once, and the watch goes on the very file that was then examined.

use std::io::IoSliceMut;
use std::os::fd::{AsRawFd, OwnedFd};

use jaild::common::fsutil;
use jaild::unprivileged::sys::{Notification, Response};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::inotify::{self, WatchFlags};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

const PATH_MAX: usize = 4096;
/// The events that leave no trace, and so can't be seen by looking at the file again and again.
const READS: WatchFlags =
    WatchFlags::ACCESS.union(WatchFlags::OPEN).union(WatchFlags::CLOSE_NOWRITE);
/// Every watch has this event anyway. Naming it keeps a mask from being empty.
const UNMOUNT: WatchFlags = WatchFlags::from_bits_retain(libc::IN_UNMOUNT);

/// Runs in a helper: the job's descriptor may be anything, and closing it may block.
pub fn add_watch(notice: &Notification, own_device: u64) -> Response {
    let [descriptor, path, mask, ..] = notice.call.args;
    let wanted = WatchFlags::from_bits_retain(mask as u32);
    let add = || {
        let instance = take_descriptor(notice.thread, descriptor as i32)?;
        let file = resolve(notice.thread, &read_path(notice.thread, path as usize)?, wanted)?;
        let found = fstat(&file)?;
        let hidden = match FileType::from_raw_mode(found.st_mode) {
            _ if found.st_dev == own_device => WatchFlags::empty(),
            FileType::Directory | FileType::RegularFile | FileType::Symlink => READS,
            // Any job can write to /dev/null.
            _ => WatchFlags::ALL_EVENTS,
        };
        let mut mask = wanted - hidden - WatchFlags::DONT_FOLLOW;
        mask.set(UNMOUNT, !wanted.is_empty());
        inotify::add_watch(instance, format!("/proc/self/fd/{}", file.as_raw_fd()), mask)
    };
    add().map_or_else(|errno| Response::Fail(errno.raw_os_error()), Response::Return)
}

fn take_descriptor(thread: u32, descriptor: i32) -> Result<OwnedFd> {
    let status = fsutil::read(CWD, &format!("/proc/{thread}/status")).map_err(|_| Errno::SRCH)?;
    let process = fsutil::field(&status, "Tgid:").and_then(|id| Pid::from_raw(id.parse().ok()?));
    let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())
}

fn read_path(thread: u32, address: usize) -> Result<Vec<u8>> {
    // In two pieces, since the page after the path's end may not be mapped.
    let first = PATH_MAX - address % PATH_MAX;
    let pieces = [(address, first), (address.wrapping_add(first), PATH_MAX - first)];
    let mut path = vec![0; PATH_MAX];
    let length = process_vm_readv(
        nix::unistd::Pid::from_raw(thread as i32),
        &mut [IoSliceMut::new(&mut path)],
        &pieces.map(|(base, len)| RemoteIoVec { base, len }),
    )
    .map_err(|errno| Errno::from_raw_os_error(errno as i32))?;
    let unended = if length == PATH_MAX { Errno::NAMETOOLONG } else { Errno::FAULT };
    path.truncate(path[..length].iter().position(|byte| *byte == 0).ok_or(unended)?);
    Ok(path)
}

/// Follows none of the links in `/proc`, which would lead to init's own descriptors.
fn resolve(thread: u32, path: &[u8], wanted: WatchFlags) -> Result<OwnedFd> {
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    let folder = open(format!("/proc/{thread}/cwd"), flags, Mode::empty())?;
    flags.set(OFlags::NOFOLLOW, wanted.contains(WatchFlags::DONT_FOLLOW));
    openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
}

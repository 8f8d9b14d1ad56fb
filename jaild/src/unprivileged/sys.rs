//! The `unsafe` blocks that only unprivileged processes run.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use jaild_policy::Call;
use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use crate::common::sys::{checked, install_filter};

/// Installs a job's seccomp filter on this process, and returns the listener for what it refuses.
pub fn install_filter_with_listener(filter: &[u64]) -> io::Result<OwnedFd> {
    // Once a refusal has been read, a signal no longer withdraws it.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let listener = install_filter(filter, flags)?;
    // SAFETY: with NEW_LISTENER the call returns a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

/// Tries calls that an attacker would want, and names those that a filter answers with ENOSYS.
pub fn refused_canaries() -> Vec<String> {
    let is_refused = |number: libc::c_long| {
        // SAFETY: each call fails without any effect, since -1 is no valid path, address family,
        // set of flags or request.
        let result = checked(unsafe { libc::syscall(number, -1isize, 0usize, 0usize, 0usize) });
        result.is_err_and(|error| error.raw_os_error() == Some(libc::ENOSYS))
    };
    let refused = CANARIES.into_iter().filter(|(_, number)| is_refused(*number));
    refused.map(|(name, _)| name.into()).collect()
}

pub const CANARIES: [(&str, libc::c_long); 4] = [
    ("execve", libc::SYS_execve),
    ("ptrace", libc::SYS_ptrace),
    ("socket", libc::SYS_socket),
    ("unshare", libc::SYS_unshare),
];

/// A call that waits in a seccomp listener for its answer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Notification {
    pub id: u64,
    /// The caller, in the reader's pid namespace.
    pub thread: u32,
    pub call: Call,
}

/// Blocks unless `poll` has shown a call.
pub fn receive_notification(listener: BorrowedFd) -> io::Result<Notification> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notice = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request number encodes the size of `seccomp_notif`, which is what the kernel
    // writes to `notice`.
    checked(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice)
    })?;
    let data = notice.data;
    let call = Call { arch: data.arch, number: data.nr as u32, args: data.args };
    Ok(Notification { id: notice.id, thread: notice.pid, call })
}

/// Makes a notified call return `result`. There is no function that lets one go ahead.
pub fn respond(listener: BorrowedFd, id: u64, result: rustix::io::Result<i64>) -> io::Result<()> {
    let error = result.err().map_or(0, |errno| -errno.raw_os_error());
    let answer = libc::seccomp_notif_resp { id, val: result.unwrap_or(0), error, flags: 0 };
    // SAFETY: the kernel reads one `seccomp_notif_resp`, which outlives the call.
    checked(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer)
    })
    .map(drop)
}

/// Makes a notified call return a new descriptor for `file`. Waits until its caller has taken that.
pub fn respond_with(
    listener: BorrowedFd,
    id: u64,
    file: BorrowedFd,
    cloexec: bool,
) -> io::Result<()> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: file.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: if cloexec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: the kernel reads one `seccomp_notif_addfd`, which outlives the call.
    checked(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request)
    })
    .map(drop)
}

/// Whether the call with this id still waits for its answer.
pub fn is_waiting(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: the kernel reads one u64, which outlives the call.
    unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0
    }
}

pub fn signal_thread(process: Pid, thread: i32, signal: i32) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_tgkill, process.as_raw_pid(), thread, signal) })
        .map(drop)
}

/// The Landlock ABI that the kernel claims.
pub fn landlock_version() -> io::Result<i32> {
    const VERSION_FLAG: u32 = 1;
    // SAFETY: with this flag the kernel takes no attributes, so the pointer is null.
    checked(unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION_FLAG)
    })
    .map(|abi| abi as i32)
}

/// Lets go of a process that made this one its tracer, and passes on the signal that stopped it.
pub fn stop_tracing(tracee: Pid, signal: i32) -> io::Result<()> {
    let (request, pid) = (libc::c_long::from(libc::PTRACE_DETACH), tracee.as_raw_nonzero().get());
    // SAFETY: PTRACE_DETACH takes no pointer; its last argument is a signal's number.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, pid, 0usize, signal as usize) })
        .map(drop)
}

/// Has the kernel reap this process's children.
pub fn ignore_children() -> nix::Result<()> {
    // SAFETY: no handler is installed, so no code runs in a signal's context.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }.map(drop)
}

//! Finds out, inside gVisor, whether a job can do nothing more without input.
//!
//! gVisor's `/proc` does not show a thread's syscall, so each thread is stopped for a moment. Most
//! calls then go on unharmed, and a few fail with EINTR, as they do after SIGSTOP and SIGCONT.

use std::path::Path;

use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::input_watch::{self, ThreadState};
use crate::procfs;

/// A job with more threads is left to the wall clock.
const MAX_THREADS: usize = 256;

/// The caller has seen, on the host, that some thread waits for the input.
pub fn is_waiting() -> bool {
    let is_asleep = |thread| matches!(procfs::stat_field(thread, 3), Some('S' | 'Z'));
    procfs::all_threads().count() <= MAX_THREADS
        && procfs::all_threads().all(is_asleep)
        && input_watch::survey(None, &state) == Some(true)
}

fn state(thread: &Path) -> Option<ThreadState> {
    if procfs::stat_field(thread, 3) == Some('Z') {
        return Some(ThreadState::Blocked);
    }
    let id = Pid::from_raw(thread.file_name()?.to_str()?.parse().ok()?);
    ptrace::seize(id, Options::empty()).ok()?;
    let stop = ptrace::interrupt(id).and_then(|()| waitpid(id, Some(WaitPidFlag::__WALL)));
    let registers = ptrace::getregs(id);
    let signal = if let Ok(WaitStatus::Stopped(_, signal)) = stop { Some(signal) } else { None };
    ptrace::detach(id, signal).ok()?;
    let (number, args) = call(&registers.ok().filter(|_| signal.is_none())?);
    input_watch::state_in_call(number as usize, args, |_| true)
}

#[cfg(target_arch = "x86_64")]
fn call(it: &libc::user_regs_struct) -> (u64, [u64; 5]) {
    (it.orig_rax, [it.rdi, it.rsi, it.rdx, it.r10, it.r8])
}

#[cfg(target_arch = "aarch64")]
fn call(it: &libc::user_regs_struct) -> (u64, [u64; 5]) {
    (it.regs[8], std::array::from_fn(|index| it.regs[index]))
}

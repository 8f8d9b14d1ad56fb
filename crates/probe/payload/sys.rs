//! The calls that `std` lacks. The constants are the same on x86-64 and aarch64.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::time::Duration;

mod c {
    use super::{c_int, c_long, c_void};

    unsafe extern "C" {
        pub fn syscall(number: c_long, ...) -> c_long;
        pub fn fork() -> c_int;
        pub fn mmap(at: usize, size: usize, how: c_int, kind: c_int, fd: c_int, from: i64)
        -> isize;
        pub fn shmctl(id: c_int, command: c_int, status: *mut c_void) -> c_int;
        pub fn signal(number: c_int, action: usize) -> usize;
        pub safe fn shmget(key: c_int, size: usize, flags: c_int) -> c_int;
        pub safe fn clock() -> c_long;
        pub safe fn _exit(status: c_int) -> !;
    }
}

fn checked(result: i64) -> io::Result<i64> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Any syscall. Should it make a process, that one exits at once.
pub fn call(number: i64, [a, b, c, d, e, f]: [i64; 6]) -> io::Result<i64> {
    let caller = std::process::id();
    // SAFETY: the probe's arguments are small numbers, -1 or a read-only string, so the kernel is
    // given no memory of this process that it could change.
    let result = checked(unsafe { c::syscall(number, a, b, c, d, e, f) });
    if std::process::id() != caller {
        c::_exit(0);
    }
    result
}

/// `getpid` through the 32-bit entry.
#[cfg(target_arch = "x86_64")]
pub fn call_as_i386() {
    // SAFETY: getpid touches no memory, and every register that this entry changes is listed.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") 20 => _, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
}

/// Starts a process that only sleeps.
pub fn fork_sleeper(time: Duration) -> io::Result<()> {
    // SAFETY: the child takes no lock and allocates nothing before it exits.
    if checked(unsafe { c::fork() }.into())? == 0 {
        std::thread::sleep(time);
        c::_exit(0);
    }
    Ok(())
}

/// Maps a file as the loader maps a library.
pub fn map_as_code(file: &File) -> io::Result<()> {
    const READ_AND_EXECUTE: c_int = 5;
    const PRIVATE: c_int = 2;
    // SAFETY: the kernel picks an unused address, and the mapping is never touched.
    let address = unsafe { c::mmap(0, 1, READ_AND_EXECUTE, PRIVATE, file.as_raw_fd(), 0) };
    checked(address as i64).map(drop)
}

/// Makes a System V segment of one page, and removes it unless it is to be kept.
pub fn make_segment(keep: bool) -> io::Result<()> {
    const REMOVE: c_int = 0;
    let id = checked(c::shmget(0, 1, 0o600).into())? as c_int;
    if !keep {
        // SAFETY: this command does not use the pointer.
        checked(unsafe { c::shmctl(id, REMOVE, null_mut()) }.into())?;
    }
    Ok(())
}

/// Rust's own handler would turn a stack overflow into an abort.
pub fn die_of_segfaults() {
    const SIGSEGV: c_int = 11;
    // SAFETY: zero is the default action, which runs no code here.
    unsafe { c::signal(SIGSEGV, 0) };
}

pub fn cpu_time() -> Duration {
    Duration::from_micros(c::clock() as u64)
}

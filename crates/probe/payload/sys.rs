//! The calls that `std` lacks. The constants are the same on x86-64 and aarch64.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_long, c_ulong, c_void};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::time::Duration;

mod c {
    use super::{c_char, c_int, c_long, c_ulong, c_void};

    unsafe extern "C" {
        pub fn syscall(number: c_long, ...) -> c_long;
        pub fn fork() -> c_int;
        #[cfg(target_arch = "aarch64")]
        pub fn execv(path: *const c_char, arguments: *const *const c_char) -> c_int;
        pub fn mmap(at: usize, size: usize, how: c_int, kind: c_int, fd: c_int, from: i64)
        -> isize;
        pub fn shmctl(id: c_int, command: c_int, status: *mut c_void) -> c_int;
        pub fn signal(number: c_int, action: usize) -> usize;
        pub fn mq_open(name: *const c_char, flags: c_int, ...) -> c_int;
        pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
        pub fn inotify_add_watch(fd: c_int, path: *const c_char, mask: u32) -> c_int;
        pub fn splice(
            from: c_int,
            at: usize,
            to: c_int,
            to_at: usize,
            size: usize,
            how: u32,
        ) -> isize;
        pub safe fn inotify_init1(flags: c_int) -> c_int;
        pub safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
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
pub fn call_as_32_bit() -> io::Result<()> {
    // SAFETY: getpid touches no memory, and every register that this entry changes is listed.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") 20 => _, out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
    Ok(())
}

/// Only an `execve` leads to AArch32, so this becomes a program that calls `getpid` and `exit`.
#[cfg(target_arch = "aarch64")]
pub fn call_as_32_bit() -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    #[rustfmt::skip]
    const PROGRAM: [u32; 25] = [
        // The ELF header, and one segment that holds the whole file.
        0x464c_457f, 0x1_0101, 0, 0, 0x28_0002, 1, 0x1_0054, 52, 0, 0x500_0000, 0x20_0034, 1, 0,
        1, 0, 0x1_0000, 0x1_0000, 100, 100, 5, 0x1_0000,
        // mov r7, #20; svc 0; mov r7, #1; svc 0
        0xe3a0_7014, 0xef00_0000, 0xe3a0_7001, 0xef00_0000,
    ];
    let path = c"/tmp/aarch32";
    let mut options = File::options();
    let mut file = options.write(true).create(true).mode(0o755).open(&*path.to_string_lossy())?;
    file.write_all(&PROGRAM.map(u32::to_le_bytes).concat())?;
    drop(file);
    // Not `Command`, which would hand a file that the kernel can't run to the shell.
    // SAFETY: the path is NUL-terminated, and so is the list of arguments.
    checked(unsafe { c::execv(path.as_ptr(), [path.as_ptr(), std::ptr::null()].as_ptr()) }.into())
        .map(drop)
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

/// Takes over what a call that makes a descriptor has returned.
fn adopt(made: c_int) -> io::Result<File> {
    checked(made.into())?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(made) })
}

/// Makes the POSIX message queue `/left`.
pub fn make_queue() -> io::Result<()> {
    const CREATE_AND_READ_WRITE: c_int = 0o102;
    // SAFETY: the name is NUL-terminated, and the attributes are null.
    adopt(unsafe { c::mq_open(c"/left".as_ptr(), CREATE_AND_READ_WRITE, 0o600, 0usize) }).map(drop)
}

pub fn ioctl_with_zeroes(file: &File, request: c_ulong) -> io::Result<()> {
    let mut zeroes = [0u64; 64];
    // SAFETY: no terminal request reads or writes as much as this buffer holds.
    checked(unsafe { c::ioctl(file.as_raw_fd(), request, zeroes.as_mut_ptr()) }.into()).map(drop)
}

/// Watches for every event. Reading the result does not block.
pub fn watch(path: &str) -> io::Result<File> {
    const NONBLOCK: c_int = 0o4000;
    const ALL_EVENTS: u32 = 0xfff;
    let (events, path) = (adopt(c::inotify_init1(NONBLOCK))?, CString::new(path)?);
    // SAFETY: the path is NUL-terminated, and outlives the call.
    checked(unsafe { c::inotify_add_watch(events.as_raw_fd(), path.as_ptr(), ALL_EVENTS) }.into())?;
    Ok(events)
}

/// Asks rtnetlink for a change to `lo`. The change is empty, so it would do no harm.
pub fn change_loopback() -> io::Result<()> {
    const NETLINK: c_int = 16;
    const RAW: c_int = 3;
    const NEW_LINK_WITH_ACK: u32 = 16 | 5 << 16;
    let mut socket = adopt(c::socket(NETLINK, RAW, 0))?;
    socket.write_all(&[32, NEW_LINK_WITH_ACK, 0, 0, 0, 1, 0, 0].map(u32::to_le_bytes).concat())?;
    let mut answer = [0; 20];
    socket.read_exact(&mut answer)?;
    match i32::from_le_bytes([answer[16], answer[17], answer[18], answer[19]]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}

pub fn splice_to_stdout(source: &impl AsRawFd) -> io::Result<()> {
    // SAFETY: both offsets are null, so the call is given no memory.
    checked(unsafe { c::splice(source.as_raw_fd(), 0, 1, 0, 1, 0) } as i64).map(drop)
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

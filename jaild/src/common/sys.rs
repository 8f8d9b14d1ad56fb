//! Every `unsafe` block that root runs: system calls that neither nix nor rustix wraps safely.

#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use jaild_protocol::EXIT_REFUSED;
use nix::sched::CloneFlags;
use rustix::mount::MountAttrFlags;
use rustix::process::Pid;

/// A seccomp filter. Each word holds the bytes of one `struct sock_filter`.
pub type Filter = Vec<u64>;

pub fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Forks into new `namespaces`. The child has only stdio and `keep` open, runs `child`, and
/// exits with what that returns. `child` must use no other descriptor.
pub fn fork(namespaces: CloneFlags, keep: &[RawFd], child: impl FnOnce() -> u8) -> io::Result<Pid> {
    let flags = libc::c_long::from(namespaces.bits() | libc::SIGCHLD);
    // SAFETY: with no stack and no CLONE_VM this is a fork. No process of the daemon ever starts
    // a thread (clippy.toml forbids it), so the child inherits no lock that is held.
    let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })?;
    match Pid::from_raw(pid as i32) {
        Some(pid) => Ok(pid),
        None => exit(close_all_but(keep).map_or(EXIT_REFUSED, |()| child())),
    }
}

/// Runs `exec` in a child with new `namespaces`, and waits until that has called `execve`.
/// `exec` returns only an error. Sharing the memory until then saves copying the page tables.
pub fn vfork<E>(namespaces: CloneFlags, exec: impl Fn() -> E) -> io::Result<Result<Pid, E>> {
    let (mut stack, mut error) = ([0; 64 << 10], None);
    let child = Box::new(|| {
        error = Some(exec());
        exit(EXIT_REFUSED)
    });
    let flags = namespaces | CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    // SAFETY: this process has one thread and no signal handler of its own, and is suspended until
    // the child execs or exits. So the child has the memory to itself, as a called function would.
    // It makes a few system calls and may format an error, which takes a fraction of `stack`.
    let pid = unsafe { nix::sched::clone(child, &mut stack, flags, Some(libc::SIGCHLD)) }?;
    let pid = Pid::from_raw(pid.as_raw()).ok_or(io::ErrorKind::InvalidData)?;
    Ok(error.map_or(Ok(pid), Err))
}

/// Allocates nothing, since what a child of [`vfork`] holds at `execve` stays on its parent's heap.
pub fn exec(program: BorrowedFd, argv: [&CStr; 2], env: &[CString]) -> io::Result<Infallible> {
    let argv = [argv[0].as_ptr(), argv[1].as_ptr(), std::ptr::null()];
    let mut envp = [std::ptr::null(); 16];
    assert!(env.len() < envp.len());
    envp.iter_mut().zip(env).for_each(|(slot, variable)| *slot = variable.as_ptr());
    let (fd, path, flags) = (program.as_raw_fd(), c"".as_ptr(), libc::AT_EMPTY_PATH);
    // SAFETY: both arrays end in a null pointer, and hold only C strings that outlive the call.
    unsafe { libc::syscall(libc::SYS_execveat, fd, path, argv.as_ptr(), envp.as_ptr(), flags) };
    Err(io::Error::last_os_error())
}

/// Ends a child of [`fork`] without the destructors and exit handlers that belong to its parent.
pub fn exit(status: u8) -> ! {
    // SAFETY: `_exit` takes no pointer, and runs no code of this process again.
    unsafe { libc::_exit(status.into()) }
}

fn close_all_but(keep: &[RawFd]) -> io::Result<()> {
    let mut keep: Vec<u32> = keep.iter().map(|&fd| fd as u32).chain([u32::MAX]).collect();
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep {
        if kept > first {
            // SAFETY: only `fork` calls this, in a child that never returns to the owners of
            // these descriptors.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}

/// Keeps every descriptor but stdio from the program that this process execs.
pub fn close_all_on_exec() -> io::Result<()> {
    // SAFETY: with this flag the call closes nothing, and it takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Gives every signal its default action, whatever was inherited, except an ignored SIGPIPE.
pub fn reset_signals(ignore_broken_pipes: bool) -> io::Result<()> {
    for signal in (1..=64).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
        let ignore = ignore_broken_pipes && signal == libc::SIGPIPE;
        let action = [if ignore { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
        // SAFETY: the kernel reads one sigaction (handler, flags, restorer, mask) from `action`,
        // which names no handler of ours. libc's wrapper would refuse its two private signals.
        checked(unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, action.as_ptr(), 0usize, 8usize)
        })?;
    }
    Ok(())
}

/// Gives this process the default scheduling policy and I/O priority.
pub fn reset_scheduler() -> io::Result<()> {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    let priority = 0i32;
    // SAFETY: the kernel reads one `sched_param`, which is this integer. `ioprio_set` takes no pointer.
    unsafe {
        checked(libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0))?;
        checked(libc::syscall(
            libc::SYS_sched_setscheduler,
            0,
            libc::SCHED_OTHER,
            &raw const priority,
        ))
    }
    .map(drop)
}

/// Adds restrictions to a mount and all beneath it.
pub fn restrict_mount(mount: BorrowedFd, flags: MountAttrFlags) -> io::Result<()> {
    change_mount(mount, libc::AT_RECURSIVE, flags.bits().into(), 0, 0)
}

pub fn restrict_one_mount(mount: BorrowedFd, flags: MountAttrFlags) -> io::Result<()> {
    change_mount(mount, 0, flags.bits().into(), 0, 0)
}

/// Shows the ids of a new tree of mounts through the maps of a user namespace, and cuts it off
/// from the mounts that it was copied from.
pub fn map_mount(mount: BorrowedFd, mapping: BorrowedFd) -> io::Result<()> {
    let mapping = mapping.as_raw_fd() as u64;
    change_mount(mount, libc::AT_RECURSIVE, libc::MOUNT_ATTR_IDMAP, libc::MS_PRIVATE, mapping)
}

fn change_mount(
    mount: BorrowedFd,
    at: i32,
    attr_set: u64,
    propagation: u64,
    userns_fd: u64,
) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation, userns_fd };
    let at = libc::AT_EMPTY_PATH | at;
    // SAFETY: the path is NUL-terminated, and the size is that of `attributes`, which the kernel
    // only reads during the call.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            at,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
    .map(drop)
}

/// The supplementary groups that the other end of a Unix socket had when it connected.
pub fn peer_groups(socket: BorrowedFd) -> io::Result<Vec<u32>> {
    const NGROUPS_MAX: usize = 65536;
    let mut groups = vec![0u32; NGROUPS_MAX];
    let mut size = size_of_val(groups.as_slice()) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes to `groups`, and then their number to `size`.
    checked(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERGROUPS,
            groups.as_mut_ptr().cast(),
            &raw mut size,
        )
    })?;
    groups.truncate(size as usize / size_of::<u32>());
    Ok(groups)
}

/// Installs a seccomp filter on this process, and returns what the kernel does for these `flags`.
pub fn install_filter(filter: &[u64], flags: libc::c_ulong) -> io::Result<i64> {
    let len = u16::try_from(filter.len()).map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: a `sock_filter` is 8 bytes of integers, and the kernel only copies `len` of them.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

/// Takes descriptor 3, where systemd puts a socket. Only the first call succeeds.
pub fn adopt_first_inherited() -> io::Result<OwnedFd> {
    const FIRST: RawFd = 3;
    // SAFETY: F_GETFD takes no pointer, and fails where the descriptor is not open.
    if checked(unsafe { libc::fcntl(FIRST, libc::F_GETFD) })? & i64::from(libc::FD_CLOEXEC) != 0 {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    // SAFETY: it is open, and nothing here owns it: all that this program opens or adopts is
    // close-on-exec, and this one is not yet.
    let inherited = unsafe { OwnedFd::from_raw_fd(FIRST) };
    rustix::io::fcntl_setfd(&inherited, rustix::io::FdFlags::CLOEXEC)?;
    Ok(inherited)
}

//! The library's `unsafe` code. The constants are the same on x86-64 and aarch64, unless marked.
//!
//! Saving and restoring run on the scratch area, which is their stack and their heap. No snapshot
//! holds it, so they neither change what is being saved nor lose their own state while restoring.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_long, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::ptr::null_mut;
use std::sync::OnceLock;

pub const EXIT_FAILED: i32 = 71;
/// Far from where the kernel puts a program, its heap and its libraries.
pub const SCRATCH: Range<usize> = 1 << 36..(1 << 36) + (16 << 20);
/// The stack comes first, so that an overflow faults. The heap's size and then the heap follow it.
const STACK_SIZE: usize = 256 << 10;
const HEAP_USED: *mut usize = (SCRATCH.start + STACK_SIZE) as *mut usize;
/// Shorter runs take less time to fault in.
const WORTH_POPULATING: usize = 16 << 10;

#[cfg(target_arch = "x86_64")]
mod number {
    pub const BRK: i64 = 12;
    pub const RT_SIGACTION: i64 = 13;
    pub const PREAD: i64 = 17;
}
#[cfg(target_arch = "aarch64")]
mod number {
    pub const BRK: i64 = 214;
    pub const RT_SIGACTION: i64 = 134;
    pub const PREAD: i64 = 67;
}

/// The start of `ucontext_t`, and room for the rest.
#[repr(C, align(16))]
struct Context {
    flags: c_ulong,
    link: *mut Context,
    stack: usize,
    stack_flags: c_int,
    stack_size: usize,
    registers: [u8; 4800],
}

mod c {
    use super::{Context, c_char, c_int, c_long, c_ulong, c_void};

    unsafe extern "C" {
        pub fn syscall(number: c_long, ...) -> c_long;
        pub fn mmap(
            at: usize,
            size: usize,
            how: c_int,
            kind: c_int,
            fd: c_int,
            from: usize,
        ) -> isize;
        pub fn munmap(at: usize, size: usize) -> c_int;
        pub fn mprotect(at: usize, size: usize, how: c_int) -> c_int;
        pub fn madvise(at: usize, size: usize, advice: c_int) -> c_int;
        pub fn pwrite(fd: c_int, from: usize, size: usize, offset: usize) -> isize;
        pub fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
        pub fn unsetenv(name: *const c_char) -> c_int;
        pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
        pub fn getcontext(context: *mut Context) -> c_int;
        pub fn makecontext(context: *mut Context, entry: extern "C" fn(), arguments: c_int, ...);
        pub fn swapcontext(save: *mut Context, next: *const Context) -> c_int;
        pub fn setcontext(next: *const Context) -> c_int;
        pub safe fn malloc_trim(spare: usize) -> c_int;
        pub safe fn personality(persona: c_ulong) -> c_int;
        pub safe fn getpagesize() -> c_int;
        pub safe fn _exit(status: c_int) -> !;
    }
}

fn checked(result: impl Into<i64>) -> io::Result<usize> {
    usize::try_from(result.into()).map_err(|_| io::Error::last_os_error())
}

/// Takes from the scratch area, and never gives back.
struct Bump;

// SAFETY: the library runs on one thread, and allocates only while the scratch area is mapped.
// Each block lies inside that area, past all earlier ones.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let heap = HEAP_USED as usize + size_of::<usize>();
        // SAFETY: the word is in the scratch area, which starts as zeroes.
        let used = unsafe { &mut *HEAP_USED };
        let start = (heap + *used).next_multiple_of(layout.align());
        if start + layout.size() > SCRATCH.end {
            return null_mut();
        }
        *used = start + layout.size() - heap;
        start as *mut u8
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[cfg_attr(not(test), global_allocator)]
#[cfg_attr(test, allow(dead_code))]
static ALLOCATOR: Bump = Bump;

struct Saved(UnsafeCell<Context>);

// SAFETY: only the runtime's first thread enters the library.
unsafe impl Sync for Saved {}

/// Where `on_scratch_stack` was called. A restore puts the saved process's own in its place.
static SAVED: Saved = Saved(UnsafeCell::new(Context::EMPTY));
static RSEQ_AREA: OnceLock<Range<usize>> = OnceLock::new();

impl Context {
    const EMPTY: Self = Self {
        flags: 0,
        link: null_mut(),
        stack: 0,
        stack_flags: 0,
        stack_size: 0,
        registers: [0; 4800],
    };
}

/// Returns when `work` does, or in a later process that calls [`resume_saved`].
pub fn on_scratch_stack(work: extern "C" fn()) -> io::Result<()> {
    let mut next = Context::EMPTY;
    // SAFETY: both contexts are large enough, and nothing else uses the scratch stack. `swapcontext`
    // returns once in any process, with the stack and the registers that it was called with.
    unsafe {
        checked(c::getcontext(&raw mut next))?;
        (next.link, next.stack, next.stack_size) = (SAVED.0.get(), SCRATCH.start, STACK_SIZE);
        c::makecontext(&raw mut next, work, 0);
        checked(c::swapcontext(SAVED.0.get(), &raw const next)).map(drop)
    }
}

/// For a process whose memory has been restored whole.
pub fn resume_saved() -> io::Result<()> {
    // SAFETY: the context and the stack that it names both come from the snapshot.
    checked(unsafe { c::setcontext(SAVED.0.get()) }).map(drop)
}

pub fn map_scratch() -> io::Result<()> {
    map(SCRATCH, crate::maps::READ | crate::maps::WRITE, None)
}

/// Nothing may be allocated afterwards.
pub fn unmap_scratch() -> io::Result<()> {
    // SAFETY: the callers are back on the runtime's stack, and hold nothing of the scratch heap.
    checked(unsafe { c::munmap(SCRATCH.start, SCRATCH.len()) }).map(drop)
}

/// Fails where any of `range` is in use.
pub fn map(range: Range<usize>, protection: i32, file: Option<(&File, usize)>) -> io::Result<()> {
    const PRIVATE_AND_FIXED_NOREPLACE: c_int = 0x10_0002;
    const ANONYMOUS: c_int = 0x20;
    let (fd, offset) = file.map_or((-1, 0), |(file, offset)| (file.as_raw_fd(), offset));
    let kind = PRIVATE_AND_FIXED_NOREPLACE | if file.is_none() { ANONYMOUS } else { 0 };
    // SAFETY: with MAP_FIXED_NOREPLACE no existing memory changes.
    checked(unsafe { c::mmap(range.start, range.len(), protection, kind, fd, offset) } as i64)
        .map(drop)
}

pub fn protect(range: Range<usize>, protection: i32) -> io::Result<()> {
    // SAFETY: a plan only makes a mapping writable, and then gives it its own rights back.
    checked(unsafe { c::mprotect(range.start, range.len(), protection) }).map(drop)
}

pub fn wipe_on_fork(range: Range<usize>) -> io::Result<()> {
    const WIPEONFORK: c_int = 18;
    // SAFETY: the advice changes nothing in this process.
    checked(unsafe { c::madvise(range.start, range.len(), WIPEONFORK) }).map(drop)
}

pub fn write_memory(snapshot: &File, mut at: usize, mut range: Range<usize>) -> io::Result<()> {
    while !range.is_empty() {
        // SAFETY: the kernel only reads the range, and checks that it may.
        let done = unsafe { c::pwrite(snapshot.as_raw_fd(), range.start, range.len(), at) };
        let done = checked(done as i64)?;
        (at, range.start) = (at + done, range.start + done);
    }
    Ok(())
}

pub fn read_memory(snapshot: &File, at: usize, range: Range<usize>) -> io::Result<()> {
    const POPULATE_WRITE: c_int = 23;
    if range.len() >= WORTH_POPULATING {
        // SAFETY: the advice changes no byte. Where it fails, as on a stack that must still grow,
        // the read faults the pages in.
        unsafe { c::madvise(range.start, range.len(), POPULATE_WRITE) };
    }
    // SAFETY: the caller runs on the scratch area, which no plan names, and never returns to a frame
    // outside it. The C library's data is replaced by its own from a process with the same layout.
    // `syscall` has no stack canary, which this may change.
    let done =
        unsafe { c::syscall(number::PREAD, snapshot.as_raw_fd(), range.start, range.len(), at) };
    if checked(done)? == range.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Gives back the free pages of the runtime's heap, so that no fork has to copy them.
pub fn trim_heap() {
    c::malloc_trim(0);
}

pub fn heap_end() -> usize {
    // SAFETY: with zero the call changes nothing.
    unsafe { c::syscall(number::BRK, 0usize) as usize }
}

pub fn set_heap_end(end: usize) -> io::Result<()> {
    // SAFETY: the C library's own note of the heap's end is restored along with the heap.
    let found = unsafe { c::syscall(number::BRK, end) } as usize;
    if found == end { Ok(()) } else { Err(io::ErrorKind::OutOfMemory.into()) }
}

/// Each signal's `struct sigaction`, as the kernel has it.
pub struct SignalActions([[usize; 4]; 64]);

impl SignalActions {
    pub fn save() -> io::Result<Self> {
        let mut actions = [[0; 4]; 64];
        for (action, signal) in actions.iter_mut().zip(1usize..) {
            // SAFETY: the kernel writes one sigaction, which is these four words.
            checked(unsafe {
                c::syscall(number::RT_SIGACTION, signal, 0usize, action.as_mut_ptr(), 8usize)
            })?;
        }
        Ok(Self(actions))
    }

    pub fn restore(&self) -> io::Result<()> {
        for (action, signal) in self.0.iter().zip(1usize..).filter(|(action, _)| action[0] != 0) {
            // SAFETY: the handler's code and data are back where they were.
            checked(unsafe {
                c::syscall(number::RT_SIGACTION, signal, action.as_ptr(), 0usize, 8usize)
            })?;
        }
        Ok(())
    }
}

/// Not while saving, since `dlsym` may use the runtime's heap. glibc has no such area before 2.35.
pub fn find_rseq_area() {
    let thread: usize;
    // SAFETY: the instruction only reads the thread pointer. The symbol, if it exists, is a ptrdiff_t.
    let offset = unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) thread);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread);
        c::dlsym(null_mut(), c"__rseq_offset".as_ptr()).cast::<isize>().as_ref()
    };
    if let Some(start) = offset.map(|offset| thread.wrapping_add_signed(*offset)) {
        RSEQ_AREA.get_or_init(|| start..start + 32);
    }
}

pub fn rseq_area() -> Option<Range<usize>> {
    RSEQ_AREA.get().cloned()
}

/// The programs that the runtime starts get random addresses again, and not this library.
pub fn hide_from_children() -> io::Result<()> {
    checked(c::personality(0))?;
    // SAFETY: the name is a C string, and the process has one thread.
    checked(unsafe { c::unsetenv(c"LD_PRELOAD".as_ptr()) }).map(drop)
}

pub fn has_children() -> bool {
    const NOHANG: c_int = 1;
    // SAFETY: the status may be null.
    unsafe { c::waitpid(-1, null_mut(), NOHANG) >= 0 }
}

/// One of the descriptors that the daemon has passed.
pub fn borrow(fd: RawFd) -> ManuallyDrop<File> {
    // SAFETY: it is open from the `execve` until `close`, and this never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(fd) })
}

pub fn close(fd: RawFd) {
    drop(ManuallyDrop::into_inner(borrow(fd)));
}

pub fn page_size() -> usize {
    c::getpagesize() as usize
}

pub fn exit(status: i32) -> ! {
    c::_exit(status)
}

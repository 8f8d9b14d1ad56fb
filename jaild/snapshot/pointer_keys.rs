//! Turns off arm64's pointer authentication in a runtime that is saved or restored.
//!
//! Return addresses are signed with keys that each `execve` replaces, so a restored stack would
//! fail its checks. The programs that the runtime starts have the keys on again.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::mem::transmute;
use std::ptr::without_provenance_mut;

use crate::save::FIRST_MAPS;
use crate::sys::{self, EXIT_FAILED};

type StartMain = unsafe extern "C" fn(usize, c_int, usize, usize, usize, usize, usize) -> !;

unsafe extern "C" {
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn write(fd: c_int, text: *const u8, size: usize) -> isize;
}

/// No function that is running may return afterwards, since its return address may be signed.
#[inline(always)]
pub fn turn_off() {
    const HWCAP: c_ulong = 16;
    const HAS_KEYS: c_ulong = 1 << 30;
    const PRCTL: usize = 167;
    const SET_ENABLED_KEYS: usize = 60;
    const ADDRESS_KEYS: usize = 0xf;
    const FAILURE: &str = "can't turn off pointer authentication\n";
    if getauxval(HWCAP) & HAS_KEYS == 0 {
        return;
    }
    let result: usize;
    // SAFETY: the call touches no memory, and the text outlives the write. The C library's own
    // `prctl` would return through a signed address.
    unsafe {
        std::arch::asm!("svc 0", in("x8") PRCTL, inout("x0") SET_ENABLED_KEYS => result,
            in("x1") ADDRESS_KEYS, in("x2") 0usize, in("x3") 0usize, in("x4") 0usize);
        if result != 0 {
            write(2, FAILURE.as_ptr(), FAILURE.len());
            sys::exit(EXIT_FAILED);
        }
    }
}

/// Comes before the C library's own. Only here, between the loader and `main`, is the stack empty.
#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_start_main(
    main: usize,
    count: c_int,
    arguments: usize,
    init: usize,
    fini: usize,
    loader_fini: usize,
    stack_end: usize,
) -> ! {
    const NEXT: *mut c_void = without_provenance_mut(usize::MAX);
    if FIRST_MAPS.get().is_some() {
        turn_off();
    }
    // SAFETY: the name is a C string, and that function has this type.
    unsafe {
        let found = dlsym(NEXT, c"__libc_start_main".as_ptr());
        let start = transmute::<*mut c_void, Option<StartMain>>(found);
        let Some(start) = start else { sys::exit(EXIT_FAILED) };
        start(main, count, arguments, init, fini, loader_fini, stack_end)
    }
}

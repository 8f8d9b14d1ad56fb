//! A static program crashes when the C library loads a plugin for it, such as systemd's.

use jaild_protocol::Refusal;

/// Restricts host look-ups to /etc/hosts and DNS, whatever /etc/nsswitch.conf lists. Call it before
/// any thread starts.
#[cfg(static_glibc)]
#[allow(unsafe_code)]
pub fn use_built_in() -> Result<(), Refusal> {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: this is its signature in glibc's <nss.h>, and both strings are static and end in NUL.
    match unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) } {
        0 => Ok(()),
        _ => Err(Refusal::host("can't set name look-ups up: check /etc/nsswitch.conf")),
    }
}

#[cfg(not(static_glibc))]
pub fn use_built_in() -> Result<(), Refusal> {
    Ok(())
}

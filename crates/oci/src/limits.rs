//! The limits on an image. The unpacker applies them, and its parent checks them again.

use std::io::{self, Error};

use jaild_protocol::units::format_size;

pub const MAX_ENTRIES: u64 = 2_000_000;
const MAX_DEPTH: usize = 128;

/// Reduces a file's mode to 0644, or to 0755 if it is executable.
pub fn public_mode(mode: u32) -> u32 {
    if mode & 0o111 == 0 { 0o644 } else { 0o755 }
}

pub fn check_depth(depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::other(format!("its folders are nested more than {MAX_DEPTH} deep")));
    }
    Ok(())
}

pub fn check_totals(size: u64, entries: u64, max_size: u64) -> io::Result<()> {
    if size > max_size {
        let most = format_size(max_size);
        return Err(Error::other(format!("it unpacks to more than {most}: raise --max-size")));
    }
    if entries > MAX_ENTRIES {
        return Err(Error::other(format!("it has more than {MAX_ENTRIES} files and folders")));
    }
    Ok(())
}

//! The store of images, which `jailctl image` writes and the daemon reads.
//!
//! An image is a folder with its name. A job holds a read lock (`F_OFD_SETLK`) on its
//! [`ENVIRONMENT`], so whoever gets the write lock knows that no job uses it.

use crate::text::quoted;

/// Where images are, unless the config or [`FOLDER_VARIABLE`] says otherwise.
pub const DEFAULT_FOLDER: &str = "/var/lib/jaild/images";
/// Takes the default's place, so that a private engine, which reads no config, can be told too.
pub const FOLDER_VARIABLE: &str = "JAILD_IMAGE_DIR";
/// The folder in an image that holds its root file system.
pub const ROOT: &str = "rootfs";
/// The file in an image that holds its variables, each `KEY=VALUE` ended by a NUL.
pub const ENVIRONMENT: &str = "env";
pub const MAX_ENVIRONMENT: u64 = 64 << 10;
/// The file in an image that holds `sha256:` and the hash of its contents. Older imports lack it.
pub const DIGEST: &str = "digest";
/// Regular files that a root must have, since each jail covers them with its own.
pub const COVERED: [&str; 6] = [
    "etc/passwd",
    "etc/group",
    "etc/hostname",
    "etc/hosts",
    "etc/nsswitch.conf",
    "etc/resolv.conf",
];

/// Accepts names such as `cs101` or `python:3.12-slim`. Their letter case does not matter.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:+-".contains(&byte);
    if name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= 128
        && name.bytes().all(is_allowed)
    {
        return Ok(());
    }
    Err(format!(
        "{} can't name an image: start with a letter or digit, and use at most 128 letters, digits and . _ : + -",
        quoted(name)
    ))
}

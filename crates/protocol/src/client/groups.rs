//! The host's groups. A statically linked client can't load the C library's name services.

use std::{fs, io};

/// The name and id of each group in `/etc/group`.
pub fn local_groups() -> io::Result<Vec<(String, u32)>> {
    let group = |line: &str| {
        let mut fields = line.split(':');
        Some((fields.next()?.into(), fields.nth(1)?.parse().ok()?))
    };
    Ok(String::from_utf8_lossy(&fs::read("/etc/group")?).lines().filter_map(group).collect())
}

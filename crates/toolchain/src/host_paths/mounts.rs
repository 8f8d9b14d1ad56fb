//! The mounts that are never looked into, since a server that is down would hang the caller.

use std::collections::BTreeSet;
use std::path::PathBuf;

const LOCAL: [&str; 14] = [
    "bcachefs", "btrfs", "erofs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ramfs", "squashfs",
    "tmpfs", "vfat", "xfs", "zfs",
];

/// Where anything but a local file system is mounted. That includes automounts.
pub fn slow() -> Option<BTreeSet<PathBuf>> {
    let table = std::fs::read("/proc/self/mounts").ok()?;
    Some(String::from_utf8_lossy(&table).lines().filter_map(slow_place).collect())
}

fn slow_place(line: &str) -> Option<PathBuf> {
    let mut fields = line.split(' ').skip(1);
    let (place, kind) = (fields.next()?, fields.next()?);
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let unescape = |text: String, (escape, plain)| text.replace(escape, plain);
    (!LOCAL.contains(&kind)).then(|| escapes.into_iter().fold(place.to_owned(), unescape).into())
}

//! Notices that a path which jails show has been replaced. A bind mount keeps the file or folder that
//! it was made from, so a template or a parked jail would go on serving the old one.

use std::cell::Cell;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::path::Path;

use jaild_policy::{Grant, paths};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::io::retry_on_intr;

use crate::settings::Settings;
use jaild::common::error::{Context, Result};
use jaild::common::fsutil;
use jaild::common::request::Stamp;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// Two processes get the same stamp where they can reach the same paths.
pub struct HostWatch {
    mount_table: File,
    /// The table's hash, until the kernel reports a change.
    mounts: Cell<Option<u64>>,
}

impl HostWatch {
    /// Each process needs its own, since the kernel reports a change once for each open file.
    pub fn new() -> Result<Self> {
        let mount_table = File::open(MOUNT_TABLE).context("open the mount table")?;
        Ok(Self { mount_table, mounts: Cell::new(None) })
    }

    /// Opens nothing, so it works under the supervisor's Landlock rule.
    pub fn stamp(&self, settings: &Settings, profile: usize) -> Result<Stamp> {
        let offered = &settings.policy.profiles[profile];
        let grant = Grant { profile, capabilities: offered.capabilities.union(offered.optional) };
        let mut hasher = DefaultHasher::new();
        self.mounts()?.hash(&mut hasher);
        // Any new entry of /etc counts, which covers the table's patterns and a bridge's certificates.
        hash_path("/etc", true, &mut hasher);
        let others = settings.cache_dir.iter().chain([&settings.runsc]);
        for path in settings.policy.paths(grant).keys().chain(others) {
            if !paths::is_own(path) && !path.ends_with('*') {
                hash_path(path, false, &mut hasher);
            }
        }
        Ok(hasher.finish())
    }

    /// A mount below a shown folder leaves no other trace.
    fn mounts(&self) -> Result<u64> {
        let mut watched = [PollFd::new(&self.mount_table, PollFlags::PRI)];
        let changes = retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))
            .context("watch the mount table")?;
        let hash = match self.mounts.take().filter(|_| changes == 0) {
            Some(hash) => hash,
            None => hash_mounts(&fsutil::read_whole(&self.mount_table, MOUNT_TABLE)?),
        };
        self.mounts.set(Some(hash));
        Ok(hash)
    }
}

/// Leaves out places that no jail shows, such as `/run`, where each login mounts something.
fn hash_mounts(table: &str) -> u64 {
    let hash = |line: &str| {
        // The device, root, place and options. Ids and order differ in a copy of the namespace.
        let fields: Vec<&str> = line.split(' ').skip(2).take(4).collect();
        paths::check_shareable(Path::new(fields.get(2)?)).ok()?;
        Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(fields))
    };
    table.lines().filter_map(hash).fold(0, u64::wrapping_add)
}

/// What `path` leads to, or why it leads nowhere. A network file system answers from its cache.
fn hash_path(path: &str, with_mtime: bool, hasher: &mut impl Hasher) {
    let flags = AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    let found = statx(CWD, path, flags, StatxFlags::BASIC_STATS).map(|it| {
        let mtime = with_mtime.then_some((it.stx_mtime.tv_sec, it.stx_mtime.tv_nsec));
        (it.stx_dev_major, it.stx_dev_minor, it.stx_ino, it.stx_mode, it.stx_uid, mtime)
    });
    found.hash(hasher);
}

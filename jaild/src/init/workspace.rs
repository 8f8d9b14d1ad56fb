//! Guards a live workspace, which is on the host's disk: its privileged files, and its growth.
//!
//! No quota applies there. So init watches the file system's free space, which is cheap, and measures
//! the workspace only once that has shrunk by more than the limit. Only the measurement gives a verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use jaild::common::credentials::{FIRST_GROUP, JOB_ID};
use jaild::common::error::{Context, Error, Result, confirm};
use jaild::common::mount::{clone_mount, mount_flags};
use jaild::unprivileged::message::WorkspaceOverflow;
use jaild_policy::paths::Rights;
use jaild_protocol::WORKSPACE_PATH;
use jaild_protocol::units::{GIB, MIB};
use nix::unistd::setfsuid;
use rustix::fs::{FileType, Gid, Mode, OFlags, Stat, StatVfs, fgetxattr, fstatvfs, openat};
use rustix::io::Errno;

use crate::mounts::attach_at;
use crate::walk::{Entry, STEP, walk};
use crate::{folders, procfs};

/// The most files and folders that are made read-only.
const MAX_COVERED: usize = 1024;
/// A job that has added more entries than this takes too long to measure, and counts as over its limit.
const MAX_NEW_ENTRIES: u64 = 1_000_000;
/// After this many entries, a measurement checks whether it should stop.
const ENTRIES_PER_CHECK: u64 = 512;
/// The least loss of free space between two measurements.
const MIN_STEP: u64 = 16 * MIB;
/// A smaller file system is one that was made to cap its jobs, so they may fill it.
const MIN_HOST_DISK: u64 = GIB;

pub struct Workspace {
    root: OwnedFd,
    limit: u64,
    /// By device: a folder there, and the free space at the start.
    filesystems: BTreeMap<u64, (OwnedFd, StatVfs)>,
    at_start: Size,
    /// The workspace is measured again once the file systems have lost this many bytes.
    next_measurement: u64,
}

#[derive(Default)]
struct Size {
    bytes: u64,
    entries: u64,
}

impl Size {
    fn add(&mut self, entry: &Entry) {
        self.entries += 1;
        self.bytes += match entry {
            Entry::Folder(_, status) => status.st_blocks as u64 * 512,
            // A file with several names counts once.
            #[allow(clippy::unnecessary_cast, reason = "the count has 32 bits on arm64")]
            Entry::File(.., status) => {
                status.st_blocks as u64 * 512 / status.st_nlink.max(1) as u64
            }
            Entry::ReadOnly(..) | Entry::Unlisted(..) => 0,
        };
    }
}

impl Workspace {
    /// Makes setuid and setgid files, and those with capabilities, read-only: a write through `mmap`
    /// would leave them their privilege. So that it finds all that the job can reach, init first
    /// takes the job's groups and file system uid.
    pub fn guard(limit: u64, groups: u32) -> Result<Self> {
        let groups = (FIRST_GROUP..FIRST_GROUP + groups).chain([JOB_ID]).map(Gid::from_raw);
        rustix::thread::set_thread_groups(&groups.collect::<Vec<_>>()).context(STEP)?;
        // The call returns the previous uid, and never an error.
        setfsuid(JOB_ID.into());
        confirm("init's file system uid", JOB_ID, setfsuid(JOB_ID.into()).as_raw())?;
        let root = folders::open_folder(WORKSPACE_PATH)?;
        let (mut filesystems, mut at_start, mut covered) = (BTreeMap::new(), Size::default(), 0);
        let is_whole = walk(root.as_fd(), c".", 0, &mut |entry| {
            at_start.add(&entry);
            let (folder, name) = match entry {
                Entry::Folder(folder, status) if !filesystems.contains_key(&status.st_dev) => {
                    let held = (folder.try_clone().context(STEP)?, fstatvfs(folder).context(STEP)?);
                    filesystems.insert(status.st_dev, held);
                    return Ok(true);
                }
                Entry::Unlisted(_, name) if name == c"." => {
                    return Err(folders::closed_to_job(WORKSPACE_PATH));
                }
                Entry::File(folder, name, status) if is_privileged(folder, name, status) => {
                    (folder, name)
                }
                // A read-only mount may have a writable one below it.
                Entry::Unlisted(folder, name) | Entry::ReadOnly(folder, name) => (folder, name),
                _ => return Ok(true),
            };
            covered += 1;
            make_read_only(folder, name).map(|()| covered < MAX_COVERED)
        })?;
        if !is_whole {
            return Err(Error::request(format!(
                "the workspace holds {MAX_COVERED} or more setuid files or folders that can't be listed: choose a smaller one"
            )));
        }
        Ok(Self { root, limit, filesystems, at_start, next_measurement: limit })
    }

    /// A measurement can take seconds, so it is given up once `should_stop` returns true.
    pub fn overflow(
        &mut self,
        should_stop: impl Fn() -> bool,
    ) -> Result<Option<WorkspaceOverflow>> {
        let (lost, _) = self.free_space_lost()?;
        if lost > self.next_measurement {
            match self.growth(should_stop)? {
                Some(growth) if growth > self.limit => {
                    return Ok(Some(WorkspaceOverflow::Limit(self.limit)));
                }
                Some(growth) => self.next_measurement = lost + (self.limit - growth).max(MIN_STEP),
                None => {}
            }
        }
        Ok(self.free_space_lost()?.1.then_some(WorkspaceOverflow::HostDisk))
    }

    /// The bytes lost since the start, and whether a disk of the host's is nearly full.
    fn free_space_lost(&self) -> Result<(u64, bool)> {
        let (mut lost, mut is_nearly_full) = (0, false);
        for (folder, start) in self.filesystems.values() {
            let now = fstatvfs(folder).context(STEP)?;
            lost += start.f_bavail.saturating_sub(now.f_bavail) * now.f_frsize;
            is_nearly_full |= start.f_blocks * start.f_frsize >= MIN_HOST_DISK
                && (now.f_bavail < start.f_bavail / 10 || now.f_favail < start.f_favail / 10);
        }
        Ok((lost, is_nearly_full))
    }

    /// The bytes that the job has added, counted no further than past the limit. That is `u64::MAX`
    /// where it has made them impossible to count, and None where the measurement was given up.
    fn growth(&self, should_stop: impl Fn() -> bool) -> Result<Option<u64>> {
        let (mut size, mut growth) = (Size::default(), Some(0));
        let mut count = |size: &Size, is_hidden: bool| {
            growth = Some(size.bytes.saturating_sub(self.at_start.bytes));
            if is_hidden || size.entries > self.at_start.entries + MAX_NEW_ENTRIES {
                growth = Some(u64::MAX);
            } else if size.entries % ENTRIES_PER_CHECK == 0
                && (should_stop() || self.free_space_lost()?.1)
            {
                growth = None;
            }
            Ok(growth.is_some_and(|growth| growth <= self.limit))
        };
        // What was unlisted at the start is read-only now, so any such folder is the job's own.
        let mut goes_on = walk(self.root.as_fd(), c".", 0, &mut |entry| {
            size.add(&entry);
            count(&size, matches!(entry, Entry::Unlisted(..)))
        })?;
        let open_files = procfs::processes().into_iter().flatten();
        let mut open_files =
            open_files.flat_map(|it| fs::read_dir(it.join("fd"))).flatten().flatten();
        let mut deleted = BTreeSet::new();
        while let Some(link) = open_files.next().filter(|_| goes_on) {
            let file = fs::metadata(link.path()).ok().filter(|file| {
                file.nlink() == 0
                    && self.filesystems.contains_key(&file.dev())
                    && deleted.insert((file.dev(), file.ino()))
            });
            size.entries += 1;
            size.bytes += file.map_or(0, |file| file.blocks() * 512);
            goes_on = count(&size, false)?;
        }
        Ok(growth)
    }
}

fn is_privileged(folder: BorrowedFd, name: &CStr, status: &Stat) -> bool {
    let has_capabilities = || {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let found = openat(folder, name, flags, Mode::empty())
            .and_then(|file| fgetxattr(file, "security.capability", &mut [0u8; 32]));
        !matches!(found, Err(Errno::NODATA | Errno::OPNOTSUPP | Errno::NOENT))
    };
    FileType::from_raw_mode(status.st_mode).is_file()
        && (status.st_mode & 0o6000 != 0 || status.st_mode & 0o111 != 0 && has_capabilities())
}

fn make_read_only(folder: BorrowedFd, name: &CStr) -> Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let place = openat(folder, name, flags, Mode::empty()).context(STEP)?;
    attach_at(clone_mount(&place, "", mount_flags(Rights { write: false, execute: true }))?, &place)
}

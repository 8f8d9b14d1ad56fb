//! Adds an inotify watch for the job. A watch on a shared file would show what other jobs open, and
//! neither seccomp nor Landlock can tell which file a watch is for.
//!
//! The path is read once, and the watch goes on the very file that was then examined.

use std::os::fd::AsRawFd;

use jaild_policy::Call;
use rustix::fs::inotify::{self, WatchFlags};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Result;

use crate::caller::Caller;

/// The events that leave no trace, and so can't be seen by looking at the file again and again.
const READS: WatchFlags =
    WatchFlags::ACCESS.union(WatchFlags::OPEN).union(WatchFlags::CLOSE_NOWRITE);
/// Every watch has this event anyway. Naming it keeps a mask from being empty.
const UNMOUNT: WatchFlags = WatchFlags::from_bits_retain(libc::IN_UNMOUNT);

/// `own_device` is that of the jail's tmpfs.
pub fn add_watch(caller: &Caller, call: &Call, own_device: u64) -> Result<i64> {
    let [instance, path, mask, ..] = call.args;
    let (instance, path) = (caller.descriptor(instance)?, caller.read_path(path)?);
    let wanted = WatchFlags::from_bits_retain(mask as u32);
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    flags.set(OFlags::NOFOLLOW, wanted.contains(WatchFlags::DONT_FOLLOW));
    // The links in /proc would lead to the broker's own descriptors.
    let file =
        openat2(caller.working_folder()?, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?;
    let found = fstat(&file)?;
    let hidden = match FileType::from_raw_mode(found.st_mode) {
        _ if found.st_dev == own_device => WatchFlags::empty(),
        FileType::Directory | FileType::RegularFile | FileType::Symlink => READS,
        // Any job can write to /dev/null.
        _ => WatchFlags::ALL_EVENTS,
    };
    let mut mask = wanted - hidden - WatchFlags::DONT_FOLLOW;
    mask.set(UNMOUNT, !wanted.is_empty());
    inotify::add_watch(instance, format!("/proc/self/fd/{}", file.as_raw_fd()), mask).map(i64::from)
}

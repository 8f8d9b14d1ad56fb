//! The ids inside a jail, and changing a process's own.

use rustix::fs::{Gid, Uid};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet};

use super::error::{Context, Result};

/// The job's uid and gid inside its jail. No uid there is root.
pub const JOB_ID: u32 = 1000;
/// Init's. Without root there is only one uid to map, and init has the job's.
pub const INIT_ID: u32 = 1001;

/// The first of the groups that stand for those of a folder's caller.
pub const FIRST_GROUP: u32 = 2000;

/// Takes `id` as every uid and gid, with this many supplementary groups from [`FIRST_GROUP`] on.
pub fn switch_user(id: u32, groups: u32) -> Result<()> {
    let groups: Vec<Gid> = (FIRST_GROUP..FIRST_GROUP + groups).map(Gid::from_raw).collect();
    let (uid, gid) = (Uid::from_raw(id), Gid::from_raw(id));
    thread::set_thread_groups(&groups).context("set the groups")?;
    thread::set_thread_res_gid(gid, gid, gid).context(format_args!("take the gid {id}"))?;
    thread::set_thread_res_uid(uid, uid, uid).context(format_args!("take the uid {id}"))
}

/// Needs CAP_SETPCAP, so it comes before any other capability is dropped.
pub fn empty_bounding_set() -> Result<()> {
    // By number, since the kernel may know capabilities that no crate does.
    for number in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(
            1 << number,
        )) {
            Err(Errno::INVAL) => break,
            other => other.context("empty the capability bounding set")?,
        }
    }
    Ok(())
}

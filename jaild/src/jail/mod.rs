//! The inside of a jail. Two processes live here, both forked from the builder before any job is
//! known: [`init`], which is pid 1, and [`job`], which fences itself in, parks, and execs.

mod collect;
mod demand_watch;
mod folders;
mod identity;
mod init;
mod input_watch;
mod job;
pub mod landlock_rules;
mod mounts;
mod network;
mod place;
mod procfs;
mod stack_watch;

use std::os::fd::{AsRawFd, OwnedFd, RawFd};

pub use identity::{FIRST_GROUP, INIT_ID, JOB_ID, empty_bounding_set, keep_only, switch_user};
pub use init::{detach_from_daemon, main as enter};
use jaild_policy::filter::Instruction;
use jaild_policy::paths::PathRights;
pub use mounts::{CONTROLLER_LIST, HOSTNAME, attach, clone_mount, mount_flags, new_filesystem};

use crate::bridge::{Connect, FromKeeper};
use crate::channel::Channel;
use crate::failure::{Result, Step};
use crate::message::{Folder, FromInit, FromJob, Launch, ToInit};

/// The namespaces of a jail, by their names in `/proc/self/ns`.
pub const NAMESPACES: [&str; 7] = ["user", "pid", "net", "mnt", "ipc", "uts", "cgroup"];

/// What all jails of one grant are built from.
pub struct Blueprint {
    /// Every path that the job can use. Each exists in the jail.
    pub paths: PathRights,
    pub hidden: Vec<String>,
    pub loopback: bool,
    pub filter: Vec<Instruction>,
    pub landlock_abi: landlock::ABI,
    pub rootless: bool,
    /// The builder's own, which the job must not share.
    pub host_namespaces: [u64; NAMESPACES.len()],
}

/// What the builder hands to one jail.
pub struct Handover {
    /// Gives one byte once the builder has written the uid maps.
    pub mapped: OwnedFd,
    pub init_channel: Channel<FromInit, ToInit>,
    pub folders: Vec<Folder>,
    /// A mount for each of those that are passed.
    pub passed: Vec<OwnedFd>,
    /// Where the jail has a bridge.
    pub keeper: Option<Channel<Connect, FromKeeper>>,
    pub job: JobHandover,
}

/// The part of it that init passes on to the job process.
pub struct JobHandover {
    pub channel: Channel<FromJob, Launch>,
    pub stdio: [OwnedFd; 3],
    pub cgroup_name: String,
    pub cgroup_joins: Vec<OwnedFd>,
    /// How many groups stand for those of its folders' caller.
    pub groups: u32,
}

impl Handover {
    pub fn descriptors(&self) -> Vec<RawFd> {
        let own = self.passed.iter().chain([&self.mapped]).map(AsRawFd::as_raw_fd);
        let own = own.chain(self.keeper.as_ref().map(AsRawFd::as_raw_fd));
        own.chain([self.init_channel.as_raw_fd()]).chain(self.job.descriptors()).collect()
    }
}

impl JobHandover {
    fn descriptors(&self) -> Vec<RawFd> {
        let files = self.stdio.iter().chain(&self.cgroup_joins).map(AsRawFd::as_raw_fd);
        files.chain([self.channel.as_raw_fd()]).collect()
    }
}

/// The inode numbers that identify this process's [`NAMESPACES`]. Reading the links is cheaper
/// than following them.
pub fn own_namespaces() -> Result<[u64; NAMESPACES.len()]> {
    let folder = crate::fsutil::open(rustix::fs::CWD, "/proc/self/ns", rustix::fs::OFlags::PATH)?;
    let mut inodes = [0; NAMESPACES.len()];
    for (inode, name) in inodes.iter_mut().zip(NAMESPACES) {
        let link = rustix::fs::readlinkat(&folder, name, Vec::new())
            .step(format_args!("find the {name} namespace"))?;
        *inode = crate::fsutil::number(link.to_string_lossy().split(['[', ']']).nth(1), name)?;
    }
    Ok(inodes)
}

//! A fork of the builder that holds the descriptors of one job, and turns them into mounts.
//!
//! The mounts are id-mapped: the caller's uid, gid and groups appear as the job's. So the job has the
//! caller's rights there, and no more. Whatever blocks here holds up this one job.

use std::fs::File;
use std::io::Read;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use jaild::common::channel::{Channel, Received, recv_packet};
use jaild::common::error::{Context, Error, Result};
use jaild::common::mount::{clone_mount, mount_flags};
use jaild::common::request::{Folder, MAX_TAKEN, PassedKind};
use jaild::common::{fsutil, sys};
use jaild_policy::paths::Rights;
use jaild_protocol::EXIT_REFUSED;
use nix::sched::{CloneFlags, setns};
use rustix::fs::{CWD, OFlags, fcntl_getfl, readlink, readlinkat};
use rustix::io::Errno;
use rustix::net::RecvFlags;
use serde::{Deserialize, Serialize};

use crate::child::run_in_child;

/// Several thousand mounts.
const MAX_MOUNT_TABLE: u64 = 1 << 20;

/// From the builder. Comes with the channel to the jail's init.
#[derive(Serialize, Deserialize)]
pub struct MountRequest {
    pub folders: Vec<Folder>,
    pub uid_map: String,
    pub gid_map: String,
}

/// What the caller passed is left for the exit to close, since a socket does not linger then.
pub fn main(
    filter: &[u64],
    socket: OwnedFd,
    length: usize,
    report: &Channel<Result<Vec<PassedKind>>, ()>,
    requests: &Channel<(), MountRequest>,
) -> u8 {
    let socket = ManuallyDrop::new(socket);
    let passed = ManuallyDrop::new(take(filter, &socket, length));
    let kinds = passed.as_ref().map(|passed| passed.iter().map(kind).collect());
    // Where this can't be sent, the supervisor has given the job up.
    drop(report.send(&kinds.map_err(Error::clone), &[]));
    let (Ok(Some(Received { message, mut descriptors })), Ok(passed)) = (requests.recv(), &*passed)
    else {
        return 0;
    };
    let Ok(init) = descriptors.take().map(Channel::<Result<()>, ()>::from) else {
        return EXIT_REFUSED;
    };
    let sent = match mount(message, passed) {
        Ok(mounts) => init.send(&Ok(()), &mounts.iter().map(AsFd::as_fd).collect::<Vec<_>>()),
        Err(error) => init.send(&Err(error), &[]),
    };
    sent.map_or(EXIT_REFUSED, |()| 0)
}

/// The supervisor has peeked at the bytes, so here they are only discarded.
fn take(filter: &[u64], socket: &OwnedFd, length: usize) -> Result<Vec<OwnedFd>> {
    const STEP: &str = "take the caller's descriptors";
    rustix::thread::set_name(c"jaild-folders").context(STEP)?;
    sys::install_filter(filter, 0).context("install a seccomp filter")?;
    if length == 0 {
        return Ok(Vec::new());
    }
    let mut bytes = vec![0; length.min(MAX_TAKEN)];
    let (taken, passed) =
        recv_packet(socket.as_fd(), &mut bytes, RecvFlags::DONTWAIT).context(STEP)?;
    if taken == length { Ok(passed) } else { Err(Error::new(STEP, "their bytes are gone")) }
}

/// Asks no file system, since the caller may be the one who runs that.
fn kind(passed: &OwnedFd) -> PassedKind {
    let link = || readlink(format!("/proc/self/fd/{}", passed.as_raw_fd()), Vec::new());
    match fcntl_getfl(passed) {
        Ok(flags) if flags.contains(OFlags::PATH) => PassedKind::PathOnly,
        Ok(flags) if flags & OFlags::TMPFILE == OFlags::DIRECTORY => PassedKind::Folder,
        _ if link().is_ok_and(|it| it.as_bytes().starts_with(b"mnt:[")) => {
            PassedKind::MountNamespace
        }
        _ => PassedKind::Other,
    }
}

/// One mount for each folder, attached nowhere yet. All that is mounted below it comes along, since
/// the caller may have no right to what that covers.
fn mount(request: MountRequest, passed: &[OwnedFd]) -> Result<Vec<OwnedFd>> {
    let expected = request.folders.iter().map(|_| PassedKind::Folder);
    if !passed.iter().map(kind).eq(expected.chain([PassedKind::MountNamespace])) {
        return Err(Error::new("mount the caller's folders", "other descriptors were passed"));
    }
    let mapping = user_namespace(&request)?;
    // Opened before entering, since the caller decides what is at /proc there.
    let process = fsutil::open_folder(CWD, "/proc/self")?;
    // A mount can be copied only from inside its own namespace.
    setns(&passed[request.folders.len()], CloneFlags::CLONE_NEWNS).map_err(|errno| {
            Error::request(format!("the last descriptor is no mount namespace that jaild can enter ({errno}): pass /proc/self/ns/mnt"))
        })?;
    let mut table = Vec::new();
    let file = File::from(fsutil::open(&process, "mountinfo", OFlags::RDONLY)?);
    file.take(MAX_MOUNT_TABLE).read_to_end(&mut table).context("list the caller's mounts")?;
    let table = String::from_utf8_lossy(&table);
    let (mut mounts, mut unmappable) = (Vec::new(), Vec::new());
    let mut why = "its file system, or one below it, can't be id-mapped";
    for (folder, opened) in request.folders.iter().zip(passed) {
        if let Some(obstacle) = obstacle(&process, &table, opened)? {
            why = obstacle;
            unmappable.push(folder.path.clone());
            continue;
        }
        if folder.is_workspace() && is_marked_read_only(opened)? {
            return Err(Error::request(
                "the workspace was opened with O_DSYNC, which marks a folder as read-only: open it without",
            ));
        }
        let flags = mount_flags(Rights { write: folder.is_workspace(), execute: true });
        let mapped = clone_mount(opened, "", flags).and_then(|mount| {
            sys::map_mount(mount.as_fd(), mapping.as_fd())
                .context("map a folder's ids")
                .map(|()| mount)
        });
        match mapped {
            Ok(mount) => mounts.push(mount),
            Err(error) if error.is(Errno::INVAL) || error.is(Errno::PERM) => {
                unmappable.push(folder.path.clone())
            }
            Err(error) => return Err(error),
        }
    }
    match unmappable.is_empty() {
        true => Ok(mounts),
        false => Err(Error::unmappable(unmappable, why)),
    }
}

/// The caller's own word, which the supervisor can't alter: `fcntl` does not change this flag.
fn is_marked_read_only(folder: &OwnedFd) -> Result<bool> {
    Ok(fcntl_getfl(folder).context("examine a folder")?.bits() & libc::O_DSYNC as u32 != 0)
}

/// A user namespace with no process, whose maps lead from the ids on disk to those in the jail.
fn user_namespace(request: &MountRequest) -> Result<OwnedFd> {
    let own_namespace = || fsutil::open(CWD, "/proc/self/ns/user", OFlags::RDONLY);
    let write_maps = |process: &str| {
        fsutil::write(CWD, &format!("{process}/uid_map"), &request.uid_map)?;
        fsutil::write(CWD, &format!("{process}/gid_map"), &request.gid_map)
    };
    run_in_child("map the caller's ids", CloneFlags::CLONE_NEWUSER, own_namespace, write_maps)?
}

/// Why the mounts below a folder can't be copied as the caller sees them, if that is so.
fn obstacle(process: &OwnedFd, table: &str, folder: &OwnedFd) -> Result<Option<&'static str>> {
    if table.len() as u64 >= MAX_MOUNT_TABLE {
        return Ok(Some("the caller has too many mounts"));
    }
    let path = readlinkat(process, format!("fd/{}", folder.as_raw_fd()), Vec::new())
        .context("find a folder")?;
    let escape = |path: String, special| path.replace(special, &format!("\\{:03o}", special as u8));
    let path =
        ['\\', ' ', '\t', '\n'].into_iter().fold(path.to_string_lossy().into_owned(), escape);
    // The kernel would leave such a mount out, and so uncover what is beneath it.
    let mut unbindable =
        table.lines().filter(|line| line.split(' ').skip(6).any(|word| word == "unbindable"));
    let is_below = |line: &str| {
        line.split(' ').nth(4).is_some_and(|point| Path::new(point).starts_with(&path))
    };
    Ok(unbindable.any(is_below).then_some("a mount below it is unbindable"))
}

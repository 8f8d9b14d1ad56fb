//! Turns a caller's folders into mounts on which the job has the caller's rights, and no more.
//!
//! The mounts are id-mapped: the caller's uid, gid and groups appear as the job's. Who the caller
//! is comes from the kernel, by way of its socket, and never from the supervisor's word.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use jaild_policy::paths::Rights;
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{SockType, UnixAddr, getpeername, getsockopt, sockopt};
use rustix::fs::{CWD, OFlags, fcntl_getfl, readlinkat};
use rustix::io::Errno;
use rustix::net::{SocketAddrAny, getsockname};

use super::errand;
use super::uids::{JailUids, SHARED_GROUPS, Uids};
use crate::channel::Descriptors;
use crate::failure::{Failure, Result, Step};
use crate::jail::{clone_mount, mount_flags};
use crate::message::Folder;
use crate::{fsutil, sys};

/// Several thousand mounts. The builder waits while they are copied.
const MAX_MOUNT_TABLE: u64 = 1 << 20;

/// Folders that a caller has passed.
pub struct CallerFolders {
    uid: u32,
    /// Its gid first.
    groups: Vec<u32>,
    folders: Vec<(Folder, OwnedFd)>,
    /// The caller's mount namespace. Only from there can its mounts be copied.
    namespace: OwnedFd,
}

impl CallerFolders {
    /// None where no folder is passed. `door` is the address that callers connect to.
    pub fn take(
        wanted: &[Folder],
        mut descriptors: Descriptors,
        door: Option<&SocketAddrAny>,
    ) -> Result<Option<Self>> {
        let mut folders = Vec::new();
        for folder in wanted.iter().filter(|folder| folder.is_passed) {
            let opened = descriptors.take()?;
            // Anyone can have a path descriptor, even the supervisor, which Landlock lets open nothing.
            if fcntl_getfl(&opened).step("examine a folder")?.contains(OFlags::PATH) {
                return Err(Failure::request(
                    "a folder was passed as a path descriptor: open it for reading",
                ));
            }
            folders.push((folder.clone(), opened));
        }
        if folders.is_empty() {
            return Ok(None);
        }
        let (namespace, socket) = (descriptors.take()?, descriptors.take()?);
        const STEP: &str = "identify the caller";
        if !is_accepted(&socket, door).step(STEP)? {
            return Err(Failure::new(STEP, "its socket is no connection to this daemon")
                .cure("Connect from a socket that is not bound"));
        }
        let caller = getsockopt(&socket, sockopt::PeerCredentials).step(STEP)?;
        let mut groups = sys::peer_groups(socket.as_fd()).step(STEP)?;
        groups.retain(|group| *group != caller.gid());
        groups.dedup();
        groups.insert(0, caller.gid());
        Ok(Some(Self { uid: caller.uid(), groups, folders, namespace }))
    }

    /// How many groups the job needs besides its own.
    pub fn further_groups(&self) -> u32 {
        self.groups.len() as u32 - 1
    }

    /// The mounts, in order, each mounted nowhere yet.
    pub fn into_mounts(self, ids: Option<(&Uids, JailUids)>) -> Result<Vec<OwnedFd>> {
        let paths = || self.folders.iter().map(|(folder, _)| folder.path.clone()).collect();
        let Some((all, jail)) = ids else {
            return Err(Failure::unmappable(paths(), "this jaild runs without root"));
        };
        if self.further_groups() > SHARED_GROUPS {
            let why = format!("the caller is in over {SHARED_GROUPS} groups");
            return Err(Failure::unmappable(paths(), why));
        }
        let mapping = self.mapping(all, jail)?;
        let opened = self.folders.iter().map(|(_, opened)| opened);
        let keep: Vec<_> =
            opened.chain([&self.namespace, &mapping]).map(AsRawFd::as_raw_fd).collect();
        let clone_all = || Ok(((), self.clone_all(&mapping)?));
        let mut made =
            errand::run("mount the caller's folders", CloneFlags::empty(), &keep, clone_all)??;
        self.folders.iter().map(|_| made.descriptors.take()).collect()
    }

    /// A user namespace with no process, whose maps lead from the ids on disk to those in the jail.
    fn mapping(&self, all: &Uids, jail: JailUids) -> Result<OwnedFd> {
        let mut users = vec![(self.uid, jail.job)];
        // Mapping anything to root would take CAP_SETFCAP.
        users.extend((self.uid != 0).then_some((0, all.spare())));
        let in_jail = [jail.job].into_iter().chain(all.first_shared_group()..);
        let groups = self.groups.iter().copied().zip(in_jail).collect();
        let own_namespace =
            || Ok(((), vec![fsutil::open(CWD, "/proc/self/ns/user", OFlags::RDONLY)?]));
        let write_maps = |process: &str| {
            fsutil::write(CWD, &format!("{process}/uid_map"), &id_map(users, all.first))?;
            fsutil::write(CWD, &format!("{process}/gid_map"), &id_map(groups, all.first))
        };
        errand::run_then(
            "map the caller's ids",
            CloneFlags::CLONE_NEWUSER,
            &[],
            own_namespace,
            write_maps,
        )??
        .descriptors
        .take()
    }

    /// With all that is mounted below each, since the caller may have no right to what that covers.
    fn clone_all(&self, mapping: &OwnedFd) -> Result<Vec<OwnedFd>> {
        // Before entering, since the caller decides what is at /proc there.
        let process = fsutil::open_folder(CWD, "/proc/self")?;
        setns(&self.namespace, CloneFlags::CLONE_NEWNS).map_err(|errno| {
            Failure::request(format!("the last descriptor is no mount namespace that jaild can enter ({errno}): pass /proc/self/ns/mnt"))
        })?;
        let mut table = Vec::new();
        let file = File::from(fsutil::open(&process, "mountinfo", OFlags::RDONLY)?);
        file.take(MAX_MOUNT_TABLE).read_to_end(&mut table).step("list the caller's mounts")?;
        let table = String::from_utf8_lossy(&table);
        let (mut mounts, mut unmappable) = (Vec::new(), Vec::new());
        let mut why = "its file system, or one below it, can't be id-mapped";
        for (folder, opened) in &self.folders {
            if let Some(obstacle) = obstacle(&process, &table, opened)? {
                why = obstacle;
                unmappable.push(folder.path.clone());
                continue;
            }
            let flags = mount_flags(Rights { write: folder.is_workspace(), execute: true });
            let mapped = clone_mount(opened, "", flags).and_then(|mount| {
                sys::map_mount(mount.as_fd(), mapping.as_fd())
                    .step("map a folder's ids")
                    .map(|()| mount)
            });
            match mapped {
                Ok(mount) => mounts.push(mount),
                Err(failure) if failure.is(Errno::INVAL) || failure.is(Errno::PERM) => {
                    unmappable.push(folder.path.clone())
                }
                Err(failure) => return Err(failure),
            }
        }
        match unmappable.is_empty() {
            true => Ok(mounts),
            false => Err(Failure::unmappable(unmappable, why)),
        }
    }
}

/// Other sockets have root as their peer too: the listening one, the daemon's own channels, and
/// one that was given the door's name and then connected to a service.
fn is_accepted(socket: &OwnedFd, door: Option<&SocketAddrAny>) -> std::io::Result<bool> {
    let peer: UnixAddr = getpeername(socket.as_raw_fd())?;
    Ok(getsockopt(socket, sockopt::SockType)? == SockType::Stream
        && peer.is_unnamed()
        && door.is_none_or(|door| getsockname(socket).as_ref() == Ok(door)))
}

/// Why the mounts below a folder can't be copied as the caller sees them, if that is so.
fn obstacle(process: &OwnedFd, table: &str, folder: &OwnedFd) -> Result<Option<&'static str>> {
    if table.len() as u64 >= MAX_MOUNT_TABLE {
        return Ok(Some("the caller has too many mounts"));
    }
    let path = readlinkat(process, format!("fd/{}", folder.as_raw_fd()), Vec::new())
        .step("find a folder")?;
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

/// Moves the ids in `pairs`. The others below `end` stay, since nobody can write to a file whose
/// owner has no mapping. No id of a jail is below `end`.
fn id_map(mut pairs: Vec<(u32, u32)>, end: u32) -> String {
    pairs.sort_unstable();
    let (mut map, mut next) = (String::new(), 0);
    for (on_disk, in_jail) in pairs.into_iter().map(|(a, b)| (a, Some(b))).chain([(u32::MAX, None)])
    {
        if next < on_disk.min(end) {
            map += &format!("{next} {next} {}\n", on_disk.min(end) - next);
        }
        map.extend(in_jail.map(|in_jail| format!("{on_disk} {in_jail} 1\n")));
        next = on_disk.saturating_add(1);
    }
    map
}

#[cfg(test)]
mod tests {
    use super::id_map;

    #[test]
    fn a_map_moves_the_callers_ids_and_keeps_the_others_below_the_jails() {
        assert_eq!(id_map(vec![(0, 5002)], 5000), "0 5002 1\n1 1 4999\n");
        assert_eq!(
            id_map(vec![(9000, 5002), (11, 5004), (10, 5003)], 5000),
            "0 0 10\n10 5003 1\n11 5004 1\n12 12 4988\n9000 5002 1\n"
        );
    }
}

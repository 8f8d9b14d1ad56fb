//! Descriptors that callers pass with their jobs.
//!
//! They never enter the supervisor or the builder, where closing one could block. A helper takes them
//! straight off the caller's socket. So the kernel says both who the caller is and what it passed, and
//! the supervisor can neither pair a caller with another folder nor have a folder mounted twice.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use jaild::common::channel::{self, Channel};
use jaild::common::error::{Context, Error, Result};
use jaild::common::request::{Folder, PassedId};
use jaild::common::sys::{self, Filter};
use nix::sched::CloneFlags;
use nix::sys::socket::{SockType, UnixAddr, getpeername, getsockopt, sockopt};
use rustix::net::{SocketAddrAny, getsockname};
use rustix::process::Pid;

use crate::child;
use crate::folder_helper::{self, MountRequest};
use crate::uids::{JailUids, SHARED_GROUPS, Uids};

/// For one uid. A caller's FUSE server can keep a helper from exiting.
const MAX_HELPERS: usize = 2048;

pub struct FolderHelpers {
    filter: Filter,
    /// What callers connect to. A private engine has no address.
    pub address: Option<SocketAddrAny>,
    last_id: PassedId,
    /// Closing its channel ends a helper.
    waiting: HashMap<PassedId, (Caller, Channel<MountRequest, ()>)>,
    /// The caller's uid, for each helper that is not yet reaped.
    alive: HashMap<Pid, u32>,
}

struct Caller {
    uid: u32,
    /// Its gid first.
    groups: Vec<u32>,
}

/// What a jail needs for its passed folders.
pub struct Mounts {
    /// Init receives them on this.
    pub channel: OwnedFd,
    /// How many groups the job needs besides its own.
    pub groups: u32,
}

impl FolderHelpers {
    pub fn new(filter: Filter) -> Self {
        Self { filter, address: None, last_id: 0, waiting: HashMap::new(), alive: HashMap::new() }
    }

    /// Starts a helper, and returns the channel on which it reports to the supervisor.
    pub fn start(&mut self, socket: OwnedFd, length: usize) -> Result<(PassedId, OwnedFd)> {
        const STEP: &str = "take the caller's descriptors";
        let caller = identify(&socket)?;
        // A helper that reads nothing only closes the socket, which is harmless and can't block.
        if length > 0 && !is_accepted(&socket, self.address.as_ref()).context(STEP)? {
            return Err(Error::new(STEP, "its socket is no connection to this daemon")
                .hint("Connect from a socket that is not bound"));
        }
        // Those that only close a socket have room of their own.
        let most = if length > 0 { MAX_HELPERS } else { 2 * MAX_HELPERS };
        if self.alive.values().filter(|uid| **uid == caller.uid).count() >= most {
            return Err(Error::new(
                STEP,
                format_args!("{MAX_HELPERS} of its jobs hold some already"),
            )
            .hint("Submit fewer jobs with folders at once"));
        }
        let ((control, requests), (report, reports)) = (channel::pair()?, channel::pair()?);
        let keep = [socket.as_raw_fd(), requests.as_raw_fd(), report.as_raw_fd()];
        let helper = || folder_helper::main(&self.filter, socket, length, &report, &requests);
        self.alive.insert(sys::fork(CloneFlags::empty(), &keep, helper).context(STEP)?, caller.uid);
        self.last_id += 1;
        self.waiting.insert(self.last_id, (caller, control));
        Ok((self.last_id, reports.into()))
    }

    /// Has a helper make its mounts for one jail. It exits afterwards.
    pub fn mount(
        &mut self,
        id: PassedId,
        folders: &[Folder],
        ids: Option<(&Uids, JailUids)>,
    ) -> Result<Mounts> {
        const STEP: &str = "mount the caller's folders";
        let (caller, control) =
            self.waiting.remove(&id).ok_or_else(|| Error::new(STEP, "they are no longer held"))?;
        let folders: Vec<Folder> = folders.iter().filter(|it| it.is_passed).cloned().collect();
        let paths = || folders.iter().map(|folder| folder.path.clone()).collect();
        let Some((all, jail)) = ids else {
            return Err(Error::unmappable(paths(), "this jaild runs without root"));
        };
        let groups = caller.groups.len() as u32 - 1;
        if groups > SHARED_GROUPS {
            let why = format!("the caller is in over {SHARED_GROUPS} groups");
            return Err(Error::unmappable(paths(), why));
        }
        let mut users = vec![(caller.uid, jail.job)];
        // Mapping anything to root would take CAP_SETFCAP.
        users.extend((caller.uid != 0).then_some((0, all.spare())));
        let in_jail = [jail.job].into_iter().chain(all.first_shared_group()..);
        let mut gids: Vec<_> = caller.groups.iter().copied().zip(in_jail).collect();
        // A range must lie in one extent of the daemon's own map, and rootless Podman gives 0 its own.
        gids.extend((!caller.groups.contains(&0)).then_some((0, 0)));
        let request = MountRequest {
            folders,
            uid_map: id_map(users, all.first),
            gid_map: id_map(gids, all.first),
        };
        let (channel, theirs) = channel::socket_pair()?;
        control.send(&request, &[theirs.as_fd()]).context(STEP)?;
        Ok(Mounts { channel, groups })
    }

    pub fn release(&mut self, id: PassedId) {
        self.waiting.remove(&id);
    }

    /// For a child that has been reaped.
    pub fn forget(&mut self, child: Pid) {
        self.alive.remove(&child);
    }
}

impl Drop for FolderHelpers {
    fn drop(&mut self) {
        child::kill_and_reap(self.alive.keys().copied());
    }
}

fn identify(socket: &OwnedFd) -> Result<Caller> {
    const STEP: &str = "identify the caller";
    let peer = getsockopt(socket, sockopt::PeerCredentials).context(STEP)?;
    let mut groups = sys::peer_groups(socket.as_fd()).context(STEP)?;
    groups.retain(|group| *group != peer.gid());
    groups.dedup();
    groups.insert(0, peer.gid());
    Ok(Caller { uid: peer.uid(), groups })
}

/// Other sockets have root as their peer too: the listening one, the daemon's own channels, and
/// one that was given the listener's address and then connected to a service.
fn is_accepted(socket: &OwnedFd, address: Option<&SocketAddrAny>) -> std::io::Result<bool> {
    let peer: UnixAddr = getpeername(socket.as_raw_fd())?;
    Ok(getsockopt(socket, sockopt::SockType)? == SockType::Stream
        && peer.is_unnamed()
        && address.is_none_or(|address| getsockname(socket).as_ref() == Ok(address)))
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

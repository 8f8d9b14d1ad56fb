//! Builds jails, and clears up after each when its init has exited.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild::common::channel::{self, Channel};
use jaild::common::credentials::{FIRST_GROUP, INIT_ID, JOB_ID};
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::handover::Handover;
use jaild::common::request::{Built, Folder, JailId, PassedId};
use jaild::common::{fsutil, log};
use jaild_protocol::cures;
use nix::sched::{CloneFlags, setns};
use rustix::fs::{CWD, Gid, Mode, OFlags, Uid, fchmod, fchown};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, getegid, geteuid, kill_process};
use rustix::thread::{CapabilitySet, set_thread_res_gid, set_thread_res_uid};

use crate::cgroup::tree::{JobFiles, Tree};
use crate::child;
use crate::network::NetworkTemplate;
use crate::passed::FolderHelpers;
use crate::program::{Program, keep_across_exec};
use crate::templates::Template;
use crate::uids::{JailUids, Uids};

/// What init starts with. They hold only in the jail's own user namespace.
const INIT_CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::NET_ADMIN)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SYS_PTRACE)
    .union(CapabilitySet::SYS_RESOURCE)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP);

pub struct Jails<'a> {
    cgroups: &'a Tree,
    init_program: Program,
    network_program: Program,
    pub folder_helpers: FolderHelpers,
    /// None without root, where every process has the daemon's own uid.
    uids: Option<Uids>,
    /// The builder's own mount namespace.
    home: OwnedFd,
    next_id: JailId,
    /// By the pids of their init and their network helper, until those are reaped.
    /// So no pid here can have been reused.
    alive: HashMap<Pid, (JailId, Option<JailUids>)>,
    /// The cgroup of each jail's bridge, which is numbered like a job's.
    bridge_groups: HashMap<JailId, JailId>,
    /// Jails that are gone, and whose cgroups are not yet.
    leftovers: Vec<JailId>,
}

impl<'a> Jails<'a> {
    pub fn new(
        cgroups: &'a Tree,
        [init_program, network_program]: [Program; 2],
        folder_helpers: FolderHelpers,
        uids: Option<Uids>,
    ) -> Result<Self> {
        Ok(Self {
            cgroups,
            init_program,
            network_program,
            folder_helpers,
            uids,
            home: fsutil::open(CWD, "/proc/self/ns/mnt", OFlags::RDONLY)?,
            next_id: 0,
            alive: HashMap::new(),
            bridge_groups: HashMap::new(),
            leftovers: Vec::new(),
        })
    }

    /// Returns the descriptors for the supervisor, in the order that [`Built`] states.
    pub fn build(
        &mut self,
        template: &Template,
        folders: Vec<Folder>,
        passed: Option<PassedId>,
    ) -> Result<(Built, Vec<OwnedFd>)> {
        self.next_id += 1;
        let (id, uids) = (self.next_id, self.uids.as_mut().map(Uids::take).transpose()?);
        let jails_before = self.alive.len();
        let built = self.assemble(id, uids, template, folders, passed);
        if self.alive.len() == jails_before {
            self.release(id, uids);
        }
        built
    }

    fn assemble(
        &mut self,
        id: JailId,
        uids: Option<JailUids>,
        template: &Template,
        folders: Vec<Folder>,
        passed: Option<PassedId>,
    ) -> Result<(Built, Vec<OwnedFd>)> {
        let ids = self.uids.as_ref().zip(uids);
        let mounts = passed.map(|it| self.folder_helpers.mount(it, &folders, ids)).transpose()?;
        let network = template.network.as_ref().map(|it| self.start_network(it, id, uids));
        let network = network.transpose()?;
        let cgroup = self.cgroups.create_job(id, template.has_loopback)?;
        let (to_init, init_channel): (Channel<Handover, ()>, _) = channel::pair()?;
        let (to_job, job_channel) = channel::socket_pair()?;
        let ((stdin, feed), (drain_stdout, stdout), (drain_stderr, stderr)) =
            (job_pipe(uids)?, output_pipe(uids)?, job_pipe(uids)?);

        let init = self.start_init(template, uids, init_channel.as_fd())?;
        self.alive.insert(init, (id, uids));
        let groups = mounts.as_ref().map_or(0, |mounts| mounts.groups);
        let process = fsutil::open_folder(CWD, &format!("/proc/{}", init.as_raw_nonzero()))?;
        write_id_maps(&process, self.uids.as_ref().zip(uids), groups).hint(cures::UIDS)?;
        // Where the host runs out of memory, jails go before the daemon and other services.
        fsutil::write(&process, "oom_score_adj", "1000")?;

        let mut fds = vec![&template.sandbox, &job_channel, &stdin, &stdout, &stderr];
        fds.extend(cgroup.joins.iter().chain(mounts.as_ref().map(|mounts| &mounts.channel)));
        fds.extend(network.iter().flat_map(|(helper, it)| [helper].into_iter().chain(&it.files)));
        let handover = Handover {
            cgroup_name: Tree::job_name(id),
            cgroup_joins: cgroup.joins.len(),
            folders,
            groups,
            network_cgroup_files: network.as_ref().map(|(_, cgroup)| cgroup.names.clone()),
        };
        let fds: Vec<_> = fds.into_iter().map(AsFd::as_fd).collect();
        to_init.send(&handover, &fds).context("hand a jail to its init")?;

        let own = [to_init.into(), to_job, feed, drain_stdout, drain_stderr];
        let built = Built { id, cgroup_files: cgroup.names, stamp: template.stamp };
        Ok((built, own.into_iter().chain(cgroup.files).collect()))
    }

    /// Returns init's channel to the helper, which exits once that is closed, and the helper's cgroup.
    fn start_network(
        &mut self,
        network: &NetworkTemplate,
        id: JailId,
        uids: Option<JailUids>,
    ) -> Result<(OwnedFd, JobFiles)> {
        let uid = uids.ok_or_else(|| Error::new("start a bridge", "that takes root"))?.init;
        self.next_id += 1;
        self.bridge_groups.insert(id, self.next_id);
        let cgroup = self.cgroups.create_job(self.next_id, true)?;
        let (helper, channel) = network.start(&self.network_program, &cgroup.joins, uid)?;
        self.alive.insert(helper, (id, uids));
        Ok((channel, cgroup))
    }

    /// The clone starts from the template's mounts, and the kernel locks their flags in the copy.
    /// The builder takes init's ids for the clone, so that no process of a jail is ever root, and the
    /// per-user kernel limits of its user namespace aren't root's.
    fn start_init(
        &self,
        template: &Template,
        uids: Option<JailUids>,
        channel: BorrowedFd,
    ) -> Result<Pid> {
        let (own_uid, own_gid) = (geteuid(), getegid());
        let namespaces =
            CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS;
        let set_ids =
            |uid, gid| set_thread_res_gid(gid, gid, None).and(set_thread_res_uid(uid, uid, None));
        setns(&template.root, CloneFlags::CLONE_NEWNS).context("enter the template")?;
        let init = uids
            .map_or(Ok(()), |uids| set_ids(Uid::from_raw(uids.init), Gid::from_raw(uids.init)))
            .context("take a jail's uid")
            .hint(cures::UIDS)
            .and_then(|()| {
                let prepare = || keep_across_exec(INIT_CAPABILITIES);
                (self.init_program.spawn(c"jaild-init", namespaces, channel, prepare))
                    .context("create a jail's user, pid and mount namespaces")
                    .hint(cures::NAMESPACES)?
            });
        // A builder that is stuck in either state must not go on.
        set_ids(own_uid, own_gid).expect("the builder takes its own ids back");
        setns(&self.home, CloneFlags::CLONE_NEWNS).expect("the builder returns to its own mounts");
        init
    }

    pub fn destroy(&self, id: JailId) -> Result<()> {
        let mut inits = self.alive.iter().filter(|(_, (alive, _))| *alive == id);
        inits.try_for_each(|(init, _)| kill_process(*init, Signal::KILL)).context("kill a jail")
    }

    /// For a child that has been reaped. A pid namespace is empty before its init can be.
    pub fn forget(&mut self, child: Pid) {
        self.folder_helpers.forget(child);
        let gone = self.alive.remove(&child);
        if let Some((id, uids)) =
            gone.filter(|(id, _)| self.alive.values().all(|(other, _)| other != id))
        {
            self.release(id, uids);
        }
    }

    fn release(&mut self, id: JailId, uids: Option<JailUids>) {
        self.leftovers.push(id);
        self.leftovers.extend(self.bridge_groups.remove(&id));
        if let Some((all, uids)) = self.uids.as_mut().zip(uids) {
            all.give_back(uids);
        }
    }

    /// Removes the cgroups that have emptied, and says whether any is left for later.
    pub fn remove_leftovers(&mut self) -> bool {
        self.leftovers.retain(|&id| match self.cgroups.remove_job(id) {
            Ok(()) => false,
            Err(error) if error.is(Errno::BUSY) => true,
            Err(error) => {
                log::warn(error);
                false
            }
        });
        !self.leftovers.is_empty()
    }
}

impl Drop for Jails<'_> {
    fn drop(&mut self) {
        child::kill_and_reap(self.alive.keys().copied());
    }
}

/// The job owns its pipes, so that it can open them again as `/dev/stdout`.
fn job_pipe(uids: Option<JailUids>) -> Result<(OwnedFd, OwnedFd)> {
    let ends = pipe_with(PipeFlags::CLOEXEC).context("make a pipe")?;
    if let Some(JailUids { job, .. }) = uids {
        fchown(ends.0.as_fd(), Some(Uid::from_raw(job)), Some(Gid::from_raw(job)))
            .context("give a pipe to the job")
            .hint(cures::UIDS)?;
    }
    Ok(ends)
}

/// In a pair another job opens it as `/dev/stdin`, so it is open to all, and no job can change that.
fn output_pipe(uids: Option<JailUids>) -> Result<(OwnedFd, OwnedFd)> {
    let ends = pipe_with(PipeFlags::CLOEXEC).context("make a pipe")?;
    let init = uids.map(|uids| uids.init);
    fchmod(&ends.0, Mode::from_raw_mode(0o666))
        .and_then(|()| fchown(&ends.0, init.map(Uid::from_raw), init.map(Gid::from_raw)))
        .context("give a pipe to the jail")
        .hint(cures::UIDS)?;
    Ok(ends)
}

fn write_id_maps(process: &OwnedFd, ids: Option<(&Uids, JailUids)>, groups: u32) -> Result<()> {
    for (file, own, more) in
        [("uid_map", geteuid().as_raw(), 0), ("gid_map", getegid().as_raw(), groups)]
    {
        let mut map = match ids {
            Some((_, JailUids { job, init })) => format!("{JOB_ID} {job} 1\n{INIT_ID} {init} 1\n"),
            None => format!("{JOB_ID} {own} 1\n"),
        };
        if let Some((all, _)) = ids.filter(|_| more > 0) {
            map += &format!("{FIRST_GROUP} {} {more}\n", all.first_shared_group());
        }
        fsutil::write(process, file, &map)?;
    }
    Ok(())
}

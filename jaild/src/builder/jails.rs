//! Builds jails, and clears up after each when its init has exited.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, setns};
use rustix::fs::{CWD, Gid, Mode, OFlags, Uid, fchmod, fchown};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, kill_process, waitpid};
use rustix::thread::{CapabilitiesSecureBits, set_capabilities_secure_bits, set_thread_res_uid};

use super::bridge::Bridge;
use super::catalog::Model;
use super::folders::CallerFolders;
use super::host::USER_NAMESPACE_CURE;
use super::uids::{JailUids, Uids};
use crate::bridge::{Connect, FromKeeper};
use crate::cgroup::Tree;
use crate::channel::Channel;
use crate::failure::{Cure, Failure, Result, Step};
use crate::jail::{self, FIRST_GROUP, Handover, INIT_ID, JOB_ID, JobHandover};
use crate::message::{Built, Folder, JailId};
use crate::{channel, fsutil, sys};

pub const UID_CURE: &str = "Set `first_uid` in jaild.toml to the start of 4096 unused uids that exist here (see /proc/self/uid_map)";

pub struct Jails<'a> {
    cgroups: &'a Tree,
    /// None without root, where every process has the daemon's own uid.
    uids: Option<Uids>,
    /// The builder's own mount namespace.
    home: OwnedFd,
    next_id: JailId,
    /// By the pids of their init and their bridge's keeper, until those are reaped.
    /// So no pid here can have been reused.
    alive: HashMap<Pid, (JailId, Option<JailUids>)>,
    /// The cgroup of each jail's bridge, which is numbered like a job's.
    bridge_groups: HashMap<JailId, JailId>,
    /// Jails that are gone, and whose cgroups are not yet.
    leftovers: Vec<JailId>,
}

impl<'a> Jails<'a> {
    pub fn new(cgroups: &'a Tree, uids: Option<Uids>) -> Result<Self> {
        // Lets `clone_init` change its effective uid and keep its capabilities.
        set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)
            .step("set the daemon's secure bits")?;
        let home = fsutil::open(CWD, "/proc/self/ns/mnt", OFlags::RDONLY)?;
        Ok(Self {
            cgroups,
            uids,
            home,
            next_id: 0,
            alive: HashMap::new(),
            bridge_groups: HashMap::new(),
            leftovers: Vec::new(),
        })
    }

    /// Returns the descriptors for the supervisor, in the order that [`Built`] states.
    pub fn build(
        &mut self,
        model: &Model,
        folders: Vec<Folder>,
        passed: Option<CallerFolders>,
    ) -> Result<(Built, Vec<OwnedFd>)> {
        self.next_id += 1;
        let (id, uids) = (self.next_id, self.uids.as_mut().map(Uids::take).transpose()?);
        let jails_before = self.alive.len();
        let built = self.assemble(id, uids, model, folders, passed);
        if self.alive.len() == jails_before {
            self.release(id, uids);
        }
        built
    }

    fn assemble(
        &mut self,
        id: JailId,
        uids: Option<JailUids>,
        model: &Model,
        folders: Vec<Folder>,
        passed: Option<CallerFolders>,
    ) -> Result<(Built, Vec<OwnedFd>)> {
        let keeper =
            model.bridge.as_ref().map(|bridge| self.start_bridge(bridge, id, uids)).transpose()?;
        let ids = self.uids.as_ref().zip(uids);
        let groups = passed.as_ref().map_or(0, CallerFolders::further_groups);
        let passed = passed.map_or(Ok(Vec::new()), |passed| passed.into_mounts(ids))?;
        let (cgroup_joins, cgroup_files) = self.cgroups.create_job(id, model.blueprint.loopback)?;
        let (init_channel, to_init) = channel::pair()?;
        let (job_channel, to_job) = channel::pair()?;
        let (mapped, announce_mapped) = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
        let ((stdin, feed), (drain_stdout, stdout), (drain_stderr, stderr)) =
            (job_pipe(uids)?, output_pipe(uids)?, job_pipe(uids)?);
        let job = JobHandover {
            channel: job_channel,
            stdio: [stdin, stdout, stderr],
            cgroup_name: Tree::job_name(id),
            cgroup_joins,
            groups,
        };

        let handover = Handover { mapped, init_channel, folders, passed, keeper, job };
        let init = self.clone_init(model, uids, handover)?;
        self.alive.insert(init, (id, uids));
        let process = fsutil::open_folder(CWD, &format!("/proc/{}", init.as_raw_nonzero()))?;
        write_id_maps(&process, ids, groups).cure(UID_CURE)?;
        // Where the host runs out of memory, jails go before the daemon and other services.
        fsutil::write(&process, "oom_score_adj", "1000")?;
        fsutil::write_once(announce_mapped, "init's pipe", "!")?;

        let (cgroup_names, cgroup_files): (Vec<_>, Vec<_>) = cgroup_files.open.into_iter().unzip();
        let own = [to_init.into(), to_job.into(), feed, drain_stdout, drain_stderr];
        Ok((
            Built { id, cgroup_files: cgroup_names, stamp: model.stamp },
            own.into_iter().chain(cgroup_files).collect(),
        ))
    }

    /// Returns init's channel to the keeper, which exits once that is closed.
    fn start_bridge(
        &mut self,
        bridge: &Bridge,
        id: JailId,
        uids: Option<JailUids>,
    ) -> Result<Channel<Connect, FromKeeper>> {
        let uid = uids.ok_or_else(|| Failure::new("start a bridge", "that takes root"))?.init;
        let (to_init, to_keeper) = channel::pair()?;
        self.next_id += 1;
        self.bridge_groups.insert(id, self.next_id);
        self.alive.insert(bridge.start(self.cgroups, self.next_id, uid, to_init)?, (id, uids));
        Ok(to_keeper)
    }

    /// The clone starts from the template's mounts, and the kernel locks their flags in the copy.
    /// Its user namespace belongs to init's uid, so that per-user kernel limits aren't root's.
    fn clone_init(&self, model: &Model, uids: Option<JailUids>, handover: Handover) -> Result<Pid> {
        let own_uid = geteuid();
        let namespaces =
            CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS;
        setns(&model.template, CloneFlags::CLONE_NEWNS).step("enter the template")?;
        let init = set_thread_res_uid(None, uids.map(|uids| Uid::from_raw(uids.init)), None)
            .step("take a jail's uid")
            .cure(UID_CURE)
            .and_then(|()| {
                sys::spawn(namespaces, &handover.descriptors(), || {
                    jail::enter(&model.blueprint, handover)
                })
                .step("create a jail's user, pid and mount namespaces")
                .cure(USER_NAMESPACE_CURE)
            });
        // A builder that is stuck in either state must not go on.
        set_thread_res_uid(None, own_uid, None).expect("the builder takes its own uid back");
        setns(&self.home, CloneFlags::CLONE_NEWNS).expect("the builder returns to its own mounts");
        init
    }

    pub fn destroy(&self, id: JailId) -> Result<()> {
        let mut inits = self.alive.iter().filter(|(_, (alive, _))| *alive == id);
        inits.try_for_each(|(init, _)| kill_process(*init, Signal::KILL)).step("kill a jail")
    }

    /// For a child that has been reaped. A pid namespace is empty before its init can be.
    pub fn forget(&mut self, child: Pid) {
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
    pub fn tidy(&mut self) -> bool {
        self.leftovers.retain(|&id| match self.cgroups.remove_job(id) {
            Ok(()) => false,
            Err(failure) if failure.is(Errno::BUSY) => true,
            Err(failure) => {
                tracing::warn!("{failure}");
                false
            }
        });
        !self.leftovers.is_empty()
    }
}

impl Drop for Jails<'_> {
    /// Removing the cgroups, which follows, waits for the processes with a deadline.
    fn drop(&mut self) {
        for &init in self.alive.keys() {
            if let Err(errno) = kill_process(init, Signal::KILL) {
                tracing::warn!("could not kill a jail: {errno}");
            }
        }
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(10);
        while !self.alive.is_empty() && std::time::Instant::now() < deadline {
            self.alive
                .retain(|&init, _| matches!(waitpid(Some(init), WaitOptions::NOHANG), Ok(None)));
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    }
}

/// The job owns its pipes, so that it can open them again as `/dev/stdout`.
fn job_pipe(uids: Option<JailUids>) -> Result<(OwnedFd, OwnedFd)> {
    let ends = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
    if let Some(JailUids { job, .. }) = uids {
        fchown(ends.0.as_fd(), Some(Uid::from_raw(job)), Some(Gid::from_raw(job)))
            .step("give a pipe to the job")
            .cure(UID_CURE)?;
    }
    Ok(ends)
}

/// In a pair another job opens it as `/dev/stdin`, so it is open to all, and no job can change that.
fn output_pipe(uids: Option<JailUids>) -> Result<(OwnedFd, OwnedFd)> {
    let ends = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
    let init = uids.map(|uids| uids.init);
    fchmod(&ends.0, Mode::from_raw_mode(0o666))
        .and_then(|()| fchown(&ends.0, init.map(Uid::from_raw), init.map(Gid::from_raw)))
        .step("give a pipe to the jail")
        .cure(UID_CURE)?;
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

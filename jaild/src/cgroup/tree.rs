//! The daemon's subtree: `<own cgroup>/jaild-<pid>-<nonce>/job-<id>`, in each hierarchy.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, FlockOperation, Mode, OFlags, flock, mkdirat, unlinkat,
};
use rustix::io::Errno;

use super::locate::{self, Location};
use super::{ANCESTOR_PIDS, Files, Version, delegate, v1};
use crate::failure::{Cure, Failure, Result, Step};
use crate::fsutil;
use crate::message::{JailId, now};

const PREFIX: &str = "jaild-";
/// How long a cgroup may take to empty once its processes have been killed.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(10);

const MAX_ANCESTORS: usize = 7;

pub struct Tree {
    pub version: Version,
    hierarchies: Vec<Hierarchy>,
    accounts_swap: bool,
    moved: bool,
    /// Where ancestors count the processes that their own pids limits refused.
    ancestor_pids: Vec<OwnedFd>,
}

struct Hierarchy {
    location: Location,
    own: OwnedFd,
    name: String,
    /// Locked for as long as this daemon lives, which tells it from a dead one's.
    jobs: OwnedFd,
}

/// One job's cgroup while the builder opens its files.
pub(super) struct Group<'a> {
    folders: Vec<(&'a Hierarchy, OwnedFd)>,
    pub accounts_swap: bool,
    pub has_network: bool,
}

impl Group<'_> {
    fn of(&self, controller: &str) -> &(&Hierarchy, OwnedFd) {
        let mut folders = self.folders.iter();
        folders
            .find(|(hierarchy, _)| hierarchy.has(controller))
            .expect("locate() found every controller")
    }

    pub fn folder(&self, controller: &str) -> BorrowedFd<'_> {
        self.of(controller).1.as_fd()
    }

    pub fn parent(&self, controller: &str) -> BorrowedFd<'_> {
        self.of(controller).0.jobs.as_fd()
    }
}

impl Tree {
    /// Makes the subtree, and removes those of daemons that have died.
    pub fn create(in_scope: bool) -> Result<Self> {
        let (version, locations) = locate::own_cgroup()?;
        let mut tree = Self {
            version,
            hierarchies: Vec::new(),
            accounts_swap: false,
            moved: false,
            ancestor_pids: Vec::new(),
        };
        match tree.populate(locations, in_scope) {
            Ok(()) => Ok(tree),
            Err(failure) => {
                tree.remove();
                Err(failure)
            }
        }
    }

    fn populate(&mut self, locations: Vec<Location>, in_scope: bool) -> Result<()> {
        for location in locations {
            let own = fsutil::open_folder(CWD, &location.path)
                .cure("Mount the cgroup file system at /sys/fs/cgroup")?;
            if self.version == Version::V2 {
                self.moved = delegate::claim(own.as_fd(), &location.path, in_scope)?;
            }
            sweep(own.as_fd())?;
            let (name, jobs) = create_locked(own.as_fd(), &location.path).cure(
                "Run jaild as root, with a writable cgroup file system; without root it needs cgroup v2 and systemd",
            )?;
            self.hierarchies.push(Hierarchy { location, own, name, jobs });
        }
        let jobs = &self.hierarchies[0].jobs;
        if self.version == Version::V2 {
            delegate::hand_down(jobs, '+')?;
        } else if let Some(cpu) = self.hierarchies.iter().find(|it| it.has("cpu")) {
            v1::weigh_by_cores(cpu.jobs.as_fd())?;
        }
        let all_jobs = self.hierarchies.iter().filter(|it| it.has("pids"));
        let all_jobs = all_jobs.map(|it| format!("{}/{}", it.location.path, it.name));
        for folder in all_jobs.chain(self.ancestors("pids")).take(MAX_ANCESTORS).collect::<Vec<_>>()
        {
            // Only kernels that have this file count an ancestor's refusals there, and not in the job's cgroup.
            let events = fsutil::optional(fsutil::open(
                CWD,
                &format!("{folder}/pids.events.local"),
                OFlags::RDONLY,
            ))?;
            self.ancestor_pids.extend(events);
        }
        let swap_file = self.version.backend().swap_file();
        self.accounts_swap = fsutil::optional(fsutil::read(jobs, swap_file))?.is_some();
        let swaps = fsutil::optional(fsutil::read(CWD, "/proc/swaps"))?;
        if !self.accounts_swap && swaps.is_some_and(|swaps| swaps.lines().count() > 1) {
            return Err(Failure::new(
                "keep jobs out of swap",
                format_args!("this kernel has no {swap_file}"),
            )
            .cure("Turn swap off, or boot without swapaccount=0"));
        }
        Ok(())
    }

    /// The folders of the daemon's cgroup and of the ancestors that it can see, the nearest first.
    fn ancestors(&self, controller: &str) -> impl Iterator<Item = String> {
        self.hierarchies.iter().filter(move |hierarchy| hierarchy.has(controller)).flat_map(
            |hierarchy| {
                let Location { mount_point, path, .. } = &hierarchy.location;
                Path::new(path)
                    .ancestors()
                    .take_while(move |folder| folder.starts_with(mount_point))
                    .map(|folder| folder.display().to_string())
            },
        )
    }

    /// The lowest memory limit among those.
    pub fn memory_limit(&self) -> Result<u64> {
        let mut lowest = u64::MAX;
        for folder in self.ancestors("memory") {
            let limit = fsutil::optional(fsutil::read(
                CWD,
                &format!("{folder}/{}", self.version.backend().memory_file()),
            ))?;
            // v2 writes "max" for no limit, and has no such file at its root.
            lowest = limit
                .and_then(|limit| limit.trim().parse().ok())
                .map_or(lowest, |limit| lowest.min(limit));
        }
        Ok(lowest)
    }

    pub fn job_name(id: JailId) -> String {
        format!("job-{id}")
    }

    /// Returns the files that the job joins through, and those for the supervisor.
    pub fn create_job(&self, id: JailId, has_network: bool) -> Result<(Vec<OwnedFd>, Files)> {
        let (name, backend) = (Self::job_name(id), self.version.backend());
        let mut group =
            Group { folders: Vec::new(), accounts_swap: self.accounts_swap, has_network };
        let mut joins = Vec::new();
        for hierarchy in &self.hierarchies {
            mkdirat(&hierarchy.jobs, &name, Mode::from_raw_mode(0o755))
                .step("create a job's cgroup")?;
            let folder = fsutil::open_folder(&hierarchy.jobs, &name)?;
            joins.push(fsutil::open(&folder, backend.join_file(), OFlags::WRONLY)?);
            group.folders.push((hierarchy, folder));
        }
        let mut files = Files::default();
        files.add(group.folder("pids"), "pids.max", OFlags::RDWR)?;
        files.add(group.folder("pids"), "pids.events", OFlags::RDONLY)?;
        files.add(group.folder("pids"), "pids.peak", OFlags::RDONLY)?;
        for events in &self.ancestor_pids {
            files
                .open
                .push((ANCESTOR_PIDS.into(), events.try_clone().step("share a cgroup file")?));
        }
        backend.open(&group, &mut files)?;
        Ok((joins, files))
    }

    /// Fails with EBUSY while a process is still on its way out, and may be called again.
    pub fn remove_job(&self, id: JailId) -> Result<()> {
        self.hierarchies
            .iter()
            .try_for_each(|hierarchy| remove_empty(hierarchy.jobs.as_fd(), &Self::job_name(id)))
    }

    /// Removes the subtree. What can't go now goes when the next daemon starts.
    pub fn remove(&self) {
        for hierarchy in &self.hierarchies {
            let own = hierarchy.own.as_fd();
            let removed = remove_subtree(own, &hierarchy.name, hierarchy.jobs.as_fd());
            if let Err(failure) =
                removed.and_then(|()| if self.moved { delegate::release(own) } else { Ok(()) })
            {
                tracing::warn!("{failure}");
            }
        }
    }
}

impl Hierarchy {
    fn has(&self, controller: &str) -> bool {
        self.location.controllers.contains(&controller)
    }
}

/// None where a live daemon holds the folder, or it has gone.
fn lock(own: BorrowedFd, name: &str) -> Result<Option<OwnedFd>> {
    let folder = match fsutil::open_folder(own, name) {
        Err(failure)
            if [Errno::NOENT, Errno::NODEV, Errno::ACCESS]
                .into_iter()
                .any(|errno| failure.is(errno)) =>
        {
            return Ok(None);
        }
        other => other?,
    };
    match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => Ok(None),
        other => other.step("lock a cgroup").map(|()| Some(folder)),
    }
}

fn create_locked(own: BorrowedFd, path: &str) -> Result<(String, OwnedFd)> {
    // Until the lock is taken, another daemon's sweep may remove the new folder.
    for _ in 0..100 {
        let name = format!("{PREFIX}{}-{:08x}", std::process::id(), now().subsec_nanos());
        // Nobody else can open it, and so nobody else can hold its lock.
        mkdirat(own, &name, Mode::RWXU).step(format_args!("create a cgroup in {path}"))?;
        if let Some(folder) = lock(own, &name)? {
            if rustix::fs::statat(own, &name, AtFlags::empty()).is_ok() {
                return Ok((name, folder));
            }
        }
    }
    Err(Failure::new(format_args!("create a cgroup in {path}"), "something keeps removing it"))
}

fn sweep(own: BorrowedFd) -> Result<()> {
    let is_daemons = |name: &String| {
        let parts = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-'));
        parts.is_some_and(|(pid, nonce)| {
            pid.parse::<u32>().is_ok() && nonce.len() == 8 && u32::from_str_radix(nonce, 16).is_ok()
        })
    };
    for name in children(own)?.into_iter().filter(is_daemons) {
        if let Some(folder) = lock(own, &name)? {
            // A dead daemon's leftovers fence nothing of this one's, so they don't stop it.
            if let Err(failure) = remove_subtree(own, &name, folder.as_fd()) {
                tracing::warn!("{failure}");
            }
        }
    }
    Ok(())
}

fn remove_subtree(own: BorrowedFd, name: &str, folder: BorrowedFd) -> Result<()> {
    let deadline = Instant::now() + REMOVAL_TIMEOUT;
    let jobs = fsutil::optional(children(folder))?.into_iter().flatten().map(|job| (folder, job));
    for (parent, name) in jobs.chain([(own, name.to_owned())]) {
        while let Err(failure) = remove_empty(parent, &name) {
            if !failure.is(Errno::BUSY) || Instant::now() > deadline {
                return Err(failure);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(())
}

fn remove_empty(parent: BorrowedFd, name: &str) -> Result<()> {
    fsutil::optional(
        unlinkat(parent, name, AtFlags::REMOVEDIR).step(format_args!("remove the cgroup {name}")),
    )
    .map(drop)
}

fn children(folder: BorrowedFd) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder).step("list cgroups")? {
        let entry = entry.step("list cgroups")?;
        let name = entry.file_name().to_string_lossy();
        if entry.file_type() == FileType::Directory && !name.starts_with('.') {
            names.push(name.into_owned());
        }
    }
    Ok(names)
}

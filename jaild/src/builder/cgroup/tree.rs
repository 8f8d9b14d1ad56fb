//! The daemon's subtree: `<own cgroup>/jaild-<pid>-<nonce>/job-<id>`, in each hierarchy.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, FlockOperation, Mode, OFlags, flock, mkdirat, unlinkat,
};
use rustix::io::Errno;

use super::locate::{self, Location};
use super::{delegate, files};
use jaild::common::cgroup::{ANCESTOR_PIDS, Version, v1, v2};
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::request::JailId;
use jaild::common::{fsutil, log};
use jaild_protocol::cures;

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

/// A new cgroup's open files.
pub struct JobFiles {
    /// A process writes 0 to each of these, to join.
    pub joins: Vec<OwnedFd>,
    pub names: Vec<String>,
    /// Limits and counters, in the order of `names`.
    pub files: Vec<OwnedFd>,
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
            Err(error) => {
                tree.remove();
                Err(error)
            }
        }
    }

    fn populate(&mut self, locations: Vec<Location>, in_scope: bool) -> Result<()> {
        for location in locations {
            let own = fsutil::open_folder(CWD, &location.path)
                .hint("Mount the cgroup file system at /sys/fs/cgroup")?;
            if self.version == Version::V2 {
                self.moved = delegate::claim(own.as_fd(), &location.path, in_scope)?;
            }
            sweep(own.as_fd())?;
            let (name, jobs) =
                create_locked(own.as_fd(), &location.path).hint(cures::CGROUP_READ_ONLY)?;
            self.hierarchies.push(Hierarchy { location, own, name, jobs });
        }
        let jobs = &self.hierarchies[0].jobs;
        if self.version == Version::V2 {
            delegate::hand_down(jobs, '+')?;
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
        let swap_file = self.by_version(v1::MEMORY_AND_SWAP, v2::SWAP);
        self.accounts_swap = fsutil::optional(fsutil::read(jobs, swap_file))?.is_some();
        let swaps = fsutil::optional(fsutil::read(CWD, "/proc/swaps"))?;
        if !self.accounts_swap && swaps.is_some_and(|swaps| swaps.lines().count() > 1) {
            return Err(Error::new(
                "keep jobs out of swap",
                format_args!("this kernel has no {swap_file}"),
            )
            .hint("Turn swap off, or boot without swapaccount=0"));
        }
        Ok(())
    }

    fn by_version<T>(&self, v1: T, v2: T) -> T {
        if self.version == Version::V1 { v1 } else { v2 }
    }

    pub fn weigh_by_cores(&self, cores: usize) -> Result<()> {
        let mut cpu = self.hierarchies.iter().filter(|it| self.by_version(it.has("cpu"), false));
        cpu.try_for_each(|cpu| files::weigh_by_cores(cpu.jobs.as_fd(), cores))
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

    /// The lowest memory limit of the daemon's cgroup and its ancestors.
    pub fn memory_limit(&self) -> Result<u64> {
        let mut lowest = u64::MAX;
        for folder in self.ancestors("memory") {
            let limit = fsutil::optional(fsutil::read(
                CWD,
                &format!("{folder}/{}", self.by_version(v1::MEMORY, v2::MEMORY)),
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

    pub fn create_job(&self, id: JailId, has_network: bool) -> Result<JobFiles> {
        let (name, mut folders, mut joins) = (Self::job_name(id), Vec::new(), Vec::new());
        // Moving one thread takes no host-wide lock, and the job process has only one.
        let join_file = self.by_version("tasks", "cgroup.procs");
        for hierarchy in &self.hierarchies {
            mkdirat(&hierarchy.jobs, &name, Mode::from_raw_mode(0o755))
                .context("create a job's cgroup")?;
            let folder = fsutil::open_folder(&hierarchy.jobs, &name)?;
            joins.push(fsutil::open(&folder, join_file, OFlags::WRONLY)?);
            folders.push(folder);
        }
        let mut files = match self.version {
            Version::V1 => {
                let [memory, pids, cpu, cpuacct] = v1::CONTROLLERS.map(|controller| {
                    let found = self.hierarchies.iter().position(|it| it.has(controller));
                    found.expect("locate() found every controller")
                });
                let folders = files::Folders {
                    memory: folders[memory].as_fd(),
                    memory_parent: self.hierarchies[memory].jobs.as_fd(),
                    pids: folders[pids].as_fd(),
                    cpu: folders[cpu].as_fd(),
                    cpuacct: folders[cpuacct].as_fd(),
                };
                files::open_v1(&folders, self.accounts_swap, has_network)?
            }
            Version::V2 => files::open_v2(folders[0].as_fd(), self.accounts_swap)?,
        };
        for events in &self.ancestor_pids {
            files.push((ANCESTOR_PIDS.into(), events.try_clone().context("share a cgroup file")?));
        }
        let (names, files) = files.into_iter().unzip();
        Ok(JobFiles { joins, names, files })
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
            if let Err(error) =
                removed.and_then(|()| if self.moved { delegate::release(own) } else { Ok(()) })
            {
                log::warn(error);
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
        Err(error)
            if [Errno::NOENT, Errno::NODEV, Errno::ACCESS]
                .into_iter()
                .any(|errno| error.is(errno)) =>
        {
            return Ok(None);
        }
        other => other?,
    };
    match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => Ok(None),
        other => other.context("lock a cgroup").map(|()| Some(folder)),
    }
}

fn create_locked(own: BorrowedFd, path: &str) -> Result<(String, OwnedFd)> {
    // Until the lock is taken, another daemon's sweep may remove the new folder.
    for _ in 0..100 {
        let nonce = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).tv_nsec;
        let name = format!("{PREFIX}{}-{nonce:08x}", std::process::id());
        // Nobody else can open it, and so nobody else can hold its lock. To mount its own cgroup,
        // a jail must be able to pass through.
        mkdirat(own, &name, Mode::from_raw_mode(0o711))
            .context(format_args!("create a cgroup in {path}"))?;
        if let Some(folder) = lock(own, &name)? {
            if rustix::fs::statat(own, &name, AtFlags::empty()).is_ok() {
                return Ok((name, folder));
            }
        }
    }
    Err(Error::new(format_args!("create a cgroup in {path}"), "something keeps removing it"))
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
            if let Err(error) = remove_subtree(own, &name, folder.as_fd()) {
                log::warn(error);
            }
        }
    }
    Ok(())
}

fn remove_subtree(own: BorrowedFd, name: &str, folder: BorrowedFd) -> Result<()> {
    let deadline = Instant::now() + REMOVAL_TIMEOUT;
    let jobs = fsutil::optional(children(folder))?.into_iter().flatten().map(|job| (folder, job));
    for (parent, name) in jobs.chain([(own, name.to_owned())]) {
        while let Err(error) = remove_empty(parent, &name) {
            if !error.is(Errno::BUSY) || Instant::now() > deadline {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(())
}

fn remove_empty(parent: BorrowedFd, name: &str) -> Result<()> {
    fsutil::optional(
        unlinkat(parent, name, AtFlags::REMOVEDIR)
            .context(format_args!("remove the cgroup {name}")),
    )
    .map(drop)
}

fn children(folder: BorrowedFd) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder).context("list cgroups")? {
        let entry = entry.context("list cgroups")?;
        let name = entry.file_name().to_string_lossy();
        if entry.file_type() == FileType::Directory && !name.starts_with('.') {
            names.push(name.into_owned());
        }
    }
    Ok(names)
}

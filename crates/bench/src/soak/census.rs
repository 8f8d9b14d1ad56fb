//! Counts what a daemon could leak.

use std::fs;
use std::path::{Path, PathBuf};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::memory::{process_tree, sum_fields, supervisor};

const CGROUP_ROOT: &str = "/sys/fs/cgroup";

pub struct Census {
    /// The builder and the supervisor.
    pids: [u32; 2],
    /// The daemon's folder in each hierarchy.
    cgroups: Vec<PathBuf>,
}

impl Census {
    /// The daemon must have a parked jail, which shows where its cgroups are.
    pub fn new(daemon: &Daemon) -> Result<Self> {
        let builder = daemon.process.id();
        let mut cgroups = Vec::new();
        for pid in process_tree(builder)? {
            for line in fs::read_to_string(format!("/proc/{pid}/cgroup"))?.lines() {
                let place = line.split_once(':').and_then(|(_, rest)| rest.split_once(":/"));
                let (hierarchy, path) = place.ok_or("a process's cgroup can't be read")?;
                if let Some((own, _)) = path.rsplit_once("/job-") {
                    cgroups.push(Path::new(CGROUP_ROOT).join(hierarchy).join(own));
                }
            }
        }
        cgroups.sort();
        cgroups.dedup();
        if cgroups.is_empty() {
            return Err("no process of jaild is in a job's cgroup".into());
        }
        Ok(Self { pids: [builder, supervisor(daemon)?], cgroups })
    }

    /// The counts that must not grow over the soak, when the daemon is idle.
    pub fn counts(&self) -> Result<[(&'static str, usize); 4]> {
        let mounts =
            |pid| Ok(fs::read_to_string(format!("/proc/{pid}/mountinfo"))?.lines().count());
        let mounts = self.pids.into_iter().chain([std::process::id()]).map(mounts);
        let cgroups = self.cgroups.iter().map(|folder| {
            Ok(fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_dir()).count())
        });
        Ok([
            ("processes, with zombies", process_tree(self.pids[0])?.len()),
            ("descriptors", self.descriptors()?),
            ("mounts", mounts.sum::<Result<_>>()?),
            ("cgroups", cgroups.sum::<Result<_>>()?),
        ])
    }

    pub fn descriptors(&self) -> Result<usize> {
        self.pids.iter().map(|pid| Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count())).sum()
    }

    /// The RSS of the builder and the supervisor, in bytes.
    pub fn memory(&self) -> Result<f64> {
        self.pids.iter().map(|pid| sum_fields(&format!("/proc/{pid}/status"), &["VmRSS"])).sum()
    }
}

/// All the host's cgroups, with those that were removed and that the kernel has not yet freed.
pub fn kernel_cgroups() -> Result<usize> {
    let unified = Path::new(CGROUP_ROOT).join("cgroup.stat");
    let (path, rows, column): (&Path, &[&str], _) = if unified.exists() {
        (&unified, &["nr_descendants", "nr_dying_descendants"], 1)
    } else {
        (Path::new("/proc/cgroups"), &["memory", "pids", "cpu", "cpuacct"], 2)
    };
    let text = fs::read_to_string(path)?;
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let wanted = lines.filter(|words| words.len() > column && rows.contains(&words[0]));
    wanted.map(|words| Ok(words[column].parse::<usize>()?)).sum()
}

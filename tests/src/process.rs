//! Processes as the host's `/proc` shows them.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, kill_process};

use crate::{Signal, eventually};

/// One process. A later one with the same pid is another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Its `comm` when it was found.
    pub name: String,
    started: u64,
}

impl Process {
    /// The process with this pid, unless it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let (parent, started) = (fields[1].parse().ok()?, fields[19].parse().ok()?);
        let ended = matches!(fields[0], "Z" | "X");
        (!ended).then(|| Self { pid, parent, name: name.into(), started })
    }

    pub fn is_alive(&self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started == self.started)
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        eventually(&format!("{self:?} is gone"), || !self.is_alive());
    }

    /// Itself, and all that descend from it.
    pub fn tree(&self) -> Vec<Self> {
        let pids = fs::read_dir("/proc").unwrap().flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: Vec<Self> = pids.filter_map(Self::find).collect();
        let mut tree = vec![self.clone()];
        let mut next = 0;
        while let Some(parent) = tree.get(next).map(|process| process.pid) {
            tree.extend(all.iter().filter(|process| process.parent == parent).cloned());
            next += 1;
        }
        tree
    }

    /// Those of its tree that have this name.
    pub fn tree_named(&self, name: &str) -> Vec<Self> {
        self.tree().into_iter().filter(|process| process.name == name).collect()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.is_alive(), "{self:?} has already ended");
        kill_process(Pid::from_raw(self.pid as i32).unwrap(), signal).unwrap();
    }

    /// A file under `/proc/PID`; empty once the process has gone.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap_or_default()
    }

    /// The words after `key` in its `status`.
    #[track_caller]
    pub fn status(&self, key: &str) -> Vec<String> {
        let status = self.read("status");
        let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        let Some(line) = line else { panic!("{self:?} has no {key} in its status") };
        line.split_whitespace().map(String::from).collect()
    }

    /// The first word after `key` in its `status`, as a decimal number.
    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        self.status(key)[0].parse().unwrap()
    }

    /// What identifies its namespace of this kind.
    pub fn namespace(&self, kind: &str) -> PathBuf {
        fs::read_link(format!("/proc/{}/ns/{kind}", self.pid)).unwrap()
    }

    /// Its cgroup for this controller, relative to the root of the hierarchy.
    pub fn cgroup(&self, controller: &str) -> String {
        let lines = self.read("cgroup");
        let path_for = |wanted: &str| {
            lines.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
                controllers.split(',').any(|name| name == wanted).then(|| path.to_owned())
            })
        };
        path_for(controller).or_else(|| path_for("")).expect("the process has ended")
    }

    /// The folder of its cgroup for this controller, on v1 or v2.
    pub fn cgroup_folder(&self, controller: &str) -> PathBuf {
        let root = PathBuf::from("/sys/fs/cgroup");
        let unified = root.join("cgroup.controllers").exists();
        if unified { root } else { root.join(controller) }.join(self.cgroup(controller))
    }
}

//! Reads the memory of a daemon's processes.

use std::fs;

use crate::daemon::Daemon;
use crate::error::Result;

/// One field of `smaps_rollup`, in bytes, over all the daemon's processes.
pub fn total(daemon: &Daemon, field: &str) -> Result<f64> {
    let pids = process_tree(daemon.process.id())?;
    pids.iter().map(|pid| sum_fields(&format!("/proc/{pid}/smaps_rollup"), &[field])).sum()
}

/// The most that the supervisor, which reads every job's output, has held at once.
pub fn supervisor_peak(daemon: &Daemon) -> Result<f64> {
    sum_fields(&format!("/proc/{}/status", supervisor(daemon)?), &["VmHWM"])
}

pub fn supervisor(daemon: &Daemon) -> Result<u32> {
    let is_supervisor = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "jaild-super\n")
    };
    let pid = process_tree(daemon.process.id())?.into_iter().find(is_supervisor);
    Ok(pid.ok_or("jaild has no supervisor")?)
}

/// `root` and its descendants.
pub fn process_tree(root: u32) -> Result<Vec<u32>> {
    // Entries that are no process, or no longer one, drop out.
    let with_parent = |entry: fs::DirEntry| -> Option<(u32, u32)> {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some((entry.file_name().to_str()?.parse().ok()?, parent.trim().parse().ok()?))
    };
    let all: Vec<_> = fs::read_dir("/proc")?.flatten().filter_map(with_parent).collect();
    let (mut process_tree, mut visited) = (vec![root], 0);
    while let Some(&next) = process_tree.get(visited) {
        process_tree.extend(all.iter().filter(|(_, parent)| *parent == next).map(|(pid, _)| pid));
        visited += 1;
    }
    Ok(process_tree)
}

/// Adds up lines such as `Pss:  120 kB`, in bytes.
pub fn sum_fields(path: &str, fields: &[&str]) -> Result<f64> {
    let text = fs::read_to_string(path).map_err(|error| format!("can't read {path}: {error}"))?;
    let bytes = |field: &&str| -> Result<f64> {
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let value = value.ok_or_else(|| format!("{path} has no {field}"))?;
        Ok(value.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    };
    fields.iter().map(bytes).sum()
}

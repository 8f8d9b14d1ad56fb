//! That a job runs on gVisor, and that gVisor itself is in a jail. No job can see the second, so the
//! probe looks at the host's `/proc` while one runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{Boundary, GVISOR_PATH, Limit, ProfileInfo};

use super::{limits, mounts, namespaces};
use crate::check::{Check, field};
use crate::finding::{Finding, Result, ensure, ensure_none, failed, not_checked};
use crate::probe_job::{PAYLOAD_NAME, ProbeJob};
use crate::runner::Runner;

const LAYER: &str = "gvisor";
const RUNSC: &str = "/run/gvisor/runsc";
/// How long the job that is looked at stays.
const STAY_MS: u64 = 1501;
/// Its bit in a set of capabilities.
const DAC_OVERRIDE: u64 = 1 << 1;

/// gVisor's kernel and its gofer, as the host shows them.
type Processes = [Process; 2];

struct Process {
    status: String,
    cgroup: String,
    mounts: String,
}

pub fn checks() -> Vec<Check<'static>> {
    let checks = [
        Check::new(LAYER, "its calls meet another kernel", other_kernel),
        Check::new(LAYER, "runsc is in a jail", jailed),
        Check::new(namespaces::LAYER, "no process of the host is visible", alone),
        Check::new(limits::CGROUP, "the cpus limit binds", cpus),
    ];
    checks.map(|check| Check { only: Some(Boundary::Gvisor), ..check }).into()
}

/// The host's kernel would have told its own version, and known the call.
fn other_kernel(runner: &mut Runner) -> Finding {
    let host = fs::read_to_string("/proc/version")
        .or_else(|error| not_checked(format_args!("can't read /proc/version: {error}")))?;
    let mut seen = runner.run(ProbeJob::of(["read /proc/version"]))?;
    let own = seen.succeeds()?;
    let release = |text: &str| text.split(' ').nth(2).unwrap_or_default().to_owned();
    ensure(own != host, "the job reads the host's /proc/version")?;
    Ok(format!("the job's kernel says {}, and the host's {}", release(&own), release(&host)))
}

fn alone(runner: &mut Runner) -> Finding {
    let pids = namespaces::processes(&runner.run(ProbeJob::of(["list /proc"]))?.succeeds()?);
    ensure(pids == [1, 2], format_args!("/proc shows {} processes, not two", pids.len()))?;
    Ok("/proc shows only the job, and gVisor's pid 1".into())
}

/// Judged by the host's clocks, since gVisor takes a wait for the quota for work.
fn cpus(runner: &mut Runner) -> Finding {
    const MILLICORES: u64 = 100;
    let mut share = |probe| {
        let mut seen = runner.run(probe)?;
        seen.succeeds()
            .map(|_| seen.outcome.cpu_ms / (seen.outcome.wall_ms - seen.outcome.starved_ms))
    };
    let spin = ProbeJob::of(["spin 500"]);
    let limited = share(spin.clone().limit(Limit::Cpus, MILLICORES))?;
    let (control, most) = (share(spin)?, 3.0 * MILLICORES as f64 / 1000.0);
    let used = format!("it used {limited:.2} cores under a limit of 0.1");
    ensure(limited < most, &used)?;
    match control > most {
        true => Ok(format!("{used}, and {control:.2} without that")),
        false => not_checked(format_args!("{used}, but the control got only {control:.2} too")),
    }
}

fn jailed(runner: &mut Runner) -> Finding {
    // No other job has this limit, which gVisor's kernel has on its command line.
    let memory = 16 * MIB + u64::from(std::process::id() % 256 * 2 + 1) * 4 * KIB;
    let probe = ProbeJob::of([format!("sleep {STAY_MS}")]).limit(Limit::Memory, memory);
    let (profile, is_over) = (runner.profile(&probe)?, AtomicBool::new(false));
    let watch = || {
        let (mut found, mut is_on_host) = (None, false);
        while !is_over.load(Relaxed) {
            found = find(memory).filter(has_started).or(found);
            is_on_host |= processes().any(|(_, command)| is_payload(&command));
            thread::sleep(Duration::from_millis(100));
        }
        (found, is_on_host)
    };
    let (seen, watched) = thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let seen = runner.run(probe);
        is_over.store(true, Relaxed);
        (seen, watcher.join().expect("the watcher does not panic"))
    });
    seen?.succeeds()?;
    let (Some(processes), is_on_host) = watched else {
        return not_checked("the host's /proc does not show runsc: run the probe there, as root");
    };
    ensure(!is_on_host, "the job's program was a process of the host")?;
    for (process, allowed) in processes.iter().zip([0, DAC_OVERRIDE]) {
        is_fenced(process, allowed, profile, runner.status.host.rootless)?;
    }
    Ok("its kernel and its gofer have a job's uid, namespaces, cgroup and mounts, and two seccomp \
        filters. The only capability is the gofer's, over the jail's own files"
        .into())
}

fn is_payload(command: &[String]) -> bool {
    matches!(command, [program, action] if program.ends_with(PAYLOAD_NAME) && *action == format!("sleep {STAY_MS}"))
}

/// The kernel has put up its own filter, which is the last step before the job.
fn has_started(processes: &Processes) -> bool {
    processes.iter().all(|it| filters(it) >= 2)
}

fn filters(process: &Process) -> u32 {
    field(&process.status, "Seccomp_filters:").parse().unwrap_or(0)
}

fn is_fenced(
    process: &Process,
    allowed: u64,
    profile: &ProfileInfo,
    is_rootless: bool,
) -> Result<()> {
    let Process { status, cgroup, mounts } = process;
    let uid = field(status, "Uid:").split('\t').next().unwrap_or_default();
    ensure(uid != "0" || is_rootless, "runsc runs as root")?;
    let is_held = |set: &&str| {
        !u64::from_str_radix(field(status, set), 16).is_ok_and(|held| held & !allowed == 0)
    };
    ensure_none(
        "runsc has",
        ["CapPrm:", "CapEff:", "CapBnd:", "CapAmb:"].into_iter().filter(is_held),
    )?;
    ensure(field(status, "NoNewPrivs:") == "1", "runsc lacks no_new_privs")?;
    ensure(field(status, "NSpid:").contains('\t'), "runsc is in the host's pid namespace")?;
    ensure(cgroup.contains("/job-"), "runsc is in no job's cgroup")?;
    let places: Vec<_> = mounts.lines().filter_map(|line| line.split(' ').nth(4)).collect();
    if places.is_empty() {
        return Err(failed("the mounts of runsc can't be read"));
    }
    // A listed folder brings the mounts that the host has below it.
    let is_shown = |place: &&str| {
        let mut folders = Path::new(place).ancestors().filter_map(Path::to_str);
        place.starts_with(GVISOR_PATH)
            || mounts::is_listed(profile, place)
            || folders.any(|it| profile.read.iter().chain(&profile.execute).any(|own| own == it))
            || ["/proc/", "/sys/"].iter().any(|own| place.starts_with(own))
    };
    let is_of_image = profile.image.is_some();
    ensure_none("runsc also sees", places.into_iter().filter(|it| !is_of_image && !is_shown(it)))
}

/// The kernel that was told of this much memory, and the gofer that has the same parent.
fn find(memory: u64) -> Option<Processes> {
    let read = |folder: &Path, name| fs::read_to_string(folder.join(name)).ok();
    let open = |folder: &Path| {
        let [status, cgroup, mounts] = ["status", "cgroup", "mountinfo"].map(|it| read(folder, it));
        Some(Process { status: status?, cgroup: cgroup?, mounts: mounts? })
    };
    let with = |word: String| {
        let is_it = move |command: &[String]| command[0] == RUNSC && command.contains(&word);
        processes()
            .filter(move |(_, command)| is_it(command))
            .filter_map(move |(folder, _)| open(&folder))
    };
    let kernel = with(format!("--total-memory={memory}")).next()?;
    let parent = |process: &Process| field(&process.status, "PPid:").to_owned();
    let gofer = with("gofer".into()).find(|gofer| parent(gofer) == parent(&kernel))?;
    Some([kernel, gofer])
}

/// Each process's folder, and the words of its command.
fn processes() -> impl Iterator<Item = (PathBuf, Vec<String>)> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let command =
            fs::read_to_string(entry.path().join("cmdline")).ok().filter(|it| !it.is_empty())?;
        Some((entry.path(), command.split_terminator('\0').map(Into::into).collect()))
    })
}

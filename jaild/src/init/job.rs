//! The job process: it fences itself in, parks, and becomes the program.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use jaild_policy::paths::{PTS, PathRights, WORK};
use jaild_protocol::text::quoted;
use jaild_protocol::{EXIT_REFUSED, WORKSPACE_PATH};
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::personality::{self, Persona};
use nix::sys::signal::SigSet;
use rustix::fs::{Access, CWD, FileType};
use rustix::io::FdFlags;
use rustix::process::{DumpableBehavior, Resource, Rlimit, getpgrp, getpid, getrlimit, setrlimit};
use rustix::stdio::dup2_stdin;
use rustix::thread::{
    CapabilitySet, CapabilitySets, CpuSet, capabilities, configure_capability_in_ambient_set,
    sched_getaffinity, sched_setaffinity, set_capabilities,
};
use serde::de::DeserializeOwned;

use crate::{folders, landlock_rules, machine};
use jaild::common::cgroup::Version;
use jaild::common::channel::{Channel, Descriptors, Received};
use jaild::common::credentials::{FIRST_GROUP, JOB_ID, empty_bounding_set, switch_user};
use jaild::common::error::{Context, Error, Hint, Result, confirm};
use jaild::common::handover::Handover;
use jaild::common::layer::Layer;
use jaild::common::{fsutil, sys};
use jaild::unprivileged::confine::connect_stdio;
use jaild::unprivileged::message::{FromJob, LIBRARY_FD, Launch, LaunchFd, SNAPSHOT_FD, now};
use jaild::unprivileged::sandbox::{NAMESPACES, SandboxConfig, own_namespaces};
use jaild::unprivileged::sys::install_filter_with_listener;

/// The same for every job, or the inherited hard limit where that is lower. A core limit of one
/// byte also stops dumps that are piped to a program, which zero does not.
const FIXED_RLIMITS: [(Resource, u64); 6] = [
    (Resource::Core, 1),
    (Resource::Memlock, 8 << 20),
    (Resource::Msgqueue, 800 << 10),
    (Resource::Sigpending, 4096),
    (Resource::Nice, 0),
    (Resource::Rtprio, 0),
];

const MAX_OPEN_FILES: u64 = 4096;

/// The part of the builder's handover that init passes on to the job process.
pub struct JobHandover {
    pub channel: Channel<FromJob, Launch>,
    /// For the seccomp listener.
    pub to_init: Channel<(), ()>,
    pub identity: Identity,
}

/// What a process takes on to be the job's.
pub struct Identity {
    pub stdio: [OwnedFd; 3],
    cgroup_name: String,
    pub cgroup_joins: Vec<OwnedFd>,
    pub groups: u32,
}

impl JobHandover {
    pub fn take(
        handover: &Handover,
        fds: &mut Descriptors,
        to_init: Channel<(), ()>,
    ) -> Result<Self> {
        let channel = fds.take()?.into();
        let identity = Identity {
            stdio: [fds.take()?, fds.take()?, fds.take()?],
            cgroup_name: handover.cgroup_name.clone(),
            cgroup_joins: (0..handover.cgroup_joins).map(|_| fds.take()).collect::<Result<_>>()?,
            groups: handover.groups,
        };
        Ok(Self { channel, to_init, identity })
    }

    pub fn descriptors(&self) -> Vec<RawFd> {
        let Identity { stdio, cgroup_joins, .. } = &self.identity;
        let files = stdio.iter().chain(cgroup_joins).map(AsRawFd::as_raw_fd);
        files.chain([self.channel.as_raw_fd(), self.to_init.as_raw_fd()]).collect()
    }
}

/// `folders` are the caller's, which init has mounted.
pub fn main(sandbox: &SandboxConfig, folders: &PathRights, handover: JobHandover) -> u8 {
    let JobHandover { channel, to_init, identity } = handover;
    let filter =
        || if Layer::Seccomp.applies() { install_filter(sandbox) } else { idle_listener() };
    let Err(error) = confine(sandbox, folders, identity, CapabilitySet::empty(), filter)
        .and_then(move |listener| {
            to_init.send(&(), &[listener.as_fd()]).context("hand over the seccomp listener")
        })
        .and_then(|()| park(&channel));
    report(&channel, error)
}

/// Returns the exit status. Where it can't be sent, the supervisor sees the channel close with
/// nothing started.
pub fn report<In: DeserializeOwned>(channel: &Channel<FromJob, In>, error: Error) -> u8 {
    channel.send(&FromJob::Failed(error), &[]).map_or(EXIT_REFUSED, |()| EXIT_REFUSED)
}

/// Every fence that the job process puts up, in order. `filter` installs the seccomp filter. The
/// capabilities in `ambient` stay for the next program, and are not in effect until then.
pub fn confine<T>(
    sandbox: &SandboxConfig,
    folders: &PathRights,
    Identity { stdio, cgroup_name, cgroup_joins, groups }: Identity,
    ambient: CapabilitySet,
    filter: impl FnOnce() -> Result<T>,
) -> Result<T> {
    rustix::thread::set_name(c"jaild-parked").context("name the job process")?;
    // First, so that the cgroup becomes the root of the job's cgroup namespace.
    join_cgroup(&cgroup_name, cgroup_joins)?;
    confirm_fresh_namespaces(sandbox)?;
    if sandbox.cgroup == Version::V2 && Layer::CgroupNamespace.applies() {
        machine::mount_own_cgroup()?;
    }
    reset_process(stdio)?;
    if !ambient.is_empty() {
        make_ambient(ambient)?;
    }
    if Layer::CapabilityDrop.applies() {
        empty_bounding_set()?;
    }
    if !sandbox.rootless {
        switch_user(JOB_ID, groups)?;
    }
    // Landlock and seccomp need either no_new_privs or a capability.
    if Layer::CapabilityDrop.applies() && Layer::NoNewPrivs.applies() {
        let effective = CapabilitySet::empty();
        let sets = CapabilitySets { effective, permitted: ambient, inheritable: ambient };
        set_capabilities(None, sets).context("drop capabilities")?;
    }
    enter_folders(folders)?;
    if Layer::NoNewPrivs.applies() {
        rustix::thread::set_no_new_privs(true).context("set no_new_privs")?;
    }
    if Layer::Landlock.applies() {
        landlock_rules::restrict_job(sandbox, folders)?;
    }
    // Last, since it refuses the calls that the steps above make.
    let installed = filter()?;
    confirm_confined(sandbox.rootless, groups, ambient).map(|()| installed)
}

/// The bounding set must still hold them.
fn make_ambient(inheritable: CapabilitySet) -> Result<()> {
    capabilities(None)
        .and_then(|held| set_capabilities(None, CapabilitySets { inheritable, ..held }))
        .and_then(|()| {
            inheritable.iter().try_for_each(|one| configure_capability_in_ambient_set(one, true))
        })
        .context("make a capability ambient")
}

/// Reads the job's identity back as the kernel reports it.
fn confirm_confined(rootless: bool, groups: u32, ambient: CapabilitySet) -> Result<()> {
    let status = fsutil::read(CWD, "/proc/self/status")?;
    let expect = |key: &str, wanted: &str| {
        confirm(
            format_args!("the job's {}", key.trim_end_matches(':')),
            Some(wanted),
            fsutil::field(&status, key),
        )
        .map(drop)
    };
    let ids = [JOB_ID; 4].map(|id| id.to_string()).join("\t");
    expect("Pid:", "2")?;
    expect("Uid:", &ids)?;
    expect("Gid:", &ids)?;
    if !rootless {
        let groups: Vec<_> = (FIRST_GROUP..FIRST_GROUP + groups).map(|id| id.to_string()).collect();
        expect("Groups:", &groups.join(" "))?;
    }
    for set in ["CapInh:", "CapPrm:", "CapAmb:"] {
        expect(set, &format!("{:016x}", ambient.bits()))?;
    }
    for set in ["CapEff:", "CapBnd:"] {
        expect(set, "0000000000000000")?;
    }
    expect("NoNewPrivs:", "1")?;
    expect("Seccomp:", "2")
}

/// Ends in the working folder. Without a capability, so that it gets no further than the job would.
fn enter_folders(folders: &PathRights) -> Result<()> {
    let start = if folders.contains_key(WORKSPACE_PATH) { WORKSPACE_PATH } else { WORK };
    for path in folders.keys().map(String::as_str).chain([start]) {
        match rustix::process::chdir(path) {
            Err(rustix::io::Errno::ACCESS) if path != WORK => {
                return Err(folders::closed_to_job(path));
            }
            other => other.context(format_args!("enter {}", quoted(path)))?,
        }
    }
    Ok(())
}

/// Stands in for the listener in a build that has taken the filter away.
fn idle_listener() -> Result<OwnedFd> {
    rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).context("make an eventfd")
}

fn install_filter(sandbox: &SandboxConfig) -> Result<OwnedFd> {
    install_filter_with_listener(&sandbox.job_filter).context("install the seccomp filter").hint(
        "jaild needs seccomp filters with user notification, and can't run inside a container that has a seccomp listener of its own",
    )
}

fn join_cgroup(name: &str, joins: Vec<OwnedFd>) -> Result<()> {
    for join in &joins {
        fsutil::write_once(join, "the job's cgroup", "0")?;
    }
    let membership = fsutil::read(CWD, "/proc/self/cgroup")?;
    let joined = membership.lines().filter(|line| line.rsplit('/').next() == Some(name)).count();
    confirm("the job's membership of each cgroup hierarchy", joins.len(), joined)?;
    if Layer::CgroupNamespace.applies() {
        unshare(CloneFlags::CLONE_NEWCGROUP).context("create a cgroup namespace")?;
    }
    Ok(())
}

fn confirm_fresh_namespaces(sandbox: &SandboxConfig) -> Result<()> {
    for ((own, host), name) in
        own_namespaces()?.iter().zip(&sandbox.host_namespaces).zip(NAMESPACES)
    {
        confirm(format_args!("a fresh {name} namespace"), true, own != host)?;
    }
    Ok(())
}

/// Leaves nothing of the state that the daemon was started with.
fn reset_process(stdio: [OwnedFd; 3]) -> Result<()> {
    connect_stdio(stdio).context("connect the job's pipes")?;
    reset_signals()?;
    FIXED_RLIMITS.into_iter().try_for_each(|(resource, most)| limit_at_most(resource, most))
}

pub fn reset_signals() -> Result<()> {
    sys::reset_signals(false).context("reset signal actions")?;
    SigSet::empty().thread_set_mask().context("unblock signals")
}

pub fn limit_at_most(resource: Resource, most: u64) -> Result<()> {
    limit(resource, getrlimit(resource).maximum.map_or(most, |hard| hard.min(most))).map(drop)
}

/// Sets a limit that the job can't raise, and returns it as read back.
fn limit(resource: Resource, amount: u64) -> Result<u64> {
    let wanted = Rlimit { current: Some(amount), maximum: Some(amount) };
    setrlimit(resource, wanted).context(format_args!("set the {resource:?} rlimit to {amount}"))?;
    confirm(format_args!("the {resource:?} rlimit"), wanted, getrlimit(resource)).map(|_| amount)
}

pub fn pin(cores: &[usize]) -> Result<()> {
    let mut wanted = CpuSet::new();
    cores.iter().for_each(|core| wanted.set(*core));
    let found = sched_setaffinity(None, &wanted).and_then(|()| sched_getaffinity(None));
    confirm("the job's cores", wanted, found.context("pin the job to its cores")?).map(drop)
}

/// Waits for one job and execs it. Returns only where that fails before `execve`.
pub fn park(channel: &Channel<FromJob, Launch>) -> Result<Infallible> {
    // As `execve` would. Init can't otherwise see in /proc that it was killed before that.
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)
        .context("show the job to init")?;
    channel.send(&FromJob::Parked, &[]).context("park the job process")?;
    // Lower RLIMIT_NOFILE only now: it also caps SCM_RIGHTS descriptors in flight, counted per uid.
    limit_at_most(Resource::Nofile, MAX_OPEN_FILES)?;
    let Received { message: launch, mut descriptors } =
        channel
            .recv()
            .context("wait for a job")?
            .ok_or_else(|| Error::new("wait for a job", "the jail was given up"))?;
    // gVisor starts a process as the leader of a session.
    if launch.fd != LaunchFd::Terminal && getpgrp() != getpid() {
        rustix::process::setpgid(None, None).context("start a process group")?;
    }
    let _kept = match launch.fd {
        LaunchFd::Terminal => connect_terminal(descriptors.take()?).map(|()| Vec::new())?,
        LaunchFd::Nothing => Vec::new(),
        LaunchFd::Input => connect_input(descriptors.take()?).map(|()| Vec::new())?,
        LaunchFd::LoaderSocket => vec![keep_for_loader(descriptors.take()?)?],
        LaunchFd::Snapshot => {
            personality::set(Persona::ADDR_NO_RANDOMIZE).context("fix the runtime's addresses")?;
            let socket = keep_for_loader(descriptors.take()?)?;
            vec![
                socket,
                keep_file(descriptors.take()?, LIBRARY_FD)?,
                keep_file(descriptors.take()?, SNAPSHOT_FD)?,
            ]
        }
    };
    let c_strings = |words: &[String]| {
        words
            .iter()
            .map(|word| CString::new(word.as_str()))
            .collect::<std::result::Result<Vec<_>, _>>()
            .context("read the command")
    };
    let (argv, env, candidates) =
        (c_strings(&launch.argv)?, c_strings(&launch.env)?, c_strings(&candidates(&launch))?);
    if !launch.cores.is_empty() {
        pin(&launch.cores)?;
    }
    launch.pids.map(|pids| limit(Resource::Nproc, pids)).transpose()?;
    let stack = limit(Resource::Stack, launch.stack)?;
    let address_space = launch.address_space.map(|bytes| limit(Resource::As, bytes)).transpose()?;
    channel
        .send(&FromJob::Starting { at: now(), stack, address_space }, &[])
        .context("announce the start")?;

    let (mut errno, mut found) = (Errno::ENOENT, false);
    for candidate in &candidates {
        let Err(error) = nix::unistd::execve(candidate, &argv, &env);
        // As in a shell, a file that exists explains more than the folders that lack one.
        if !found
            && (error != Errno::ENOENT && error != Errno::ENOTDIR
                || rustix::fs::access(candidate, Access::EXISTS).is_ok())
        {
            (errno, found) = (error, true);
        }
    }
    channel
        .send(&FromJob::ExecFailed { errno: errno as i32, found }, &[])
        .context("report a failed exec")?;
    sys::exit(if errno == Errno::ENOENT { 127 } else { 126 })
}

/// Refuses a folder or a socket, with which a compromised supervisor could lead a job out of its root.
fn connect_input(input: OwnedFd) -> Result<()> {
    const STEP: &str = "connect the job's input";
    match FileType::from_raw_mode(rustix::fs::fstat(&input).context(STEP)?.st_mode) {
        FileType::Fifo | FileType::RegularFile => dup2_stdin(input).context(STEP),
        _ => Err(Error::new(STEP, "it is neither a pipe nor a file")),
    }
}

/// Takes only a terminal of the jail's own devpts, and never one of the host's.
pub fn connect_terminal(slave: OwnedFd) -> Result<()> {
    const STEP: &str = "connect the job's terminal";
    let own = rustix::fs::stat(PTS).context(STEP)?.st_dev;
    confirm("the job's terminal", own, rustix::fs::fstat(&slave).context(STEP)?.st_dev)?;
    rustix::process::setsid()
        .and_then(|_| rustix::process::ioctl_tiocsctty(&slave))
        .and_then(|()| connect_stdio([&slave; 3]))
        .context(STEP)
}

/// The socket arrives as the lowest free descriptor. That is 3, which init's own channel had.
fn keep_for_loader(socket: OwnedFd) -> Result<OwnedFd> {
    confirm("the loader's descriptor", 3, socket.as_raw_fd())?;
    rustix::io::fcntl_setfd(&socket, FdFlags::empty()).context("pass on the loader's socket")?;
    Ok(socket)
}

/// Takes only a memfd, for the same reason as [`connect_input`].
fn keep_file(file: OwnedFd, number: RawFd) -> Result<OwnedFd> {
    const STEP: &str = "pass on a snapshot";
    rustix::fs::fcntl_get_seals(&file).context(STEP)?;
    let kept = rustix::io::fcntl_dupfd_cloexec(file, number).context(STEP)?;
    confirm("a snapshot's descriptor", number, kept.as_raw_fd())?;
    rustix::io::fcntl_setfd(&kept, FdFlags::empty()).context(STEP)?;
    Ok(kept)
}

/// Where the command may be, by the job's own `PATH`.
fn candidates(launch: &Launch) -> Vec<String> {
    let command = launch.argv.first().map_or("", String::as_str);
    if command.contains('/') {
        return vec![command.to_owned()];
    }
    let folders = launch
        .env
        .iter()
        .filter_map(|variable| variable.strip_prefix("PATH="))
        .flat_map(|path| path.split(':'));
    folders
        .map(|folder| format!("{}/{command}", if folder.is_empty() { "." } else { folder }))
        .collect()
}

//! `jaild-init`: pid 1 of a jail. It finishes the jail, forks the job process, and then serves the
//! supervisor. It stays outside the job's cgroup, and when it exits the kernel kills all that is left.
//!
//! The builder starts it with a uid of its own, in new user, pid and mount namespaces. It is linked
//! statically, since the root that it starts in may be an image's.

mod broker;
mod caller;
mod calls;
mod collect;
mod demand_watch;
mod folders;
mod gvisor {
    mod control;
    pub mod guest;
    pub mod launcher;
    mod peek;
    pub mod runsc;
    pub mod trace;
    pub mod waits;
    pub mod watch;
}
mod inotify;
mod input_watch;
mod job;
mod landlock_rules;
mod loopback;
mod machine;
mod mounts;
mod network;
mod place;
mod procfs;
mod scratch;
mod server;
mod splice;
mod stack_watch;
mod terminal;
mod tree;
mod typist;
mod walk;
mod workspace;

use std::os::fd::OwnedFd;
use std::process::ExitCode;

use jaild::common::channel::{self, Channel, Received};
use jaild::common::credentials::{INIT_ID, switch_user};
use jaild::common::error::{self, Context, Error, Hint, Result};
use jaild::common::handover::Handover;
use jaild::common::layer::Layer;
use jaild::common::sys;
use jaild::unprivileged::confine;
use jaild::unprivileged::message::{FromInit, ToInit};
use jaild::unprivileged::sandbox::{HOSTNAME, SandboxConfig};
use jaild_protocol::EXIT_REFUSED;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::thread::CapabilitySet;

use self::gvisor::watch::{GuestEnds, GuestWatch};
use self::gvisor::{guest, launcher, runsc};
use self::input_watch::InputFile;
use self::job::JobHandover;
use self::scratch::Scratch;
use self::server::Jail;
use self::workspace::Workspace;

/// To size the tmpfs, place and collect the job's files, and watch and kill its processes. They
/// hold only in the jail's user namespace.
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SYS_PTRACE);

fn main() -> ExitCode {
    error::exit_on_panic();
    match std::env::args_os().nth(1).as_deref().and_then(|role| role.to_str()) {
        Some(runsc::AS_INIT) => return guest::init().map_or_else(error::report, |()| 0).into(),
        Some(guest::AS_JOB) => return guest::job().into(),
        _ => {}
    }
    let channel = match confine::start(c"jaild-init") {
        Ok(channel) => Channel::<(), Handover>::from(channel),
        Err(error) => return error::report(error).into(),
    };
    let handover = channel.recv().context("wait for the jail's id maps");
    let channel = Channel::<FromInit, ToInit>::from(OwnedFd::from(channel));
    let served = handover
        .and_then(|handover| handover.ok_or_else(|| Error::new("build a jail", "it was given up")))
        .and_then(build)
        .and_then(|jail| server::serve(&channel, jail));
    let Err(error) = served else { sys::exit(0) };
    // Where this can't be sent, the supervisor sees the channel close.
    drop(channel.send(&FromInit::Failed(error), &[]));
    EXIT_REFUSED.into()
}

/// Every step from a new process to a jail with its job process, in order.
fn build(Received { message: handover, mut descriptors }: Received<Handover>) -> Result<Jail> {
    let sandbox: SandboxConfig =
        channel::from_memfd(descriptors.take()?).context("read the jail's config")?;
    let (from_job, to_init) = channel::pair()?;
    let job = JobHandover::take(&handover, &mut descriptors, to_init)?;
    // Empties the inheritable and ambient sets, which carried these through `execve`.
    confine::keep_only(
        rustix::thread::capabilities(None).context("read the capabilities")?.permitted,
    )?;
    if !sandbox.rootless {
        switch_user(INIT_ID, 0)?;
    }
    confine::tie_to_builder()?;
    confine::detach_from_terminal()?;
    create_namespaces()?;
    if sandbox.loopback && Layer::NetNamespace.applies() {
        loopback::raise(handover.network_cgroup_files.is_some())?;
    }
    folders::make_room(&handover.folders)?;
    mounts::mount_proc(&sandbox)?;
    mounts::mount_devices(&sandbox)?;
    let passed = folders::receive_mounts(&handover.folders, &mut descriptors)?;
    let bridge = (handover.network_cgroup_files)
        .map(|names| network::Bridge::connect(sandbox.cgroup, names, &mut descriptors))
        .transpose()?;
    let mut scratch = Scratch::mount(&sandbox)?;
    let guest = sandbox.gvisor.as_ref().map(|_| GuestWatch::prepare(&sandbox, &scratch));
    let (guest, guest_ends) = guest.transpose()?.unzip();
    let folders = folders::mount_all(&sandbox, &mut scratch, &handover.folders, passed)?;
    let workspace = (handover.folders.iter().any(|it| it.is_workspace() && it.is_passed))
        .then(|| Workspace::guard(sandbox.max_workspace_growth, handover.groups))
        .transpose()?;
    let children = SigSet::from(Signal::SIGCHLD);
    let child_events = children
        .thread_set_mask()
        .and_then(|()| {
            SignalFd::with_flags(&children, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        })
        .context("watch for the job's end")?;
    let input = InputFile::of(&job.identity.stdio[0])?;
    let outputs =
        job.identity.stdio[1..].iter().map(OwnedFd::try_clone).collect::<std::io::Result<_>>();
    let cgroup_joins =
        job.identity.cgroup_joins.iter().map(OwnedFd::try_clone).collect::<std::io::Result<_>>();
    let mut kept = job.descriptors();
    kept.extend(guest_ends.iter().flat_map(GuestEnds::descriptors));
    let job_process = || match sandbox.gvisor.as_ref().zip(guest_ends) {
        Some((config, ends)) => launcher::main(&sandbox, config, &folders, job, ends),
        None => job::main(&sandbox, &folders, job),
    };
    let job =
        sys::fork(CloneFlags::empty(), &kept, job_process).context("start the job process")?;
    confine::drop_privileges(CAPABILITIES)?;
    let network = network::Counters::open()?;
    // Faults this code in now, and not between the job's end and its result.
    network.attempts()?;
    Ok(Jail {
        scratch,
        job: Some(job),
        child_events,
        network,
        bridge,
        workspace,
        guest,
        input,
        from_job,
        has_loopback: sandbox.loopback,
        cgroup_joins: cgroup_joins.context("hold the job's cgroup")?,
        outputs: outputs.context("hold the job's output pipes")?,
        // After the fork, or the job would inherit it.
        refused_calls: confine::apply_filter(Layer::InitFilter, &sandbox.init_filter)?,
    })
}

/// Init makes these itself, so that the builder's one thread does not pay for them.
fn create_namespaces() -> Result<()> {
    let mut namespaces = CloneFlags::empty();
    namespaces.set(CloneFlags::CLONE_NEWNET, Layer::NetNamespace.applies());
    namespaces.set(CloneFlags::CLONE_NEWIPC, Layer::IpcNamespace.applies());
    namespaces.set(CloneFlags::CLONE_NEWUTS, Layer::UtsNamespace.applies());
    unshare(namespaces)
        .context("create net, ipc and uts namespaces")
        .hint(jaild_protocol::cures::NAMESPACES)?;
    if Layer::UtsNamespace.applies() {
        rustix::system::sethostname(HOSTNAME.as_bytes())
            .and_then(|()| rustix::system::setdomainname(b"(none)"))
            .context("name the jail")?;
    }
    Ok(())
}

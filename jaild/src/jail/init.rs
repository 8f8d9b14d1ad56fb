//! Pid 1 of a jail. It finishes the jail, starts the job process, and then serves the supervisor.
//! It stays outside the job's cgroup, and when it exits the kernel kills all that is left.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jaild_protocol::EXIT_REFUSED;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::CapabilitySet;

use super::mounts::{self, HOSTNAME, Scratch};
use super::{Blueprint, Handover, INIT_ID, JobHandover, collect, identity, job, network, place};
use crate::channel::{Channel, Received};
use crate::failure::{Cure, Failure, Result, Step};
use crate::message::{Ending, ExitStatus, FromInit, ToInit, now};
use crate::{fsutil, sys};

/// To size the tmpfs, place and collect the job's files, and watch and kill its processes. They
/// hold only in the jail's user namespace.
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SYS_PTRACE);

struct Init<'a> {
    channel: &'a Channel<FromInit, ToInit>,
    scratch: Scratch,
    /// None once it has ended.
    job: Option<Pid>,
    child_events: SignalFd,
}

/// Runs in a fresh clone of the builder, which has new user, pid and mount namespaces.
pub fn main(blueprint: &Blueprint, handover: Handover) -> u8 {
    let Handover { mapped, init_channel, job } = handover;
    match build(blueprint, mapped, job, &init_channel).and_then(Init::serve) {
        Ok(()) => 0,
        // Where this can't be sent, the supervisor sees the channel close.
        Err(failure) => init_channel
            .send(&FromInit::Failed(failure), &[])
            .map_or(EXIT_REFUSED, |()| EXIT_REFUSED),
    }
}

/// Every step from a bare clone to a jail with its job process, in order.
fn build<'a>(
    blueprint: &Blueprint,
    mapped: OwnedFd,
    job: JobHandover,
    channel: &'a Channel<FromInit, ToInit>,
) -> Result<Init<'a>> {
    wait_for_uid_maps(mapped)?;
    leave_the_daemon(blueprint)?;
    // Here and not in the clone, so that the builder's one thread does not pay for them.
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS)
        .step("create net, ipc and uts namespaces")
        .cure("Raise the user.max_*_namespaces sysctls; on Ubuntu, run jaild as root or allow it user namespaces in AppArmor")?;
    rustix::system::sethostname(HOSTNAME.as_bytes())
        .and_then(|()| rustix::system::setdomainname(b"(none)"))
        .step("name the jail")?;
    if blueprint.loopback {
        network::raise_loopback()?;
    }
    mounts::mount_proc(blueprint)?;
    let scratch = Scratch::mount(blueprint)?;
    let children = SigSet::from(Signal::SIGCHLD);
    let child_events = children
        .thread_set_mask()
        .and_then(|()| {
            SignalFd::with_flags(&children, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        })
        .step("watch for the job's end")?;
    let job = sys::spawn(CloneFlags::empty(), &job.descriptors(), || job::main(blueprint, job))
        .step("start the job process")?;
    identity::keep_only(CAPABILITIES)?;
    rustix::thread::set_no_new_privs(true).step("set no_new_privs")?;
    Ok(Init { channel, scratch, job: Some(job), child_events })
}

fn wait_for_uid_maps(mapped: OwnedFd) -> Result<()> {
    match retry_on_intr(|| rustix::io::read(&mapped, &mut [0])).step("wait for the uid maps")? {
        0 => Err(Failure::new("map the jail's uids", "the builder gave up")),
        _ => Ok(()),
    }
}

/// Sheds the daemon's uid, terminal and log, and ties this process to its life.
fn leave_the_daemon(blueprint: &Blueprint) -> Result<()> {
    rustix::thread::set_name(c"jaild-init").step("name init")?;
    if !blueprint.rootless {
        identity::switch_user(INIT_ID)?;
    }
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .step("shield init from tracing")?;
    // A change of uid would clear this. Had the builder died already, the channel is closing.
    process::set_parent_process_death_signal(Some(process::Signal::KILL))
        .step("tie init to the daemon")?;
    process::setsid().step("start a session")?;
    process::umask(Mode::from_raw_mode(0o022));
    let null = fsutil::open(CWD, "/dev/null", OFlags::RDWR)?;
    dup2_stdin(&null)
        .and_then(|()| dup2_stdout(&null))
        .and_then(|()| dup2_stderr(&null))
        .step("close the daemon's stdio")
}

impl Init<'_> {
    /// Returns when the supervisor closes the channel, which is how a jail is destroyed.
    fn serve(mut self) -> Result<()> {
        loop {
            let mut watched = [
                PollFd::new(self.channel, PollFlags::IN),
                PollFd::new(&self.child_events, PollFlags::IN),
            ];
            retry_on_intr(|| poll(&mut watched, None)).step("wait in init")?;
            let [has_request, has_child_event] = watched.map(|fd| !fd.revents().is_empty());
            if has_child_event {
                self.reap()?;
            }
            if has_request {
                match self.channel.receive().step("hear the supervisor")? {
                    Some(request) => self.obey(request)?,
                    None => return Ok(()),
                }
            }
        }
    }

    fn obey(&mut self, Received { message, mut descriptors }: Received<ToInit>) -> Result<()> {
        match message {
            ToInit::Prepare(setup, files) => {
                self.scratch.uncap()?;
                self.scratch.describe_machine(setup)?;
                if !files.is_empty() {
                    place::files(&self.scratch, &files, descriptors.take()?)?;
                }
                let disk = self.scratch.cap(setup.disk)?;
                self.tell(FromInit::Prepared(disk), &[])
            }
            ToInit::WatchInput => Err(Failure::new("watch the input", "not built")),
            ToInit::Kill => kill_all(),
            ToInit::Collect(_) if self.job.is_some() => {
                Err(Failure::new("collect files", "the job is still running"))
            }
            ToInit::Collect(names) => {
                let (collection, bytes) = collect::files(&self.scratch, &names)?;
                self.tell(FromInit::Collected(collection), &[bytes.as_fd()])
            }
        }
    }

    fn tell(&self, message: FromInit, descriptors: &[BorrowedFd]) -> Result<()> {
        self.channel.send(&message, descriptors).step("answer the supervisor")
    }

    /// Reaps one child at a time, so that a storm of orphans can't keep init from a `Kill`.
    fn reap(&mut self) -> Result<()> {
        self.child_events.read_signal().step("read a signal")?;
        for _ in 0..256 {
            let (pid, status) = match process::wait(WaitOptions::NOHANG) {
                Ok(None) | Err(Errno::CHILD) => return Ok(()),
                Ok(Some(child)) => child,
                Err(errno) => return Err(errno).step("reap a process"),
            };
            let code = status.exit_status().map(|code| ExitStatus::Code(code as u8));
            let signal = status.terminating_signal().map(|signal| ExitStatus::Signal(signal as u8));
            if let Some(status) = code.or(signal).filter(|_| self.job == Some(pid)) {
                return self.finish(status);
            }
        }
        process::kill_process(process::getpid(), process::Signal::CHILD)
            .step("come back to reaping")
    }

    /// The job ends with its first process. What that leaves running is killed.
    fn finish(&mut self, status: ExitStatus) -> Result<()> {
        let at = now();
        self.job = None;
        let mut options = WaitOptions::NOHANG;
        loop {
            match process::wait(options) {
                Err(Errno::CHILD) => break,
                Ok(_) if options == WaitOptions::NOHANG => kill_all()?,
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(errno).step("reap the job's processes"),
            }
            options = WaitOptions::empty();
        }
        let (disk_full, disk_written) = self.scratch.fill()?;
        let network_attempts = network::attempts()?;
        self.tell(
            FromInit::Ended(Ending {
                status,
                at,
                disk_full,
                disk_written,
                network_attempts,
                stack_overflowed: false,
            }),
            &[],
        )
    }
}

/// From pid 1, this reaches every other process of the namespace at once, so none can fork away.
fn kill_all() -> Result<()> {
    match nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), Signal::SIGKILL) {
        Err(nix::errno::Errno::ESRCH) => Ok(()),
        other => other.step("kill the job"),
    }
}

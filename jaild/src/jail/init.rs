//! Pid 1 of a jail. It finishes the jail, starts the job process, and then serves the supervisor.
//! It stays outside the job's cgroup, and when it exits the kernel kills all that is left.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild_protocol::EXIT_REFUSED;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, DumpableBehavior, Pid, WaitId, WaitIdOptions, WaitOptions};
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::CapabilitySet;

use super::demand_watch::DemandWatch;
use super::input_watch::{self, Pipe, Sight};
use super::mounts::{self, HOSTNAME, Scratch};
use super::procfs::{self, FIRST_PROCESS};
use super::stack_watch::StackWatch;
use super::{Blueprint, Handover, INIT_ID, JobHandover, collect, identity, job, network, place};
use crate::bridge::{Connect, FromKeeper};
use crate::channel::{Channel, Received};
use crate::failure::{Cure, Failure, Result, Step};
use crate::layer::Layer;
use crate::message::{Ending, ExitStatus, Folder, FromInit, ToInit, now};
use crate::{fsutil, sys};

/// To size the tmpfs, place and collect the job's files, and watch and kill its processes. They
/// hold only in the jail's user namespace.
const CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SYS_PTRACE);

/// The mean pause between looks at a running job. It grows where a look is costly, since init's CPU
/// time is charged to nobody.
const LOOK_INTERVAL: Duration = Duration::from_millis(8);
const PAUSE_PER_LOOK: u32 = 20;

struct Init<'a> {
    channel: &'a Channel<FromInit, ToInit>,
    scratch: Scratch,
    /// None once it has ended.
    job: Option<Pid>,
    child_events: SignalFd,
    network: network::Counters,
    /// None once the job has ended or been stopped.
    bridge: Option<network::Bridge>,
    input: Pipe,
    /// Held open, so that the job's exit does not wake the supervisor once for each.
    _outputs: Vec<OwnedFd>,
    is_watching_input: bool,
    /// What had been written when the disk was seen full. A compiler deletes that before it fails.
    written_when_full: Option<u64>,
    stack: StackWatch,
    demand: DemandWatch,
    /// None while nothing is being watched.
    next_look: Option<Instant>,
}

/// Runs in a fresh clone of the builder, which has new user, pid and mount namespaces.
pub fn main(blueprint: &Blueprint, handover: Handover) -> u8 {
    let Handover { mapped, init_channel, folders, passed, keeper, job } = handover;
    match build(blueprint, mapped, &folders, passed, keeper, job, &init_channel)
        .and_then(Init::serve)
    {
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
    folders: &[Folder],
    passed: Vec<OwnedFd>,
    keeper: Option<Channel<Connect, FromKeeper>>,
    job: JobHandover,
    channel: &'a Channel<FromInit, ToInit>,
) -> Result<Init<'a>> {
    wait_for_uid_maps(mapped)?;
    leave_the_daemon(blueprint)?;
    // Here and not in the clone, so that the builder's one thread does not pay for them.
    let mut namespaces = CloneFlags::empty();
    namespaces.set(CloneFlags::CLONE_NEWNET, Layer::NetNamespace.applies());
    namespaces.set(CloneFlags::CLONE_NEWIPC, Layer::IpcNamespace.applies());
    namespaces.set(CloneFlags::CLONE_NEWUTS, Layer::UtsNamespace.applies());
    unshare(namespaces)
        .step("create net, ipc and uts namespaces")
        .cure("Raise the user.max_*_namespaces sysctls; on Ubuntu, run jaild as root or allow it user namespaces in AppArmor")?;
    if Layer::UtsNamespace.applies() {
        rustix::system::sethostname(HOSTNAME.as_bytes())
            .and_then(|()| rustix::system::setdomainname(b"(none)"))
            .step("name the jail")?;
    }
    if blueprint.loopback && Layer::NetNamespace.applies() {
        network::raise_loopback()?;
    }
    super::folders::make_room(folders)?;
    mounts::mount_proc(blueprint)?;
    let bridge = keeper.map(network::Bridge::connect).transpose()?;
    let mut scratch = Scratch::mount(blueprint)?;
    let folders = super::folders::mount_all(blueprint, &mut scratch, folders, passed)?;
    let children = SigSet::from(Signal::SIGCHLD);
    let child_events = children
        .thread_set_mask()
        .and_then(|()| {
            SignalFd::with_flags(&children, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        })
        .step("watch for the job's end")?;
    let input = rustix::fs::fstat(&job.stdio[0])
        .map(|pipe| Pipe(pipe.st_dev, pipe.st_ino))
        .step("examine the input pipe")?;
    let outputs = job.stdio[1..].iter().map(OwnedFd::try_clone).collect::<std::io::Result<_>>();
    let job =
        sys::spawn(CloneFlags::empty(), &job.descriptors(), || job::main(blueprint, &folders, job))
            .step("start the job process")?;
    identity::keep_only(CAPABILITIES)?;
    rustix::thread::set_no_new_privs(true).step("set no_new_privs")?;
    let network = network::Counters::open()?;
    // A fork starts with no code mapped. Faulting it in now takes that off the job's last moment.
    network.attempts()?;
    Ok(Init {
        channel,
        scratch,
        job: Some(job),
        child_events,
        network,
        bridge,
        input,
        _outputs: outputs.step("hold the job's output pipes")?,
        is_watching_input: false,
        written_when_full: None,
        stack: StackWatch::new(),
        demand: DemandWatch::default(),
        next_look: None,
    })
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
    detach_from_daemon()
}

/// For a child of the builder that has taken its last uid.
pub fn detach_from_daemon() -> Result<()> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .step("shield a process from tracing")?;
    // A change of uid would clear this. Had the builder died already, the channel is closing.
    process::set_parent_process_death_signal(Some(process::Signal::KILL))
        .step("tie a process to the daemon")?;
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
            let keeper = self.bridge.as_ref().map(|bridge| bridge.keeper.as_fd());
            let mut watched = [
                PollFd::new(self.channel, PollFlags::IN),
                PollFd::new(&self.child_events, PollFlags::IN),
                PollFd::from_borrowed_fd(keeper.unwrap_or(self.channel.as_fd()), PollFlags::IN),
            ];
            let count = 2 + usize::from(keeper.is_some());
            let pause = self.next_look.and_then(|at| {
                Timespec::try_from(at.saturating_duration_since(Instant::now())).ok()
            });
            retry_on_intr(|| poll(&mut watched[..count], pause.as_ref())).step("wait in init")?;
            let [has_request, has_child_event, has_lost_bridge] =
                watched.map(|fd| !fd.revents().is_empty());
            // Requests come first, since a `Kill` among them makes the bridge's loss harmless.
            if has_request {
                match self.channel.receive().step("hear the supervisor")? {
                    Some(request) => self.obey(request)?,
                    None => return Ok(()),
                }
            } else if let Some(bridge) = self.bridge.as_mut().filter(|_| has_lost_bridge) {
                return Err(bridge.loss());
            } else if has_child_event {
                self.reap()?;
            }
            if self.next_look.is_some_and(|at| at <= Instant::now()) {
                self.look()?;
            }
        }
    }

    fn look(&mut self) -> Result<()> {
        let started = Instant::now();
        if self.job.is_some() {
            let is_runnable = self.demand.look();
            self.stack.sample();
            if let (true, written) = self.scratch.fill()? {
                self.written_when_full = Some(written);
            }
            match (self.is_watching_input && !is_runnable).then(|| input_watch::look(self.input)) {
                Some(Sight::Waiting) => self.tell(FromInit::WaitingForInput, &[])?,
                Some(Sight::TooCostly) => self.is_watching_input = false,
                Some(Sight::NotWaiting) | None => {}
            }
        }
        let pause = LOOK_INTERVAL
            .max(started.elapsed() * PAUSE_PER_LOOK)
            .min(LOOK_INTERVAL * PAUSE_PER_LOOK);
        // At a fixed pace, a job could be runnable for each look and asleep in between.
        let mut chance = [0];
        getrandom(&mut chance, GetRandomFlags::INSECURE).step("time the next look")?;
        let pause = pause / 2 + pause * chance[0].into() / u8::MAX.into();
        self.next_look = self.job.map(|_| Instant::now() + pause);
        Ok(())
    }

    fn obey(&mut self, Received { message, mut descriptors }: Received<ToInit>) -> Result<()> {
        match message {
            ToInit::Prepare(setup, files) => {
                self.demand.cores = setup.cores;
                self.scratch.uncap()?;
                self.scratch.describe_machine(setup)?;
                if !files.is_empty() {
                    place::files(&self.scratch, &files, descriptors.take()?)?;
                }
                let disk = self.scratch.cap(setup.disk)?;
                self.tell(FromInit::Prepared(disk), &[])
            }
            ToInit::NoteParked => {
                self.demand.note_parked();
                Ok(())
            }
            ToInit::NoteRuntime => {
                self.demand.note_runtime();
                self.tell(FromInit::Noted, &[])
            }
            ToInit::Watch(launched) => {
                self.demand.start(launched);
                self.look()
            }
            ToInit::Measure if self.job.is_none() => Ok(()),
            ToInit::Measure => {
                let demand = self.demand.measure();
                self.tell(FromInit::Measured(demand), &[])
            }
            ToInit::WatchInput => {
                self.is_watching_input = true;
                self.look()
            }
            ToInit::Kill => {
                // The verdict is decided, whatever becomes of the stack.
                self.bridge = None;
                kill_all()
            }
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

    /// Reaps a few children at a time, so that a storm of orphans can't keep init from a `Kill`.
    fn reap(&mut self) -> Result<()> {
        self.child_events.read_signal().step("read a signal")?;
        let Some(job) = self.job else { return Ok(()) };
        // Only a look: the first process has more to tell before it is reaped.
        let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let seen = process::waitid(WaitId::Pid(job), look).step("look for the job's end")?;
        if let Some(status) =
            seen.and_then(|seen| exit_status(seen.exit_status(), seen.terminating_signal()))
        {
            return self.finish(status, true);
        }
        for _ in 0..256 {
            let Some((pid, seen)) = process::wait(WaitOptions::NOHANG).step("reap a process")?
            else {
                return Ok(());
            };
            if let Some(signal) = seen.stopping_signal() {
                // With `debug`, PTRACE_TRACEME makes init a tracer. The tracee may be gone already.
                match sys::stop_tracing(pid, signal).step("let a traced process go") {
                    Err(failure) if failure.is(Errno::SRCH) => {}
                    other => other?,
                }
            } else if let Some(status) =
                exit_status(seen.exit_status(), seen.terminating_signal()).filter(|_| pid == job)
            {
                return self.finish(status, false);
            }
        }
        process::kill_process(process::getpid(), process::Signal::CHILD)
            .step("come back to reaping")
    }

    /// The job ends with its first process. What that leaves running is killed.
    fn finish(&mut self, status: ExitStatus, is_unreaped: bool) -> Result<()> {
        let demand = self.demand.finish(now());
        self.job = None;
        let stack_reach =
            if status == ExitStatus::Signal(libc::SIGSEGV as u8) { self.stack.reach() } else { 0 };

        let died_before_exec = is_unreaped
            && status == ExitStatus::Signal(libc::SIGKILL as u8)
            && procfs::is_before_exec(FIRST_PROCESS);
        kill_all()?;
        loop {
            match process::wait(WaitOptions::empty()) {
                Err(Errno::CHILD) => break,
                Err(Errno::INTR) => {}
                other => drop(other.step("reap the job's processes")?),
            }
        }
        let (disk_full, disk_written) = match (self.scratch.fill()?, self.written_when_full) {
            ((false, _), Some(written)) => (true, written),
            (now, _) => now,
        };

        self.bridge.take().map_or(Ok(()), network::Bridge::close)?;
        let network_attempts = self.network.attempts()?;
        self.tell(
            FromInit::Ended(Ending {
                status,
                demand,
                died_before_exec,
                disk_full,
                disk_written,
                network_attempts,
                stack_reach,
            }),
            &[],
        )
    }
}

fn exit_status(code: Option<i32>, signal: Option<i32>) -> Option<ExitStatus> {
    code.map(|code| ExitStatus::Code(code as u8))
        .or(signal.map(|signal| ExitStatus::Signal(signal as u8)))
}

/// From pid 1, this reaches every other process of the namespace at once, so none can fork away.
fn kill_all() -> Result<()> {
    match nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), Signal::SIGKILL) {
        Err(nix::errno::Errno::ESRCH) => Ok(()),
        other => other.step("kill the job"),
    }
}

//! Init's main loop: it serves the supervisor, samples the job, reaps, and reports the job's end.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild::common::channel::{Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::message::{
    Demand, ExitStatus, FromInit, JobEnd, ToInit, WorkspaceOverflow, gvisor_failed, now,
};
use jaild::unprivileged::sys;
use jaild_protocol::text::printable;
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, WaitId, WaitIdOptions, WaitOptions};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::broker::{self, Broker};
use crate::calls::{Calls, Source};
use crate::demand_watch::DemandWatch;
use crate::gvisor::runsc::confirm_stubs;
use crate::gvisor::trace::Event;
use crate::gvisor::watch::GuestWatch;
use crate::input_watch::{self, InputFile, InputState};
use crate::procfs::{self, FIRST_PROCESS};
use crate::scratch::Scratch;
use crate::stack_watch::StackWatch;
use crate::terminal::Terminal;
use crate::typist::Typist;
use crate::workspace::Workspace;
use crate::{collect, machine, network, place};

/// The mean pause between samples of a running job. It grows where a sample is costly, since init's
/// CPU time is charged to nobody.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(8);
const PAUSE_PER_SAMPLE: u32 = 20;

/// A jail that is complete, with its job process started.
pub struct Jail {
    pub scratch: Scratch,
    /// None once it has ended.
    pub job: Option<Pid>,
    pub child_events: SignalFd,
    pub network: network::Counters,
    /// None once the job has ended or been stopped.
    pub bridge: Option<network::Bridge>,
    pub workspace: Option<Workspace>,
    pub guest: Option<GuestWatch>,
    pub input: InputFile,
    /// For the broker.
    pub cgroup_joins: Vec<OwnedFd>,
    pub has_loopback: bool,
    /// The job process sends its seccomp listener here before it parks, or else what gVisor reports.
    pub from_job: Channel<(), ()>,
    /// Stdout and stderr. Held open, so that the job's exit does not wake the supervisor once for each.
    pub outputs: Vec<OwnedFd>,
    /// The canary calls that init's own filter refuses.
    pub refused_calls: Vec<String>,
}

struct Init<'a> {
    channel: &'a Channel<FromInit, ToInit>,
    jail: Jail,
    /// None until the job process has parked.
    calls: Option<Calls>,
    terminal: Option<Terminal>,
    typist: Option<Typist>,
    is_watching_input: bool,
    /// The job has no slot.
    is_resting: bool,
    /// What had been written when the disk was seen full. A compiler deletes that before it fails.
    written_when_full: Option<u64>,
    workspace_overflow: Option<WorkspaceOverflow>,
    stack: StackWatch,
    demand: DemandWatch,
    /// None while nothing is being watched.
    next_sample: Option<Instant>,
}

/// How init knows that the job's first process has ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Unreaped,
    Reaped,
    /// By gVisor's launcher.
    Reported,
}

/// Returns when the supervisor closes the channel, which is how a jail is destroyed.
pub fn serve(channel: &Channel<FromInit, ToInit>, jail: Jail) -> Result<()> {
    let init = Init {
        channel,
        jail,
        calls: None,
        terminal: None,
        typist: None,
        is_watching_input: false,
        is_resting: false,
        written_when_full: None,
        workspace_overflow: None,
        stack: StackWatch::new(),
        demand: DemandWatch::default(),
        next_sample: None,
    };
    init.serve()
}

impl Init<'_> {
    fn serve(mut self) -> Result<()> {
        loop {
            let [request, child_event, lost_bridge, call] = self.wait()?;
            let [has_request, has_child_event, has_lost_bridge] =
                [request, child_event, lost_bridge].map(|events| !events.is_empty());
            // Requests come first, since a `Kill` among them makes the bridge's loss harmless.
            if has_request {
                match self.channel.recv().context("receive from the supervisor")? {
                    Some(request) => self.handle(request)?,
                    None => return Ok(()),
                }
            } else if let Some(bridge) = self.jail.bridge.as_mut().filter(|_| has_lost_bridge) {
                return Err(bridge.why_lost());
            } else if has_child_event {
                self.reap()?;
            }
            // Not in that chain, or a storm of orphans would keep a forbidden call from being seen.
            if let Some(calls) = self.calls.as_mut().filter(|_| !call.is_empty()) {
                calls.take(call)?.map_or(Ok(()), |event| self.note(event))?;
            }
            if let Some(typist) = &mut self.typist {
                typist.step(self.jail.input)?;
            }
            if self.next_sample.is_some_and(|at| at <= Instant::now()) {
                self.sample()?;
            }
        }
    }

    /// Returns the events of the supervisor's channel, of the children, of the bridge and of the listener.
    fn wait(&mut self) -> Result<[PollFlags; 4]> {
        let pause_end = self.calls.as_mut().and_then(Calls::paused_until);
        let next_look = self.typist.as_ref().and_then(Typist::next_look);
        let wake = self.next_sample.into_iter().chain(pause_end).chain(next_look).min();
        let timeout = wake
            .and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let sources = [
            Some(self.channel.as_fd()),
            Some(self.jail.child_events.as_fd()),
            self.jail.bridge.as_ref().map(|bridge| bridge.helper.as_fd()),
            self.calls.as_ref().and_then(Calls::listener),
        ];
        let watch = |fd: &_| PollFd::from_borrowed_fd(*fd, PollFlags::IN);
        let mut watched: Vec<_> = sources.iter().flatten().map(watch).collect();
        retry_on_intr(|| poll(&mut watched, timeout.as_ref())).context("wait in init")?;
        let mut events = watched.iter().map(PollFd::revents);
        Ok(sources.map(|fd| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty())))
    }

    fn note(&mut self, event: Event) -> Result<()> {
        match (event, &mut self.jail.guest) {
            (Event::Call(call), _) => return self.send(FromInit::Call(call), &[]),
            (Event::Ended(status), _) => return self.finish(status, Ending::Reported),
            (Event::Failed(why), _) => return self.give_up(gvisor_failed(&printable(&why))),
            (Event::Lacks(what), _) => {
                let what = printable(&what);
                return self.give_up(Error::request(format!("the job needs {what}")));
            }
            (Event::OutOfPids, Some(guest)) => guest.is_out_of_pids = true,
            (Event::NoRoute, Some(guest)) => guest.network_attempts += 1,
            (_, None) => {}
        }
        Ok(())
    }

    fn give_up(&mut self, why: Error) -> Result<()> {
        self.send(FromInit::GvisorFailed(why), &[])?;
        self.kill_job()
    }

    fn sample(&mut self) -> Result<()> {
        let started = Instant::now();
        if self.is_resting {
            return self.guard_workspace();
        }
        if self.jail.job.is_some() {
            if let Some(Err(why)) = self.jail.guest.is_some().then(confirm_stubs) {
                self.give_up(gvisor_failed(&why.to_string()))?;
            }
            let is_runnable = self.demand.look();
            self.stack.sample();
            if let (true, written) = self.jail.scratch.fill()? {
                self.written_when_full = Some(written);
            }
            if self.check_workspace()? {
                self.kill_job()?;
            }
            if let Some(terminal) = &mut self.terminal {
                terminal.end_waiting_read(self.jail.input)?;
            }
            let (input, broker) = (self.jail.input, self.broker());
            let look = || match &mut self.jail.guest {
                Some(guest) => guest.look(input),
                None => input_watch::look(input, broker),
            };
            match (self.is_watching_input && !is_runnable).then(look) {
                Some(InputState::Waiting) => self.send(FromInit::WaitingForInput, &[])?,
                Some(InputState::TooCostly) => self.is_watching_input = false,
                Some(InputState::NotWaiting) | None => {}
            }
        }
        let pause = SAMPLE_INTERVAL
            .max(started.elapsed() * PAUSE_PER_SAMPLE)
            .min(SAMPLE_INTERVAL * PAUSE_PER_SAMPLE);
        // At a fixed pace, a job could be runnable for each sample and asleep in between.
        let mut chance = [0];
        getrandom(&mut chance, GetRandomFlags::INSECURE).context("time the next sample")?;
        let pause = pause / 2 + pause * chance[0].into() / u8::MAX.into();
        self.next_sample = self.jail.job.map(|_| Instant::now() + pause);
        Ok(())
    }

    /// All that is watched of a job without a slot.
    fn guard_workspace(&mut self) -> Result<()> {
        let is_needed = self.jail.job.is_some() && self.jail.workspace.is_some();
        if is_needed && self.check_workspace()? {
            self.kill_job()?;
        }
        self.next_sample = is_needed.then(|| Instant::now() + SAMPLE_INTERVAL * PAUSE_PER_SAMPLE);
        Ok(())
    }

    /// Returns whether the job has overfilled its workspace.
    fn check_workspace(&mut self) -> Result<bool> {
        if let (Some(workspace), None) = (&mut self.jail.workspace, self.workspace_overflow) {
            // The time of the job's end must not wait for a measurement.
            let has_ended =
                || self.jail.job.is_some_and(|job| matches!(peek_exit(job), Ok(Some(_))));
            self.workspace_overflow = workspace.overflow(has_ended)?;
        }
        Ok(self.workspace_overflow.is_some())
    }

    fn handle(&mut self, Received { message, mut descriptors }: Received<ToInit>) -> Result<()> {
        match message {
            ToInit::Prepare(setup, files) => {
                self.demand.cores = setup.cores;
                self.jail.scratch.uncap()?;
                machine::describe(&self.jail.scratch.root, setup)?;
                if !files.is_empty() {
                    place::files(&self.jail.scratch, &files, descriptors.take()?)?;
                }
                let disk = self.jail.scratch.cap(setup.disk)?;
                self.send(
                    FromInit::Prepared { disk, refused_calls: self.jail.refused_calls.clone() },
                    &[],
                )
            }
            ToInit::NoteParked => {
                self.demand.note_parked();
                self.take_listener()
            }
            ToInit::NoteRuntime => {
                self.demand.is_on_gvisor = self.jail.guest.is_some();
                self.demand.note_runtime();
                self.send(FromInit::Noted, &[])
            }
            ToInit::Watch(launched) => {
                self.demand.start(launched);
                self.sample()
            }
            ToInit::Measure | ToInit::FindReader | ToInit::Update(_) if self.jail.job.is_none() => {
                Ok(())
            }
            ToInit::FindReader => {
                let before = input_watch::cpu_time();
                let is_found =
                    matches!(input_watch::find_reader(self.jail.input, true), InputState::Waiting);
                self.send(
                    FromInit::Reader { is_found, cost: input_watch::cpu_time() - before },
                    &[],
                )
            }
            ToInit::Rest(is_resting) => {
                if std::mem::replace(&mut self.is_resting, is_resting) {
                    self.demand.skip();
                }
                self.next_sample = Some(Instant::now() + SAMPLE_INTERVAL / 2);
                Ok(())
            }
            ToInit::Update(files) => {
                let done = place::update(&self.jail.scratch, &files, descriptors.take()?);
                self.send(FromInit::Updated { done, used: self.jail.scratch.gained_bytes()? }, &[])
            }
            ToInit::Measure => {
                if self.is_resting {
                    self.demand.skip();
                }
                let demand = self.demand.measure();
                self.send(FromInit::Measured(self.with_waits_for_typing(demand)), &[])
            }
            ToInit::WatchInput => {
                self.is_watching_input = true;
                self.sample()
            }
            ToInit::TypeInput(typed, cpus) => {
                let (file, pipe) = (descriptors.take()?, descriptors.take()?);
                let waits = self.jail.guest.as_mut().and_then(|guest| guest.waits.take());
                let stdout = self.jail.outputs[0].as_fd();
                self.typist = Some(Typist::new(typed, file, pipe, stdout, cpus, waits)?);
                Ok(())
            }
            ToInit::OpenTerminal => {
                let terminal = Terminal::open()?;
                self.jail.input = InputFile::of(&terminal.slave)?;
                self.send(FromInit::Terminal, &[terminal.master.as_fd(), terminal.slave.as_fd()])?;
                self.terminal = Some(terminal);
                Ok(())
            }
            ToInit::EndInput => {
                self.terminal.iter_mut().for_each(|terminal| terminal.has_input_ended = true);
                Ok(())
            }
            ToInit::Refuse => self.calls.as_mut().map_or(Ok(()), Calls::refuse),
            ToInit::Kill => {
                // The verdict is decided, whatever becomes of the stack.
                self.jail.bridge = None;
                self.kill_job()
            }
            ToInit::Collect(_) if self.jail.job.is_some() => {
                Err(Error::new("collect files", "the job is still running"))
            }
            ToInit::Collect(names) => {
                let (collection, bytes) = collect::files(&self.jail.scratch, &names)?;
                self.send(FromInit::Collected(collection), &[bytes.as_fd()])
            }
        }
    }

    /// A job that init keeps waiting for its input is as good as starved.
    fn with_waits_for_typing(&self, demand: Demand) -> Demand {
        let waits = self.typist.as_ref().map_or(Duration::ZERO, |typist| typist.kept_waiting);
        Demand { runnable: demand.runnable + waits, ..demand }
    }

    fn broker(&self) -> Option<Pid> {
        self.calls.as_ref()?.broker()
    }

    fn take_listener(&mut self) -> Result<()> {
        const STEP: &str = "take the seccomp listener";
        let source = if self.jail.guest.is_some() {
            Source::Launcher(self.jail.from_job.as_fd().try_clone_to_owned().context(STEP)?.into())
        } else {
            let sent = self.jail.from_job.try_recv().context(STEP)?;
            let mut sent = sent.ok_or_else(|| Error::new(STEP, "the job process died"))?;
            Source::Listener(sent.descriptors.take()?)
        };
        let own_device = rustix::fs::fstat(&self.jail.scratch.root).context(STEP)?.st_dev;
        let cgroup_joins = std::mem::take(&mut self.jail.cgroup_joins);
        let config = broker::Config { cgroup_joins, own_device };
        self.calls = Some(Calls::new(source, config, self.jail.has_loopback));
        Ok(())
    }

    /// From pid 1, this reaches every other process of the namespace at once, so none can fork away.
    fn kill_job(&mut self) -> Result<()> {
        self.calls.iter_mut().for_each(Calls::stop);
        match nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), Signal::SIGKILL) {
            Err(nix::errno::Errno::ESRCH) => Ok(()),
            other => other.context("kill the job"),
        }
    }

    fn send(&self, message: FromInit, descriptors: &[BorrowedFd]) -> Result<()> {
        self.channel.send(&message, descriptors).context("answer the supervisor")
    }

    /// Reaps a few children at a time, so that a storm of orphans can't keep init from a `Kill`.
    fn reap(&mut self) -> Result<()> {
        self.jail.child_events.read_signal().context("read a signal")?;
        let Some(job) = self.jail.job else { return Ok(()) };
        if let Some(status) = peek_exit(job)? {
            return self.finish(status, Ending::Unreaped);
        }
        for _ in 0..256 {
            let Some((pid, seen)) = process::wait(WaitOptions::NOHANG).context("reap a process")?
            else {
                return Ok(());
            };
            if let Some(signal) = seen.stopping_signal() {
                // With `debug`, PTRACE_TRACEME makes init a tracer. The tracee may be gone already.
                match sys::stop_tracing(pid, signal).context("let a traced process go") {
                    Err(error) if error.is(Errno::SRCH) => {}
                    other => other?,
                }
            } else if let Some(status) =
                exit_status(seen.exit_status(), seen.terminating_signal()).filter(|_| pid == job)
            {
                return self.finish(status, Ending::Reaped);
            } else if self.broker() == Some(pid) {
                Broker::check_exit(seen.exit_status())?;
                // The calls that it had taken would wait for ever.
                self.kill_job()?;
            }
        }
        process::kill_process(process::getpid(), process::Signal::CHILD)
            .context("come back to reaping")
    }

    /// The job ends with its first process. What that leaves running is killed.
    fn finish(&mut self, status: ExitStatus, how: Ending) -> Result<()> {
        let demand = self.demand.finish(now());
        let demand = self.with_waits_for_typing(demand);
        (self.jail.job, self.typist) = (None, None);
        let stack_reach =
            if status == ExitStatus::Signal(libc::SIGSEGV as u8) { self.stack.reach() } else { 0 };

        let died_before_exec = match self.jail.guest {
            // Unless the launcher has reported the job's end, the status is only its own.
            Some(_) => how != Ending::Reported,
            None => {
                status == ExitStatus::Signal(libc::SIGKILL as u8)
                    && how == Ending::Unreaped
                    && procfs::is_before_exec(FIRST_PROCESS)
            }
        };
        self.kill_job()?;
        loop {
            match process::wait(WaitOptions::empty()) {
                Err(Errno::CHILD) => break,
                Err(Errno::INTR) => {}
                other => drop(other.context("reap the job's processes")?),
            }
        }
        let (disk_full, disk_written) = match (self.jail.scratch.fill()?, self.written_when_full) {
            ((false, _), Some(written)) => (true, written),
            (now, _) => now,
        };
        self.check_workspace()?;
        self.jail.bridge.take().map_or(Ok(()), network::Bridge::close)?;
        let guest = self.jail.guest.as_ref();
        let network_attempts =
            self.jail.network.attempts()? + guest.map_or(0, |guest| guest.network_attempts);
        self.send(
            FromInit::Ended(JobEnd {
                status,
                demand,
                died_before_exec,
                disk_full,
                disk_written,
                workspace_overflow: self.workspace_overflow,
                network_attempts,
                is_out_of_guest_pids: guest.is_some_and(|guest| guest.is_out_of_pids),
                stack_reach,
            }),
            &[],
        )
    }
}

/// Leaves the process unreaped, since `finish` still reads its counters in /proc.
fn peek_exit(job: Pid) -> Result<Option<ExitStatus>> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let seen = process::waitid(WaitId::Pid(job), options).context("look for the job's end")?;
    Ok(seen.and_then(|seen| exit_status(seen.exit_status(), seen.terminating_signal())))
}

fn exit_status(code: Option<i32>, signal: Option<i32>) -> Option<ExitStatus> {
    code.map(|code| ExitStatus::Code(code as u8))
        .or(signal.map(|signal| ExitStatus::Signal(signal as u8)))
}

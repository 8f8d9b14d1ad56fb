//! Init's main loop: it serves the supervisor, samples the job, reaps, and reports the job's end.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild::common::channel::{Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::message::{ExitStatus, FromInit, JobEnd, ToInit, WorkspaceOverflow, now};
use jaild::unprivileged::sys;
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, WaitId, WaitIdOptions, WaitOptions};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::demand_watch::DemandWatch;
use crate::input_watch::{self, InputState, Pipe};
use crate::procfs::{self, FIRST_PROCESS};
use crate::scratch::Scratch;
use crate::stack_watch::StackWatch;
use crate::workspace::Workspace;
use crate::{collect, network, place};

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
    pub input: Pipe,
    /// Held open, so that the job's exit does not wake the supervisor once for each.
    pub _outputs: Vec<OwnedFd>,
    /// The canary calls that init's own filter refuses.
    pub refused_calls: Vec<String>,
}

struct Init<'a> {
    channel: &'a Channel<FromInit, ToInit>,
    jail: Jail,
    is_watching_input: bool,
    /// What had been written when the disk was seen full. A compiler deletes that before it fails.
    written_when_full: Option<u64>,
    workspace_overflow: Option<WorkspaceOverflow>,
    stack: StackWatch,
    demand: DemandWatch,
    /// None while nothing is being watched.
    next_sample: Option<Instant>,
}

/// Returns when the supervisor closes the channel, which is how a jail is destroyed.
pub fn serve(channel: &Channel<FromInit, ToInit>, jail: Jail) -> Result<()> {
    let init = Init {
        channel,
        jail,
        is_watching_input: false,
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
            let helper = self.jail.bridge.as_ref().map(|bridge| bridge.helper.as_fd());
            let mut watched = [
                PollFd::new(self.channel, PollFlags::IN),
                PollFd::new(&self.jail.child_events, PollFlags::IN),
                PollFd::from_borrowed_fd(helper.unwrap_or(self.channel.as_fd()), PollFlags::IN),
            ];
            let count = 2 + usize::from(helper.is_some());
            let pause = self.next_sample.and_then(|at| {
                Timespec::try_from(at.saturating_duration_since(Instant::now())).ok()
            });
            retry_on_intr(|| poll(&mut watched[..count], pause.as_ref()))
                .context("wait in init")?;
            let [has_request, has_child_event, has_lost_bridge] =
                watched.map(|fd| !fd.revents().is_empty());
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
            if self.next_sample.is_some_and(|at| at <= Instant::now()) {
                self.sample()?;
            }
        }
    }

    fn sample(&mut self) -> Result<()> {
        let started = Instant::now();
        if self.jail.job.is_some() {
            let is_runnable = self.demand.look();
            self.stack.sample();
            if let (true, written) = self.jail.scratch.fill()? {
                self.written_when_full = Some(written);
            }
            if self.check_workspace()? {
                kill_all()?;
            }
            match (self.is_watching_input && !is_runnable)
                .then(|| input_watch::look(self.jail.input))
            {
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
                self.jail.scratch.describe_machine(setup)?;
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
                Ok(())
            }
            ToInit::NoteRuntime => {
                self.demand.note_runtime();
                self.send(FromInit::Noted, &[])
            }
            ToInit::Watch(launched) => {
                self.demand.start(launched);
                self.sample()
            }
            ToInit::Measure if self.jail.job.is_none() => Ok(()),
            ToInit::Measure => {
                let demand = self.demand.measure();
                self.send(FromInit::Measured(demand), &[])
            }
            ToInit::WatchInput => {
                self.is_watching_input = true;
                self.sample()
            }
            ToInit::Kill => {
                // The verdict is decided, whatever becomes of the stack.
                self.jail.bridge = None;
                kill_all()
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

    fn send(&self, message: FromInit, descriptors: &[BorrowedFd]) -> Result<()> {
        self.channel.send(&message, descriptors).context("answer the supervisor")
    }

    /// Reaps a few children at a time, so that a storm of orphans can't keep init from a `Kill`.
    fn reap(&mut self) -> Result<()> {
        self.jail.child_events.read_signal().context("read a signal")?;
        let Some(job) = self.jail.job else { return Ok(()) };
        if let Some(status) = peek_exit(job)? {
            return self.finish(status, true);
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
                return self.finish(status, false);
            }
        }
        process::kill_process(process::getpid(), process::Signal::CHILD)
            .context("come back to reaping")
    }

    /// The job ends with its first process. What that leaves running is killed.
    fn finish(&mut self, status: ExitStatus, is_unreaped: bool) -> Result<()> {
        let demand = self.demand.finish(now());
        self.jail.job = None;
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
                other => drop(other.context("reap the job's processes")?),
            }
        }
        let (disk_full, disk_written) = match (self.jail.scratch.fill()?, self.written_when_full) {
            ((false, _), Some(written)) => (true, written),
            (now, _) => now,
        };
        self.check_workspace()?;
        self.jail.bridge.take().map_or(Ok(()), network::Bridge::close)?;
        let network_attempts = self.jail.network.attempts()?;
        self.send(
            FromInit::Ended(JobEnd {
                status,
                demand,
                died_before_exec,
                disk_full,
                disk_written,
                workspace_overflow: self.workspace_overflow,
                network_attempts,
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

/// From pid 1, this reaches every other process of the namespace at once, so none can fork away.
fn kill_all() -> Result<()> {
    match nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), Signal::SIGKILL) {
        Err(nix::errno::Errno::ESRCH) => Ok(()),
        other => other.context("kill the job"),
    }
}

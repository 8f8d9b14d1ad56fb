//! From what was observed to the verdict: one pure function, in the protocol's stated order.

use std::time::Duration;

use jaild_protocol::explain::{self, Activity};
use jaild_protocol::units::format_time;
use jaild_protocol::{
    Boundary, Limits, NotStarted, Outcome, OutputPolicy, Refusal, RefusalCode, Stream, Verdict,
};
use nix::errno::Errno;

use super::clocks::Clock;
use super::denials::Refused;
use jaild::unprivileged::cgroup::{LimitOwner, Usage};
use jaild::unprivileged::message::{ExitStatus, JobEnd, WorkspaceOverflow};

/// The first real-time signal that the C library leaves to programs.
const SIGRTMIN: u8 = 34;

/// Why the supervisor killed a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Cancel,
    Forbidden,
    Memory,
    Output,
    Input,
    Clock(Clock),
}

pub struct ExecFailure {
    pub command: String,
    pub errno: i32,
    pub found: bool,
    pub turned_off: Option<String>,
}

/// All that is known of a job that has ended. None of it is the program's own word.
pub struct Observed {
    pub ending: JobEnd,
    /// The real time from its start to its end, and the part of that in which it was starved.
    pub wall: Duration,
    pub starved: Duration,
    /// Its wall clock had run out by its end.
    pub is_past_wall: bool,
    pub usage: Usage,
    pub limits: Limits,
    pub stop: Option<Stop>,
    pub is_cancelled: bool,
    pub activity: Activity,
    pub input_lines: u64,
    pub on_output_limit: OutputPolicy,
    pub streams: [Stream; 2],
    pub refused: Vec<Refused>,
    pub exec_failure: Option<ExecFailure>,
}

pub fn judge(seen: Observed) -> Result<Outcome, Refusal> {
    seen.check_host()?;
    let limits_hit = seen.limits_hit();
    let (verdict, message) = seen.decide(&limits_hit);
    if seen.usage.has_met_hold && matches!(verdict, Verdict::Exit | Verdict::Signal) {
        return Err(Refusal::new(
            RefusalCode::OutOfResources,
            "the job failed after it had run short of memory as an idle terminal, so there is no \
             verdict: run it again, or have the administrator raise `idle_memory`",
        ));
    }
    let mut outcome = Outcome::default();
    (outcome.verdict, outcome.message) = (verdict, seen.with_refusals(verdict, message));
    match seen.ending.status {
        ExitStatus::Code(code) => outcome.exit_code = Some(code),
        ExitStatus::Signal(number) => {
            (outcome.signal, outcome.signal_number) = (Some(signal_name(number)), Some(number))
        }
    }
    outcome.not_started =
        seen.exec_failure.as_ref().map(|error| match Errno::from_raw(error.errno) {
            Errno::ENOENT => NotStarted::NotFound,
            _ => NotStarted::NotExecutable,
        });
    (outcome.wall_ms, outcome.cpu_ms) = (milliseconds(seen.wall), milliseconds(seen.usage.cpu));
    outcome.starved_ms = milliseconds(seen.credit());
    (outcome.memory_peak, outcome.limits, outcome.limits_hit) =
        (seen.usage.memory_peak, seen.limits, limits_hit);
    outcome.diagnosed = verdict == Verdict::Exit
        && (outcome.not_started.is_some() || seen.refused.iter().any(|it| it.turned_off.is_some()));
    outcome.denied = seen.refused.into_iter().map(|refused| refused.denial).collect();
    [outcome.stdout, outcome.stderr] = seen.streams;
    Ok(outcome)
}

/// The result of a job that was cancelled before it ran.
pub fn cancelled(limits: Limits, boundary: Boundary) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.boundary = boundary;
    (outcome.verdict, outcome.message, outcome.limits) =
        (Verdict::Cancelled, explain::cancelled(), limits);
    outcome
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

impl Observed {
    /// A shortage that is not the job's own is never a verdict.
    fn check_host(&self) -> Result<(), Refusal> {
        let short_of = |what| {
            Err(Refusal::new(
                RefusalCode::OutOfResources,
                format!(
                    "the host ran short of {what} while the job was within its own limit, so there is no \
                 verdict: run it again, and have the administrator lower `slots` or give jaild more"
                ),
            ))
        };
        match self.exec_failure.as_ref().map(|error| Errno::from_raw(error.errno)) {
            _ if self.usage.out_of_memory == Some(LimitOwner::Host) => short_of("memory"),
            // Whatever its status, since a script may go on after a failed fork and print less.
            _ if self.usage.out_of_pids == Some(LimitOwner::Host) => short_of("processes"),
            _ if self.ending.workspace_overflow == Some(WorkspaceOverflow::HostDisk) => {
                Err(Refusal::new(
                    RefusalCode::OutOfResources,
                    "the workspace's file system lost nine tenths of its free space while the job ran, so the \
                 job was ended without a verdict: make room there, and see what the job has left",
                ))
            }
            _ if self.stop == Some(Stop::Clock(Clock::Starvation)) && self.was_killed() => {
                Err(Refusal::new(
                    RefusalCode::Starved,
                    format!(
                        "the host is too busy to time the job fairly: it waited {} for a core, under \
                         a wall limit of {}, so there is no verdict. Run it again when the host has \
                         less other work, or have the administrator lower `slots`",
                        format_time(self.starved.as_secs() * 1000),
                        format_time(self.limits.wall_ms)
                    ),
                ))
            }
            Some(Errno::E2BIG) => Err(Refusal::request(
                "the arguments and environment exceed a quarter of the stack limit: shorten them, or raise the limit",
            )),
            Some(Errno::EAGAIN | Errno::ENFILE) => short_of("a resource for execve"),
            _ => Ok(()),
        }
    }

    fn was_killed(&self) -> bool {
        self.ending.status == ExitStatus::Signal(libc::SIGKILL as u8)
    }

    /// The time that did not count against `wall`. It stops growing once that clock has run out.
    fn credit(&self) -> Duration {
        let overrun = self.wall.saturating_sub(Duration::from_millis(self.limits.wall_ms));
        if self.was_stopped_by_wall() { self.starved.min(overrun) } else { self.starved }
    }

    fn was_stopped_by_wall(&self) -> bool {
        self.stop == Some(Stop::Clock(Clock::Wall)) && self.was_killed()
    }

    /// In the order of precedence.
    fn limits_hit(&self) -> Vec<Verdict> {
        let is_past_cpu = self.usage.cpu >= Duration::from_millis(self.limits.cpu_ms);
        // Dying takes time too, and that is not held against a job that was stopped for something else.
        let clock =
            |clock, is_over| is_over && self.stop.is_none_or(|stop| stop == Stop::Clock(clock));
        let hits = [
            (Verdict::Memory, self.usage.out_of_memory == Some(LimitOwner::Job)),
            (Verdict::Output, self.streams.iter().any(|stream| stream.truncated)),
            (Verdict::Input, self.stop == Some(Stop::Input) && self.was_killed()),
            (Verdict::CpuTime, clock(Clock::Cpu, is_past_cpu)),
            (
                Verdict::WallTime,
                clock(Clock::Wall, self.is_past_wall || self.was_stopped_by_wall()),
            ),
            (Verdict::Pids, self.usage.out_of_pids == Some(LimitOwner::Job)),
            (Verdict::Disk, self.ending.disk_full || self.ending.workspace_overflow.is_some()),
        ];
        hits.into_iter().filter_map(|(limit, is_hit)| is_hit.then_some(limit)).collect()
    }

    /// The first that applies wins.
    fn decide(&self, limits_hit: &[Verdict]) -> (Verdict, String) {
        let (limits, hit) = (&self.limits, |limit| limits_hit.contains(&limit));
        let forbidden = self.refused.iter().find(|refused| refused.is_fatal);
        let workspace_limit = match self.ending.workspace_overflow {
            Some(WorkspaceOverflow::Limit(bytes)) => Some(bytes),
            _ => None,
        };
        match (forbidden, self.ending.status) {
            _ if self.is_cancelled => (Verdict::Cancelled, explain::cancelled()),
            (Some(call), _) => (Verdict::Denied, explain::forbidden(&call.denial.syscall)),
            _ if hit(Verdict::Memory) => {
                (Verdict::Memory, explain::memory(limits.memory, self.ending.disk_written))
            }
            _ if workspace_limit.is_some() => {
                (Verdict::Disk, explain::workspace_growth(workspace_limit.unwrap_or_default()))
            }
            _ if hit(Verdict::Output) && self.on_output_limit == OutputPolicy::Kill => {
                (Verdict::Output, explain::output(limits.output))
            }
            _ if hit(Verdict::Input) => (Verdict::Input, explain::input(self.input_lines)),
            _ if hit(Verdict::CpuTime) => (Verdict::CpuTime, explain::cpu_time(limits.cpu_ms)),
            _ if hit(Verdict::WallTime) => {
                (Verdict::WallTime, explain::wall_time(limits.wall_ms, self.activity))
            }
            (_, ExitStatus::Code(0)) => (Verdict::Ok, explain::ok()),
            _ if hit(Verdict::Pids) => (Verdict::Pids, explain::pids(limits.pids)),
            _ if hit(Verdict::Disk) => {
                (Verdict::Disk, explain::disk(limits.disk, self.ending.disk_written))
            }
            (_, ExitStatus::Signal(_)) if self.ending.stack_reach >= limits.stack / 10 * 9 => {
                (Verdict::Signal, explain::stack_overflow(limits.stack))
            }
            (_, ExitStatus::Signal(number)) => {
                (Verdict::Signal, explain::signal(&signal_name(number)))
            }
            (_, ExitStatus::Code(code)) => (
                Verdict::Exit,
                self.exec_failure
                    .as_ref()
                    .map_or_else(|| explain::exit(code), ExecFailure::explain),
            ),
        }
    }

    /// Adds what the job was refused, where that may be why it failed.
    fn with_refusals(&self, verdict: Verdict, mut message: String) -> String {
        if matches!(verdict, Verdict::WallTime | Verdict::CpuTime)
            && self.usage.out_of_pids == Some(LimitOwner::Job)
        {
            message = format!("{message} {}", explain::also_out_of_pids(self.limits.pids));
        }
        if matches!(verdict, Verdict::Exit | Verdict::Signal | Verdict::WallTime | Verdict::CpuTime)
        {
            for refused in &self.refused {
                if let Some(off) = refused.turned_off.as_ref().filter(|off| !message.contains(*off))
                {
                    message =
                        format!("{message} {}", explain::turned_off(off, &refused.denial.syscall));
                }
            }
        }
        message
    }
}

impl ExecFailure {
    fn explain(&self) -> String {
        let command = &self.command;
        match (Errno::from_raw(self.errno), &self.turned_off) {
            (Errno::ENOENT, _) if self.found => explain::no_interpreter(command),
            (Errno::ENOENT, _) => explain::not_found(command),
            (Errno::ENOEXEC, _) => explain::unknown_format(command),
            (Errno::EACCES, Some(off)) => {
                format!("{} {off}", explain::not_executable(command, "permission denied"))
            }
            (errno, _) => explain::not_executable(command, &errno.desc().to_lowercase()),
        }
    }
}

fn signal_name(number: u8) -> String {
    match nix::sys::signal::Signal::try_from(i32::from(number)) {
        Ok(signal) => signal.as_str().into(),
        Err(_) if number == SIGRTMIN => "SIGRTMIN".into(),
        Err(_) if number > SIGRTMIN => format!("SIGRTMIN+{}", number - SIGRTMIN),
        Err(_) => format!("SIG{number}"),
    }
}

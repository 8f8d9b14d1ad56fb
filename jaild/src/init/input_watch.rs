//! Tells a job that is waiting for its input from one that is busy or asleep.
//!
//! It reads what the kernel shows of each thread in `/proc`. Whatever it can't read or doesn't
//! know counts as not waiting, and the wall clock then ends the job.

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use jaild::common::error::{Context, Result};
use rustix::fs::FileType;
use rustix::process::Pid;
use rustix::time::{ClockId, clock_gettime};
use syscalls::Sysno;

use super::procfs;

/// Init's CPU time for one look. An ordinary one takes under a millisecond.
pub const LOOK_BUDGET: Duration = Duration::from_millis(100);

/// A reader's time-out is worth waiting for if it is shorter than this.
pub const SHORT_TIMEOUT: Duration = Duration::from_millis(250);

/// Of a longer list in `poll` or `select`, the rest is not looked at.
const MAX_DESCRIPTORS: u64 = 64;

/// The job's input pipe or terminal, which it may hold under any number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InputFile {
    device: u64,
    inode: u64,
    /// Its device number, if it is a terminal.
    terminal: Option<u64>,
}

impl InputFile {
    pub fn of(file: impl AsFd) -> Result<Self> {
        let found = rustix::fs::fstat(file).context("examine the job's input")?;
        let terminal =
            FileType::from_raw_mode(found.st_mode).is_char_device().then_some(found.st_rdev);
        Ok(Self { device: found.st_dev, inode: found.st_ino, terminal })
    }

    fn is(self, file: &fs::Metadata, thread: &Path) -> bool {
        const CONTROLLING_TERMINAL: usize = 7;
        let is_dev_tty = self.terminal.is_some() && file.rdev() == rustix::fs::makedev(5, 0);
        (file.dev(), file.ino()) == (self.device, self.inode)
            || is_dev_tty && procfs::stat_field(thread, CONTROLLING_TERMINAL) == self.terminal
    }
}

#[derive(PartialEq, Eq)]
pub enum ThreadState {
    /// It is blocked on the input, with no time-out.
    Reading,
    /// It will wake by itself: from a plain sleep, or from a wait with a time-out.
    Sleeping,
    WaitingWithTimeout {
        is_reading: bool,
        timeout: Timeout,
    },
    /// Only another thread or process can wake it.
    Blocked,
}

/// As a call takes it: a number, or an address in the caller's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timeout {
    Millis(u64),
    Timespec(u64),
    Timeval(u64),
}

impl Timeout {
    /// One that can't be read from this thread's memory counts as short.
    pub fn is_short(self, thread: Option<&Path>) -> bool {
        let at = |address, fraction: fn(u64) -> Duration| {
            let bytes = memory(thread?, address, 16)?;
            let [seconds, rest] = [bytes.first_chunk()?, bytes.last_chunk()?];
            let seconds = Duration::from_secs(u64::from_ne_bytes(*seconds));
            Some(seconds.saturating_add(fraction(u64::from_ne_bytes(*rest))))
        };
        let length = match self {
            Self::Millis(millis) => Some(Duration::from_millis(millis)),
            Self::Timespec(address) => at(address, Duration::from_nanos),
            Self::Timeval(address) => at(address, Duration::from_micros),
        };
        length.is_none_or(|length| length < SHORT_TIMEOUT)
    }
}

pub enum InputState {
    Waiting,
    NotWaiting,
    /// The job has made itself so slow to look at that looking would keep init from killing it.
    TooCostly,
}

pub fn look(input: InputFile, broker: Option<Pid>) -> InputState {
    let deadline = cpu_time() + LOOK_BUDGET;
    let state = |thread: &Path| thread_state(thread, input).filter(|_| cpu_time() <= deadline);
    match survey(broker, &state) {
        Some(true) => InputState::Waiting,
        _ if cpu_time() > deadline => InputState::TooCostly,
        _ => InputState::NotWaiting,
    }
}

/// Whether any thread waits for the input, whatever the others do.
pub fn find_reader(input: InputFile, even_with_timeout: bool) -> InputState {
    let deadline = cpu_time() + LOOK_BUDGET;
    for thread in procfs::all_threads() {
        match thread_state(&thread, input) {
            Some(ThreadState::Reading) => return InputState::Waiting,
            Some(ThreadState::WaitingWithTimeout { is_reading: true, .. }) if even_with_timeout => {
                return InputState::Waiting;
            }
            _ if cpu_time() > deadline => return InputState::TooCostly,
            _ => {}
        }
    }
    InputState::NotWaiting
}

/// Whether this thread waits for the input, and if so, whether with a short time-out.
pub fn wait_of(thread: &Path, input: InputFile) -> Option<bool> {
    match thread_state(thread, input)? {
        ThreadState::Reading => Some(false),
        ThreadState::WaitingWithTimeout { is_reading: true, timeout } => {
            Some(timeout.is_short(Some(thread)))
        }
        _ => None,
    }
}

pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or(Duration::ZERO)
}

/// Whether the job waits for its input and nothing else. None where it is busy, or may wake by itself.
pub fn survey(broker: Option<Pid>, state: &dyn Fn(&Path) -> Option<ThreadState>) -> Option<bool> {
    let mut has_reader = false;
    for process in procfs::processes()? {
        // The broker's `syscall` can't be read. It sleeps only where the job waits for something else.
        if broker.is_some_and(|pid| process.ends_with(pid.to_string())) {
            procfs::stat_field(&process, 3).filter(|state: &char| *state == 'S')?;
            continue;
        }
        let name = fs::read(process.join("comm")).ok()?;
        let (mut has_named_reader, mut has_unnamed_timer) = (false, false);
        for thread in procfs::threads(&process)? {
            let is_named = || fs::read(thread.join("comm")).is_ok_and(|own| own != name);
            match state(&thread)? {
                ThreadState::Reading => {
                    (has_reader, has_named_reader) = (true, has_named_reader || is_named())
                }
                ThreadState::Sleeping => return None,
                ThreadState::WaitingWithTimeout { .. }
                    if thread.file_name() == process.file_name() =>
                {
                    return None;
                }
                // Runtimes keep service threads on timers, so these alone prove nothing.
                ThreadState::WaitingWithTimeout { .. } => has_unnamed_timer |= !is_named(),
                ThreadState::Blocked => {}
            }
        }
        // The JVM names every thread but `main`, which here sleeps while a side thread reads.
        if has_named_reader && has_unnamed_timer {
            return None;
        }
    }
    Some(has_reader)
}

/// None for a thread that is running.
fn thread_state(thread: &Path, input: InputFile) -> Option<ThreadState> {
    let line = fs::read_to_string(thread.join("syscall")).ok()?;
    let mut words = line.split_whitespace();
    // Negative for a thread that is stopped or has exited.
    let Ok(number) = usize::try_from(words.next()?.parse::<i64>().ok()?) else {
        return Some(ThreadState::Blocked);
    };
    let args: Vec<u64> =
        words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let &[first, second, third, fourth, fifth, ..] = args.as_slice() else { return None };
    let is_input = |fd: u64| {
        fs::metadata(thread.join(format!("fd/{}", fd as i32)))
            .is_ok_and(|file| input.is(&file, thread))
    };
    let polls_input = || {
        let entries = memory(thread, first, second.min(MAX_DESCRIPTORS) * 8).unwrap_or_default();
        entries.chunks_exact(8).any(|entry| {
            i16::from_ne_bytes([entry[4], entry[5]]) & libc::POLLIN != 0
                && is_input(u32::from_ne_bytes([entry[0], entry[1], entry[2], entry[3]]).into())
        })
    };
    let selects_input = || {
        let bits = memory(thread, second, 8)
            .and_then(|bytes| bytes.try_into().ok())
            .map_or(0, u64::from_ne_bytes);
        (0..first.min(MAX_DESCRIPTORS)).any(|fd| bits & (1 << fd) != 0 && is_input(fd))
    };
    state_in_call(number, [first, second, third, fourth, fifth], |wait| match wait {
        Wait::Read => is_input(first),
        Wait::Poll => polls_input(),
        Wait::Select => selects_input(),
        Wait::Epoll => watches_input(thread, first, input),
    })
}

fn memory(thread: &Path, address: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    fs::File::open(thread.join("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}

/// The ways in which a thread can wait for a descriptor.
pub enum Wait {
    Read,
    Poll,
    Select,
    Epoll,
}

/// For a thread that sleeps in this call. `is_input` says whether its wait includes the input.
pub fn state_in_call(
    number: usize,
    [_, _, third, fourth, fifth]: [u64; 5],
    is_input: impl Fn(Wait) -> bool,
) -> Option<ThreadState> {
    let millis = |arg: u64| u64::try_from(arg as i32).ok().map(Timeout::Millis);
    let timespec = |address| (address != 0).then_some(Timeout::Timespec(address));
    let (timeout, is_reading) = match Sysno::new(number)?.name() {
        "read" | "readv" | "preadv2" | "splice" | "tee" => (None, is_input(Wait::Read)),
        "nanosleep" | "clock_nanosleep" | "restart_syscall" => return Some(ThreadState::Sleeping),
        "poll" => (millis(third), is_input(Wait::Poll)),
        "ppoll" => (timespec(third), is_input(Wait::Poll)),
        "select" => ((fifth != 0).then_some(Timeout::Timeval(fifth)), is_input(Wait::Select)),
        "pselect6" => (timespec(fifth), is_input(Wait::Select)),
        "epoll_wait" | "epoll_pwait" => (millis(fourth), is_input(Wait::Epoll)),
        "epoll_pwait2" => (timespec(fourth), is_input(Wait::Epoll)),
        "futex" | "semtimedop" => (timespec(fourth), false),
        "rt_sigtimedwait" => (timespec(third), false),
        _ => (None, false),
    };
    Some(match (timeout, is_reading) {
        (Some(timeout), _) => ThreadState::WaitingWithTimeout { is_reading, timeout },
        (None, true) => ThreadState::Reading,
        (None, false) => ThreadState::Blocked,
    })
}

/// An epoll descriptor lists its targets as `tfd: 0 events: 19 data: 0 pos:0 ino:2a sdev:f`.
fn watches_input(thread: &Path, epoll: u64, InputFile { device, inode, .. }: InputFile) -> bool {
    let listing =
        fs::read_to_string(thread.join(format!("fdinfo/{}", epoll as i32))).unwrap_or_default();
    let target = format!("ino:{inode:x} sdev:{:x}", rustix::fs::minor(device));
    listing.lines().filter(|line| line.ends_with(&target)).any(|line| {
        let events =
            line.split_whitespace().nth(3).and_then(|events| u32::from_str_radix(events, 16).ok());
        events.is_some_and(|events| events & libc::EPOLLIN as u32 != 0)
    })
}

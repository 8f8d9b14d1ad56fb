//! Hands a job its input a piece at a time, each when the job waits for it, and puts a sign in its
//! stdout there. The job stands still meanwhile, so the sign's place does not depend on timing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jaild::common::error::{Context, Result};
use jaild::common::fsutil;
use jaild_protocol::TypedInput;
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use rustix::fs::{CWD, OFlags, fstat, stat};
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread, write};

use crate::gvisor::waits::{SummaryFile, Waiting};
use crate::input_watch::{InputFile, LOOK_BUDGET, SHORT_TIMEOUT, cpu_time, wait_of};
use crate::procfs;

const STEP: &str = "type the job's input";
/// The longest pause between looks, unless looking is costly.
const LONGEST_PAUSE: Duration = Duration::from_millis(8);
/// For this long after a piece, only the thread that read it is looked at.
const NARROW_LOOKS: Duration = Duration::from_millis(1);
/// For this many pieces, the job's other threads must be at rest too. That takes a look at them all.
/// In a pipeline it holds for every piece, since a prompt is then printed after its reader waits.
const EARLY_PIECES: u64 = 1000;
/// How long a reader waits for other threads, and again for its own timers: for one piece, and in all.
const PATIENCE: Duration = SHORT_TIMEOUT;
const ALL_PATIENCE: Duration = Duration::from_secs(2);
/// Of a job with more threads, only this many need be at rest.
const MAX_THREADS: usize = 1024;
/// Init's CPU time is charged to nobody, and a job can make a look costly. So typing is allowed
/// this much at first, for each early piece and each later one, and one part in so many of real time.
const FIRST_ALLOWANCE: Duration = Duration::from_millis(250);
const EARLY_ALLOWANCE: Duration = Duration::from_millis(5);
const PIECE_ALLOWANCE: Duration = Duration::from_micros(500);
const TIME_SHARE: u32 = 20;
/// A pause is at most one part in this many of the time since the last piece.
const PAUSE_SHARE: u32 = 4;

pub struct Typist {
    typed: TypedInput,
    source: BufReader<File>,
    /// None once the input has ended.
    pipe: Option<OwnedFd>,
    stdout: OwnedFd,
    is_within_piece: bool,
    pieces: u64,
    /// The thread that waited last, which mostly is the next to wait.
    reader: Option<PathBuf>,
    /// The reader's wait has a short time-out, after which it may print more.
    timer: Doubt,
    /// Another thread runs, which may print the prompt.
    unrest: Doubt,
    patience: Duration,
    is_pipeline: bool,
    gvisor: Option<Gvisor>,
    written_at: Instant,
    looked_at: Instant,
    next_look: Instant,
    /// The CPU time that typing has taken, and that it is allowed so far.
    spent: Duration,
    allowed: Duration,
    /// How long the job may have waited for init, as far as that is not its own doing.
    pub kept_waiting: Duration,
}

/// A reason to hold a piece back from a job that waits for it.
#[derive(Default)]
struct Doubt {
    /// For the next piece.
    waited: Duration,
    /// Whether a piece has waited in vain. More waits would only use the job's CPU time up.
    never_ends: bool,
}

/// On gVisor, the wait for rest is timed by the job's CPU time, so that a busy host does not use it up.
struct Gvisor {
    waits: SummaryFile,
    /// How many waits had ended when the last piece was typed.
    ended: Option<u32>,
    /// The job's CPU time at the last look that found it busy.
    worked: Duration,
    /// The part of a core that one thread of the job may use.
    share: f64,
}

impl Typist {
    pub fn new(
        typed: TypedInput,
        file: OwnedFd,
        pipe: OwnedFd,
        stdout: BorrowedFd,
        cpus: f64,
        waits_on_gvisor: Option<SummaryFile>,
    ) -> Result<Self> {
        ioctl_fionbio(&pipe, true).context(STEP)?;
        // Opened anew, since the job shares the flags of init's own descriptor.
        let path = format!("/proc/self/fd/{}", stdout.as_raw_fd());
        let now = Instant::now();
        Ok(Self {
            typed,
            source: BufReader::with_capacity(64 << 10, file.into()),
            pipe: Some(pipe),
            stdout: fsutil::open(CWD, &path, OFlags::WRONLY | OFlags::NONBLOCK)?,
            is_within_piece: false,
            pieces: 0,
            reader: None,
            timer: Doubt::default(),
            unrest: Doubt::default(),
            patience: ALL_PATIENCE,
            is_pipeline: false,
            gvisor: waits_on_gvisor.map(|waits| Gvisor::new(waits, cpus)),
            written_at: now,
            looked_at: now,
            next_look: now,
            spent: Duration::ZERO,
            allowed: FIRST_ALLOWANCE,
            kept_waiting: Duration::ZERO,
        })
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.pipe.as_ref().map(|_| self.next_look)
    }

    pub fn step(&mut self, input: InputFile) -> Result<()> {
        let started = Instant::now();
        let Some(pipe) = self.pipe.as_ref().filter(|_| started >= self.next_look) else {
            return Ok(());
        };
        let (cpu_before, was_overdrawn) = (cpu_time(), self.spent > self.allowed);
        let last_reader = self.reader.clone();
        let is_drained = ioctl_fionread(pipe).context(STEP)? == 0;
        let is_due = is_drained
            && (self.is_within_piece
                || self.is_waiting(input, cpu_before + LOOK_BUDGET) && self.write_sign()?);
        let has_typed = is_due && self.write_piece()?;
        let now = Instant::now();
        self.spent += cpu_time().saturating_sub(cpu_before);
        self.allowed += (now - self.looked_at) / TIME_SHARE;
        let overdraft = self.spent.saturating_sub(self.allowed);
        if has_typed {
            // A job that is costly to look at is credited with no more than a usual pause.
            let most = match was_overdrawn || !overdraft.is_zero() {
                true => (now - self.written_at) / PAUSE_SHARE,
                false => Duration::MAX,
            };
            // Another thread, as in a pool or on gVisor, may have waited through all the narrow looks.
            let unseen = match self.reader == last_reader {
                true => Duration::ZERO,
                false => (self.looked_at - self.written_at).min(NARROW_LOOKS),
            };
            self.kept_waiting += (now - self.looked_at + unseen).min(most);
            self.timer.settle();
            self.unrest.settle();
            self.written_at = now;
        }
        // Looks that find nothing grow rare.
        let longest = LONGEST_PAUSE.max((now - started) * TIME_SHARE);
        let pause =
            ((now - self.written_at) / PAUSE_SHARE).min(longest).max(overdraft * TIME_SHARE);
        (self.looked_at, self.next_look) = (now, now + pause.max(Duration::from_micros(10)));
        Ok(())
    }

    /// The search for a reader ends when init's CPU time reaches `deadline`.
    fn is_waiting(&mut self, input: InputFile, deadline: Duration) -> bool {
        let wait = |thread: PathBuf| Some((wait_of(&thread, input)?, thread));
        let is_recent = self.written_at.elapsed() < NARROW_LOOKS;
        let found = match self.reader.clone().map(wait) {
            Some(None) if is_recent => None,
            last => last.flatten().or_else(|| {
                procfs::all_threads().take_while(|_| cpu_time() < deadline).find_map(wait)
            }),
        };
        let Some((mut wakes_soon, reader)) = found else { return false };
        self.reader = Some(reader.clone());
        let traced = self.gvisor.as_ref().map(Gvisor::waiting);
        match traced {
            Some(Waiting::No) => return false,
            Some(Waiting::Unknown) if !is_at_rest() => return false,
            Some(waiting) => wakes_soon = waiting == Waiting::WithShortTimeout,
            None => {}
        }
        let is_early = self.pieces < EARLY_PIECES && !self.patience.is_zero();
        self.is_pipeline = self.is_pipeline || is_early && self.feeds_a_helper(&reader);
        if (is_early || self.is_pipeline) && self.holds_back(wakes_soon) {
            return false;
        }
        // The first sight of the reader may have been of its last wait.
        (self.gvisor.as_ref())
            .is_none_or(|it| wait(reader).is_some() && Some(it.waiting()) == traced)
    }

    /// Whether the job may yet print a prompt. If so, this takes from the patience.
    fn holds_back(&mut self, wakes_soon: bool) -> bool {
        let (doubt, gvisor) = if wakes_soon && self.timer.is_open() {
            (&mut self.timer, None)
        } else if self.unrest.is_open() && !is_at_rest() {
            (&mut self.unrest, self.gvisor.as_mut())
        } else {
            return false;
        };
        let waited = self.looked_at.elapsed();
        self.kept_waiting += waited.min(self.patience);
        let waited = gvisor.map_or(waited, |gvisor| gvisor.count(waited));
        doubt.waited += waited;
        self.patience = self.patience.saturating_sub(waited);
        true
    }

    fn feeds_a_helper(&self, reader: &Path) -> bool {
        if let Some(gvisor) = &self.gvisor {
            return gvisor.waits.read().is_some_and(|summary| summary.is_pipeline);
        }
        let outputs = stat(reader.join("fd/1")).ok().zip(fstat(&self.stdout).ok());
        outputs.is_some_and(|(its, jobs)| (its.st_dev, its.st_ino) != (jobs.st_dev, jobs.st_ino))
    }

    /// False while the job's stdout is full.
    fn write_sign(&self) -> Result<bool> {
        match write(&self.stdout, self.typed.sign.as_bytes()) {
            Err(Errno::AGAIN) => Ok(false),
            other => other.map(|_| true).context(STEP),
        }
    }

    /// Writes as much of a piece as fits, or ends the input. False if the job has filled the pipe itself.
    fn write_piece(&mut self) -> Result<bool> {
        if let Some(gvisor) = &mut self.gvisor {
            gvisor.ended = gvisor.waits.read().map(|summary| summary.ended);
        }
        let (unit, rest) = (self.typed.unit, self.source.fill_buf().context(STEP)?);
        let piece = rest.chunk_by(|before, after| !unit.splits(*before, *after)).next();
        let written = match self.pipe.as_ref().zip(piece).map(|(pipe, piece)| write(pipe, piece)) {
            Some(Err(Errno::AGAIN)) => {
                // Its sign is written.
                self.is_within_piece = true;
                return Ok(false);
            }
            None | Some(Err(Errno::PIPE)) => {
                self.pipe = None;
                return Ok(true);
            }
            Some(written) => written.context(STEP)?,
        };
        let last = rest[written - 1];
        self.source.consume(written);
        let next = self.source.fill_buf().context(STEP)?.first();
        self.is_within_piece = next.is_some_and(|next| !unit.splits(last, *next));
        let was_costly = self.pieces < EARLY_PIECES || self.is_pipeline || self.gvisor.is_some();
        self.allowed += if was_costly { EARLY_ALLOWANCE } else { PIECE_ALLOWANCE };
        self.pieces += 1;
        Ok(true)
    }
}

impl Doubt {
    fn is_open(&self) -> bool {
        !self.never_ends && self.waited < PATIENCE
    }

    fn settle(&mut self) {
        self.never_ends |= std::mem::take(&mut self.waited) >= PATIENCE;
    }
}

impl Gvisor {
    fn new(waits: SummaryFile, cpus: f64) -> Self {
        Self { waits, ended: None, worked: Duration::ZERO, share: cpus.min(1.0) }
    }

    fn waiting(&self) -> Waiting {
        // A launcher that is awake may be behind the job.
        let is_current = procfs::stat_field(procfs::FIRST_PROCESS, 3) == Some('S');
        match self.waits.read().filter(|it| is_current && it.waiting != Waiting::No) {
            None => Waiting::No,
            // The read that took the last piece may not have returned yet.
            Some(summary) if self.ended == Some(summary.ended) => Waiting::Unknown,
            Some(summary) => summary.waiting,
        }
    }

    /// How much of a wait counts against the patience. A helper such as `cat` is slow to start there.
    fn count(&mut self, waited: Duration) -> Duration {
        let before = std::mem::replace(&mut self.worked, job_cpu_time());
        let work = self.worked.saturating_sub(before).min(waited);
        work.div_f64(self.share).max(waited / TIME_SHARE)
    }
}

/// Whether no thread runs. They are seen one after another, so none may have run meanwhile either.
fn is_at_rest() -> bool {
    let is_busy = |thread| matches!(procfs::stat_field(thread, 3), Some('R' | 'D'));
    let before = job_cpu_time();
    !procfs::all_threads().take(MAX_THREADS).any(is_busy) && job_cpu_time() == before
}

/// Of the processes that are alive. One clock for each costs far less than a file for each thread.
fn job_cpu_time() -> Duration {
    let on_core = |process: PathBuf| {
        let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?);
        clock_getcpuclockid(pid).and_then(ClockId::now).ok().map(Duration::from)
    };
    procfs::processes().into_iter().flatten().take(MAX_THREADS).filter_map(on_core).sum()
}

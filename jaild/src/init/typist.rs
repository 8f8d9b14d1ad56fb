//! Hands a job its input a piece at a time, each when the job waits for it, and puts a sign in its
//! stdout there. The job stands still meanwhile, so the sign's place does not depend on timing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jaild::common::error::{Context, Result};
use jaild::common::fsutil;
use jaild_protocol::TypedInput;
use rustix::fs::{CWD, OFlags};
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread, write};

use crate::input_watch::{InputFile, wait_of};
use crate::{demand_watch, procfs};

const STEP: &str = "type the job's input";
/// The longest pause between looks, unless looking is costly.
const LONGEST_PAUSE: Duration = Duration::from_millis(8);
/// For this many pieces, the job's other threads must be at rest too. That takes a look at them all.
const CAREFUL_PIECES: u64 = 1000;
/// How long a reader waits for other threads and for its own timers: for one piece, and in all.
const PATIENCE: Duration = Duration::from_millis(250);
const ALL_PATIENCE: Duration = Duration::from_secs(2);
/// A job with more threads is searched for a reader only this far.
const MAX_THREADS: usize = 1024;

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
    /// How long a reader has waited for this piece while the job was not at rest.
    doubted: Duration,
    patience: Duration,
    written_at: Instant,
    looked_at: Instant,
    next_look: Instant,
    /// An upper bound on how long the job has waited for init.
    pub kept_waiting: Duration,
}

impl Typist {
    pub fn new(
        typed: TypedInput,
        file: OwnedFd,
        pipe: OwnedFd,
        stdout: BorrowedFd,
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
            doubted: Duration::ZERO,
            patience: ALL_PATIENCE,
            written_at: now,
            looked_at: now,
            next_look: now,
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
        let is_drained = ioctl_fionread(pipe).context(STEP)? == 0;
        let is_due =
            is_drained && (self.is_within_piece || self.is_waiting(input) && self.write_sign()?);
        if is_due {
            self.write_piece()?;
        }
        let now = Instant::now();
        if is_due {
            self.kept_waiting += now - self.looked_at;
            // A job that never rests would only use its CPU time up.
            if std::mem::take(&mut self.doubted) >= PATIENCE {
                self.patience = Duration::ZERO;
            }
            self.written_at = now;
        }
        // Init's CPU time is charged to nobody, so looks that find nothing grow rare.
        let longest = LONGEST_PAUSE.max((now - started) * 20);
        let pause = ((now - self.written_at) / 4).min(longest);
        (self.looked_at, self.next_look) = (now, now + pause.max(Duration::from_micros(10)));
        Ok(())
    }

    fn is_waiting(&mut self, input: InputFile) -> bool {
        let wait = |thread: PathBuf| Some((wait_of(&thread, input)?, thread));
        // The last reader is the only one to look at while it runs, unless that takes long.
        let is_recent = self.written_at.elapsed() < Duration::from_millis(1);
        let found = match self.reader.clone().map(wait) {
            Some(None) if is_recent => None,
            last => {
                last.flatten().or_else(|| procfs::all_threads().take(MAX_THREADS).find_map(wait))
            }
        };
        let Some((has_timeout, reader)) = found else { return false };
        self.reader = Some(reader);
        let is_careful =
            self.pieces < CAREFUL_PIECES && self.doubted < PATIENCE && !self.patience.is_zero();
        if is_careful && (has_timeout || !is_at_rest()) {
            let waited = self.looked_at.elapsed();
            self.doubted += waited;
            self.kept_waiting += waited;
            self.patience = self.patience.saturating_sub(waited);
            return false;
        }
        true
    }

    /// False while the job's stdout is full.
    fn write_sign(&self) -> Result<bool> {
        match write(&self.stdout, self.typed.sign.as_bytes()) {
            Err(Errno::AGAIN) => Ok(false),
            other => other.map(|_| true).context(STEP),
        }
    }

    /// Writes as much of a piece as fits, or ends the input.
    fn write_piece(&mut self) -> Result<()> {
        let (unit, rest) = (self.typed.unit, self.source.fill_buf().context(STEP)?);
        let piece = rest.chunk_by(|before, after| !unit.splits(*before, *after)).next();
        let written = match self.pipe.as_ref().zip(piece).map(|(pipe, piece)| write(pipe, piece)) {
            Some(Err(Errno::AGAIN)) => return Ok(()),
            None | Some(Err(Errno::PIPE)) => {
                self.pipe = None;
                return Ok(());
            }
            Some(written) => written.context(STEP)?,
        };
        let last = rest[written - 1];
        self.source.consume(written);
        let next = self.source.fill_buf().context(STEP)?.first();
        self.is_within_piece = next.is_some_and(|next| !unit.splits(last, *next));
        self.pieces += 1;
        Ok(())
    }
}

/// Whether no thread runs. They are seen one after another, so none may have run meanwhile either.
fn is_at_rest() -> bool {
    let counts =
        || demand_watch::counts().take(MAX_THREADS).map(|(_, time)| time).sum::<Duration>();
    let is_busy = |thread| matches!(procfs::stat_field(thread, 3), Some('R' | 'D'));
    let before = counts();
    !procfs::all_threads().take(MAX_THREADS).any(is_busy) && counts() == before
}

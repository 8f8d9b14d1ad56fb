//! Checks the daemon's frames for one job, and hands their contents to the sink.

use std::collections::HashSet;

use super::shared::in_workspace;
use super::wire::{garbled, parse};
use super::{Channel, Sink};
use crate::frame::{self, Frame};
use crate::text::quoted;
use crate::units::{KIB, format_size};
use crate::{
    CollectedFile, CollectedFolder, CollectedLink, Idle, Job, Limit, LimitSet, Outcome, Refusal,
    RefusalCode, Unmappable, Verdict, WORKSPACE_PATH, name,
};

/// The frames that show that the job has started.
const SIGNS_OF_A_START: [u8; 5] =
    [frame::STARTED, frame::STDOUT, frame::STDERR, frame::COLLECTED_FILE, frame::COLLECTED_FOLDER];

/// The largest page size, to which a jail's tmpfs rounds up each file.
const MAX_PAGE: u64 = 64 * KIB;
/// More than the files that a jail starts with, beside the job's.
const JAIL_FILES: u64 = 256;

/// The most that a daemon sends for one job, beside its result.
#[derive(Debug, Clone, Copy)]
pub struct ReplyLimit {
    /// Bytes of stdout, and of stderr.
    output: u64,
    /// Bytes of collected files.
    files: u64,
}

impl ReplyLimit {
    /// `ceilings` stand in for the limits that `job` leaves to its profile.
    pub fn new(job: &Job, ceilings: &LimitSet) -> Self {
        let limit = |limit| job.limits.get(limit).or(ceilings.get(limit)).unwrap_or(u64::MAX);
        let rounding = (job.files.len() as u64 + JAIL_FILES) * MAX_PAGE;
        let tmpfs = limit(Limit::Disk).saturating_add(job.upload_size()).saturating_add(rounding);
        Self { output: limit(Limit::Output), files: if job.collect.is_empty() { 0 } else { tmpfs } }
    }

    pub fn bytes(self) -> u64 {
        self.output.saturating_mul(2).saturating_add(self.files)
    }
}

pub(super) struct Reply<'a> {
    limit: ReplyLimit,
    wanted: HashSet<&'a str>,
    sink: &'a mut dyn Sink,
    /// The caller itself asked for the `S` frame.
    announces_start: bool,
    pub has_started: bool,
    /// The daemon sent the refusal, and it is not this client's own.
    pub was_refused: bool,
    /// The sink has been given output or files.
    has_delivered: bool,
    /// The folders that a `U` frame named.
    pub unmappable: Vec<String>,
    /// The bytes still to come of the file that is arriving.
    remaining: u64,
    /// The bytes that all collected files have announced, and the number of entries.
    file_bytes: u64,
    entries: usize,
    /// The bytes of stdout and stderr so far.
    pub output_bytes: [u64; 2],
}

impl<'a> Reply<'a> {
    pub fn new(job: &'a Job, limit: ReplyLimit, sink: &'a mut dyn Sink) -> Self {
        let wanted = job.collect.iter().map(String::as_str).collect();
        let announces_start = job.announce_start;
        Self {
            limit,
            wanted,
            sink,
            announces_start,
            has_started: false,
            was_refused: false,
            has_delivered: false,
            unmappable: Vec::new(),
            remaining: 0,
            file_bytes: 0,
            entries: 0,
            output_bytes: [0; 2],
        }
    }

    /// The result, once `frame` is the last.
    pub fn take(&mut self, frame: Frame) -> Result<Option<Outcome>, Refusal> {
        let cut_short = || garbled("only part of a collected file");
        self.has_started |= SIGNS_OF_A_START.contains(&frame.kind);
        self.has_delivered |=
            frame.kind != frame::STARTED && SIGNS_OF_A_START.contains(&frame.kind);
        match frame.kind {
            frame::STDOUT => self.output(Channel::Stdout, &frame.payload)?,
            frame::STDERR => self.output(Channel::Stderr, &frame.payload)?,
            frame::STARTED if self.announces_start => self.sink.started()?,
            frame::IDLE => self.sink.idle(parse::<Idle>(&frame)?.idle)?,
            frame::COLLECTED_FILE | frame::COLLECTED_FOLDER if self.remaining > 0 => {
                return Err(cut_short());
            }
            frame::COLLECTED_FOLDER => {
                let CollectedFolder { name } = parse(&frame)?;
                if name != "." {
                    self.check_entry(&name)?;
                    self.sink.folder(&name)?;
                }
            }
            frame::COLLECTED_LINK => {
                let link: CollectedLink = parse(&frame)?;
                self.check_entry(&link.name)?;
                self.sink.link(&link)?;
            }
            frame::UNMAPPABLE => self.unmappable = parse::<Unmappable>(&frame)?.paths,
            frame::COLLECTED_FILE => {
                let file: CollectedFile = parse(&frame)?;
                self.check_entry(&file.name)?;
                self.file_bytes = self.file_bytes.saturating_add(file.size);
                if self.file_bytes > self.limit.files {
                    return Err(too_long(&format!("{} of files", format_size(self.limit.files))));
                }
                self.sink.begin_file(&file)?;
                self.expect(file.size)?;
            }
            frame::FILE_BYTES if !frame.payload.is_empty() => {
                let rest = self.remaining.checked_sub(frame.payload.len() as u64);
                let rest = rest.ok_or_else(|| garbled("more of a file than it announced"))?;
                self.sink.file_bytes(&frame.payload)?;
                self.expect(rest)?;
            }
            frame::RESULT => {
                let outcome: Outcome = parse(&frame)?;
                if self.remaining > 0 && outcome.verdict != Verdict::Cancelled {
                    return Err(cut_short());
                }
                return Ok(Some(outcome));
            }
            frame::REFUSAL => {
                let refusal = parse(&frame)?;
                self.was_refused = true;
                return Err(refusal);
            }
            _ => {}
        }
        Ok(None)
    }

    /// Has the sink forget this reply. False if it can't.
    pub fn start_over(self) -> bool {
        !self.has_delivered || self.sink.start_over()
    }

    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        self.output_bytes[channel as usize] += bytes.len() as u64;
        if self.output_bytes[channel as usize] > self.limit.output {
            return Err(too_long(&format!("{} of output", format_size(self.limit.output))));
        }
        self.sink.output(channel, bytes)
    }

    fn expect(&mut self, remaining: u64) -> Result<(), Refusal> {
        self.remaining = remaining;
        if remaining == 0 { self.sink.end_file() } else { Ok(()) }
    }

    fn check_entry(&mut self, name: &str) -> Result<(), Refusal> {
        self.entries += 1;
        if self.entries > Job::MAX_FILES {
            return Err(too_long(&format!("{} files", Job::MAX_FILES)));
        }
        let mut covering = name::parents(name).chain([name, "."]);
        let (plain, is_wanted) = match in_workspace(name) {
            Some(plain) => (plain, self.wanted.contains(WORKSPACE_PATH)),
            None => (name, covering.any(|wanted| self.wanted.contains(wanted))),
        };
        if is_wanted && name::check(plain).is_ok() {
            return Ok(());
        }
        Err(garbled(&format!("the file {}, which was not asked for", quoted(name))))
    }
}

fn too_long(limit: &str) -> Refusal {
    let hint = "check the server, or state the job's `output` and `disk` limits";
    Refusal::new(RefusalCode::BadServer, format!("the reply has more than {limit}: {hint}"))
}

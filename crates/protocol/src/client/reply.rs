//! Checks the daemon's frames for one job, and hands their contents to the sink.

use std::collections::HashSet;

use super::copy::inside;
use super::wire::{garbled, parse};
use super::{Channel, Sink};
use crate::frame::{self, Frame};
use crate::text::quoted;
use crate::{
    CollectedFile, CollectedFolder, CollectedLink, Job, Outcome, Refusal, Unmappable, Verdict,
    WORKSPACE_PATH, name,
};

const SIGNS_OF_A_START: [u8; 5] =
    [frame::STARTED, frame::STDOUT, frame::STDERR, frame::COLLECTED_FILE, frame::COLLECTED_FOLDER];

pub(super) struct Reply<'a> {
    wanted: HashSet<&'a str>,
    sink: &'a mut dyn Sink,
    /// The caller itself asked for the `S` frame.
    announces_start: bool,
    pub has_started: bool,
    pub was_refused: bool,
    /// The sink has been given output or files.
    has_delivered: bool,
    /// The folders that a `U` frame named.
    pub unmappable: Vec<String>,
    /// What is still to come of the file that is arriving.
    owed: u64,
    /// How much has come, by channel.
    pub output_bytes: [u64; 2],
}

impl<'a> Reply<'a> {
    pub fn new(job: &'a Job, sink: &'a mut dyn Sink) -> Self {
        let wanted = job.collect.iter().map(String::as_str).collect();
        let announces_start = job.announce_start;
        Self {
            wanted,
            sink,
            announces_start,
            has_started: false,
            was_refused: false,
            has_delivered: false,
            unmappable: Vec::new(),
            owed: 0,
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
            frame::COLLECTED_FILE | frame::COLLECTED_FOLDER if self.owed > 0 => {
                return Err(cut_short());
            }
            frame::COLLECTED_FOLDER => {
                let CollectedFolder { name } = parse(&frame)?;
                if name != "." {
                    self.check_name(&name)?;
                    self.sink.folder(&name)?;
                }
            }
            frame::COLLECTED_LINK => {
                let link: CollectedLink = parse(&frame)?;
                self.check_name(&link.name)?;
                self.sink.link(&link)?;
            }
            frame::UNMAPPABLE => self.unmappable = parse::<Unmappable>(&frame)?.paths,
            frame::COLLECTED_FILE => {
                let file: CollectedFile = parse(&frame)?;
                self.check_name(&file.name)?;
                self.sink.begin_file(&file)?;
                self.expect(file.size)?;
            }
            frame::FILE_BYTES if !frame.payload.is_empty() => {
                let rest = self.owed.checked_sub(frame.payload.len() as u64);
                let rest = rest.ok_or_else(|| garbled("more of a file than it announced"))?;
                self.sink.file_bytes(&frame.payload)?;
                self.expect(rest)?;
            }
            frame::RESULT => {
                let outcome: Outcome = parse(&frame)?;
                if self.owed > 0 && outcome.verdict != Verdict::Cancelled {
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

    /// Whether the sink is again as it was before the job.
    pub fn take_back(self) -> bool {
        !self.has_delivered || self.sink.start_over()
    }

    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        self.output_bytes[channel as usize] += bytes.len() as u64;
        self.sink.output(channel, bytes)
    }

    fn expect(&mut self, owed: u64) -> Result<(), Refusal> {
        self.owed = owed;
        if owed == 0 { self.sink.end_file() } else { Ok(()) }
    }

    fn check_name(&self, name: &str) -> Result<(), Refusal> {
        let mut covering = name::parents(name).chain([name, "."]);
        let (plain, is_wanted) = match inside(name) {
            Some(plain) => (plain, self.wanted.contains(WORKSPACE_PATH)),
            None => (name, covering.any(|wanted| self.wanted.contains(wanted))),
        };
        if is_wanted && name::check(plain).is_ok() {
            return Ok(());
        }
        Err(garbled(&format!("the file {}, which was not asked for", quoted(name))))
    }
}

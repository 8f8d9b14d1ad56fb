//! Where a job's output and collected files go.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CollectedFile, CollectedLink, Outcome, Refusal};

/// One of a job's two output streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

/// Takes what a job sends back, as it comes. An error kills the job, and becomes the run's error.
///
/// Names are plain relative paths within what the job asked to collect. A file is `begin_file`,
/// exactly its size in `file_bytes`, then `end_file`; if the run fails, the end may never come.
pub trait Sink {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal>;

    /// The job left the queue. Called only under `announce_start`.
    fn started(&mut self) -> Result<(), Refusal> {
        Ok(())
    }

    /// The job gave up its slot to wait for keys, or has one again. Called only under `announce_idle`.
    fn idle(&mut self, _is_idle: bool) -> Result<(), Refusal> {
        Ok(())
    }

    /// A remote host was lost. True if all that it sent has been forgotten, so that the job can
    /// run on another.
    fn start_over(&mut self) -> bool {
        false
    }

    fn folder(&mut self, _name: &str) -> Result<(), Refusal> {
        Ok(())
    }

    /// Only for a job that itself collects `/workspace`, whose names all start with that.
    fn link(&mut self, _link: &CollectedLink) -> Result<(), Refusal> {
        Ok(())
    }

    fn begin_file(&mut self, _file: &CollectedFile) -> Result<(), Refusal> {
        Ok(())
    }

    fn file_bytes(&mut self, _bytes: &[u8]) -> Result<(), Refusal> {
        Ok(())
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        Ok(())
    }
}

/// A finished job, with all that it sent back.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Captured {
    /// With the `text` of both streams filled in.
    pub outcome: Outcome,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub files: BTreeMap<String, CapturedFile>,
    pub folders: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CapturedFile {
    pub bytes: Vec<u8>,
    pub executable: bool,
    /// Seconds since 1970.
    pub mtime: Option<f64>,
}

pub(super) struct Capture<'a> {
    captured: Captured,
    arriving: (String, CapturedFile),
    on_start: &'a dyn Fn(),
}

impl<'a> Capture<'a> {
    pub fn new(on_start: &'a dyn Fn()) -> Self {
        Self { captured: Captured::default(), arriving: Default::default(), on_start }
    }

    pub fn finish(self, outcome: Outcome) -> Captured {
        let mut all = Captured { outcome, ..self.captured };
        all.outcome.stdout.text = Some(String::from_utf8_lossy(&all.stdout).into_owned());
        all.outcome.stderr.text = Some(String::from_utf8_lossy(&all.stderr).into_owned());
        all
    }
}

impl Sink for Capture<'_> {
    fn start_over(&mut self) -> bool {
        self.captured = Captured::default();
        true
    }

    fn started(&mut self) -> Result<(), Refusal> {
        (self.on_start)();
        Ok(())
    }

    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        match channel {
            Channel::Stdout => self.captured.stdout.extend_from_slice(bytes),
            Channel::Stderr => self.captured.stderr.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.captured.folders.insert(name.into());
        Ok(())
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        let (executable, mtime) = (file.executable, file.mtime);
        self.arriving = (file.name.clone(), CapturedFile { bytes: Vec::new(), executable, mtime });
        Ok(())
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.arriving.1.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        let (name, file) = std::mem::take(&mut self.arriving);
        self.captured.files.insert(name, file);
        Ok(())
    }
}

//! Captures a student's output and files, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use jaild_protocol::client::{CapturedFile, Channel, Sink};
use jaild_protocol::{CollectedFile, Refusal};

use super::pattern::matches_path;

/// How much of a stream's end a student is shown.
const TAIL: usize = 2000;
/// How much of a stream's end is searched for a harness's summary.
pub const SEARCHED: usize = 64 << 10;

#[derive(Default)]
pub struct RunOutput {
    pub stdout: Vec<u8>,
    stderr_end: Vec<u8>,
    pub files: BTreeMap<String, CapturedFile>,
    pub folders: BTreeSet<String>,
    /// The files that were dropped, since they exceeded the limit.
    pub too_large: BTreeSet<String>,
    limit: u64,
    /// If set, files that don't match it are ignored.
    pattern: Option<String>,
    ignored: BTreeSet<String>,
    used: u64,
    arriving: Option<(String, CapturedFile)>,
}

impl RunOutput {
    /// Keeps at most this many bytes of files.
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Keeps only the files that match.
    pub fn matching(self, pattern: &str) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// Keeps none of these files.
    pub fn ignoring(self, ignored: BTreeSet<String>) -> Self {
        Self { ignored, ..self }
    }

    pub fn stderr_tail(&self) -> String {
        tail(&self.stderr_end)
    }

    /// The tails of stdout and stderr.
    pub fn printed(&self) -> String {
        let end = |bytes: &[u8]| {
            String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(SEARCHED)..]).into_owned()
        };
        end(&self.stdout) + "\n" + &end(&self.stderr_end)
    }
}

pub fn tail(bytes: &[u8]) -> String {
    let start = bytes.len().saturating_sub(TAIL);
    let text = String::from_utf8_lossy(&bytes[start..]);
    format!("{}{}", if start > 0 { "..." } else { "" }, text.trim_end())
}

impl Sink for RunOutput {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        if channel == Channel::Stdout {
            self.stdout.extend_from_slice(bytes);
        } else {
            self.stderr_end.extend_from_slice(bytes);
            if self.stderr_end.len() > 2 * SEARCHED {
                self.stderr_end.drain(..self.stderr_end.len() - SEARCHED);
            }
        }
        Ok(())
    }

    fn start_over(&mut self) -> bool {
        let (pattern, ignored) = (self.pattern.take(), std::mem::take(&mut self.ignored));
        *self = Self { pattern, ignored, ..Self::new(self.limit) };
        true
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.folders.insert(name.into());
        Ok(())
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        let is_other = |pattern: &String| !matches_path(pattern, &file.name);
        if self.pattern.as_ref().is_some_and(is_other) || self.ignored.contains(&file.name) {
            return Ok(());
        }
        if file.size > self.limit - self.used {
            self.too_large.insert(file.name.clone());
            return Ok(());
        }
        let (executable, mtime) = (file.executable, file.mtime);
        let empty = CapturedFile { bytes: Vec::new(), executable, mtime };
        self.used += file.size;
        self.arriving = Some((file.name.clone(), empty));
        Ok(())
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        if let Some((_, file)) = &mut self.arriving {
            file.bytes.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        self.files.extend(self.arriving.take());
        Ok(())
    }
}

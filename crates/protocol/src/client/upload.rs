//! Turns a job's files into `F` frames, a piece at a time, with one file open at most.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::io::retry_on_intr;

use super::files::{Bytes, Part};
use super::wire::CHUNK;
use super::{file_refusal, quoted_path};
use crate::{Refusal, frame};

/// Lets a server divide the daemon's spool among its own callers.
pub trait UploadLimit: std::fmt::Debug + Send + Sync {
    /// Called before each job with the `bytes` that it brings. The previous job has ended by then.
    fn reserve(&self, bytes: u64) -> Result<(), Refusal>;
}

pub(super) struct Upload<'a> {
    parts: VecDeque<Part<'a>>,
    /// How far the first part has been read.
    offset: u64,
    open: Option<File>,
    piece: Vec<u8>,
}

impl<'a> Upload<'a> {
    pub fn new(parts: impl Iterator<Item = Part<'a>>) -> Self {
        Self { parts: parts.collect(), offset: 0, open: None, piece: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.parts.is_empty()
    }

    /// Queues one frame. The last byte starts the job, so it goes only after every check.
    pub fn fill(&mut self, outbox: &mut Vec<u8>) -> Result<(), Refusal> {
        self.piece.clear();
        while let Some(&part) = self.parts.front() {
            let count = (part.size - self.offset).min((CHUNK - self.piece.len()) as u64);
            self.read(part, count as usize)?;
            self.offset += count;
            if self.offset < part.size {
                break;
            }
            self.parts.pop_front();
            (self.offset, self.open) = (0, None);
        }
        frame::encode_split(frame::FILE_BYTES, &self.piece, outbox);
        Ok(())
    }

    fn read(&mut self, part: Part, count: usize) -> Result<(), Refusal> {
        let file = match part.bytes {
            Bytes::Memory(bytes) => {
                self.piece.extend_from_slice(&bytes[self.offset as usize..][..count]);
                return Ok(());
            }
            Bytes::Input(file) => file,
            Bytes::Disk(disk) => match &mut self.open {
                Some(file) => file,
                closed => closed.insert(disk.open()?),
            },
        };
        let name = || match part.bytes {
            Bytes::Disk(disk) => quoted_path(&disk.path),
            _ => "the input file".into(),
        };
        let unreadable = |error| file_refusal(&format!("read {}", name()), error);
        let start = self.piece.len();
        self.piece.resize(start + count, 0);
        let has_changed = match file.read_exact_at(&mut self.piece[start..], self.offset) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => true,
            Err(error) => return Err(unreadable(error)),
            Ok(()) if self.offset + (count as u64) < part.size => false,
            Ok(()) => {
                let beyond = retry_on_intr(|| rustix::io::pread(file, &mut [0], part.size));
                beyond.map_err(|error| unreadable(error.into()))? > 0
            }
        };
        if has_changed {
            return Err(Refusal::request(format!(
                "{} changed size while it was read: wait until it is written, or send a copy",
                name()
            )));
        }
        Ok(())
    }
}

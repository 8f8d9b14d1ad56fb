//! The file of `--resume`: marks as JSON lines. Only their offsets are held in memory.

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jaild_protocol::client::{Draft, file_refusal, quoted_path};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Mark;
use crate::intake::EarlierMark;
use crate::memo::lock;
use crate::report::to_json;

const MAX_LINE: u64 = 64 << 20;
const LINE_START: &[u8] = b"{\"submission\":";

pub struct ResumeFile {
    /// The path as it was given, and with symlinks resolved.
    path: PathBuf,
    real: PathBuf,
    file: File,
    is_writable: bool,
    /// The lines that were there before, in their order.
    old: Vec<Line>,
    /// Indices into `old`: the last line with a score for each key, and the last line of each
    /// submission.
    by_key: HashMap<String, usize>,
    by_name: HashMap<String, usize>,
    /// This run's lines, by their place in the class.
    new: Mutex<BTreeMap<usize, Line>>,
}

/// One line of the file.
#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    mark: &'a Mark,
    source: &'a str,
}

/// The field that a row adds to its mark. A row from `--format json` lacks it.
#[derive(Deserialize)]
struct RowSource {
    source: Option<PathBuf>,
}

#[derive(Clone)]
struct Line {
    start: u64,
    length: usize,
    owner: EarlierMark,
    is_graded: bool,
}

impl Line {
    fn of(mark: &Mark, source: Option<PathBuf>, start: u64, length: usize) -> Self {
        let (name, student_id) = (mark.submission.clone(), mark.student_id.clone());
        let owner = EarlierMark { name, student_id, source };
        Self { start, length, owner, is_graded: mark.score.is_some() }
    }
}

impl ResumeFile {
    /// Creates the file if it is missing. Refuses a file that holds anything but marks.
    pub fn open(named: &Path) -> Result<Self, String> {
        let (shown, failed) = (quoted_path(named), |error| failure("read", named, error));
        if named.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(format!("{shown} is not a regular file: give --resume a file of marks"));
        }
        let (file, is_writable) =
            match OpenOptions::new().read(true).append(true).create(true).open(named) {
                Err(error) if named.exists() && is_read_only(&error) => (File::open(named), false),
                opened => (opened, true),
            };
        let file = file.map_err(failed)?;
        // Ignore other errors: a file system without locks still gets whole lines.
        let is_locked =
            flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
        // The lock's last holder may have replaced the file since it was opened here.
        let id = |found: std::fs::Metadata| (found.dev(), found.ino());
        if is_locked || file.metadata().map(id).ok() != named.metadata().map(id).ok() {
            return Err(format!("another `jailctl grade` is using {shown}: wait until it ends"));
        }
        let (path, real) = (named.to_owned(), named.canonicalize().map_err(failed)?);
        let (old, by_key, by_name, new) = Default::default();
        let mut resume = Self { path, real, file, is_writable, old, by_key, by_name, new };
        if let Some(number) = resume.index().map_err(failed)? {
            return Err(format!(
                "line {number} of {shown} is not a mark: give --resume a file that --format json \
                 wrote, in UTF-8, or a new one"
            ));
        }
        Ok(resume)
    }

    /// Indexes the marks. Returns the number of the first line that is neither a mark nor a torn
    /// one.
    fn index(&mut self) -> io::Result<Option<usize>> {
        let (mut reader, mut end) = (BufReader::new(self.file.try_clone()?), 0);
        // A crash can leave a fragment, but fragments alone don't show that this is a file of
        // marks.
        let mut first_fragment = None;
        for number in 1.. {
            let mut bytes = Vec::new();
            if reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
            end += bytes.len() as u64;
            // A crash can also leave zeros where the last lines were.
            let line = text.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii_end();
            let with_source = |mark| Ok((mark, serde_json::from_slice::<RowSource>(line)?));
            match serde_json::from_slice::<Mark>(line).and_then(with_source) {
                Ok((mark, RowSource { source })) => {
                    if mark.score.is_some() && !mark.key.is_empty() {
                        self.by_key.insert(mark.key.clone(), self.old.len());
                    }
                    self.by_name.insert(mark.submission.clone(), self.old.len());
                    let source = source.map(|source| self.folder().join(source));
                    self.old.push(Line::of(&mark, source, end - text.len() as u64, line.len()));
                }
                Err(error) if line.starts_with(LINE_START) && error.is_eof() => {}
                Err(_) if text.trim_ascii().is_empty() => {}
                Err(_) if LINE_START.starts_with(line) => {
                    first_fragment = first_fragment.or(Some(number))
                }
                Err(_) => return Ok(Some(number)),
            }
        }
        Ok(first_fragment.filter(|_| self.old.is_empty()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn is_empty(&self) -> bool {
        self.old.is_empty()
    }

    /// The file's folder. Sources in it are recorded as relative paths, so that a course can be
    /// moved.
    fn folder(&self) -> &Path {
        self.real.parent().unwrap_or(&self.real)
    }

    /// The submissions that have marks: the newest of each name, in the file's order.
    pub fn earlier(&self) -> Vec<EarlierMark> {
        let graded = || self.old.iter().filter(|line| line.is_graded);
        let newest: HashMap<_, _> = graded().map(|line| (&line.owner.name, line.start)).collect();
        let kept = graded().filter(|it| newest[&it.owner.name] == it.start);
        kept.map(|it| it.owner.clone()).collect()
    }

    /// The mark recorded for `key`. If its line can't be read, the submission is graded again.
    pub(crate) fn find(&self, key: &str) -> Option<Mark> {
        serde_json::from_slice(&self.read(&self.old[*self.by_key.get(key)?]).ok()?).ok()
    }

    /// Writes the mark at once, unless it is already the submission's last line.
    pub(crate) fn add(&self, position: usize, mark: &Mark, source: &Path) -> Result<(), String> {
        let relative = source.strip_prefix(self.folder()).unwrap_or(source).to_string_lossy();
        let text = to_json(&Row { mark, source: &relative })
            .map_err(|it| failure("write", &self.path, it))?;
        let last = self.by_name.get(&mark.submission).map(|&index| &self.old[index]);
        let line = match last.filter(|it| self.read(it).is_ok_and(|it| it == text.as_bytes())) {
            Some(line) => line.clone(),
            None if !self.is_writable => return Ok(()),
            None => {
                let start = self.append(&text).map_err(|it| failure("write", &self.path, it))?;
                Line::of(mark, Some(source.into()), start, text.len())
            }
        };
        lock(&self.new).insert(position, line);
        Ok(())
    }

    /// Returns the offset of the new line. A torn line before it is ended first.
    fn append(&self, line: &str) -> io::Result<u64> {
        let (end, mut last) = (self.file.metadata()?.len(), [b'\n']);
        if end > 0 {
            self.file.read_exact_at(&mut last, end - 1)?;
        }
        let gap = if last == [b'\n'] { "" } else { "\n" };
        (&self.file).write_all(format!("{gap}{line}\n").as_bytes())?;
        Ok(end + gap.len() as u64)
    }

    /// Atomically rewrites the file without torn lines, and without marks that this run has
    /// replaced.
    pub(crate) fn compact(&self) -> Result<(), String> {
        let new = lock(&self.new);
        let now: HashMap<_, _> = new.values().map(|line| (&line.owner.name, line)).collect();
        let is_kept = |old: &&Line| {
            now.get(&old.owner.name).is_none_or(|now| {
                old.is_graded && !(now.is_graded && now.owner.student_id == old.owner.student_id)
            })
        };
        let copy = |out: &mut dyn Write| {
            let mut lines = self.old.iter().filter(is_kept).chain(new.values());
            lines.try_for_each(|line| {
                out.write_all(&self.read(line)?).and_then(|()| out.write_all(b"\n"))
            })
        };
        let replaced = match self.is_writable {
            true => Draft::beside(&self.real, None).and_then(|draft| draft.write(copy)),
            false => Err(ErrorKind::PermissionDenied.into()),
        };
        replaced.map_err(|error| failure("rewrite", &self.path, error))
    }

    fn read(&self, line: &Line) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; line.length];
        self.file.read_exact_at(&mut bytes, line.start).map(|()| bytes)
    }
}

fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

fn failure(action: &str, path: &Path, error: io::Error) -> String {
    file_refusal(&format!("{action} the marks in {}", quoted_path(path)), error).message
}

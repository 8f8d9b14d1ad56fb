//! Large files of an assignment, kept once in a temporary folder and not in memory. They are
//! copies, so a file that changes during the grading changes no mark.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use jaild_protocol::client::{Area, Files, Request, quoted_path};
use jaild_protocol::units::MIB;
use jaild_protocol::{FileSpec, Job, Refusal, Verdict};
use jaild_toolchain::sibling_job;

use crate::engine::{LargeFiles, instructors_mtime};
use crate::scratch::Scratch;
use crate::submission::is_text;
use crate::{Jails, SubmittedFile};

/// Where a jail shows the files that its links lead to.
const PLACE: &str = "/run/course-data";
/// A job with less gets copies, since a jail with a mount is never built ahead.
const MIN_SHARED: u64 = 16 * MIB;
const BOM: &[u8] = b"\xef\xbb\xbf";
const CHUNK: usize = 1 << 16;

/// The copies, by their names in a jail.
pub type Stored = BTreeMap<String, PathBuf>;

#[derive(Default)]
pub struct Store {
    /// Made for the first file.
    pub scratch: Option<Scratch>,
    count: usize,
    /// Cases that have the same files share one folder.
    sets: BTreeMap<Stored, LargeFiles>,
    can_share: Option<bool>,
}

impl Store {
    /// Copies the file, converted as [`SubmittedFile::to_unix_text`] would.
    pub fn keep(&mut self, path: &Path, keep_bytes: bool) -> Result<PathBuf, String> {
        let mut keep = || {
            let mut source = File::open(path)?;
            let (copy, mut file) = self.create(|path| {
                File::options().read(true).write(true).create_new(true).open(path)
            })?;
            if keep_bytes {
                io::copy(&mut source, &mut file)?;
            } else {
                copy_as_unix_text(&mut source, &mut file)?;
            }
            let head = head_of(&file)?;
            let is_executable = source.metadata()?.permissions().mode() & 0o111 != 0
                || !keep_bytes && head.starts_with(b"#!");
            file.set_permissions(Permissions::from_mode(if is_executable {
                0o755
            } else {
                0o644
            }))?;
            file.set_modified(UNIX_EPOCH + Duration::from_secs_f64(instructors_mtime(&head)))?;
            Ok(copy)
        };
        keep().map_err(|error| failed(&quoted_path(path), &error))
    }

    /// The files for a job, with links in their place where `job`'s host can share them.
    pub fn set(&mut self, stored: Stored, job: &Job, jails: &Jails) -> Result<LargeFiles, Refusal> {
        if let Some(known) = self.sets.get(&stored) {
            return Ok(known.clone());
        }
        let mut copies = Files::default();
        for (name, path) in &stored {
            copies.add_path(path, name, Area::Work)?;
        }
        let is_worth_it = copies.specs().map(|spec| spec.size).sum::<u64>() >= MIN_SHARED;
        let is_shared = is_worth_it && self.can_share(job, jails)?;
        // A TMPDIR without hard links leaves the copies.
        let links = is_shared.then(|| self.links(&stored)).and_then(Result::ok);
        Ok(self.sets.entry(stored).or_insert(LargeFiles { copies, links }).clone())
    }

    /// The mount holds only these files, so a case never sees another's.
    fn links(&mut self, stored: &Stored) -> Result<Files, Refusal> {
        let fill = |folder: &Path| {
            fs::create_dir(folder)?;
            stored.iter().try_for_each(|(name, copy)| {
                let place = folder.join(name);
                fs::create_dir_all(place.parent().unwrap_or(folder))?;
                fs::hard_link(copy, place)
            })
        };
        let made = self.create(fill).map_err(|error| Refusal::host(failed("the data", &error)))?;
        let mut links = Files::default();
        links.add_mount(&made.0, PLACE)?;
        for name in stored.keys() {
            let mut spec = FileSpec::file(name, 0);
            spec.link = Some(format!("{PLACE}/{name}"));
            links.add(spec, [])?;
        }
        Ok(links)
    }

    /// Tries an empty folder, since the daemon's config and kernel and TMPDIR all have a say.
    fn can_share(&mut self, like: &Job, jails: &Jails) -> Result<bool, Refusal> {
        if self.can_share.is_none() {
            let (mut job, mut files) = (sibling_job(like), self.links(&Stored::new())?);
            job.argv = vec!["true".into()];
            let mut link = FileSpec::file("link", 0);
            link.link = Some(format!("{PLACE}/link"));
            files.add(link, [])?;
            let request = Request { files, ..Request::new(job) };
            self.can_share = Some(
                jails.status.mounts
                    && jails.with(|connection| {
                        let run = (!connection.is_remote()).then(|| connection.capture(&request));
                        let outcome = run.and_then(Result::ok).map(|it| it.outcome);
                        Ok(outcome
                            .is_some_and(|it| it.verdict == Verdict::Ok && it.copied.is_none()))
                    })?,
            );
        }
        Ok(self.can_share == Some(true))
    }

    /// Has `make` create something at a new path.
    fn create<T>(&mut self, make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<(PathBuf, T)> {
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert(Scratch::new("jaild-data-")?),
        };
        self.count += 1;
        let path = scratch.path().join(self.count.to_string());
        let made = scratch.change(|| make(&path))?;
        Ok((path, made))
    }
}

fn failed(what: &str, error: &io::Error) -> String {
    let folder = quoted_path(&std::env::temp_dir());
    format!(
        "can't copy {what} to {folder}: {error}; if that is full, set TMPDIR to a folder with room"
    )
}

fn head_of(file: &File) -> io::Result<Vec<u8>> {
    let mut head = vec![0; file.metadata()?.len().min(512) as usize];
    file.read_exact_at(&mut head, 0).map(|()| head)
}

/// Whether `test` holds for any piece of the file.
pub fn has_piece(file: &mut File, mut test: impl FnMut(&[u8]) -> bool) -> io::Result<bool> {
    file.rewind()?;
    let mut piece = vec![0; CHUNK];
    while let size @ 1.. = file.read(&mut piece)? {
        if test(&piece[..size]) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Only UTF-16 is converted in memory.
fn copy_as_unix_text(source: &mut File, copy: &mut File) -> io::Result<()> {
    let head = head_of(source)?;
    if matches!(*head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes)?;
        let file = SubmittedFile { bytes: bytes.into(), executable: false };
        return copy.write_all(&file.to_unix_text().bytes);
    }
    let has_bom = head.starts_with(BOM);
    let is_converted = is_text(&head)
        && (has_bom || has_piece(source, |piece| piece.contains(&b'\r'))?)
        && !has_piece(source, |piece| !is_text(piece))?;
    if !is_converted {
        source.rewind()?;
        return io::copy(source, copy).map(drop);
    }
    // A lone CR ends a line only in a file that has no other line ends.
    let has_lf = has_piece(source, |piece| piece.contains(&b'\n'))?;
    source.seek(SeekFrom::Start(if has_bom { BOM.len() as u64 } else { 0 }))?;
    let (mut source, mut copy) =
        (BufReader::with_capacity(CHUNK, source), BufWriter::with_capacity(CHUNK, copy));
    let (kept, mut returns) = (if has_lf { b'\r' } else { b'\n' }, 0);
    loop {
        let piece = source.fill_buf()?;
        let text = piece.iter().position(|byte| *byte == b'\r').unwrap_or(piece.len());
        if piece.first() == Some(&b'\r') {
            returns += 1;
            source.consume(1);
            continue;
        }
        if returns > 0 && piece.first() != Some(&b'\n') {
            io::copy(&mut io::repeat(kept).take(returns), &mut copy)?;
        }
        if piece.is_empty() {
            return copy.flush();
        }
        copy.write_all(&piece[..text])?;
        returns = 0;
        source.consume(text);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #[test]
        fn a_copy_is_converted_as_in_memory(
            start in select(vec![&b""[..], BOM, b"\xff\xfe", b"#!"]),
            padding in select(vec![0, CHUNK - 5]),
            end in prop::collection::vec(select(b"\r\r\r\n\naaa\xe9\0".to_vec()), 0..8),
        ) {
            let bytes = [start, &vec![b'x'; padding], &end].concat();
            let source = tempfile::NamedTempFile::new()?;
            fs::write(&source, &bytes)?;
            let mut store = Store::default();
            let copy = store.keep(source.path(), false).unwrap();
            let expected = SubmittedFile { bytes: bytes.into(), executable: false }.to_unix_text();
            prop_assert!(fs::read(&copy)? == *expected.bytes);
            prop_assert_eq!(copy.metadata()?.permissions().mode() & 0o100 != 0, expected.executable);
        }
    }
}

//! Writes each mark to the report, the `--resume` file and the observer. A failed run loses no
//! mark.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jaild_protocol::client::{file_refusal, quoted_path};

use crate::intake::Pending;
use crate::resume::ResumeFile;
use crate::{GradeStatus, Mark, Report};

/// How many numbered names are tried for a file beside the report.
const MAX_SIBLINGS: usize = 10_000;

/// Receives a run's progress, to show it to the user.
pub trait Observer {
    fn marked(&mut self, mark: &Mark);
    /// Comes after the last mark, and before the report is written.
    fn all_marked(&mut self);
    fn note(&mut self, text: &str) -> Result<(), String>;
}

pub struct Recorder<'a> {
    pub(crate) class: &'a [Pending],
    report: Report,
    pub(crate) resume: Option<&'a ResumeFile>,
    is_resume_the_report: bool,
    /// Takes the place of `--resume` until the report's file has been written.
    unfinished: Option<ResumeFile>,
    observer: &'a mut dyn Observer,
    unmarked: BTreeSet<usize>,
    is_complete: bool,
    needs_review: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(
        class: &'a [Pending],
        report: Report,
        resume: Option<&'a ResumeFile>,
        is_resume_the_report: bool,
        observer: &'a mut dyn Observer,
    ) -> Self {
        Self {
            class,
            report,
            resume,
            is_resume_the_report,
            unfinished: None,
            observer,
            unmarked: (0..class.len()).collect(),
            is_complete: true,
            needs_review: false,
        }
    }

    pub(crate) fn is_cut_short(&self) -> bool {
        !self.unmarked.is_empty()
    }

    pub(crate) fn add(&mut self, position: usize, mark: &Mark) -> Result<(), String> {
        if mark.score.is_some() || self.is_resume_the_report {
            let source = &self.class[position].source;
            self.resume()?.map_or(Ok(()), |resume| resume.add(position, mark, source))?;
        }
        self.report.add(position, mark)?;
        self.observer.marked(mark);
        self.unmarked.remove(&position);
        self.is_complete &= mark.status != GradeStatus::Ungradable;
        self.needs_review |= mark.status == GradeStatus::NeedsReview;
        Ok(())
    }

    fn resume(&mut self) -> Result<Option<&ResumeFile>, String> {
        let is_wanted = self.resume.is_none() && self.unfinished.is_none() && self.class.len() > 1;
        if let Some(report) = self.report.file().filter(|_| is_wanted) {
            let (path, _) = create_beside(&report.with_extension("jsonl"), "unfinished")
                .map_err(|error| unwritable("the marks", report, error))?;
            self.unfinished = Some(ResumeFile::open(&path)?);
        }
        Ok(self.resume.or(self.unfinished.as_ref()))
    }

    /// Gives `rest` to every submission without a mark, and writes the report unless there was a
    /// `failure`. Returns whether every submission was graded.
    pub fn close(mut self, failure: Option<String>, rest: &Mark) -> Result<bool, String> {
        let mut closed = failure.map_or(Ok(()), Err);
        while let Some(position) = self.unmarked.pop_first().filter(|_| closed.is_ok()) {
            closed = self.add(position, &self.class[position].label(rest.clone()));
        }
        let Self { report, resume, unfinished, observer, .. } = self;
        observer.all_marked();
        let closed = closed.and_then(|()| {
            // Write the files before any note, since stderr may have gone with the terminal.
            resume.filter(|_| self.is_resume_the_report).map_or(Ok(()), ResumeFile::compact)?;
            let notes = finish_report(report, self.is_complete, self.needs_review)?;
            notes.iter().try_for_each(|note| observer.note(note)).map(|()| self.is_complete)
        });
        let Some(path) = unfinished.as_ref().map(ResumeFile::path) else { return closed };
        if closed == Ok(true) {
            return fs::remove_file(path).map(|()| true).map_err(|error| {
                file_refusal(&format!("remove {}", quoted_path(path)), error).message
            });
        }
        let hint =
            format!("the finished marks are kept: to go on, add --resume {}", quoted_path(path));
        match closed {
            Ok(_) => observer.note(&hint).map(|()| false),
            Err(cause) => Err(format!("{cause}\n{hint}")),
        }
    }
}

/// Writes the report, and returns notes on it and on what became of an earlier one.
fn finish_report(
    report: Report,
    is_complete: bool,
    needs_review: bool,
) -> Result<Vec<String>, String> {
    if !is_complete {
        let hint = "to see the marks as they stand, write them somewhere else";
        let note = |it| format!("not all were graded, so what was in {it} is kept: {hint}");
        let mut notes = if report.earlier_file().is_none() { report.notes()? } else { Vec::new() };
        notes.extend(report.finish_incomplete()?.iter().map(|it| note(quoted_path(it))));
        return Ok(notes);
    }
    // One row without a mark may stand for a whole class that the earlier report had marks for.
    let earlier = report.earlier_file().filter(|_| needs_review);
    let copy = |path| copy_beside(path).map_err(|error| unwritable("a copy", path, error));
    let copy = earlier.map(copy).transpose()?;
    let mut notes = report.notes()?;
    report.finish()?;
    notes.extend(copy.iter().map(|it| format!("the earlier report is now {}", quoted_path(it))));
    Ok(notes)
}

/// A new and private file, such as `marks.WORD.csv` or `marks.WORD-2.csv` beside `marks.csv`.
fn create_beside(path: &Path, word: &str) -> io::Result<(PathBuf, File)> {
    for number in 1..=MAX_SIBLINGS {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(if number == 1 { format!(".{word}") } else { format!(".{word}-{number}") });
        path.extension().into_iter().for_each(|it| name.extend([".".as_ref(), it]));
        let sibling = path.with_file_name(name);
        match File::options().write(true).create_new(true).mode(0o600).open(&sibling) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((sibling, created?)),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

fn copy_beside(path: &Path) -> io::Result<PathBuf> {
    let (copy, mut file) = create_beside(path, "earlier")?;
    io::copy(&mut File::open(path)?, &mut file)?;
    file.sync_all().map(|()| copy)
}

fn unwritable(what: &str, report: &Path, error: io::Error) -> String {
    file_refusal(&format!("keep {what} beside {}", quoted_path(report)), error).message
}

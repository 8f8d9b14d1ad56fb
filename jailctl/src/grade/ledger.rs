//! All the places that a mark goes to. A run that fails takes no mark from any of them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jaild_grader::intake::Pending;
use jaild_grader::{GradeStatus, Mark, Report};
use jaild_protocol::client::{file_refusal, quoted_path};

use super::journal::Journal;
use super::progress::Progress;
use super::tell;

/// How many numbered names are tried for a file beside the report.
const MAX_SIBLINGS: usize = 10_000;

pub struct Ledger<'a> {
    class: &'a [Pending],
    report: Report,
    journal: Option<&'a Journal>,
    is_journal_the_report: bool,
    /// Stands in for `--resume` until the report's file has been written.
    unfinished: Option<Journal>,
    progress: Progress,
    unmarked: BTreeSet<usize>,
    is_complete: bool,
    needs_review: bool,
}

impl<'a> Ledger<'a> {
    pub fn new(
        class: &'a [Pending],
        report: Report,
        journal: Option<&'a Journal>,
        is_journal_the_report: bool,
    ) -> Self {
        Self {
            class,
            report,
            journal,
            is_journal_the_report,
            unfinished: None,
            progress: Progress::new(class.len()),
            unmarked: (0..class.len()).collect(),
            is_complete: true,
            needs_review: false,
        }
    }

    pub fn is_cut_short(&self) -> bool {
        !self.unmarked.is_empty()
    }

    pub fn add(&mut self, position: usize, mark: &Mark) -> Result<(), String> {
        self.progress.clear();
        if mark.score.is_some() || self.is_journal_the_report {
            let source = &self.class[position].source;
            self.journal()?.map_or(Ok(()), |journal| journal.add(position, mark, source))?;
        }
        self.report.add(position, mark)?;
        self.progress.advance(mark);
        self.unmarked.remove(&position);
        self.is_complete &= mark.status != GradeStatus::Ungradable;
        self.needs_review |= mark.status == GradeStatus::NeedsReview;
        Ok(())
    }

    fn journal(&mut self) -> Result<Option<&Journal>, String> {
        let is_wanted = self.journal.is_none() && self.unfinished.is_none() && self.class.len() > 1;
        if let Some(report) = self.report.file().filter(|_| is_wanted) {
            let (path, _) = create_beside(&report.with_extension("jsonl"), "unfinished")
                .map_err(|error| unwritable("the marks", report, error))?;
            self.unfinished = Some(Journal::open(&path)?);
        }
        Ok(self.journal.or(self.unfinished.as_ref()))
    }

    /// Gives `rest` to all who have no mark yet, and finishes the report unless `failure` has come
    /// first. Tells whether every submission was graded.
    pub fn close(mut self, failure: Option<String>, rest: &Mark) -> Result<bool, String> {
        let mut closed = failure.map_or(Ok(()), Err);
        while let Some(position) = self.unmarked.pop_first().filter(|_| closed.is_ok()) {
            closed = self.add(position, &self.class[position].label(rest.clone()));
        }
        let unfinished = self.unfinished.take();
        let closed = closed.and_then(|()| self.finish());
        let Some(path) = unfinished.as_ref().map(Journal::path) else { return closed };
        if closed == Ok(true) {
            return fs::remove_file(path).map(|()| true).map_err(|error| {
                file_refusal(&format!("remove {}", quoted_path(path)), error).message
            });
        }
        let hint =
            format!("the finished marks are kept: to go on, add --resume {}", quoted_path(path));
        match closed {
            Ok(_) => tell(&hint).map(|()| false),
            Err(cause) => Err(format!("{cause}\n{hint}")),
        }
    }

    /// The files come first, since stderr may have gone with the terminal.
    fn finish(self) -> Result<bool, String> {
        self.progress.finish();
        self.journal.filter(|_| self.is_journal_the_report).map_or(Ok(()), Journal::tidy)?;
        if !self.is_complete {
            let kept = self.report.finish_incomplete()?;
            let hint = "to see the marks as they stand, write them somewhere else";
            let tell =
                |it| tell(&format!("not all were graded, so what was in {it} is kept: {hint}"));
            return kept.iter().map(|path| quoted_path(path)).try_for_each(tell).map(|()| false);
        }
        // One row without a mark may stand for a whole class that the earlier report had marks for.
        let earlier = self.report.earlier_file().filter(|_| self.needs_review);
        let copy = |path| copy_beside(path).map_err(|error| unwritable("a copy", path, error));
        let copy = earlier.map(copy).transpose()?;
        self.report.finish()?;
        let told =
            copy.map(|path| tell(&format!("the earlier report is now {}", quoted_path(&path))));
        told.transpose().map(|_| true)
    }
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

//! Reports of a class's marks. Marks wait in a temporary file, so memory stays flat.

mod csv;
mod destination;
mod feedback;
mod format;
mod html;
mod junit;
mod platforms;
mod redact;
mod spool;
mod summary;
mod table;
mod text;

use std::path::{Path, PathBuf};

use self::destination::Destination;
use self::feedback::Feedback;
pub use self::format::Format;
use self::format::Layout;
use self::spool::{Marks, Spool};
pub(crate) use self::text::to_json;
use crate::Mark;

pub struct Report {
    layout: Layout,
    destination: Destination,
    spool: Spool,
    feedback: Option<Feedback>,
}

impl Report {
    /// Checks that `out` can be written, and leaves it as it is. Without `out`, stdout gets the report.
    pub fn create(format: Format, out: Option<&Path>, title: &str) -> Result<Self, String> {
        let destination = Destination::open(out)?;
        let layout = Layout {
            format,
            title: title.into(),
            for_students: false,
            colour: destination.has_colour(),
        };
        Ok(Self { layout, destination, spool: Spool::new()?, feedback: None })
    }

    /// Refuses a number of submissions that the format can't describe.
    pub fn expect(&self, submissions: usize) -> Result<(), String> {
        let format = self.layout.format;
        if submissions == 1 || !format.is_for_one() {
            return Ok(());
        }
        let name = format.name();
        Err(format!(
            "--format {name} describes one submission, and there are {submissions}; name one, \
             or get a file for each with --feedback DIR --feedback-format {name}"
        ))
    }

    /// Leaves out all that is for the staff alone, whatever the format.
    pub fn for_students(&mut self) {
        self.layout.for_students = true;
    }

    /// Also writes a report for each student into `folder`. A new one is written as soon as its
    /// student is graded, and one that replaces a file waits for [`Self::finish`].
    pub fn feedback(&mut self, folder: &Path, format: Format) -> Result<(), String> {
        let title = self.layout.title.clone();
        let layout = Layout { format, title, for_students: true, colour: false };
        self.feedback = Some(Feedback::create(folder, layout)?);
        Ok(())
    }

    /// The regular file that the report will create or replace.
    pub fn file(&self) -> Option<&Path> {
        self.destination.file()
    }

    /// [`Self::file`], if it holds an earlier report worth keeping. A platform's file never does:
    /// the platform would take a stale one for this run's result.
    pub fn earlier_file(&self) -> Option<&Path> {
        let has_marks = |path: &&Path| path.metadata().is_ok_and(|found| found.len() > 0);
        self.file().filter(has_marks).filter(|_| !self.layout.format.is_for_one())
    }

    /// The files in the feedback folder that submissions of these names will get.
    pub fn feedback_files<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let files = |feedback: &mut Feedback| names.map(|name| feedback.file_of(name)).collect();
        self.feedback.as_mut().map_or_else(Vec::new, files)
    }

    /// Marks may arrive in any order. `position` is the mark's row in the finished report.
    pub fn add(&mut self, position: usize, mark: &Mark) -> Result<(), String> {
        if self.is_streamed() {
            self.destination.write(|out| self.layout.write(out, Marks::one(mark)))?;
        }
        if !self.is_streamed() || self.feedback.is_some() {
            self.spool.add(position, mark)?;
        }
        self.feedback.as_mut().map_or(Ok(()), |feedback| feedback.add(mark))
    }

    /// Replaces the earlier report and feedback, but only after all the new files have been
    /// written.
    pub fn finish(self) -> Result<(), String> {
        match &self.feedback {
            Some(feedback) => feedback.replace_earlier(self.spool.marks(), || self.write()),
            None => self.write(),
        }
    }

    /// Finishes a run that left submissions ungraded, without replacing an earlier report. Returns
    /// the file and folder whose earlier contents were kept.
    pub fn finish_incomplete(self) -> Result<Vec<PathBuf>, String> {
        let file = self.earlier_file();
        if file.is_none() {
            self.write()?;
        }
        let folder = self.feedback.as_ref().and_then(Feedback::folder_with_earlier);
        Ok(file.into_iter().chain(folder).map(PathBuf::from).collect())
    }

    fn write(&self) -> Result<(), String> {
        if self.is_streamed() {
            return Ok(());
        }
        self.expect(self.spool.marks().len())?;
        self.destination.write(|out| self.layout.write(out, self.spool.marks()))
    }

    pub fn streams_to_terminal(&self) -> bool {
        self.is_streamed() && self.destination.is_terminal()
    }

    /// Whether what `add` writes is the whole report.
    fn is_streamed(&self) -> bool {
        self.layout.format == Format::Json && self.file().is_none()
    }
}

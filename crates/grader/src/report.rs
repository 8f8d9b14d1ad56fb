//! Reports of a class's marks. Marks wait in a temporary file, so memory stays flat.

mod csv;
mod destination;
mod feedback;
mod feedback_zip;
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
pub(crate) use self::destination::unwritable;
use self::feedback::Feedback;
pub(crate) use self::feedback::stem as file_stem;
use self::feedback_zip::FeedbackZip;
pub use self::format::Format;
use self::format::Layout;
use self::spool::{Marks, Spool};
pub(crate) use self::text::to_json;
use crate::intake::Pending;
use crate::{Mark, MatchedRoster};

pub struct Report {
    layout: Layout,
    destination: Destination,
    spool: Spool,
    feedback: Option<Feedback>,
    zip: Option<FeedbackZip>,
    roster: Option<MatchedRoster>,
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
        Ok(Self {
            layout,
            destination,
            spool: Spool::new()?,
            feedback: None,
            zip: None,
            roster: None,
        })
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

    /// Makes a CSV report this roster, filled in.
    pub fn roster(&mut self, roster: MatchedRoster) {
        self.roster = Some(roster).filter(|_| self.layout.format == Format::Csv);
    }

    /// Decides who gets each file in a zip of feedback. Refuses one in which Moodle could place none.
    pub fn address_feedback(
        &mut self,
        class: &[Pending],
        roster: Option<&MatchedRoster>,
    ) -> Result<(), String> {
        self.zip.as_mut().map_or(Ok(()), |zip| zip.address(class, roster))
    }

    fn is_zip(feedback: &Path) -> bool {
        let is_folder = feedback.is_dir() || feedback.to_string_lossy().ends_with('/');
        !is_folder && feedback.extension().is_some_and(|it| it.eq_ignore_ascii_case("zip"))
    }

    /// Also writes a report for each student into `path`, a folder or a zip. In a folder, a new one
    /// is written as soon as its student is graded. All else waits for [`Self::finish`].
    pub fn feedback(&mut self, path: &Path, format: Format) -> Result<(), String> {
        let title = self.layout.title.clone();
        let layout = Layout { format, title, for_students: true, colour: false };
        match Self::is_zip(path) {
            true => self.zip = Some(FeedbackZip::create(path, layout)?),
            false => self.feedback = Some(Feedback::create(path, layout)?),
        }
        Ok(())
    }

    /// The regular file that the report will create or replace.
    pub fn file(&self) -> Option<&Path> {
        self.destination.file()
    }

    /// [`Self::file`], if it holds an earlier report worth keeping. A platform's file never does:
    /// the platform would take a stale one for this run's result.
    pub fn earlier_file(&self) -> Option<&Path> {
        self.file().filter(|it| is_filled(it)).filter(|_| !self.layout.format.is_for_one())
    }

    /// The zip of feedback, or the files in its folder that submissions of these names will get.
    pub fn feedback_files<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let files = |feedback: &mut Feedback| names.map(|name| feedback.file_of(name)).collect();
        let zip = Vec::from_iter(self.zip_file().map(PathBuf::from));
        self.feedback.as_mut().map_or(zip, files)
    }

    fn zip_file(&self) -> Option<&Path> {
        self.zip.as_ref()?.destination.file()
    }

    /// What went into the roster and the zip of feedback, and who was left out.
    pub fn notes(&self) -> Result<Vec<String>, String> {
        let marks = self.spool.marks();
        let notes = || {
            let filled = self.roster.as_ref().map(|it| it.fill(marks.iter())).transpose()?;
            let zipped = self.zip.as_ref().map_or(Ok(Vec::new()), |zip| zip.notes(marks))?;
            Ok(filled.into_iter().flat_map(|it| it.notes).chain(zipped).collect())
        };
        notes().map_err(|error: std::io::Error| format!("can't read the marks back: {error}"))
    }

    /// Marks may arrive in any order. `position` is the mark's row in the finished report.
    pub fn add(&mut self, position: usize, mark: &Mark) -> Result<(), String> {
        if self.is_streamed() {
            self.destination.write(|out| self.layout.write(out, Marks::one(mark)))?;
        }
        if !self.is_streamed() || self.feedback.is_some() || self.zip.is_some() {
            self.spool.add(position, mark)?;
        }
        self.feedback.as_mut().map_or(Ok(()), |feedback| feedback.add(mark))
    }

    /// Replaces the earlier report and feedback, but only after all the new files have been
    /// written.
    pub fn finish(self) -> Result<(), String> {
        match &self.feedback {
            Some(feedback) => feedback.replace_earlier(self.spool.marks(), || self.write()),
            None => self.write().and_then(|()| self.write_zip()),
        }
    }

    /// Finishes a run that left submissions ungraded, without replacing an earlier report. Returns
    /// the file and folder whose earlier contents were kept.
    pub fn finish_incomplete(self) -> Result<Vec<PathBuf>, String> {
        let file = self.earlier_file();
        if file.is_none() {
            self.write()?;
        }
        let zip = self.zip_file().filter(|it| is_filled(it));
        if zip.is_none() {
            self.write_zip()?;
        }
        let folder = self.feedback.as_ref().and_then(Feedback::folder_with_earlier);
        Ok(file.into_iter().chain(folder).chain(zip).map(PathBuf::from).collect())
    }

    fn write_zip(&self) -> Result<(), String> {
        self.zip.as_ref().map_or(Ok(()), |zip| zip.write(self.spool.marks()))
    }

    fn write(&self) -> Result<(), String> {
        if self.is_streamed() {
            return Ok(());
        }
        self.expect(self.spool.marks().len())?;
        self.destination.write(|out| match &self.roster {
            Some(roster) => roster.fill(self.spool.marks().iter())?.write(out),
            None => self.layout.write(out, self.spool.marks()),
        })
    }

    pub fn streams_to_terminal(&self) -> bool {
        self.is_streamed() && self.destination.is_terminal()
    }

    /// Whether what `add` writes is the whole report.
    fn is_streamed(&self) -> bool {
        self.layout.format == Format::Json && self.file().is_none()
    }
}

fn is_filled(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.len() > 0)
}

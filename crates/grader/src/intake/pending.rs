//! A listed submission, whose files are loaded on demand.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::copies;
use super::entry::{Entry, Source};
use super::limits::{Budget, Limits};
use super::lms::Lms;
use super::{LoadError, unpack};
use crate::files::file_name;
use crate::{Mark, Submission};

pub const UNMATCHED: &str = "This is in the bulk download, but its name is no student's. Find out whose it \
                     is, and grade it by itself.";

/// A submission that has been found, but not read.
#[derive(Debug, Clone)]
pub struct Pending {
    /// Unique in its list, and the same whenever the same paths are listed.
    pub name: String,
    /// The student's name and id, if a bulk download gives them.
    pub student_name: Option<String>,
    pub student_id: Option<String>,
    /// In place of both, if a Moodle download shows that groups handed in the work.
    pub group_name: Option<String>,
    /// Moodle's default group has none.
    pub(crate) group_id: Option<String>,
    /// The LMS marked the submission late.
    pub late: bool,
    /// Whose download it is from.
    pub(crate) lms: Option<Lms>,
    /// The absolute path of the submission or of its download, with its parent folders resolved.
    pub source: PathBuf,
    /// `source` as the caller wrote it.
    pub(super) path: PathBuf,
    pub(super) content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// Everything at the path.
    Path,
    /// One student's share of a bulk download.
    Share(Vec<Entry>),
    /// An entry of a bulk download that belongs to no student.
    Unmatched,
    /// A bulk download that can't be listed, and why.
    Damaged(String),
    /// What looks like a bulk download but is not split, or attempts in no known order, and why.
    Ambiguous(String),
}

impl Pending {
    pub(super) fn at(path: &Path, content: Content) -> Self {
        let (name, source) = (file_name(path), source(path));
        Self {
            name,
            student_name: None,
            student_id: None,
            group_name: None,
            group_id: None,
            late: false,
            lms: None,
            source,
            path: path.into(),
            content,
        }
    }

    /// Reads the submission into memory. Any number of threads may load at once.
    pub fn load(&self) -> Result<Submission, LoadError> {
        self.load_for(None).map(|(submission, _)| submission)
    }

    /// Like `load`, for an assignment that speaks of the `named` files. Also returns what the
    /// student is told about files that were left out.
    pub(crate) fn load_for(
        &self,
        named: Option<&HashSet<String>>,
    ) -> Result<(Submission, Option<String>), LoadError> {
        let is_named = &|name: &str| named.is_some_and(|named| named.contains(name));
        let mut budget = Budget::new(&Limits::SUBMISSION);
        let mut entries = match &self.content {
            Content::Share(entries) => entries.clone(),
            Content::Path => unpack::open(&self.path, &mut budget)?,
            Content::Damaged(why) => return Err(LoadError::Unreadable(why.clone())),
            Content::Ambiguous(why) => return Err(LoadError::Invalid(why.clone())),
            Content::Unmatched => return Err(LoadError::Invalid(UNMATCHED.into())),
        };
        let mut uploads = Vec::new();
        if self.lms == Some(Lms::Canvas) {
            copies::drop_earlier(&mut entries, is_named, &mut budget);
            uploads.extend(entries.iter().map(|entry| entry.name.clone()));
        }
        let mut submission = unpack::submission(entries, named, &mut budget)?;
        copies::restore_names(&mut submission, &uploads, is_named);
        Ok((submission, budget.note()))
    }

    pub(super) fn is_from_download(&self) -> bool {
        self.student_id.is_some() || self.group_name.is_some()
    }

    /// Takes what looked like a student for a group. Moodle names the folders of both alike.
    pub(crate) fn make_group(&mut self) {
        if let Some(name) = self.student_name.take() {
            (self.group_name, self.group_id) = (Some(name), self.student_id.take());
        }
    }

    /// Puts this submission's name and student on `mark`.
    pub fn label(&self, mark: Mark) -> Mark {
        let (student_name, student_id) = (self.student_name.clone(), self.student_id.clone());
        let (group_name, late) = (self.group_name.clone(), self.late);
        Mark { submission: self.name.clone(), student_name, student_id, group_name, late, ..mark }
    }

    /// The files and folders on disk that hold the submission.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let archive = self.path.ancestors().find(|it| it.exists()).filter(|it| it.is_file());
        match &self.content {
            Content::Share(entries) if archive.is_none() => {
                let on_disk = |entry: &Entry| match &entry.source {
                    Source::Disk(path) if entry.is_file() || entry.is_folder() => {
                        Some(path.clone())
                    }
                    _ => None,
                };
                entries.iter().filter_map(on_disk).collect()
            }
            Content::Unmatched if archive.is_none() => vec![self.path.join(&self.name)],
            _ => vec![archive.unwrap_or(&self.path).into()],
        }
    }
}

/// Resolves all but the last part of `path`. A symlink keeps the name that the caller knows it by.
pub fn source(path: &Path) -> PathBuf {
    let real = match path.parent().zip(path.file_name()) {
        Some((folder, name)) => Path::new(".").join(folder).canonicalize().map(|it| it.join(name)),
        None => path.canonicalize(),
    };
    real.or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

//! Submissions as they arrive: files, folders, archives, notebooks and bulk downloads.
//! Nothing is written to disk, and nothing is read before [`Pending::load`] but lists of names.

mod archive;
mod bulk;
mod entry;
mod limits;
mod listing;
mod lms;
mod magics;
mod names;
mod notebook;
mod review;
mod stated;
mod unpack;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use jaild_protocol::text::quoted;

use self::entry::{Entry, Source};
use self::limits::{Budget, Limits};
pub use self::listing::{Earlier, Listing};
pub(super) use self::names::is_document;
pub use self::review::Reviewer;
use super::Submission;

const STRAY: &str = "This is in the bulk download, but its name is no student's. Find out whose it \
                     is, and grade it by itself.";

/// Why a submission can't be loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unfit {
    /// The student's fault, in words for the student.
    Invalid(String),
    /// The fault of the host or of the download.
    Unreadable(String),
}

/// Which of the named paths are split by student. What lies inside one never is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Bulk {
    /// All of them if each looks like a bulk download. Among other submissions, one that looks so
    /// may be a student's own.
    #[default]
    Auto,
    /// Each that holds any name of an LMS.
    Always,
    Never,
}

impl FromStr for Bulk {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => Err(format!("{} is no choice: give auto, always or never", quoted(text))),
        }
    }
}

/// A submission that has been found, but not read.
#[derive(Debug, Clone)]
pub struct Pending {
    /// Unique in its list, and the same whenever the same paths are listed.
    pub name: String,
    /// As a bulk download gives them.
    pub student_name: Option<String>,
    pub student_id: Option<String>,
    /// Where it was found: its own path or its download's, absolute and with no link above it.
    pub source: PathBuf,
    /// The same as the caller wrote it.
    path: PathBuf,
    content: Content,
}

#[derive(Debug, Clone)]
enum Content {
    /// All that is at the path.
    Path,
    /// One student's share of a bulk download.
    Share(Vec<Entry>),
    /// Something in a bulk download that is nobody's.
    Stray,
    /// A bulk download that can't be listed, and why.
    Damaged(String),
    /// What looks like a bulk download but is not split, and why.
    Doubtful(String),
}

impl Pending {
    fn at(path: &Path, content: Content) -> Self {
        let (name, source) = (short_name(path), source(path));
        Self { name, student_name: None, student_id: None, source, path: path.into(), content }
    }

    /// Reads it into memory. Any number of threads may load at once.
    pub fn load(&self) -> Result<Submission, Unfit> {
        let mut budget = Budget::new(&Limits::SUBMISSION);
        let entries = match &self.content {
            Content::Share(entries) => entries.clone(),
            Content::Path => unpack::open(&self.path, &mut budget)?,
            Content::Damaged(why) => return Err(Unfit::Unreadable(why.clone())),
            Content::Doubtful(why) => return Err(Unfit::Invalid(why.clone())),
            Content::Stray => return Err(Unfit::Invalid(STRAY.into())),
        };
        unpack::submission(entries, &mut budget)
    }

    /// The files and folders on disk that hold it.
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
            Content::Stray if archive.is_none() => vec![self.path.join(&self.name)],
            _ => vec![archive.unwrap_or(&self.path).into()],
        }
    }
}

/// The submissions at `paths` in their order, with the students of a bulk download by name.
pub fn list(paths: &[PathBuf]) -> Result<Vec<Pending>, String> {
    list_with(paths, Bulk::Auto)
}

/// Like [`list`], for a caller who knows whether the paths are bulk downloads.
pub fn list_with(paths: &[PathBuf], bulk: Bulk) -> Result<Vec<Pending>, String> {
    Listing { submissions: paths, bulk, ..Listing::default() }.list()
}

/// The files of a zipped problem package, as they are but for a wrapping folder.
pub fn unpack_package(path: &Path) -> Result<Submission, String> {
    let shown = quoted(&path.to_string_lossy());
    let path = path.canonicalize().map_err(|error| format!("can't read {shown}: {error}"))?;
    unpack::package(&path, &mut Budget::new(&Limits::PACKAGE)).map_err(|unfit| match unfit {
        Unfit::Invalid(why) | Unfit::Unreadable(why) => format!("can't unpack {shown}. {why}"),
    })
}

fn short_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// A link keeps its own name, since that is what the caller knows the submission by.
fn source(path: &Path) -> PathBuf {
    let real = match path.parent().zip(path.file_name()) {
        Some((folder, name)) => Path::new(".").join(folder).canonicalize().map(|it| it.join(name)),
        None => path.canonicalize(),
    };
    real.or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

//! A folder with one report for each student.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use jaild_protocol::client::{Draft, allow_most_open_files, quoted_path};
use jaild_protocol::text::hex;
use sha2::{Digest, Sha256};

use super::Layout;
use super::destination::unwritable;
use super::spool::Marks;
use crate::Mark;

const STEM_BYTES: usize = 160;

pub struct Feedback {
    folder: PathBuf,
    layout: Layout,
    files: HashMap<String, PathBuf>,
    /// The stems in use, in lower case, since the folder may be copied to a case-insensitive file
    /// system.
    taken: HashSet<String>,
    /// The submissions whose file was already there.
    waiting: HashSet<String>,
}

impl Feedback {
    pub fn create(folder: &Path, layout: Layout) -> Result<Self, String> {
        let draft =
            fs::create_dir_all(folder).and_then(|()| Draft::beside(&folder.join("-"), None));
        draft.and_then(|draft| draft.file().write_all(b"\n")).map_err(|error| {
            format!("can't write feedback into the folder {}: {error}", quoted_path(folder))
        })?;
        let (files, taken, waiting) = Default::default();
        Ok(Self { folder: folder.into(), layout, files, taken, waiting })
    }

    pub fn file_of(&mut self, submission: &str) -> PathBuf {
        let choose = || {
            let mut stem = stem(submission);
            while !self.taken.insert(stem.to_lowercase()) {
                stem = format!("{stem}-{}", tag(submission));
            }
            self.folder.join(format!("{stem}.{}", self.layout.format.extension()))
        };
        self.files.entry(submission.into()).or_insert_with(choose).clone()
    }

    pub fn add(&mut self, mark: &Mark) -> Result<(), String> {
        let path = self.file_of(&mark.submission);
        if path.symlink_metadata().is_ok() {
            self.waiting.insert(mark.submission.clone());
            return Ok(());
        }
        self.draft(&path, mark).and_then(Draft::commit).map_err(|error| unwritable(&path, error))
    }

    pub fn folder_with_earlier(&self) -> Option<&Path> {
        (!self.waiting.is_empty()).then_some(&self.folder)
    }

    /// Writes the replacements to temporary files, calls `between`, and only then renames them into
    /// place.
    pub fn replace_earlier(
        &self,
        marks: Marks,
        between: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        let commit =
            |(path, draft): (&PathBuf, Draft)| draft.commit().map_err(|it| unwritable(path, it));
        let mut drafts = Vec::new();
        if !self.waiting.is_empty() {
            let in_folder = |error| unwritable(&self.folder, error);
            // A draft holds two descriptors. Past the limit, files are replaced in batches.
            let most = allow_most_open_files().map_err(|errno| in_folder(errno.into()))?;
            for mark in marks.iter() {
                let mark = mark.map_err(in_folder)?;
                if most.is_some_and(|most| drafts.len() as u64 >= most / 4) {
                    drafts.drain(..).try_for_each(commit)?;
                }
                if self.waiting.contains(&mark.submission) {
                    let path = &self.files[&mark.submission];
                    drafts
                        .push((path, self.draft(path, &mark).map_err(|it| unwritable(path, it))?));
                }
            }
        }
        between()?;
        drafts.into_iter().try_for_each(commit)
    }

    fn draft(&self, path: &Path, mark: &Mark) -> io::Result<Draft> {
        let draft = Draft::beside(path, None)?;
        let mut out = BufWriter::with_capacity(1 << 16, draft.file());
        self.layout.write(&mut out, Marks::one(mark))?;
        out.into_inner()?;
        Ok(draft)
    }
}

/// A safe file name. If the name had to change, it gains a hash to keep it unique.
pub fn stem(submission: &str) -> String {
    let mut stem = String::new();
    for c in submission.chars().chain(submission.is_empty().then_some('_')) {
        if stem.len() >= STEM_BYTES {
            break;
        }
        let is_plain = c.is_alphanumeric() || (!stem.is_empty() && " .-_".contains(c));
        stem.push(if is_plain { c } else { '_' });
    }
    if stem == submission { stem } else { format!("{stem}-{}", tag(submission)) }
}

fn tag(submission: &str) -> String {
    hex(&Sha256::digest(submission)[..6])
}

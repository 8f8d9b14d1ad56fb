//! Which of a student's files are taken, and under what names.

use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::units::format_size;
use jaild_toolchain::source::{extension, split_folder, with_lower_extension};

use super::Recipe;
use super::pattern::matches_path;
use super::prepared::LINKS;
use crate::submission::overlaps;
use crate::{Submission, check_names};

impl Recipe {
    /// The files that the assignment asks for by name.
    pub fn expected(&self) -> Vec<String> {
        self.required.iter().chain(self.own_entry()).cloned().collect()
    }

    fn own_entry(&self) -> Option<&String> {
        self.entry.as_ref().filter(|entry| !self.overlay.contains_key(*entry))
    }

    /// The student's files, renamed to what the assignment expects. An error tells the student why
    /// the submission is invalid.
    pub fn select_files(&self, submission: &Submission) -> Result<Submission, String> {
        let size: u64 = submission.files.values().map(|file| file.bytes.len() as u64).sum();
        if let Some(limit) = self.max_size.filter(|limit| size > *limit) {
            let (size, limit) = (format_size(size), format_size(limit));
            return Err(format!("The submission has {size}, and at most {limit} are allowed."));
        }
        let (mut own, expected) = (submission.clone(), self.expected());
        own.match_names(&expected);
        let needs_names = self.needs_files || !self.frameworks.is_empty();
        // Only commands and tests need the entry point's exact name. A language's default run takes any name.
        let named = || self.required.iter().chain(self.own_entry().filter(|_| needs_names));
        if self.needs_files || self.needs_program {
            named().for_each(|wanted| own.lift_sources(wanted));
            own.match_names(&expected);
        }
        self.helpers.drop_copies(&mut own);
        let is_report = |name: &str, bytes: &[u8]| {
            self.reports.iter().any(|pattern| matches_path(pattern, name))
                && decode_file(bytes).contains("testcase")
        };
        own.files.retain(|name, file| !self.is_taken(name) && !is_report(name, &file.bytes));
        for wanted in named() {
            // A framework finds a file in any folder, as in Maven's `src/main/java`.
            let is_elsewhere = !self.needs_files
                && !self.needs_program
                && own.files.keys().any(|name| split_folder(name).1 == split_folder(wanted).1);
            if own.files.contains_key(wanted) || self.is_taken(wanted) || is_elsewhere {
                continue;
            }
            let is_alike = |name: &&String| extension(name) == extension(wanted);
            let alike: Vec<_> = own.files.keys().filter(is_alike).cloned().collect();
            let stand_in = Some(&alike).filter(|it| it.len() == 1 && !expected.contains(&it[0]));
            let file = stand_in.and_then(|alike| own.files.remove(&alike[0])).ok_or_else(|| {
                format!("The submission has no {}: hand in that file.", quoted(wanted))
            })?;
            own.files.insert(wanted.clone(), file);
        }
        if own.files.is_empty() {
            return Err("The submission has no file of its own: hand in your work.".into());
        }
        check_names(own.files.keys())?;
        Ok(own)
    }

    /// Whether a student's file of this name would replace or shadow one of the instructor's.
    pub fn is_taken(&self, name: &str) -> bool {
        let staged = with_lower_extension(name);
        let hides = |ours: &String| {
            overlaps(name, ours)
                || overlaps(&staged, ours)
                || is_imported_before(&staged, ours)
                || is_same_makefile(name, ours)
        };
        name == LINKS
            || self.overlay.keys().any(|ours| ours.to_lowercase() == name.to_lowercase())
            || self.reserved.iter().chain(self.overlay.keys()).any(hides)
    }
}

/// `make` reads the first that it finds of `GNUmakefile`, `makefile` and `Makefile`.
fn is_same_makefile(theirs: &str, ours: &str) -> bool {
    let as_make_reads = |name: &str| name.to_lowercase().replace("gnumakefile", "makefile");
    ours.ends_with("akefile") && as_make_reads(theirs) == as_make_reads(ours)
}

/// Python prefers a package or a compiled module to a source file of the same name.
fn is_imported_before(theirs: &str, ours: &str) -> bool {
    let rest = ours.strip_suffix(".py").and_then(|module| theirs.strip_prefix(module));
    rest.is_some_and(|rest| {
        rest.starts_with("/__init__.") || rest.starts_with('.') && rest.ends_with(".so")
    })
}

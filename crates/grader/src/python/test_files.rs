//! The files that go into the tests' jail.

use std::path::Path;

use jaild_protocol::Job;
use jaild_protocol::client::Files;
use jaild_toolchain::SourceFile;
use jaild_toolchain::source::{extension, split_extension, split_folder};

use super::{Helpers, Params};
use crate::Result;
use crate::files::{BoundedReader, files_below};
use crate::submission::Tree;

/// What the assignment says about its function tests.
pub struct TestInputs<'a> {
    pub folder: &'a Path,
    pub setup: &'a str,
    pub params: Option<&'a Params>,
    pub helpers: &'a Helpers,
    /// The limits of each test, and the profile of both jails.
    pub job: &'a Job,
    /// The files that students must hand in, with the entry point first.
    pub expected: Vec<String>,
    pub overlay: &'a Tree,
    pub data: &'a Tree,
    /// The rest of the data, which is on disk.
    pub large: &'a Files,
}

#[derive(Debug)]
pub struct TestFiles {
    /// The files of tests come first.
    pub files: Vec<SourceFile>,
    pub count: usize,
    pub large: Files,
}

impl TestFiles {
    /// None if there is no file of tests.
    pub fn read(inputs: &TestInputs) -> Result<Option<Self>> {
        let is_skipped =
            |name: &str| name.starts_with('.') || ["__pycache__", "__MACOSX"].contains(&name);
        let paths = files_below(inputs.folder, is_skipped)?;
        if !paths.iter().any(|(suffix, _)| inputs.is_test(suffix)) {
            return Ok(None);
        }
        let (mut reader, mut files) =
            (BoundedReader::new("tests/", SourceFile::MAX_TOTAL), Vec::new());
        for (suffix, path) in paths {
            let name = match &*extension(&suffix) {
                "py" => format!("tests{}.py", split_extension(&suffix).0),
                _ => format!("tests{suffix}"),
            };
            files.push(SourceFile::new(name, reader.read(&path)?.bytes));
        }
        files.sort_by_key(|file| (!inputs.is_test(&file.name), file.name.clone()));
        let count = files.iter().filter(|file| inputs.is_test(&file.name)).count();
        let mut this = Self { files, count, large: inputs.large.clone() };
        // The tests get their own copy of the data that they name, which no student can change.
        for (name, file) in inputs.data.iter().chain(inputs.overlay) {
            let is_new = this.files.iter().all(|it| it.name != *name);
            if is_new && extension(name) != "py" && this.mention(split_folder(name).1) {
                this.files.push(SourceFile::new(name, file.bytes.clone()));
            }
        }
        this.large.retain(|spec| {
            this.files.iter().all(|it| it.name != spec.name)
                && mention(&this.files, split_folder(&spec.name).1)
        });
        Ok(Some(this))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files[..self.count].iter().map(|file| file.name.as_str())
    }

    pub fn mention(&self, word: &str) -> bool {
        mention(&self.files, word)
    }
}

/// Whether any Python file among these holds `word`.
pub fn mention(files: &[SourceFile], word: &str) -> bool {
    let mut code = files.iter().filter(|file| extension(&file.name) == "py");
    code.any(|file| file.bytes.windows(word.len()).any(|it| it == word.as_bytes()))
}

impl TestInputs<'_> {
    /// A `NAME_test.py` that goes into the student's jail belongs to the instructor's own command.
    fn is_test(&self, path: &str) -> bool {
        let name = split_folder(path).1;
        let stem = split_extension(name).0.to_lowercase();
        let lent = self.overlay.keys().chain(self.data.keys());
        let mut lent = lent.chain(self.helpers.files().iter().map(|file| &file.name));
        let is_lent = lent.any(|it| split_folder(it).1 == name);
        extension(name) == "py"
            && (stem.starts_with("test_") || stem.ends_with("_test") && !is_lent)
    }
}

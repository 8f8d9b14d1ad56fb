//! Keeps a submission's own tests from adding to its score, or taking from it.

use std::borrow::Cow;
use std::sync::LazyLock;

use jaild_toolchain::source::{extension, split_folder};
use regex_lite::Regex;

use super::names::{has_word, imports, is_test_file, is_within, paths_in, stem};
use super::{Harness, regex};
use crate::submission::Solution;
use crate::{Submission, SubmittedFile};

const MAX_DESELECTED: usize = 200;
/// Matches tests that are written in the same file as the code under test.
static INLINE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"#\[test\]|/// ```|\bTEST(?:_F|_CASE)?\("));
static PYTHON_TEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^(?:def (test\w{0,80})|class (Test\w{0,80}))\b"));

impl Harness {
    /// The texts of a solution's files whose tests the harness may run.
    pub(super) fn own_tests<'a>(
        &'a self,
        solution: &'a Solution,
    ) -> impl Iterator<Item = Cow<'a, str>> {
        let files = solution.files.files.iter().filter(|(name, _)| !self.texts.contains_key(*name));
        files.filter_map(|(name, file)| {
            let text = String::from_utf8_lossy(&file.bytes);
            let is_kept = self.expected.contains(name) || !self.is_own_test(name, &solution.files);
            let has_doctests = text.contains(">>> ") && self.commands.contains("doctest");
            (is_kept && (is_test_file(name) || INLINE.is_match(&text) || has_doctests))
                .then_some(text)
        })
    }

    /// Options that deselect the student's tests, which `from module import *` would bring in.
    pub fn deselections(&self, own: &Submission) -> String {
        let mut options = Vec::new();
        for (name, file) in own.files.iter().filter(|(name, _)| extension(name) == "py") {
            let star = format!("{} import *", stem(name));
            for (ours, text) in self.texts.iter().filter(|(_, text)| has_word(text, &star)) {
                let source = String::from_utf8_lossy(&file.bytes);
                let found =
                    PYTHON_TEST.captures_iter(&source).filter_map(|it| it.get(1).or(it.get(2)));
                // pytest deselects every test whose name starts with the one given.
                let apart = found
                    .map(|it| it.as_str())
                    .filter(|test| !text.contains(test))
                    .take(MAX_DESELECTED);
                options.extend(apart.map(|test| format!(" --deselect \"{ours}::{test}\"")));
            }
        }
        options.truncate(MAX_DESELECTED);
        options.concat()
    }

    /// Whether this is a student's test file that nothing uses, of a kind that the instructor has
    /// too.
    pub(super) fn is_own_test(&self, name: &str, own: &Submission) -> bool {
        let is_alike = |ours: &String| is_test_file(ours) && extension(ours) == extension(name);
        let uses_it = |(other, file): (&String, &SubmittedFile)| {
            !is_test_file(other)
                && extension(other) == extension(name)
                && uses(&String::from_utf8_lossy(&file.bytes), name)
        };
        let is_for_students = |folder: &str| {
            is_within(name, folder) && !self.texts.keys().any(|ours| is_within(ours, folder))
        };
        is_test_file(name)
            && self.texts.keys().any(is_alike)
            && !has_word(&self.commands, stem(name))
            && !paths_in(&self.commands).any(is_for_students)
            && !self.texts.values().any(|text| uses(text, name))
            && !own.files.iter().any(uses_it)
    }
}

/// Whether code refers to the file. A bare `test` is too common a word to tell.
fn uses(code: &str, name: &str) -> bool {
    match stem(name) {
        common @ ("test" | "tests") => {
            has_word(code, split_folder(name).1) || imports(code, common)
        }
        // The stem of `calc.test.js` also names the code under test, so match the whole name.
        _ if split_folder(name).1.matches('.').count() > 1 => has_word(code, split_folder(name).1),
        stem => has_word(code, stem),
    }
}

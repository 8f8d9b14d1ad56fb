//! Excludes the student's files that the harness would load as its own code or settings.

use jaild_protocol::client::{Files, Host};
use jaild_protocol::{Job, Refusal};
use jaild_toolchain::source::{extension, split_extension, split_folder};

use super::Harness;
use super::names::{has_word, imports, stem};
use crate::python::HarnessAnalysis;
use crate::{Jails, Submission, SubmittedFile};

/// Python or pytest loads these wherever it finds them.
const PYTHON_HOOKS: [&str; 3] = ["conftest", "sitecustomize", "usercustomize"];
const PYTEST_SETTINGS: [&str; 5] =
    ["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc"];
const PYTHON_FRAMEWORKS: [&str; 6] =
    ["pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage"];
/// Python's per-user packages. A jail's home is `/work`.
const USER_SITE: &str = ".local/lib/";
/// pytest reads these too, but a build may need them.
const PROJECT_SETTINGS: [&str; 3] = ["tox.ini", "setup.cfg", "pyproject.toml"];
/// For each framework: a word that shows it is in use, and the path prefixes that would alter it.
const FRAMEWORKS: [(&str, &[&str]); 12] = [
    ("gtest", &["gtest/", "gmock/"]),
    ("catch2", &["catch2/"]),
    ("assert.h", &["assert.h"]),
    ("cassert", &["cassert", "assert.h"]),
    (
        "junit",
        &[
            "Assert.",
            "Assertions.",
            "org/junit/",
            "junit/",
            "org/hamcrest/",
            "junit-platform.properties",
            "META-INF/services/",
        ],
    ),
    ("mvn", &[".mvn/", ".m2/"]),
    ("cargo", &[".cargo/"]),
    ("jest", &["jest.config.", "node_modules/jest/", "node_modules/.bin/"]),
    ("vitest", &["vitest.config.", "node_modules/vitest/", "node_modules/.bin/"]),
    ("mocha", &[".mocharc.", "node_modules/mocha/", "node_modules/.bin/"]),
    ("rspec", &[".rspec"]),
    ("phpunit", &["phpunit.xml"]),
];

impl Harness {
    /// Removes such files from `own`, and returns their names.
    pub fn exclude(
        &self,
        own: &mut Submission,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Vec<String>, Refusal> {
        let mut excluded = Vec::new();
        for name in own.files.keys().filter(|name| !self.expected.contains(*name)) {
            let shadows = match self.module_of(name).filter(|_| !self.students.contains(name)) {
                // A module that the harness runs or opens by its file name is the student's work.
                Some(module) if self.mentions(name) && !PYTHON_FRAMEWORKS.contains(&module) => {
                    false
                }
                Some(module) => self.shadows(module, own, &*self.analysis(job, jails, host)?),
                None => false,
            };
            let is_code = jails.languages.for_file(name).is_ok();
            if shadows
                || self.is_setting(name)
                || self.misleads_make(name)
                || is_code && (self.is_own_test(name, own) || self.rebuilds_an_object(name))
            {
                excluded.push(name.clone());
            }
        }
        own.files.retain(|name, _| !excluded.contains(name));
        Ok(excluded)
    }

    /// Removes the pytest settings that a build may need, and returns their names.
    pub fn exclude_after_build(&self, own: &Submission, files: &mut Files) -> Vec<String> {
        let uses_pytest = self.mentions("pytest") || self.mentions("py.test");
        let is_settings = |name: &str| {
            uses_pytest
                && PROJECT_SETTINGS.contains(&split_folder(name).1)
                && !self.texts.contains_key(name)
        };
        // A file that does not mention pytest is harmless, and may be the student's data.
        let is_for_pytest = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("pytest");
        let found =
            own.files.iter().filter(|(name, file)| is_settings(name) && is_for_pytest(&file.bytes));
        let excluded: Vec<_> = found.map(|(name, _)| name.clone()).collect();
        files.retain(|spec| !excluded.contains(&spec.name));
        excluded
    }

    /// The module name under which Python would import the file, from `/work` or a folder of tests.
    fn module_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let is_code = matches!(&*extension(name), "py" | "pyc" | "so") && self.has_python();
        let (folder, file) = split_folder(name);
        let (folder, module) = match stem(file) {
            "__init__" | "__main__" => split_folder(folder.trim_end_matches('/')),
            module => (folder, module),
        };
        let has_tests = |ours: &String| split_folder(ours).0 == folder && extension(ours) == "py";
        let is_on_path = folder.is_empty() || self.texts.keys().any(has_tests);
        (is_code && is_on_path && !module.is_empty()).then_some(module)
    }

    /// Whether the student's module would be loaded in place of the host's.
    fn shadows(&self, module: &str, own: &Submission, analysis: &HarnessAnalysis) -> bool {
        let uses_it = |file: &SubmittedFile| imports(&String::from_utf8_lossy(&file.bytes), module);
        if PYTHON_FRAMEWORKS.contains(&module) {
            analysis.frameworks_imports.contains(module)
        } else if analysis.tests_imports.contains(module) {
            // If the students' files are unknown, `import queue` may mean a student's `queue.py`.
            !self.students.is_empty()
        } else {
            analysis.frameworks_imports.contains(module) && !own.files.values().any(uses_it)
        }
    }

    fn is_setting(&self, name: &str) -> bool {
        let (folder, file) = split_folder(name);
        let is_metadata = |part: &str| part.ends_with(".dist-info") || part.ends_with(".egg-info");
        // pytest imports these packages before the tests. Any other may be the student's own.
        let is_tests_package = || {
            matches!(folder, "" | "test/" | "tests/")
                && !self.students.contains(name)
                && self.uses_python_framework()
        };
        let is_pythons = matches!(&*extension(name), "py" | "pyc" | "so")
            && PYTHON_HOOKS.contains(&stem(file))
            || folder.split('/').any(|part| PYTHON_HOOKS.contains(&part) || is_metadata(part))
            || PYTEST_SETTINGS.contains(&file)
            || name.starts_with(USER_SITE)
            || file == "__init__.py" && is_tests_package();
        let is_changed = |(word, starts): &(&str, &[&str])| {
            let fits =
                |start: &&str| name.starts_with(start) || name.contains(&format!("/{start}"));
            starts.iter().any(fits) && !self.students.contains(name) && self.mentions(word)
        };
        is_pythons && self.has_python() || FRAMEWORKS.iter().any(is_changed)
    }

    /// `make` would compile the source over the instructor's object file of that name.
    fn rebuilds_an_object(&self, name: &str) -> bool {
        !self.students.contains(name)
            && self.texts.contains_key(&format!("{}.o", split_extension(name).0))
    }

    /// `make` includes `.d` files, and does nothing for a goal that exists as a file.
    fn misleads_make(&self, name: &str) -> bool {
        let mut makefiles = self.texts.iter().filter(|(ours, _)| ours.ends_with("akefile"));
        makefiles.any(|(ours, text)| {
            let own = name.strip_prefix(split_folder(ours).0).unwrap_or(name);
            let goal = own.split('/').next().unwrap_or_default();
            let is_goal = text.lines().any(|line| {
                line.strip_prefix(goal).is_some_and(|rest| rest.trim_start().starts_with(':'))
            });
            let is_phony = ["all", "test", "tests", "check", "run"].contains(&goal) && is_goal;
            let mut known = self.students.iter().chain(self.texts.keys());
            let is_needed = known.any(|it| it.split('/').next() == Some(goal));
            is_phony && !is_needed
                || extension(name) == "d" && has_word(text, "include") && text.contains(".d")
        })
    }
}

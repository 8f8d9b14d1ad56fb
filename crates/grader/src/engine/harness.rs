//! The instructor's commands and files that share a jail with the submission. The student's code
//! can forge whatever they say, so these modules only make sure that it takes an effort.

pub mod junit;
mod mistakes;
mod names;
mod own_tests;
mod report;
mod secrets;
mod shield;
mod sign;
mod start;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use jaild_protocol::{Job, Refusal, RefusalCode};
use jaild_toolchain::SourceFile;
use jaild_toolchain::source::extension;
use regex_lite::Regex;

pub use self::names::{has_word, stem};
use self::names::{imports, is_script, is_test_file, names_file};
pub use self::start::{error_lines, start_failures};
use super::finding::Finding;
use super::{Case, Memo, Solution};
use crate::python::HarnessSurvey;
use crate::submission::{Tree, is_text};
use crate::{CaseMark, Host, Jails};

/// A larger file is data, and is not searched for names.
const MAX_TEXT: usize = 1 << 20;

#[derive(Default)]
pub struct Harness {
    /// Those of the build and of every case, each on its own line.
    commands: String,
    /// The instructor's files by their names in the jail. Only text has any contents here.
    texts: BTreeMap<String, String>,
    helpers: BTreeSet<String>,
    /// The files that the assignment asks students for.
    expected: BTreeSet<String>,
    /// Those, and the files of the reference solutions.
    students: BTreeSet<String>,
    secrets: secrets::Secrets,
    /// By host.
    surveys: Memo<String, Arc<HarnessSurvey>>,
    /// By host and case: what it prints with an empty submission.
    blank_runs: Memo<(String, usize), Arc<str>>,
}

/// What a loader knows of the harness.
pub struct Parts<'a> {
    pub build: Option<&'a str>,
    pub cases: &'a [Case],
    pub overlay: &'a Tree,
    /// The files that single cases bring.
    pub case_files: &'a Tree,
    pub helpers: &'a [SourceFile],
    /// The overlay's names for the files and answers of hidden cases.
    pub hidden_data: BTreeSet<String>,
    pub entry: Option<&'a str>,
    pub expected: Vec<String>,
    pub references: &'a [Solution],
}

impl Harness {
    pub fn new(parts: Parts) -> Self {
        let commands = parts
            .build
            .into_iter()
            .map(String::from)
            .chain(parts.cases.iter().filter_map(command_line));
        let text = |bytes: &[u8]| match bytes.len() <= MAX_TEXT && is_text(bytes) {
            true => String::from_utf8_lossy(bytes).into_owned(),
            false => String::new(),
        };
        let files = parts.overlay.iter().chain(parts.case_files);
        let helpers = parts.helpers.iter().map(|file| (&file.name, &file.bytes));
        let files = files.map(|(name, file)| (name, &file.bytes)).chain(helpers);
        let texts = files.map(|(name, bytes)| (name.clone(), text(bytes))).collect();
        let of_references = parts.references.iter().flat_map(|it| it.files.files.keys());
        Self {
            commands: BTreeSet::from_iter(commands).into_iter().collect::<Vec<_>>().join("\n"),
            secrets: secrets::Secrets::new(&parts, &texts),
            texts,
            helpers: parts.helpers.iter().map(|file| file.name.clone()).collect(),
            students: parts.expected.iter().chain(of_references).cloned().collect(),
            expected: parts.expected.into_iter().collect(),
            ..Self::default()
        }
    }

    /// The marks for a student's run. `reference` is a solution's run that shows what a pass is.
    pub(super) fn marks(
        &self,
        case: &Case,
        found: &Finding,
        reference: Option<(&Solution, &Finding)>,
    ) -> Vec<CaseMark> {
        match &found.tests {
            Some(tests) => self.by_report(case, found, tests, reference),
            None => vec![self.by_summary(case, found, reference)],
        }
    }

    /// Whether a command or one of the instructor's files has this word.
    fn mentions(&self, word: &str) -> bool {
        has_word(&self.commands, word) || self.texts.values().any(|text| has_word(text, word))
    }

    /// Whether a shell reads a file's commands as its own, so that a student's file can define one.
    fn sources_a_script(&self) -> bool {
        static SOURCING: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(?m)(?:^|[;&|({]|\bthen|\bdo)\s*(?:\.|source)\s+\S"));
        let scripts = self.texts.iter().filter(|(name, _)| is_script(name)).map(|(_, text)| text);
        scripts.chain([&self.commands]).any(|text| SOURCING.is_match(text))
    }

    fn has_python(&self) -> bool {
        self.texts.keys().any(|name| extension(name) == "py") || self.uses_python_framework()
    }

    fn uses_python_framework(&self) -> bool {
        ["pytest", "py.test", "unittest"].iter().any(|name| self.mentions(name))
    }

    fn survey(
        &self,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Arc<HarnessSurvey>, Refusal> {
        self.surveys.get(host.id().into(), || {
            let frameworks = ["pytest", "unittest", "doctest", "coverage"];
            let used = frameworks.into_iter().filter(|name| self.mentions(name));
            match HarnessSurvey::take(&self.texts, used, job, jails, host.connection()) {
                // With no Python in the jail, its files are only data.
                Err(refusal) if refusal.code == RefusalCode::ToolchainMissing => Ok(Arc::default()),
                survey => survey.map(Arc::new),
            }
        })
    }
}

/// With its arguments.
fn command_line(case: &Case) -> Option<String> {
    case.command.as_ref().map(|_| case.job.argv[2..].join(" "))
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

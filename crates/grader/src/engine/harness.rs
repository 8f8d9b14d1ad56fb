//! The harness: the instructor's commands and files that share a jail with the submission. The
//! student's code can forge their output, so these modules only make forging take effort.

mod completion;
mod exclude;
mod failing_line;
pub mod gradescope;
pub mod junit;
mod mistakes;
pub(super) mod names;
mod own_tests;
mod report;
mod secrets;
mod start;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use jaild_protocol::client::Host;
use jaild_protocol::{Job, Refusal, RefusalCode};
use jaild_toolchain::SourceFile;
use jaild_toolchain::source::extension;
use regex_lite::Regex;

use self::names::is_script;
pub use self::names::{has_word, stem};
pub use self::secrets::{Secrets, hidden_folder};
pub use self::start::{error_lines, start_failures};
use super::Case;
use crate::Jails;
use crate::memo::Memo;
use crate::python::HarnessAnalysis;
use crate::submission::{Solution, Tree, is_text};

/// A larger file is data, and is not searched for names.
const MAX_TEXT: usize = 1 << 20;

#[derive(Default)]
pub struct Harness {
    /// The commands of the build and of every case, one per line.
    commands: String,
    /// The instructor's files by their names in the jail. A binary or large file has empty text.
    texts: BTreeMap<String, String>,
    helpers: BTreeSet<String>,
    /// The files that the assignment asks students for.
    expected: BTreeSet<String>,
    /// The `expected` files, and the files of the reference solutions.
    students: BTreeSet<String>,
    /// Whether any case is hidden, or has a hidden test.
    has_secrets: bool,

    /// The analysis of the Python files, by host.
    analyses: Memo<String, Arc<HarnessAnalysis>>,
    /// What a case prints with an empty submission, by host and case.
    pub(super) empty_runs: Memo<(String, usize), Arc<str>>,
}

/// What a loader knows of the harness.
pub struct HarnessInputs<'a> {
    pub build: Option<&'a str>,
    pub cases: &'a [Case],
    pub overlay: &'a Tree,
    /// The `files` of individual cases.
    pub case_files: &'a Tree,
    pub helpers: &'a [SourceFile],
    /// The overlay's names for the files and answers of hidden cases.
    pub hidden_data: BTreeSet<String>,
    pub entry: Option<&'a str>,
    pub expected: Vec<String>,
    pub references: &'a [Solution],
}

impl Harness {
    pub fn new(inputs: &HarnessInputs) -> Self {
        let build = inputs.build.map(String::from);
        let commands = build.into_iter().chain(inputs.cases.iter().filter_map(command_line));
        let text = |bytes: &[u8]| match bytes.len() <= MAX_TEXT && is_text(bytes) {
            true => String::from_utf8_lossy(bytes).into_owned(),
            false => String::new(),
        };
        let files = inputs.overlay.iter().chain(inputs.case_files);
        let helpers = inputs.helpers.iter().map(|file| (&file.name, &file.bytes));
        let files = files.map(|(name, file)| (name, &file.bytes)).chain(helpers);
        let texts = files.map(|(name, bytes)| (name.clone(), text(bytes))).collect();
        let of_references = inputs.references.iter().flat_map(|it| it.files.files.keys());
        Self {
            commands: BTreeSet::from_iter(commands).into_iter().collect::<Vec<_>>().join("\n"),

            texts,
            helpers: inputs.helpers.iter().map(|file| file.name.clone()).collect(),
            students: inputs.expected.iter().chain(of_references).cloned().collect(),
            expected: inputs.expected.iter().cloned().collect(),
            has_secrets: inputs.cases.iter().any(Case::is_secret),
            ..Self::default()
        }
    }

    /// Whether a command or one of the instructor's files has this word.
    fn mentions(&self, word: &str) -> bool {
        has_word(&self.commands, word) || self.texts.values().any(|text| has_word(text, word))
    }

    /// Whether the instructor has files, and neither they nor the commands have this text.
    pub fn lacks_text(&self, text: &str) -> bool {
        let mut all =
            self.texts.iter().flat_map(|(name, text)| [name, text]).chain([&self.commands]);
        !self.texts.is_empty() && !all.any(|own| own.to_lowercase().contains(&text.to_lowercase()))
    }

    /// Whether a shell sources a file, in which case a student's file can define a command.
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

    fn analysis(
        &self,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Arc<HarnessAnalysis>, Refusal> {
        self.analyses.get(host.id().into(), || {
            let frameworks = ["pytest", "unittest", "doctest", "coverage"];
            let used = frameworks.into_iter().filter(|name| self.mentions(name));
            match HarnessAnalysis::run(&self.texts, used, job, jails, host.connection()) {
                // If the jail has no Python, the `.py` files are only data.
                Err(refusal) if refusal.code == RefusalCode::ToolchainMissing => Ok(Arc::default()),
                analysis => analysis.map(Arc::new),
            }
        })
    }
}

/// The case's command with its arguments.
fn command_line(case: &Case) -> Option<String> {
    case.command.as_ref().map(|_| case.job.argv[2..].join(" "))
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

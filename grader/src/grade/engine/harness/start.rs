//! Sure faults of a harness, found with no reference solution. A student's output only raises the
//! question, since it can say anything. A run with nothing of the student's gives the answer.

use std::sync::{Arc, LazyLock};

use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::{Job, Refusal};
use regex_lite::Regex;

use super::{Harness, has_word, imports, is_test_file, regex, stem};
use crate::grade::engine::Suite;
use crate::grade::engine::finding::Finding;
use crate::grade::python::Mistake;
use crate::grade::{Host, Jails, Ungradable};
use crate::source::extension;

/// What could not be had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Missing {
    Command,
    Module,
    File,
    /// An option of the instructor's own command.
    Option,
    Tests,
}

/// How tools say that they can't start. The group names what is missing.
const FAILURES: [(Missing, &str); 13] = [
    (Missing::Command, r"([^\s:]+): (?:command )?not found$"),
    (Missing::Command, r"([^\s:]+): Permission denied$"),
    (Missing::Module, r"No module named '?([\w.]+)"),
    (Missing::Module, r"Cannot find module '([^']+)'"),
    (Missing::Module, r"cannot load such file -- (\S+)"),
    (Missing::File, r"can't open file '([^']+)'"),
    (Missing::File, r"file or directory not found: ([^\s:]+)"),
    (Missing::File, r"(?:cannot open|Can't open|Could not open input file:) ([^\s:]+)"),
    (Missing::File, r"Could not find or load main class (\S+)"),
    (Missing::File, r"No rule to make target ['`]([^']+)'"),
    (Missing::File, r"error while loading shared libraries: ([^\s:]+)"),
    (Missing::Option, r"unrecognized arguments: (\S+)"),
    (Missing::Tests, r"(no tests ran|Ran 0 tests|No tests found)"),
];
/// No student is asked to supply these.
const TOOLS: [&str; 12] = [
    "pytest",
    "nose",
    "nose2",
    "coverage",
    "hypothesis",
    "numpy",
    "pandas",
    "scipy",
    "matplotlib",
    "xmlrunner",
    "gradescope_utils",
    "JUnitCore",
];
const SCRIPTS: [&str; 6] = ["py", "sh", "js", "rb", "php", "pl"];

static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| FAILURES.iter().map(|(_, it)| regex(it)).collect());
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\berror\b|\*\*\*|not found|no such file|cannot|can't|undefined|denied|fatal|unknown|invalid",
    )
});

#[derive(Debug, PartialEq, Eq)]
pub struct StartFailure<'a> {
    pub line: &'a str,
    pub name: &'a str,
    missing: Missing,
}

/// The lines that say that something could not start.
pub fn start_failures(printed: &str) -> impl Iterator<Item = StartFailure<'_>> {
    printed.lines().filter(|line| line.len() < 1000).filter_map(|line| {
        FAILURES.iter().zip(&*PATTERNS).find_map(|(&(missing, _), pattern)| {
            Some(StartFailure {
                line: line.trim(),
                name: pattern.captures(line)?.get(1)?.as_str(),
                missing,
            })
        })
    })
}

/// Those of a build's lines that report an error. Quoted source is indented or numbered.
pub fn error_lines(said: &str) -> impl Iterator<Item = &str> {
    let is_quote = |line: &str| line.starts_with([' ', '\t']) || line.contains(" | ");
    said.lines().filter(move |line| ERROR.is_match(line) && !is_quote(line))
}

impl Suite {
    /// Fails where the harness would have cost every submission this case on this host.
    pub fn clear_harness(
        &self,
        index: usize,
        found: &Finding,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<(), Ungradable> {
        let (case, harness) = (&self.cases[index], &self.recipe.harness);
        let details =
            found.tests.iter().flatten().map(|test| format!("\n{test}\n{}", test.details));
        let said = details.fold(found.printed.clone(), |all, more| all + &more);
        let fault = |cause: &str| {
            let (name, cause) = (quoted(&case.weight.name), excerpt(cause, 300));
            Err(Ungradable::Assignment(format!(
                "the tests of the case {name} can't run: mend that. {cause}"
            )))
        };
        if let Some(mistake) = harness.mistake_in(&said, &self.recipe.job, jails, host)? {
            return fault(&mistake);
        }
        let has_build = self.recipe.build.is_some();
        let failures: Vec<_> =
            start_failures(&said).filter(|it| harness.is_not_students(it, has_build)).collect();
        if case.command.is_none() || failures.is_empty() {
            return Ok(());
        }
        let blank = harness.blank_runs.get((host.id().into(), index), || {
            let found =
                case.find(&self.recipe.unbuilt(&self.blank(jails))?, &self.checkers, host)?;
            Ok::<_, Ungradable>(Arc::from(found.printed))
        })?;
        // The line is the blank run's, so that no student writes the message.
        let shared =
            start_failures(&blank).filter(|own| failures.iter().any(|it| it.name == own.name));
        let shared = shared.min_by_key(|failure| failure.missing == Missing::Tests);
        shared.map_or(Ok(()), |failure| fault(failure.line))
    }
}

impl Harness {
    /// Fails where the instructor's Python files have a mistake that a right submission would meet.
    pub fn ensure_no_mistake(
        &self,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<(), Ungradable> {
        if !self.has_python() {
            return Ok(());
        }
        let survey = self.survey(job, jails, host)?;
        let mistake = survey.mistakes.iter().find(|it| self.is_sure(it));
        mistake.map_or(Ok(()), |it| {
            Err(Ungradable::Assignment(format!("the tests can't run: mend that. {}", it.message)))
        })
    }

    /// The mistake in the instructor's Python files that a run met, if any.
    pub fn mistake_in(
        &self,
        said: &str,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Option<String>, Refusal> {
        if !self.has_python() || !said.contains("Error") && !said.contains("fixture") {
            return Ok(None);
        }
        let is_met =
            |it: &&Mistake| it.signs.iter().all(|sign| said.contains(sign)) && self.is_sure(it);
        Ok(self.survey(job, jails, host)?.mistakes.iter().find(is_met).map(|it| it.message.clone()))
    }

    /// Whether it is in a file that is run, and no submission could make up for it.
    fn is_sure(&self, Mistake { file, module, .. }: &Mistake) -> bool {
        let is_run = is_test_file(file)
            || matches!(stem(file), "conftest" | "main")
            || has_word(&self.commands, stem(file))
            || self.texts.values().any(|text| imports(text, stem(file)))
            || self.helpers.contains(file);
        is_run && module.as_ref().is_none_or(|module| self.lacks_module(module))
    }

    /// Whether no submission could have supplied what is missing.
    fn is_not_students(
        &self,
        &StartFailure { name, missing, .. }: &StartFailure,
        has_build: bool,
    ) -> bool {
        let own = name.trim_start_matches("/work/").trim_start_matches("./");
        let is_hosts = name.starts_with('/') && own == name;
        // A name that comes up again may be made on the way, from the student's files.
        let is_plain = || {
            let is_made = has_build && !SCRIPTS.contains(&&*extension(own));
            let is_alone = self.commands.lines().all(|line| line.matches(stem(own)).count() <= 1);
            self.is_unasked(stem(own))
                && !is_made
                && is_alone
                && !self.texts.values().any(|it| it.contains(&format!("-o {own}")))
        };
        match missing {
            _ if is_hosts => true,
            Missing::Option => true,
            Missing::Tests => {
                self.texts.keys().any(|it| is_test_file(it))
                    && !self.expected.iter().any(|it| is_test_file(it))
            }
            // A script that is sourced can define a command.
            Missing::Command if !name.contains('/') => {
                !self.mentions("source") && !self.mentions(". ./")
            }
            Missing::Module if !name.contains('/') => {
                self.lacks_module(name) && (!has_build || is_tool(name))
            }
            _ => is_tool(name) || is_plain() && !has_word(&self.commands, "make"),
        }
    }

    /// Whether a module that can't be found was the host's or the instructor's to supply.
    fn lacks_module(&self, module: &str) -> bool {
        is_tool(module) || module.split('.').all(|part| self.is_unasked(part))
    }

    /// Only an assignment that lists the students' files tells what is not among them.
    fn is_unasked(&self, name: &str) -> bool {
        let is_it = |file: &String| stem(file) == name || file.split('/').any(|part| part == name);
        !self.expected.is_empty() && !self.expected.iter().any(is_it)
    }
}

fn is_tool(name: &str) -> bool {
    name.split('.').any(|part| TOOLS.contains(&part))
}

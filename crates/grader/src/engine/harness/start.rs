//! Sure faults of a harness, found with no reference solution. A student's output only raises the
//! question, since it can say anything. A run with nothing of the student's gives the answer.

use std::sync::{Arc, LazyLock};

use jaild_protocol::text::{excerpt, quoted};
use jaild_toolchain::source::extension;
use regex_lite::Regex;

use super::{Harness, is_test_file, regex, stem};
use crate::engine::Suite;
use crate::engine::finding::Finding;
use crate::{Host, Jails, Ungradable};

/// What could not be had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Missing {
    Command,
    Module,
    File,
    /// An option of the instructor's own command.
    Option,
    Tests,
    /// A script that the shell can read.
    Syntax,
}

/// How tools say that they can't start. The group names what is missing.
const FAILURES: [(Missing, &str); 14] = [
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
    (
        Missing::Syntax,
        r"^([^\s:]+): (?:line )?\d+: (?:Syntax error: |syntax error near|Bad substitution|set: Illegal option)",
    ),
    (Missing::Option, r"unrecognized arguments: (\S+)"),
    (Missing::Tests, r"(no tests ran|Ran 0 tests|No tests found)"),
];
/// No student is asked to supply these.
const TOOLS: [&str; 20] = [
    "sympy",
    "sklearn",
    "networkx",
    "seaborn",
    "torch",
    "parameterized",
    "timeout_decorator",
    "pexpect",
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
const HARNESS_WORDS: [&str; 5] = ["test", "harness", "grade", "runner", "checker"];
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
        let failures: Vec<_> =
            start_failures(&said).filter(|it| harness.is_not_students(it, &said)).collect();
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
    /// Whether no submission could have supplied what is missing. `said` is all that the run printed.
    fn is_not_students(
        &self,
        &StartFailure { name, missing, .. }: &StartFailure,
        said: &str,
    ) -> bool {
        let is_hosts = ["/usr/", "/opt/", "/bin/", "/lib/", "/etc/", "/home/", "/autograder/"]
            .iter()
            .any(|it| name.starts_with(it));
        match missing {
            Missing::Option | Missing::Syntax => true,
            // A framework also runs no test where the student's code fails in its set-up.
            Missing::Tests => {
                self.texts.keys().any(|it| is_test_file(it))
                    && !self.expected.iter().any(|it| is_test_file(it))
                    && !said
                        .lines()
                        .any(|line| line.starts_with("FAILED") || line.starts_with("ERROR: setUp"))
            }
            Missing::Command if !name.contains('/') => !self.sources_a_script(),
            Missing::Module if !name.contains('/') => self.lacks_module(name),
            // Any other file may be made on the way, from the student's.
            _ => {
                is_hosts
                    || is_tool(name)
                    || SCRIPTS.contains(&&*extension(name)) && self.is_instructors(stem(name))
            }
        }
    }

    /// Whether a module that can't be found was the host's or the instructor's to supply.
    pub(super) fn lacks_module(&self, module: &str) -> bool {
        is_tool(module) || module.split('.').all(|part| self.is_instructors(part))
    }

    /// Students may hand in more than is required, so the name must be that of a part of a harness,
    /// or a slip for a name that is known.
    fn is_instructors(&self, name: &str) -> bool {
        let is_asked =
            |file: &String| stem(file) == name || file.split('/').any(|part| part == name);
        let files = self.texts.keys().chain(&self.expected).map(|file| stem(file));
        // `part2` beside `part1` is no slip.
        let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let is_slip = |known: &str| {
            known.len() > 3 && strsim::osa_distance(&letters(known), &letters(name)) == 1
        };
        let lower = name.to_lowercase();
        !self.expected.is_empty()
            && !self.expected.iter().any(is_asked)
            && (HARNESS_WORDS.iter().any(|word| lower.contains(word))
                || files.chain(TOOLS).any(is_slip))
    }
}

fn is_tool(name: &str) -> bool {
    name.split('.').any(|part| TOOLS.contains(&part))
}

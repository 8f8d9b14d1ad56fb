//! Recognises the messages of a harness that could not start, and whether a student can be the
//! cause.

use std::sync::LazyLock;

use jaild_toolchain::source::extension;
use regex_lite::Regex;

use super::names::{is_test_file, stem};
use super::{Harness, regex};

/// The kind of thing that was missing.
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

/// How tools say that they can't start. The capture group names what is missing.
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
/// Libraries that no student is asked to supply.
#[rustfmt::skip]
const TOOLS: &[&str] = &[
    "sympy", "sklearn", "networkx", "seaborn", "torch", "parameterized", "timeout_decorator",
    "pexpect", "pytest", "nose", "nose2", "coverage", "hypothesis", "numpy", "pandas", "scipy",
    "matplotlib", "xmlrunner", "gradescope_utils", "JUnitCore",
];
const HOST_FOLDERS: [&str; 7] =
    ["/usr/", "/opt/", "/bin/", "/lib/", "/etc/", "/home/", "/autograder/"];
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

impl StartFailure<'_> {
    pub fn is_no_tests(&self) -> bool {
        self.missing == Missing::Tests
    }
}

/// The lines that say that something could not start.
pub fn start_failures(printed: &str) -> impl Iterator<Item = StartFailure<'_>> {
    printed.lines().filter(|line| line.len() < 1000).filter_map(|line| {
        FAILURES.iter().zip(&*PATTERNS).find_map(|(&(missing, _), pattern)| {
            let name = pattern.captures(line)?.get(1)?.as_str();
            Some(StartFailure { line: line.trim(), name, missing })
        })
    })
}

/// The lines of a build's output that report an error, without quoted source.
pub fn error_lines(log: &str) -> impl Iterator<Item = &str> {
    let is_quote = |line: &str| line.starts_with([' ', '\t']) || line.contains(" | ");
    log.lines().filter(move |line| ERROR.is_match(line) && !is_quote(line))
}

impl Harness {
    /// Whether no submission could have supplied what is missing. `log` is the run's whole output.
    pub fn is_not_students(
        &self,
        &StartFailure { name, missing, .. }: &StartFailure,
        log: &str,
    ) -> bool {
        let is_hosts = HOST_FOLDERS.iter().any(|it| name.starts_with(it));
        match missing {
            Missing::Option | Missing::Syntax => true,
            // A framework also runs no test where the student's code fails in its set-up.
            Missing::Tests => {
                let is_error =
                    |line: &str| line.starts_with("FAILED") || line.starts_with("ERROR: setUp");
                self.texts.keys().any(|it| is_test_file(it))
                    && !self.expected.iter().any(|it| is_test_file(it))
                    && !log.lines().any(is_error)
            }
            Missing::Command if !name.contains('/') => !self.sources_a_script(),
            Missing::Module if !name.contains('/') => self.lacks_module(name),
            // Any other file may have been generated from the student's files.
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

    /// Whether a missing name is the instructor's. Students may hand in extra files, so it must
    /// look like part of a harness, or like a typo of a known name.
    fn is_instructors(&self, name: &str) -> bool {
        let is_asked =
            |file: &String| stem(file) == name || file.split('/').any(|part| part == name);
        let files = self.texts.keys().chain(&self.expected).map(|file| stem(file));
        // Ignore digits: `part2` is not a typo of `part1`.
        let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let is_typo = |known: &str| {
            known.len() > 3 && strsim::osa_distance(&letters(known), &letters(name)) == 1
        };
        let lower = name.to_lowercase();
        !self.expected.is_empty()
            && !self.expected.iter().any(is_asked)
            && (HARNESS_WORDS.iter().any(|word| lower.contains(word))
                || files.chain(TOOLS.iter().copied()).any(is_typo))
    }
}

fn is_tool(name: &str) -> bool {
    name.split('.').any(|part| TOOLS.contains(&part))
}

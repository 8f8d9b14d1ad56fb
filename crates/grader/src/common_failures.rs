//! Detects a broken assignment that has no reference solution: many different submissions fail one
//! step with the same message, and none passes that step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::{excerpt, quoted};
use regex_lite::Regex;

use crate::engine::harness::{error_lines, has_word, regex, start_failures, stem};
use crate::engine::{BAD_REPORT, Suite};
use crate::{CaseMark, GradeVerdict, Mark, Submission, Ungradable};

/// The fewest different submissions that must fail alike. Fewer may just share a mistake.
const QUORUM: usize = 5;
/// Errors with these phrases name something that the submission should have defined.
const LACKS: [&str; 6] = [
    "undefined reference",
    "undefined:",
    "undeclared",
    "not declared",
    "implicit declaration",
    "cannot find symbol",
];
/// Matches such an error when the missing symbol belongs to a standard library instead.
static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"did you forget to .#include <|note: include .<|reference to .(?:sqrt|pow|exp|log|sin|cos|floor|ceil|round|fmod|pthread_\w+)'",
    )
});
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| regex(r"/tmp/\S+"));

/// A case's name, or None for the build.
type Step = Option<String>;

/// A step that failed, and a message that names nothing of the student's.
pub type Signature = (Step, String);

#[derive(Default)]
pub struct CommonFailures {
    /// The steps that at least one submission passed.
    passed: BTreeSet<Step>,
    /// Marks that are held until the class is done, each with its position in the class.
    held: Vec<(usize, Mark, Vec<Signature>)>,
}

impl CommonFailures {
    /// Adds a mark, and returns every mark that no longer has to wait.
    pub fn add(
        &mut self,
        position: usize,
        mark: Mark,
        signatures: Vec<Signature>,
    ) -> Vec<(usize, Mark)> {
        let earning = mark.cases.iter().filter(|case| case.score > 0.0 || case.is_accepted());
        // The tests of a report are named after their case.
        let steps = earning.flat_map(|case| {
            case.name.match_indices('/').map(|(at, _)| &case.name[..at]).chain([&*case.name])
        });
        self.passed.extend(steps.map(|name| Some(name.into())));
        self.passed.extend((!mark.cases.is_empty()).then_some(None));
        self.held.push((position, mark, signatures));
        for (.., signatures) in &mut self.held {
            signatures.retain(|(step, _)| !self.passed.contains(step));
        }
        let settled;
        (settled, self.held) =
            std::mem::take(&mut self.held).into_iter().partition(|it| it.2.is_empty());
        settled.into_iter().map(|(position, mark, _)| (position, mark)).collect()
    }

    /// Returns the held marks, once the whole class has been graded.
    pub fn finish(self) -> Vec<(usize, Mark)> {
        let mut alike: BTreeMap<&Signature, BTreeSet<&str>> = BTreeMap::new();
        for (_, mark, signatures) in &self.held {
            for signature in signatures {
                alike.entry(signature).or_default().insert(&mark.key);
            }
        }
        let settle = |(position, mark, signatures): &(usize, Mark, Vec<Signature>)| {
            let Some(shared @ (step, text)) =
                signatures.iter().find(|it| alike[it].len() >= QUORUM)
            else {
                return (*position, mark.clone());
            };
            let case = step.as_ref().map(|name| format!("the case {}", quoted(name)));
            let step = case.unwrap_or("the build".into());
            let why = Ungradable::Assignment(format!(
                "{step} fails with one message for {} different submissions, and works for none: \
                 mend it, or add a reference solution. It said: \"{}\"",
                alike[shared].len(),
                excerpt(text, 400)
            ));
            (*position, Mark::ungradable(mark.max_score, why))
        };
        self.held.iter().map(settle).collect()
    }
}

pub fn signatures(mark: &Mark, submission: &Submission, suite: &Suite) -> Vec<Signature> {
    let (recipe, expected) = (&suite.recipe, suite.recipe.expected());
    // A submitted copy of an overlay file does not count as the student's.
    let names: Vec<_> =
        submission.files.keys().chain(&expected).filter(|it| !recipe.is_taken(it)).collect();
    if mark.verdict == Some(GradeVerdict::Run(Verdict::Compile)) && mark.cases.is_empty() {
        return of_build(&mark.message, &names).map(|text| (None, text)).into_iter().collect();
    }
    // Only a score of zero counts. Otherwise the class may just have skipped an optional part.
    let failed = mark.cases.iter().filter(|_| mark.score == Some(0.0));
    let of_case = failed.filter_map(|failed| {
        let is_it =
            |name: &&String| failed.name == **name || failed.name.starts_with(&format!("{name}/"));
        let step = suite.cases.iter().map(|case| &case.weight.name).find(is_it)?;
        Some((Some(step.clone()), of_case(failed, submission, &names)?))
    });
    of_case.collect()
}

fn of_build(message: &str, names: &[&String]) -> Option<String> {
    let text = message.split_once('\n').map_or("", |(_, text)| text);
    let mut errors: Vec<_> = error_lines(text).collect();
    // `make` adds the name of the target that it was working on.
    let is_echo = |line: &&str| line.contains(": *** [");
    if !errors.iter().all(is_echo) {
        errors.retain(|line| !is_echo(line));
    }
    if errors.is_empty() {
        errors.extend(message.lines().next_back());
    }
    let lacks = errors.iter().any(|line| LACKS.iter().any(|phrase| line.contains(phrase)));
    signature(&errors, names).filter(|_| !lacks || STANDARD.is_match(text))
}

fn of_case(failed: &CaseMark, submission: &Submission, names: &[&String]) -> Option<String> {
    if failed.verdict == GradeVerdict::WrongAnswer && failed.message.starts_with(BAD_REPORT) {
        return Some(failed.message.split_inclusive(". ").next()?.trim().into());
    }
    let failures: Vec<_> = start_failures(&failed.output).collect();
    // The students are at fault if they name what is missing, such as a library they all import.
    let is_own = failures.iter().map(|failure| stem(failure.name)).any(|missing| {
        let mut texts = submission.files.values().map(|file| String::from_utf8_lossy(&file.bytes));
        names.iter().any(|name| stem(name) == missing) || texts.any(|text| has_word(&text, missing))
    });
    signature(&Vec::from_iter(failures.iter().map(|it| it.line)), names).filter(|_| !is_own)
}

/// The message without what varies between runs. None if it names one of the student's files, or a
/// file built from one.
fn signature(lines: &[&str], names: &[&String]) -> Option<String> {
    let lines: BTreeSet<_> =
        lines.iter().map(|line| TEMPORARY.replace_all(line, "/tmp/...")).collect();
    let text = Vec::from_iter(lines).join(" ");
    let is_named = |name: &&String| {
        has_word(&text, name)
            || has_word(&text, stem(name)) && text.contains(&format!("{}.", stem(name)))
    };
    (!text.is_empty() && !names.iter().any(is_named)).then_some(text)
}

//! A fault that only a whole class shows: many different submissions fail with one message, and
//! none gets past it. For assignments that have no reference solution.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::{excerpt, quoted};
use regex_lite::Regex;

use super::engine::harness::{error_lines, has_word, regex, start_failures, stem};
use super::engine::{BAD_REPORT, Suite};
use super::{CaseMark, GradeVerdict, Mark, Submission, Ungradable};

/// Fewer may have made the same mistake.
const QUORUM: usize = 5;
/// These name something that the submission was to define.
const LACKS: [&str; 6] = [
    "undefined reference",
    "undefined:",
    "undeclared",
    "not declared",
    "implicit declaration",
    "cannot find symbol",
];
/// Unless it is part of a standard library, which the compiler hints at or the linker lacks.
static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"did you forget to .#include <|note: include .<|reference to .(?:sqrt|pow|exp|log|sin|cos|floor|ceil|round|fmod|pthread_\w+)'",
    )
});
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| regex(r"/tmp/\S+"));

/// The build, or a case by its name.
type Step = Option<String>;

/// A step that failed, and a message that names nothing of the student's.
pub type Suspicion = (Step, String);

#[derive(Default)]
pub struct Consensus {
    /// The steps that some submission got past.
    cleared: BTreeSet<Step>,
    /// Marks that wait for the rest of the class, with their places in it.
    held: Vec<(usize, Mark, Vec<Suspicion>)>,
}

impl Consensus {
    /// The marks that are now settled.
    pub fn add(
        &mut self,
        position: usize,
        mark: Mark,
        suspicions: Vec<Suspicion>,
    ) -> Vec<(usize, Mark)> {
        let earning = mark
            .cases
            .iter()
            .filter(|case| case.score > 0.0 || case.verdict == GradeVerdict::Accepted);
        // The tests of a report are named after their case.
        let steps = earning.flat_map(|case| {
            case.name.match_indices('/').map(|(at, _)| &case.name[..at]).chain([&*case.name])
        });
        self.cleared.extend(steps.map(|name| Some(name.into())));
        self.cleared.extend((!mark.cases.is_empty()).then_some(None));
        self.held.push((position, mark, suspicions));
        for (.., suspicions) in &mut self.held {
            suspicions.retain(|(step, _)| !self.cleared.contains(step));
        }
        let settled;
        (settled, self.held) =
            std::mem::take(&mut self.held).into_iter().partition(|it| it.2.is_empty());
        settled.into_iter().map(|(position, mark, _)| (position, mark)).collect()
    }

    /// The rest, once the whole class has been graded.
    pub fn finish(self) -> Vec<(usize, Mark)> {
        let mut alike: BTreeMap<&Suspicion, BTreeSet<&str>> = BTreeMap::new();
        for (_, mark, suspicions) in &self.held {
            for suspicion in suspicions {
                alike.entry(suspicion).or_default().insert(&mark.key);
            }
        }
        let settle = |(position, mark, suspicions): &(usize, Mark, Vec<Suspicion>)| {
            let Some(shared @ (step, said)) =
                suspicions.iter().find(|it| alike[it].len() >= QUORUM)
            else {
                return (*position, mark.clone());
            };
            let step = step
                .as_ref()
                .map_or("the build".into(), |name| format!("the case {}", quoted(name)));
            let why = Ungradable::Assignment(format!(
                "{step} fails with one message for {} different submissions, and works for none: \
                 mend it, or add a reference solution. It said: \"{}\"",
                alike[shared].len(),
                excerpt(said, 400)
            ));
            (*position, Mark::ungradable(mark.max_score, why))
        };
        self.held.iter().map(settle).collect()
    }
}

pub fn suspicions(mark: &Mark, submission: &Submission, suite: &Suite) -> Vec<Suspicion> {
    let (recipe, expected) = (&suite.recipe, suite.recipe.expected());
    // A copy of the overlay's file that was handed back is none of the student's.
    let names: Vec<_> =
        submission.files.keys().chain(&expected).filter(|it| !recipe.is_taken(it)).collect();
    if mark.verdict == Some(GradeVerdict::Run(Verdict::Compile)) && mark.cases.is_empty() {
        return of_build(&mark.message, &names).map(|said| (None, said)).into_iter().collect();
    }
    // Where anything else works, the class may just have left out an optional part.
    let lost = mark.cases.iter().filter(|_| mark.score == Some(0.0));
    let of_case = lost.filter_map(|lost| {
        let is_it =
            |name: &&String| lost.name == **name || lost.name.starts_with(&format!("{name}/"));
        let step = suite.cases.iter().map(|case| &case.weight.name).find(is_it)?;
        Some((Some(step.clone()), of_case(lost, submission, &names)?))
    });
    of_case.collect()
}

fn of_build(message: &str, names: &[&String]) -> Option<String> {
    let said = message.split_once('\n').map_or("", |(_, said)| said);
    let mut errors: Vec<_> = error_lines(said).collect();
    // `make` adds the name of the target that it was working on.
    let is_echo = |line: &&str| line.contains(": *** [");
    if !errors.iter().all(is_echo) {
        errors.retain(|line| !is_echo(line));
    }
    if errors.is_empty() {
        errors.extend(message.lines().next_back());
    }
    let lacks = errors.iter().any(|line| LACKS.iter().any(|phrase| line.contains(phrase)));
    signature(&errors, names).filter(|_| !lacks || STANDARD.is_match(said))
}

fn of_case(lost: &CaseMark, submission: &Submission, names: &[&String]) -> Option<String> {
    if lost.verdict == GradeVerdict::WrongAnswer && lost.message.starts_with(BAD_REPORT) {
        return Some(lost.message.split_inclusive(". ").next()?.trim().into());
    }
    let failures: Vec<_> = start_failures(&lost.output).collect();
    // As where each student imports a library that the course does not provide.
    let is_own = failures.iter().map(|failure| stem(failure.name)).any(|missing| {
        let mut texts = submission.files.values().map(|file| String::from_utf8_lossy(&file.bytes));
        names.iter().any(|name| stem(name) == missing) || texts.any(|text| has_word(&text, missing))
    });
    signature(&Vec::from_iter(failures.iter().map(|it| it.line)), names).filter(|_| !is_own)
}

/// What is the same in each run. None if it names one of the student's files, or a product of one.
fn signature(lines: &[&str], names: &[&String]) -> Option<String> {
    let lines: BTreeSet<_> =
        lines.iter().map(|line| TEMPORARY.replace_all(line, "/tmp/...")).collect();
    let said = Vec::from_iter(lines).join(" ");
    let is_named = |name: &&String| {
        has_word(&said, name)
            || has_word(&said, stem(name)) && said.contains(&format!("{}.", stem(name)))
    };
    (!said.is_empty() && !names.iter().any(is_named)).then_some(said)
}

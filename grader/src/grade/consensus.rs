//! A fault that only a whole class shows: many different submissions fail with one message, and
//! none gets past it. For assignments that have no reference solution.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::{excerpt, quoted};
use regex_lite::Regex;

use super::engine::harness::{error_lines, has_word, regex, start_failures, stem};
use super::{GradeVerdict, Mark, Submission, Ungradable};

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

/// `expected` are the files that students are asked for.
pub fn suspicions(mark: &Mark, submission: &Submission, expected: &[String]) -> Vec<Suspicion> {
    let names = || submission.files.keys().chain(expected);
    let is_students = |line: &str| {
        names().any(|name| {
            has_word(line, name)
                || line.contains(&format!("{}.", stem(name))) && has_word(line, stem(name))
        }) || LACKS.iter().any(|phrase| line.contains(phrase))
    };
    let suspicion = |step: Step, lines: Vec<&str>| {
        let lines = lines.into_iter().map(|line| TEMPORARY.replace_all(line, "/tmp/..."));
        let lines: BTreeSet<_> = lines.collect();
        let is_foreign = !lines.is_empty() && !lines.iter().any(|line| is_students(line));
        is_foreign.then(|| (step, Vec::from_iter(lines).join(" ")))
    };
    if mark.verdict == Some(GradeVerdict::Run(Verdict::Compile)) && mark.cases.is_empty() {
        let said = mark.message.split_once('\n').map_or("", |(_, said)| said);
        let mut errors: Vec<_> = error_lines(said).collect();
        if errors.is_empty() {
            errors.extend(mark.message.lines().next_back());
        }
        return suspicion(None, errors).into_iter().collect();
    }
    let lost = mark.cases.iter().filter(|case| matches!(case.verdict, GradeVerdict::Run(_)));
    let of_case = lost.filter_map(|case| {
        let failures: Vec<_> = start_failures(&case.output).collect();
        let texts = || submission.files.values().map(|file| String::from_utf8_lossy(&file.bytes));
        // As where each student imports a library that the course does not provide.
        let is_own = failures.iter().any(|it| {
            names().any(|name| stem(name) == stem(it.name))
                || texts().any(|text| has_word(&text, stem(it.name)))
        });
        suspicion(Some(case.name.clone()), failures.iter().map(|it| it.line).collect())
            .filter(|_| !is_own)
    });
    of_case.collect()
}

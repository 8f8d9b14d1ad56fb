//! Detects a broken assignment that has no reference solution: many different submissions fail one
//! step with the same message, and none passes that step.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use jaild_protocol::text::{excerpt, quoted};
use jaild_protocol::{Refusal, Verdict};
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
        r"(?:did you forget to|fixable by adding) .#include <|note: include .<|reference to .(?:sqrt|pow|exp|log|sin|cos|floor|ceil|round|fmod|pthread_\w+)'",
    )
});
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| regex(r"/tmp/\S+"));

/// A case's name, or None for the build.
type Step = Option<String>;

/// A step that failed, and a message that names nothing of the student's.
pub type Signature = (Step, String);

/// Holds a few numbers for each waiting mark. The marks themselves wait on disk.
#[derive(Default)]
pub struct CommonFailures {
    hasher: RandomState,
    /// The hashes of the steps that at least one submission passed.
    passed: HashSet<u64>,
    held: Vec<Held>,
    /// An unlinked file, and its size.
    file: Option<(Arc<File>, u64)>,
}

/// A mark that waits until each step that it failed is passed, or the class is done.
struct Held {
    /// In the class.
    position: usize,
    max_score: f64,
    key: u64,
    /// The hashes of each step that nobody has passed, and of its signature.
    failures: Vec<(u64, u64)>,
    stored: Stored,
}

enum Stored {
    /// The file, offset and length of the mark and its signatures, as JSON.
    Disk(Arc<File>, u64, usize),
    /// For a mark that need not wait, or if the disk is full.
    Memory(Box<(Mark, Vec<Signature>)>),
}

impl Held {
    fn read(self) -> (Mark, Vec<Signature>) {
        let (file, offset, mut json) = match self.stored {
            Stored::Memory(both) => return *both,
            Stored::Disk(file, offset, length) => (file, offset, vec![0; length]),
        };
        let read =
            file.read_exact_at(&mut json, offset).and_then(|()| Ok(serde_json::from_slice(&json)?));
        read.unwrap_or_else(|error| {
            let why = Refusal::host(format!("can't read a mark back from TMPDIR: {error}"));
            (Mark::ungradable(self.max_score, why.into()), Vec::new())
        })
    }
}

impl CommonFailures {
    /// Adds a mark, and returns every mark that no longer has to wait.
    pub fn add(
        &mut self,
        position: usize,
        mark: Mark,
        signatures: Vec<Signature>,
    ) -> impl Iterator<Item = (usize, Mark)> + use<> {
        let hash = |step: Option<&str>| self.hasher.hash_one(step);
        let earning = mark.cases.iter().filter(|case| case.score > 0.0 || case.is_accepted());
        // The tests of a report are named after their case.
        let steps = earning.flat_map(|case| {
            case.name.match_indices('/').map(|(at, _)| &case.name[..at]).chain([&*case.name])
        });
        let known = self.passed.len();
        self.passed.extend(steps.map(Some).chain(mark.cases.first().map(|_| None)).map(hash));
        let failures =
            signatures.iter().map(|it| (hash(it.0.as_deref()), self.hasher.hash_one(it)));
        let failures = Vec::from_iter(failures.filter(|(step, _)| !self.passed.contains(step)));
        let mut settled = Vec::new();
        if self.passed.len() > known {
            for held in &mut self.held {
                held.failures.retain(|(step, _)| !self.passed.contains(step));
            }
            (settled, self.held) = self.held.drain(..).partition(|it| it.failures.is_empty());
        }
        let (max_score, key) = (mark.max_score, self.hasher.hash_one(&mark.key));
        let both = Box::new((mark, signatures));
        let stored = if failures.is_empty() { None } else { self.store(&both).ok() };
        let list = if failures.is_empty() { &mut settled } else { &mut self.held };
        let stored = stored.unwrap_or(Stored::Memory(both));
        list.push(Held { position, max_score, key, failures, stored });
        settled.into_iter().map(|held| (held.position, held.read().0))
    }

    fn store(&mut self, both: &(Mark, Vec<Signature>)) -> io::Result<Stored> {
        let (file, size) = match &mut self.file {
            Some(file) => file,
            none => none.insert((tempfile::tempfile()?.into(), 0)),
        };
        let (json, offset) = (serde_json::to_vec(both)?, *size);
        file.write_all_at(&json, offset)?;
        *size += json.len() as u64;
        Ok(Stored::Disk(file.clone(), offset, json.len()))
    }

    /// Returns the held marks, once the whole class has been graded.
    pub fn finish(self) -> impl Iterator<Item = (usize, Mark)> {
        let all = self.held.iter().flat_map(|held| held.failures.iter().map(|it| (it.1, held.key)));
        let mut alike = Vec::from_iter(all);
        alike.sort_unstable();
        alike.dedup();
        let alike = alike.chunk_by(|one, next| one.0 == next.0).filter(|it| it.len() >= QUORUM);
        let counts = HashMap::<_, _>::from_iter(alike.map(|it| (it[0].0, it.len())));
        self.held.into_iter().map(move |held| {
            let (position, (mark, signatures)) = (held.position, held.read());
            let counted = |it| Some((it, counts.get(&self.hasher.hash_one(it))?));
            let Some(((step, text), count)) = signatures.iter().find_map(counted) else {
                return (position, mark);
            };
            let case = step.as_ref().map(|name| format!("the case {}", quoted(name)));
            let step = case.unwrap_or("the build".into());
            let why = Ungradable::Assignment(format!(
                "{step} fails with one message for {count} different submissions, and works for \
                 none: mend it, or add a reference solution. It said: \"{}\"",
                excerpt(text, 400)
            ));
            (position, Mark::ungradable(mark.max_score, why))
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiting_mark_is_on_disk_and_comes_back_whole() {
        let mark = |verdict| Mark::of_cases(1.0, vec![CaseMark::new("1", 1.0, verdict, "a\u{1b}")]);
        let (failed, passed) = (mark(GradeVerdict::WrongAnswer), mark(GradeVerdict::Accepted));
        let mut common = CommonFailures::default();
        assert_eq!(
            common.add(0, failed.clone(), vec![(Some("1".into()), "no tool".into())]).count(),
            0
        );
        assert!(matches!(common.held[0].stored, Stored::Disk(..)));
        let settled = Vec::from_iter(common.add(1, passed.clone(), Vec::new()));
        assert_eq!(settled, [(0, failed), (1, passed)]);
    }
}

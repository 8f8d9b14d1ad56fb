//! Reads a runner's events. They were written in a student's jail, so they are untrusted.
//!
//! `profiles/frameworks/README.md` describes each event.

use std::collections::{BTreeMap, BTreeSet};

use jaild_protocol::Verdict;

use super::printed::Printed;

pub const MAX_TESTS: usize = 2000;
const MAX_NAME: usize = 2000;
const MAX_TEXT: usize = 2000;
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct TestResult {
    pub file: String,
    pub name: String,
    pub ending: Ending,
    pub details: String,
    pub printed: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Passed,
    Failed(String),
    /// The test skipped itself as it ran, which a submission may have caused.
    Skipped,
    /// The instructor turned the test off.
    Disabled,
    /// The test could not finish.
    Stopped(Verdict, String),
}

/// A file, and the name of a test or a group in it. The empty name is the whole file.
type Key = (String, String);

struct Entry {
    /// Its place in the list. Generated tests share the place of what generated them.
    order: (usize, usize),
    /// Whether it stands for tests that are not known yet.
    is_guess: bool,
    result: Option<TestResult>,
}

/// What all runs of the tests have shown.
#[derive(Default)]
pub struct Ledger {
    entries: BTreeMap<Key, Entry>,
    /// The groups that need not run again.
    closed: BTreeSet<Key>,
    /// The files whose tests are all known.
    listed: BTreeSet<String>,
    finished: usize,
    declared: usize,
    /// What the runner says is wrong with the tests themselves.
    pub mistake: Option<String>,
    pub has_started: bool,
    pub is_too_long: bool,
}

/// How far one run got.
#[derive(Default)]
pub struct Position {
    /// The groups that were open, and then any test that was running.
    open: Vec<(Key, bool)>,
    /// The part of the output that came last.
    pub part: usize,
    /// The time between the start of the first test or group, and that of the last.
    pub elapsed_ms: u64,
    pub has_progressed: bool,
    pub has_ended: bool,
}

impl Ledger {
    /// Starts with these tests and their files done.
    pub fn after(earlier: &[TestResult]) -> Self {
        let mut ledger = Self::default();
        for test in earlier {
            ledger.finish(test.clone());
            ledger.close(&(test.file.clone(), String::new()));
        }
        ledger
    }

    pub fn read(&mut self, printed: &Printed) -> Position {
        let (mut at, mut first_ms, before) = (Position::default(), None, self.finished);
        let text = String::from_utf8_lossy(&printed.events);
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let mut fields = line.split('\t');
            let mut next = |limit| unescaped(fields.next().unwrap_or_default(), limit);
            let (kind, key) = (next(10), (next(MAX_NAME), next(MAX_NAME)));
            let (message, details) = (next(MAX_TEXT), next(MAX_TEXT));
            let result = |ending| TestResult {
                details: details.clone(),
                printed: printed.part(at.part),
                ..unexplained(&key, ending)
            };
            match &*kind {
                "test" | "guess" => self.declare(&key, kind == "guess"),
                "off" => self.finish(unexplained(&key, Ending::Disabled)),
                "pass" => self.finish(unexplained(&key, Ending::Passed)),
                "skip" => self.finish(unexplained(&key, Ending::Skipped)),
                "fail" => self.finish(result(Ending::Failed(message))),
                "broken" => self.fail_group(result(Ending::Failed(message))),
                "invalid" => self.fail_group(result(Ending::Stopped(Verdict::Compile, message))),
                "start" | "open" => {
                    let now: u64 = message.parse().unwrap_or_default();
                    at.elapsed_ms = now.saturating_sub(*first_ms.get_or_insert(now));
                    at.part += 1;
                    at.open.truncate(MAX_DEPTH);
                    at.open.push((key.clone(), kind == "start"));
                    self.has_started |= kind == "start";
                }
                "listed" if self.listed.len() < MAX_TESTS => {
                    self.listed.insert(key.0.clone());
                }
                "close" => self.close(&key),
                "mistake" => drop(self.mistake.get_or_insert(message)),
                "end" => at.has_ended = true,
                _ => {}
            }
            if matches!(&*kind, "pass" | "skip" | "fail" | "close") {
                at.open.retain(|(open, _)| *open != key);
            }
        }
        self.has_started |= at.has_ended;
        Position { has_progressed: self.finished > before, ..at }
    }

    /// Fails the test that was running, or else the innermost open group. False if there is neither.
    pub fn blame(&mut self, at: &Position, ending: &Ending, printed: String) -> bool {
        let Some((key, is_test)) = at.open.iter().rfind(|(key, _)| !self.is_done(key)) else {
            return false;
        };
        let result = TestResult { printed, ..unexplained(key, ending.clone()) };
        if *is_test {
            self.finish(result)
        } else {
            self.fail_group(result)
        }
        true
    }

    /// The tests and groups that the runner is to leave out, one on each line.
    pub fn done(&self) -> String {
        let tests = self.entries.iter().filter(|(_, entry)| entry.result.is_some());
        let keys = tests.map(|(key, _)| key).chain(&self.closed);
        keys.map(|(file, name)| format!("{}\t{}\n", escaped(file), escaped(name))).collect()
    }

    /// Every test. Those without a result get this ending and output.
    pub fn results(&self, ending: &Ending, printed: &str) -> Vec<TestResult> {
        let mut all = Vec::from_iter(self.entries.iter());
        all.retain(|(key, entry)| entry.result.is_some() || self.is_awaited(key, entry));
        all.sort_by_key(|(_, entry)| entry.order);
        let unfinished =
            |key| TestResult { printed: printed.into(), ..unexplained(key, ending.clone()) };
        all.iter().map(|(key, it)| it.result.clone().unwrap_or_else(|| unfinished(key))).collect()
    }

    fn is_done(&self, key: &Key) -> bool {
        self.closed.contains(key) || self.entries.get(key).is_some_and(|it| it.result.is_some())
    }

    /// Whether the entry still needs a result. A guess needs none once the real tests are known.
    fn is_awaited(&self, key: &Key, entry: &Entry) -> bool {
        let is_replaced = || {
            self.listed.contains(&key.0)
                || self.closed.contains(key)
                || self.within(key).any(|(_, other)| !other.is_guess)
        };
        entry.result.is_none() && !(entry.is_guess && is_replaced())
    }

    fn within<'a>(&'a self, group: &'a Key) -> impl Iterator<Item = (&'a Key, &'a Entry)> {
        let alike = self.entries.range(group.clone()..);
        let alike = alike.take_while(|(key, _)| key.0 == group.0 && key.1.starts_with(&group.1));
        alike.filter(|(key, _)| {
            let rest = &key.1[group.1.len()..];
            group.1.is_empty()
                || rest.is_empty()
                || [".", "[", " > "].iter().any(|it| rest.starts_with(it))
        })
    }

    fn declare(&mut self, key: &Key, is_guess: bool) {
        let known = self.entries.get(key);
        if known.is_some_and(|entry| is_guess || !entry.is_guess || entry.result.is_some()) {
            return;
        }
        if self.entries.len() >= 2 * MAX_TESTS {
            self.is_too_long = true;
            return;
        }
        self.declared += 1;
        let maker =
            key.1.split_once('[').and_then(|it| self.entries.get(&(key.0.clone(), it.0.into())));
        let order = (maker.map_or(self.declared, |maker| maker.order.0), self.declared);
        self.entries.insert(key.clone(), Entry { order, is_guess, result: None });
    }

    /// A test's first result stands.
    fn finish(&mut self, result: TestResult) {
        let key = (result.file.clone(), result.name.clone());
        if !self.entries.contains_key(&key) {
            self.declare(&key, false);
        }
        if let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.result.is_none()) {
            self.finished += usize::from(result.ending != Ending::Disabled);
            entry.result = Some(result);
        }
    }

    /// Fails a group's unfinished tests. Without any, the group counts as one failed test, since it
    /// may have had more tests to generate.
    fn fail_group(&mut self, result: TestResult) {
        let group = (result.file.clone(), result.name.clone());
        if self.closed.contains(&group) {
            return;
        }
        let awaited = self.within(&group).filter(|(key, entry)| self.is_awaited(key, entry));
        let mut names: Vec<_> = awaited.map(|(key, _)| key.1.clone()).collect();
        if names.is_empty() {
            names.push(if group.1.is_empty() { &group.0 } else { &group.1 }.clone());
        }
        for name in names {
            self.finish(TestResult { name, ..result.clone() });
        }
        self.close(&group);
    }

    fn close(&mut self, group: &Key) {
        match self.closed.len() < 2 * MAX_TESTS {
            true => self.closed.extend([group.clone()]),
            false => self.is_too_long = true,
        }
    }
}

fn unexplained((file, name): &Key, ending: Ending) -> TestResult {
    let (file, name, details, printed) = (file.clone(), name.clone(), String::new(), String::new());
    TestResult { file, name, ending, details, printed }
}

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\n', "\\n").replace('\t', "\\t")
}

/// At most `limit` characters.
fn unescaped(field: &str, limit: usize) -> String {
    let mut rest = field.chars();
    let next = || match rest.next()? {
        '\\' => match rest.next()? {
            'n' => Some('\n'),
            't' => Some('\t'),
            other => Some(other),
        },
        plain => Some(plain),
    };
    std::iter::from_fn(next).take(limit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LOST: Ending = Ending::Stopped(Verdict::Exit, String::new());

    /// Reads events whose fields are apart by spaces, and whose lines end in `;`.
    fn read(ledger: &mut Ledger, events: &str) -> Position {
        let mut printed = Printed::default();
        printed.events = events.replace(' ', "\t").replace(';', "\n").into();
        ledger.read(&printed)
    }

    fn passes(ledger: &Ledger) -> Vec<(String, bool)> {
        let results = ledger.results(&LOST, "").into_iter();
        results.map(|test| (test.name, test.ending == Ending::Passed)).collect()
    }

    #[test]
    fn a_crash_in_a_group_loses_only_its_members() {
        let mut ledger = Ledger::default();
        let at = read(&mut ledger, "test f A.x;guess f A.y;test f AB.z;open f A;");
        assert!(ledger.blame(&at, &LOST, String::new()));
        read(&mut ledger, "test f A.x;guess f A.y;pass f A.x;pass f AB.z;end;");
        assert_eq!(
            passes(&ledger),
            [("A.x".into(), false), ("A.y".into(), false), ("AB.z".into(), true)]
        );
    }

    #[test]
    fn generated_tests_take_the_place_of_their_guess() {
        let mut ledger = Ledger::default();
        read(&mut ledger, "guess f y;test f z;pass f y[1];pass f y[2];close f y;pass f z");
        assert_eq!(
            passes(&ledger),
            [("y[1]".into(), true), ("y[2]".into(), true), ("z".into(), false)]
        );
    }

    proptest! {
        #[test]
        fn any_text_survives_a_field(text in r"[a\\nt\n\té]*") {
            prop_assert_eq!(unescaped(&escaped(&text), MAX_TEXT), text);
        }

        #[test]
        fn only_a_pass_event_passes_and_each_blame_settles_something(
            events in r"((test|guess|off|skip|fail|broken|start|open|close|listed) [fg] (a|a\.b|a\[1]|é|) 7;){0,12}",
        ) {
            let mut ledger = Ledger::default();
            let at = read(&mut ledger, &events);
            let blames = (0..20).take_while(|_| ledger.blame(&at, &LOST, String::new())).count();
            prop_assert!(blames <= 12);
            prop_assert!(passes(&ledger).iter().all(|(_, has_passed)| !has_passed));
        }
    }
}

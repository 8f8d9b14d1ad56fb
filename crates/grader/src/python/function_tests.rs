//! Tests in pytest that call the student's functions across a pair of jails.

use std::collections::BTreeMap;
use std::path::Path;

use jaild_protocol::client::{Concurrency, Host};
use jaild_protocol::text::{excerpt, printable};
use jaild_protocol::{Job, Refusal, Verdict};
use jaild_toolchain::SourceFile;
use jaild_toolchain::source::{extension, split_extension};

use super::pair::{Collected, PairRun, PairRunner, Record};
use super::slack::{Slack, Timing};
use super::{Helpers, feedback, is_test};
use crate::files::{BoundedReader, files_below};
use crate::marks::Weight;
use crate::outcome::blame;
use crate::{CaseMark, GradeVerdict, Jails, Result, Ungradable};

const NOTHING: &str = "jaild_nothing.py";

#[derive(Debug)]
pub struct FunctionTests {
    runner: PairRunner,
    pub weights: Vec<Weight>,
    /// What pytest calls each test.
    ids: Vec<String>,
    /// The ids of the tests that skip themselves before they use the submission.
    skipped: Vec<String>,
}

pub struct TestResult {
    pub mark: CaseMark,
    /// A mistake in the test that no submission is to blame for.
    pub fault: Option<String>,
}

impl FunctionTests {
    /// Collects the tests, and dry-runs them without a submission. None if there is no `test_*.py`.
    /// `job` has the limits of each test, and the profile of both jails.
    pub fn load(
        tests: &Path,
        setup: &str,
        helpers: &Helpers,
        jails: &Jails,
        job: &Job,
    ) -> Result<Option<Self>> {
        let files = read_tests(tests).map_err(|error| Ungradable::Assignment(error.to_string()))?;
        if files.is_empty() {
            return Ok(None);
        }
        let runner = PairRunner::new(files, setup, helpers, jails, job)?;
        let mut nothing = vec![SourceFile::new(NOTHING, [])];
        helpers.place(&mut nothing).map_err(Ungradable::Assignment)?;
        let (listed, skipped) = jails.on_one_host(Concurrency::Pair, |host| {
            let mut slack = Slack::new(runner.limits.wall_ms);
            loop {
                let ran = runner.run(&nothing, None, slack, jails, host)?;
                let (starved_ms, has_timed_out) = (ran.tester.starved_ms, ran.has_timed_out());
                if !has_timed_out || starved_ms < slack.ms {
                    return listing(ran, helpers);
                }
                slack = slack.grown(starved_ms)?;
            }
        })?;
        let (weights, ids) = (weights(&listed), listed.into_iter().map(|test| test.id).collect());
        Ok(Some(Self { runner, weights, ids, skipped }))
    }

    /// Replaces the weights from the tests' own markers by the assignment's.
    pub fn set_weights(&mut self, weights: Vec<Weight>) {
        self.weights = weights.into_iter().enumerate().map(mask_parameters).collect();
    }

    /// Warns the instructor, who may have forgotten a `skip`, or not know that a `skipif` holds
    /// here.
    pub fn skip_note(&self) -> Option<String> {
        let (count, names) = (self.skipped.len(), excerpt(&self.skipped.join(", "), 1000));
        (count > 0).then(|| format!("Tests that pytest skips count for nobody, and are left out of the full marks. It skips {count}: {names}"))
    }

    /// Runs the tests with these indices. `sources` has the entry point first, and includes the
    /// helpers.
    pub fn judge(
        &self,
        sources: &[SourceFile],
        places: &[usize],
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Vec<TestResult>> {
        // Hidden tests go last, so that nothing kept from one can surface in feedback.
        let mut order = places.to_vec();
        order.sort_by_key(|place| self.weights[*place].hidden);
        let mut slack = Slack::new(self.runner.limits.wall_ms);
        let (mut batches, mut done) = (vec![order], BTreeMap::new());
        while let Some(batch) = batches.pop() {
            let tests: Vec<_> = batch.iter().map(|place| &self.weights[*place]).collect();
            let ids: Vec<_> = batch.iter().map(|place| self.ids[*place].as_str()).collect();
            if ids.is_empty() {
                continue;
            }
            let ran = match self.runner.run(sources, Some(&ids), slack, jails, host) {
                Ok(ran) => ran,
                Err(refusal) => {
                    let nothing = [SourceFile::new(NOTHING, [])];
                    let why = blame(refusal, || {
                        self.runner.run(&nothing, Some(&[]), slack, jails, host).map(drop)
                    })?;
                    for (place, test) in batch.into_iter().zip(tests) {
                        let mark = test.mark(GradeVerdict::Invalid, &why);
                        done.insert(place, TestResult { mark, fault: None });
                    }
                    continue;
                }
            };
            let starved_ms = ran.tester.starved_ms;
            let results = self.results(&tests, ran, slack)?;
            batches.push(batch[results.len()..].to_vec());
            if results.last().is_some_and(Option::is_none) {
                slack = slack.grown(starved_ms)?;
            }
            for (place, result) in batch.into_iter().zip(results) {
                match result {
                    Some(result) => drop(done.insert(place, result)),
                    None => batches.push(vec![place]),
                }
            }
        }
        Ok(places.iter().filter_map(|place| done.remove(place)).collect())
    }

    /// The results of the tests that ran, at least one. None for a test that a busy host may have
    /// made late.
    fn results(
        &self,
        tests: &[&Weight],
        ran: PairRun,
        slack: Slack,
    ) -> Result<Vec<Option<TestResult>>> {
        let is_slow = ran.is_tester_slow();
        let PairRun { records, tester, student } = ran;
        let (mut results, mut is_used, mut cpu_ms) = (Vec::new(), false, 0.0);
        let is_out_of_time = matches!(student.verdict, Verdict::WallTime | Verdict::CpuTime);
        let cancelled = || Refusal::host("a jail of the function tests was cancelled").into();
        let timing = |waited_ms, has_timed_out| {
            slack.timing(waited_ms, has_timed_out, tester.starved_ms, tests.len() == 1)
        };
        for record in records {
            match (record, tests.get(results.len())) {
                (Record::Used {}, _) => is_used = true,
                (Record::Broken { reason }, _) if !is_used => {
                    return Err(Ungradable::Assignment(reason));
                }
                (Record::Finished(mut end), Some(test)) => {
                    if end.kind == "ended" && student.verdict == Verdict::Cancelled {
                        return Err(cancelled());
                    }
                    // The jail's clocks count all its tests, so this one gets a jail of its own.
                    if end.kind == "ended" && is_out_of_time && !results.is_empty() {
                        break;
                    }
                    let earlier_ms = cpu_ms;
                    cpu_ms += end.cpu_ms;
                    let timing = match &*end.kind {
                        "accepted" | "wall_time" => timing(end.wall_ms, end.kind == "wall_time"),
                        _ => Timing::InTime,
                    };
                    if timing == Timing::Late {
                        end.kind = "wall_time".into();
                    }
                    let fault = Some(end.mistake.clone()).filter(|it| !it.is_empty());
                    let mark = feedback::mark(test, end, &student, earlier_ms, &self.runner);
                    results.push((timing != Timing::Unclear).then_some(TestResult { mark, fault }));
                }
                _ => {}
            }
        }
        match (results.is_empty(), is_used) {
            (false, _) => Ok(results),
            _ if tester.verdict == Verdict::Cancelled => Err(cancelled()),
            _ if is_slow && timing(0.0, true) == Timing::Unclear => Ok(vec![None]),
            (true, true) => Ok(vec![Some(TestResult {
                mark: feedback::tester_died(tests[0], &tester, is_slow),
                fault: None,
            })]),
            (true, false) => Err(Ungradable::Assignment(format!(
                "pytest ended before {} used the submission. {}",
                tests[0].name, tester.message
            ))),
        }
    }
}

/// The tests that count, and the ids of the skipped ones.
fn listing(ran: PairRun, helpers: &Helpers) -> Result<(Vec<Collected>, Vec<String>)> {
    let mut during = "collection".to_owned();
    for record in ran.records {
        let reason = match record {
            Record::Started { id } => {
                during = printable(&id);
                continue;
            }
            Record::Listed { tests, skipped } if tests.is_empty() && !skipped.is_empty() => {
                "pytest skips every test of tests/test_*.py: let at least one run".into()
            }
            Record::Listed { tests, .. } if tests.is_empty() => {
                "tests/test_*.py has no test: name each function test_NAME".into()
            }
            Record::Listed { tests, skipped } => return Ok((tests, skipped)),
            Record::Broken { reason } => reason,
            Record::Unprepared { kind, .. } if kind == "wall_time" => {
                "the setup code does not finish within the limit `wall`".into()
            }
            Record::Unprepared { traceback, .. } if traceback.is_empty() => format!(
                "the student's jail fails with only the setup code in it. {}",
                ran.student.message
            ),
            // An error while a helper loads counts against each submission.
            Record::Unprepared { traceback, .. } if helpers.blame(&traceback).is_none() => {
                format!("the setup code fails: {}", traceback.trim_end())
            }
            _ => continue,
        };
        return Err(Ungradable::Assignment(reason));
    }
    let log = ran.tester.stderr.text.unwrap_or_default();
    let log = log.lines().next_back().filter(|line| !line.starts_with('{')).unwrap_or_default();
    let (message, log) = (ran.tester.message, excerpt(log, 400));
    let cause = format!("pytest ended during {during}. {message} {log}");
    Err(Ungradable::Assignment(cause.trim_end().into()))
}

/// The files below `tests`, by their names in the jail. Empty unless one is a `test_*.py`.
fn read_tests(tests: &Path) -> Result<Vec<SourceFile>> {
    let is_skipped =
        |name: &str| name.starts_with('.') || ["__pycache__", "__MACOSX"].contains(&name);
    let paths = files_below(tests, is_skipped)?;
    let has_tests = paths.iter().any(|(suffix, _)| is_test(suffix));
    let (mut reader, mut files) = (BoundedReader::new("tests/", SourceFile::MAX_TOTAL), Vec::new());
    for (suffix, path) in paths.into_iter().filter(|_| has_tests) {
        let name = match &*extension(&suffix) {
            "py" => format!("tests{}.py", split_extension(&suffix).0),
            _ => format!("tests{suffix}"),
        };
        files.push(SourceFile::new(name, reader.read(&path)?.bytes));
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

/// A test's name includes its file only if there are several files.
fn weights(tests: &[Collected]) -> Vec<Weight> {
    let file = |test: &Collected| test.id.split("::").next().unwrap_or_default().to_owned();
    let is_one_file = tests.iter().all(|test| file(test) == file(&tests[0]));
    let weight = |&Collected { ref id, points, hidden }| {
        let name = match id.split_once("::") {
            Some((_, name)) if is_one_file => name,
            _ => id.trim_start_matches("tests/"),
        };
        Weight { name: excerpt(name, 300), points, hidden, group: None }
    };
    tests.iter().map(weight).enumerate().map(mask_parameters).collect()
}

/// A hidden test's parameters would reveal it, so its number replaces them in its name.
fn mask_parameters((index, mut test): (usize, Weight)) -> Weight {
    if let Some((function, _)) = test.name.split_once('[').filter(|_| test.hidden) {
        test.name = format!("{function}[hidden {}]", index + 1);
    }
    test
}

//! Tests in pytest that call the student's functions across a pair of jails.

use std::collections::BTreeMap;
use std::path::Path;

use jaild_protocol::text::{excerpt, printable};
use jaild_protocol::{Job, Refusal, Verdict};
use jaild_toolchain::SourceFile;

use super::pair::{Bench, Collected, Ran, Record};
use super::slack::{Slack, Timing};
use super::{Helpers, feedback, suite};
use crate::engine::{blame, on_one_host};
use crate::{CaseMark, Concurrency, GradeVerdict, Host, Jails, Ungradable};

const NOTHING: &str = "jaild_nothing.py";

#[derive(Debug)]
pub struct FunctionTests {
    bench: Bench,
    listed: Vec<ListedTest>,
    /// The ids of those that skip themselves before they use the submission.
    skipped: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ListedTest {
    pub name: String,
    pub points: f64,
    pub hidden: bool,
    /// What pytest calls it.
    id: String,
}

pub struct Judged {
    pub mark: CaseMark,
    /// A mistake in the test that no submission is to blame for.
    pub fault: Option<String>,
}

impl ListedTest {
    /// Its parameters would give it away, so its place in the list stands for them.
    fn hide(&mut self, index: usize) {
        self.hidden = true;
        if let Some((function, _)) = self.name.split_once('[') {
            self.name = format!("{function}[hidden {}]", index + 1);
        }
    }

    pub(super) fn mark(&self, verdict: GradeVerdict, message: String) -> CaseMark {
        let mut mark = CaseMark::new(&self.name, self.points, verdict, message);
        mark.hidden = self.hidden;
        mark
    }
}

impl FunctionTests {
    /// Collects and rehearses the tests without any submission. None where there is no
    /// `test_*.py`. `job` has the limits of each test, and the profile of both jails.
    pub fn load(
        tests: &Path,
        setup: Option<&str>,
        helpers: &Helpers,
        jails: &Jails,
        job: &Job,
    ) -> Result<Option<Self>, Ungradable> {
        let paths = suite::list(tests).map_err(Ungradable::Assignment)?;
        if !paths.iter().any(|(name, _)| suite::is_test(name)) {
            let unused = "`setup` is for function tests: add tests/test_NAME.py, or leave it out";
            return setup.map_or(Ok(None), |_| Err(Ungradable::Assignment(unused.into())));
        }
        let mut room = SourceFile::MAX_TOTAL;
        let read = |(name, path): (String, std::path::PathBuf)| {
            Ok(SourceFile::new(
                name,
                suite::read(&path, &mut room).map_err(Ungradable::Assignment)?,
            ))
        };
        let files = paths.into_iter().map(read).collect::<Result<_, Ungradable>>()?;
        let bench = Bench::new(files, setup.unwrap_or_default(), helpers, jails, job)?;
        let mut nothing = vec![SourceFile::new(NOTHING, [])];
        helpers.place(&mut nothing).map_err(Ungradable::Assignment)?;
        let (listed, skipped) = on_one_host(jails, Concurrency::Pair, |host| {
            let mut slack = Slack::new(bench.limits.wall_ms);
            loop {
                let ran = bench.run(&nothing, None, slack, jails, host)?;
                let (starved_ms, has_timed_out) = (ran.tester.starved_ms, ran.has_timed_out());
                if !has_timed_out || starved_ms < slack.ms {
                    return listing(ran, helpers);
                }
                slack = slack.grown(starved_ms)?;
            }
        })?;
        Ok(Some(Self { bench, listed, skipped }))
    }

    pub fn listed(&self) -> &[ListedTest] {
        &self.listed
    }

    /// For the instructor, who may have forgotten a `skip`, or not know that a `skipif` holds here.
    pub fn skip_note(&self) -> Option<String> {
        let (count, names) = (self.skipped.len(), excerpt(&self.skipped.join(", "), 1000));
        (count > 0).then(|| format!("Tests that pytest skips count for nobody, and are left out of the full marks. It skips {count}: {names}"))
    }

    /// Hides the test at this place in the list, as its own mark would. Gives its new name.
    pub fn hide(&mut self, index: usize) -> &str {
        self.listed[index].hide(index);
        &self.listed[index].name
    }

    /// The results of the tests at these places in the list. `sources` has the entry point first,
    /// and the helpers in place.
    pub fn judge(
        &self,
        sources: &[SourceFile],
        places: &[usize],
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Vec<Judged>, Ungradable> {
        // Hidden tests go last, so that nothing kept from one can surface in feedback.
        let mut order = places.to_vec();
        order.sort_by_key(|place| self.listed[*place].hidden);
        let mut slack = Slack::new(self.bench.limits.wall_ms);
        let (mut batches, mut judged) = (vec![order], BTreeMap::new());
        while let Some(batch) = batches.pop() {
            let tests: Vec<_> = batch.iter().map(|place| &self.listed[*place]).collect();
            let ids: Vec<_> = tests.iter().map(|test| test.id.as_str()).collect();
            if ids.is_empty() {
                continue;
            }
            let ran = match self.bench.run(sources, Some(&ids), slack, jails, host) {
                Ok(ran) => ran,
                Err(refusal) => {
                    let nothing = [SourceFile::new(NOTHING, [])];
                    let why = blame(refusal, || {
                        self.bench.run(&nothing, Some(&[]), slack, jails, host).map(drop)
                    })?;
                    let invalid =
                        tests.iter().map(|test| test.mark(GradeVerdict::Invalid, why.clone()));
                    judged.extend(
                        batch
                            .iter()
                            .zip(invalid)
                            .map(|(place, mark)| (*place, Judged { mark, fault: None })),
                    );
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
                    Some(result) => drop(judged.insert(place, result)),
                    None => batches.push(vec![place]),
                }
            }
        }
        Ok(places.iter().filter_map(|place| judged.remove(place)).collect())
    }

    /// Those of the first tests, and at least one. None for a test that a busy host may have made late.
    fn results(
        &self,
        tests: &[&ListedTest],
        ran: Ran,
        slack: Slack,
    ) -> Result<Vec<Option<Judged>>, Ungradable> {
        let is_slow = ran.is_tester_slow();
        let Ran { records, tester, student } = ran;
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
                    let mark = feedback::mark(test, end, &student, earlier_ms, &self.bench);
                    results.push((timing != Timing::Unclear).then_some(Judged { mark, fault }));
                }
                _ => {}
            }
        }
        match (results.is_empty(), is_used) {
            (false, _) => Ok(results),
            _ if tester.verdict == Verdict::Cancelled => Err(cancelled()),
            _ if is_slow && timing(0.0, true) == Timing::Unclear => Ok(vec![None]),
            (true, true) => Ok(vec![Some(Judged {
                mark: feedback::overwhelmed(tests[0], &tester, is_slow),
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
fn listing(ran: Ran, helpers: &Helpers) -> Result<(Vec<ListedTest>, Vec<String>), Ungradable> {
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
            Record::Listed { tests, skipped } => return Ok((named(tests), skipped)),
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
    let said = ran.tester.stderr.text.unwrap_or_default();
    let said = said.lines().next_back().filter(|line| !line.starts_with('{')).unwrap_or_default();
    let (message, said) = (ran.tester.message, excerpt(said, 400));
    Err(Ungradable::Assignment(
        format!("pytest ended during {during}. {message} {said}").trim_end().into(),
    ))
}

/// A name has its file only where there are several.
fn named(tests: Vec<Collected>) -> Vec<ListedTest> {
    let file = |test: &Collected| test.id.split("::").next().unwrap_or_default().to_owned();
    let is_one_file = tests.iter().all(|test| file(test) == file(&tests[0]));
    let name = |(index, Collected { id, points, hidden })| {
        let name = match id.split_once("::") {
            Some((_, name)) if is_one_file => name,
            _ => id.trim_start_matches("tests/"),
        };
        let mut test = ListedTest { name: excerpt(name, 300), points, hidden: false, id };
        if hidden {
            test.hide(index);
        }
        test
    };
    tests.into_iter().enumerate().map(name).collect()
}

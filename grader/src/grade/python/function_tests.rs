//! Tests in pytest that call the student's functions across a pair of jails.

use std::path::Path;

use jaild_protocol::text::{excerpt, printable};
use jaild_protocol::{Job, RefusalKind, Verdict};

use super::pair::{Bench, Collected, Ran, Record};
use super::{Helpers, feedback, suite};
use crate::SourceFile;
use crate::grade::{CaseMark, GradeVerdict, Jails, Ungradable};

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
        let mut nothing = vec![SourceFile::new("jaild_nothing.py", [])];
        helpers.place(&mut nothing).map_err(Ungradable::Assignment)?;
        let (listed, skipped) = listing(bench.run(&nothing, None, jails)?, helpers)?;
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

    /// Hides the test at this place in the list, as its own mark would.
    pub fn hide(&mut self, index: usize) {
        self.listed[index].hide(index);
    }

    pub fn max_score(&self) -> f64 {
        self.listed.iter().map(|test| test.points).sum()
    }

    /// A mark for each listed test. `sources` has the entry point first, and the helpers in place.
    pub fn judge(
        &self,
        sources: &[SourceFile],
        jails: &Jails,
    ) -> Result<Vec<CaseMark>, Ungradable> {
        // Hidden tests go last, so that nothing kept from one can surface in feedback.
        let mut order: Vec<_> = self.listed.iter().enumerate().collect();
        order.sort_by_key(|(_, test)| test.hidden);
        let (places, tests): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let mut marks = Vec::new();
        while marks.len() < tests.len() {
            let rest = &tests[marks.len()..];
            let ids: Vec<_> = rest.iter().map(|test| test.id.as_str()).collect();
            match self.bench.run(sources, Some(&ids), jails) {
                Ok(ran) => marks.extend(self.marks(rest, ran)?),
                // The same jobs were accepted without the student's files.
                Err(refusal) if refusal.kind == RefusalKind::Request && !fits(sources, jails) => {
                    let why = format!("The submission can't be run: {}", refusal.message);
                    marks.extend(rest.iter().map(|it| it.mark(GradeVerdict::Invalid, why.clone())));
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
        let mut placed: Vec<_> = places.into_iter().zip(marks).collect();
        placed.sort_by_key(|(place, _)| *place);
        Ok(placed.into_iter().map(|(_, mark)| mark).collect())
    }

    /// Those of the first tests, and at least one.
    fn marks(&self, tests: &[&ListedTest], ran: Ran) -> Result<Vec<CaseMark>, Ungradable> {
        let Ran { records, tester, student } = ran;
        let (mut marks, mut is_used, mut cpu_ms) = (Vec::new(), false, 0.0);
        let is_out_of_time = matches!(student.verdict, Verdict::WallTime | Verdict::CpuTime);
        let cancelled = || {
            Ungradable::from(jaild_protocol::Refusal::host(
                "a jail of the function tests was cancelled",
            ))
        };
        for record in records {
            match (record, tests.get(marks.len())) {
                (Record::Used {}, _) => is_used = true,
                (Record::Broken { reason }, _) if !is_used => {
                    return Err(Ungradable::Assignment(reason));
                }
                (Record::Finished(end), Some(test)) => {
                    if end.kind == "ended" && student.verdict == Verdict::Cancelled {
                        return Err(cancelled());
                    }
                    // The jail's clocks count all its tests, so this one gets a jail of its own.
                    if end.kind == "ended" && is_out_of_time && !marks.is_empty() {
                        break;
                    }
                    let earlier_ms = cpu_ms;
                    cpu_ms += end.cpu_ms;
                    marks.push(feedback::mark(test, end, &student, earlier_ms, &self.bench));
                }
                _ => {}
            }
        }
        match (marks.is_empty(), is_used) {
            (false, _) => Ok(marks),
            _ if tester.verdict == Verdict::Cancelled => Err(cancelled()),
            (true, true) => Ok(vec![feedback::overwhelmed(tests[0], &tester)]),
            (true, false) => Err(Ungradable::Assignment(format!(
                "pytest ended before {} used the submission. {}",
                tests[0].name, tester.message
            ))),
        }
    }
}

/// Whether the daemon takes these files in a job of their own.
fn fits(sources: &[SourceFile], jails: &Jails) -> bool {
    let mut request = jaild_protocol::client::Request::new(Job::new(["true"]));
    // As many as the driver adds, and as large.
    let driver = (0..4).map(|n| SourceFile::new(format!(".jaild-{n}"), vec![0; 16 << 10]));
    let mut files = sources.iter().cloned().chain(driver);
    let sent = files
        .try_for_each(|file| request.files.add_bytes(&file.name, file.bytes))
        .and_then(|()| jails.with(|connection| connection.capture(&request)));
    !sent.is_err_and(|refusal| refusal.kind == RefusalKind::Request)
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

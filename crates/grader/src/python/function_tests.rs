//! Tests in pytest or unittest that reach the student's code across a pair of jails.

use std::collections::{BTreeMap, BTreeSet};

use jaild_protocol::client::{Concurrency, Host};
use jaild_protocol::text::excerpt;
use jaild_protocol::{Boundary, Refusal, Verdict};
use jaild_toolchain::SourceFile;

use super::listing::{Listing, mask_parameters, weights};
use super::modules::Modules;
use super::pair::{Collected, PairRun, PairRunner, Record, Work};
use super::slack::{Slack, Timing};
use super::test_files::TestFiles;
use super::{TestInputs, feedback};
use crate::marks::Weight;
use crate::outcome::blame;
use crate::{CaseMark, GradeVerdict, Jails, Result, Ungradable};

const NOTHING: &str = "jaild_nothing.py";

#[derive(Debug)]
pub struct FunctionTests {
    runner: PairRunner,
    pub weights: Vec<Weight>,
    tests: Vec<Collected>,
    /// The ids of the tests that skip themselves.
    skipped: Vec<String>,
}

pub struct TestResult {
    pub mark: CaseMark,
    /// A mistake in the test that no submission is to blame for.
    pub fault: Option<String>,
    is_skipped: bool,
}

impl From<CaseMark> for TestResult {
    fn from(mark: CaseMark) -> Self {
        Self { mark, fault: None, is_skipped: false }
    }
}

impl FunctionTests {
    /// The limits of each test.
    pub fn limits(&self) -> &jaild_protocol::Limits {
        &self.runner.limits
    }

    /// None if there is no file of tests. Tests may use the student's code as they load, so they
    /// are collected beside the sources that `reference` gives, if any.
    pub fn load(
        inputs: &TestInputs,
        reference: impl FnOnce() -> Result<Option<Vec<SourceFile>>>,
        jails: &Jails,
    ) -> Result<Option<Self>> {
        let files = TestFiles::read(inputs).map_err(|it| Ungradable::Assignment(it.to_string()))?;
        let Some(files) = files else { return Ok(None) };
        let (reference, may_skip) =
            (reference()?, ["skip", "Skip", "xfail"].iter().any(|it| files.mention(it)));
        let modules = Modules::expected(inputs, reference.as_deref().unwrap_or_default());
        let mut runner = PairRunner::new(files, modules, inputs, jails)?;
        let mut nothing = vec![SourceFile::new(NOTHING, [])];
        let given = inputs.overlay.iter().chain(inputs.data).collect::<BTreeMap<_, _>>();
        nothing.extend(given.into_iter().map(|(name, it)| SourceFile::new(name, it.bytes.clone())));
        inputs.helpers.place(&mut nothing).map_err(Ungradable::Assignment)?;
        let Listing { tests, skipped, modules } = Listing::collect(
            &runner,
            reference.as_ref().unwrap_or(&nothing),
            reference.is_some(),
            jails,
        )?;
        runner.modules = modules;
        let mut this = Self { runner, weights: weights(&tests), tests, skipped };
        if let Some(reference) = reference.filter(|_| may_skip) {
            this.drop_skipped(&reference, jails)?;
        }
        Ok(Some(this))
    }

    /// A test may skip itself only after it has used the student's code, as in `setUp`.
    fn drop_skipped(&mut self, reference: &[SourceFile], jails: &Jails) -> Result<()> {
        let shared = Vec::from_iter((0..self.tests.len()).filter(|it| self.tests[*it].is_shared));
        let results = jails
            .on_one_host(Concurrency::Pair, |host| self.judge(reference, &shared, jails, host))?;
        let skips = Vec::from_iter(shared.into_iter().zip(results).filter(|(_, it)| it.is_skipped));
        if skips.len() < self.tests.len() {
            self.skipped.extend(skips.iter().rev().map(|(place, _)| self.tests.remove(*place).id));
            self.weights = weights(&self.tests);
        }
        Ok(())
    }

    /// The tests' names and weights, before the assignment changed any.
    pub fn listed(&self) -> Vec<Weight> {
        weights(&self.tests)
    }

    /// For each test, its file.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.tests.iter().map(Collected::file)
    }

    /// Every file of tests, even one whose tests are all skipped.
    pub fn file_names(&self) -> impl Iterator<Item = &String> {
        self.runner.test_files.iter()
    }

    /// Whether any test uses the `student` fixture, which loads the entry point.
    pub fn needs_entry(&self) -> bool {
        self.tests.iter().any(|test| test.has_fixture)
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

    /// The limit of each test.
    pub fn wall_ms(&self) -> u64 {
        self.runner.limits.wall_ms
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
        self.judge_within(sources, places, None, &mut 0, jails, host)
    }

    /// Gives [`Ungradable::Interrupted`] if a pair of jails lasts `wait_ms`, which cuts a hung test
    /// short. `longest_ms` gets the time of the longest pair.
    pub fn judge_within(
        &self,
        sources: &[SourceFile],
        places: &[usize],
        wait_ms: Option<u64>,
        longest_ms: &mut u64,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Vec<TestResult>> {
        let slack = Slack::new(self.wall_ms());
        let mut slack = wait_ms.map_or(slack, |wait_ms| slack.cut_at(wait_ms));
        let (mut batches, mut done) = (self.batches(places), BTreeMap::new());
        while let Some(mut batch) = batches.pop() {
            let tests: Vec<_> = batch.iter().map(|place| &self.tests[*place]).collect();
            let ran = match self.runner.run(sources, Work::Run(&tests), slack, jails, host) {
                Ok(ran) => ran,
                Err(refusal) => {
                    let nothing = [SourceFile::new(NOTHING, [])];
                    let why = blame(refusal, || {
                        self.runner.run(&nothing, Work::Run(&[]), slack, jails, host).map(drop)
                    })?;
                    let invalid = |it: &usize| self.weights[*it].mark(GradeVerdict::Invalid, &why);
                    done.extend(batch.iter().map(|place| (*place, invalid(place).into())));
                    continue;
                }
            };
            *longest_ms = (ran.tester.wall_ms as u64).max(*longest_ms);
            // In a shorter run, no timer can have fired.
            if wait_ms.is_some_and(|wait_ms| *longest_ms >= wait_ms) {
                return Err(Ungradable::Interrupted);
            }
            let (starved_ms, boundary) = (ran.tester.starved_ms, ran.student.boundary);
            let results = self.results(&batch, ran, slack)?;
            batch.retain(|place| results.iter().all(|(it, _)| it != place));
            batches.extend(Some(batch).filter(|rest| !rest.is_empty()));
            if results.last().is_some_and(|(_, result)| result.is_none()) {
                slack = slack.grown(starved_ms)?;
                if boundary == Boundary::Gvisor {
                    slack.cpu_ms = slack.ms;
                }
            }
            for (place, result) in results {
                match result {
                    Some(result) => drop(done.insert(place, result)),
                    None => batches.push(vec![place]),
                }
            }
        }
        Ok(places.iter().filter_map(|place| done.remove(place)).collect())
    }

    /// The tests that can share a pair of jails. Hidden tests go last, so that nothing kept from
    /// one can surface in feedback. A file of only hidden tests is not even loaded before that.
    fn batches(&self, places: &[usize]) -> Vec<Vec<usize>> {
        let all = || self.tests.iter().zip(&self.weights);
        let visible =
            BTreeSet::from_iter(all().filter(|(_, it)| !it.hidden).map(|(it, _)| it.file()));
        let mut batches: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for &place in places {
            let test = &self.tests[place];
            let is_apart = test.is_shared && !visible.contains(test.file());
            batches.entry((test.is_shared, is_apart)).or_default().push(place);
        }
        batches.values_mut().for_each(|batch| batch.sort_by_key(|it| self.weights[*it].hidden));
        batches.into_values().collect()
    }

    /// The results of the tests that ran, at least one. None for a test that a busy host may have
    /// made late.
    fn results(
        &self,
        batch: &[usize],
        ran: PairRun,
        slack: Slack,
    ) -> Result<Vec<(usize, Option<TestResult>)>> {
        let is_slow = ran.is_tester_slow();
        let PairRun { records, tester, student } = ran;
        let (mut results, mut is_used, mut cpu_ms) = (Vec::new(), false, 0.0);
        let is_out_of_time = matches!(student.verdict, Verdict::WallTime | Verdict::CpuTime);
        let cancelled = || Refusal::host("a jail of the function tests was cancelled").into();
        let timing = |waited_ms, has_timed_out| {
            slack.timing(waited_ms, has_timed_out, tester.starved_ms, batch.len() == 1)
        };
        // gVisor counts these waits as CPU time.
        let miscounted_ms =
            if student.boundary == Boundary::Gvisor { student.starved_ms } else { 0.0 };
        let cores = self.runner.limits.cpus.max(1.0);
        let is_cpu_timer_early = student.signal.as_deref() == Some(feedback::CPU_SIGNAL)
            && slack.doubts_cpu_timer(self.runner.limits.cpu_ms, miscounted_ms);
        let mut places = BTreeMap::from_iter(batch.iter().map(|it| (&self.tests[*it].id, *it)));
        let mut current = batch[0];
        for record in records {
            match record {
                Record::Used {} => is_used = true,
                Record::Started { id } => current = places.get(&id).copied().unwrap_or(current),
                Record::Broken { reason, .. } if !is_used => {
                    return Err(Ungradable::Assignment(reason));
                }
                Record::Finished(mut end) => {
                    let Some(place) = places.remove(&end.id) else { continue };
                    if end.kind == "ended" && student.verdict == Verdict::Cancelled {
                        return Err(cancelled());
                    }
                    // The jail's clocks count all its tests, so this one gets a jail of its own.
                    if end.kind == "ended" && is_out_of_time && !results.is_empty() {
                        break;
                    }
                    let earlier_ms = cpu_ms;
                    // The waits may have been another test's.
                    let is_cpu_unclear = end.cpu_ms > self.runner.limits.cpu_ms as f64
                        && miscounted_ms > 0.0
                        && batch.len() > 1;
                    // gVisor misses some waits, so the host's own count gives a floor.
                    let other_ms = (student.wall_ms - end.wall_ms) * cores;
                    let least_ms = (student.cpu_ms - other_ms).min(end.cpu_ms).max(0.0);
                    end.cpu_ms = (end.cpu_ms - miscounted_ms).max(least_ms);
                    cpu_ms += end.cpu_ms;
                    let timing = match &*end.kind {
                        "accepted" if is_cpu_unclear => Timing::Unclear,
                        "accepted" | "wall_time" => timing(end.wall_ms, end.kind == "wall_time"),
                        "ended" if is_cpu_timer_early => Timing::Unclear,
                        _ => Timing::InTime,
                    };
                    if timing == Timing::Late {
                        (end.kind, end.share) = ("wall_time".into(), None);
                    }
                    let fault = Some(end.mistake.clone()).filter(|it| !it.is_empty());
                    let is_skipped = end.kind == "skipped";
                    let mark = feedback::mark(
                        &self.weights[place],
                        end,
                        &student,
                        earlier_ms,
                        &self.runner,
                    );
                    let result = TestResult { mark, fault, is_skipped };
                    results.push((place, (timing != Timing::Unclear).then_some(result)));
                }
                _ => {}
            }
        }
        let test = &self.weights[current];
        match (results.is_empty(), is_used) {
            (false, _) => Ok(results),
            _ if tester.verdict == Verdict::Cancelled => Err(cancelled()),
            _ if is_slow && timing(0.0, true) == Timing::Unclear => Ok(vec![(current, None)]),
            (true, true) => {
                Ok(vec![(current, Some(feedback::tester_died(test, &tester, is_slow).into()))])
            }
            (true, false) => Err(Ungradable::Assignment(format!(
                "pytest ended before {} used the submission. {}",
                test.name, tester.message
            ))),
        }
    }
}

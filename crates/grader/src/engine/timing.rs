//! Times the reference solutions, for limits that are multiples of what they take.

use std::sync::Arc;

use jaild_protocol::client::{Concurrency, Host};
use jaild_protocol::text::quoted;
use jaild_protocol::{Job, Limit, LimitSet, Limits, RelativeLimits};

use super::multiples::Times;
use super::prepared::Prepared;
use super::references::ReferenceCheck;
use super::result::CaseResult;
use super::{Case, Multiples, Recipe, Suite};
use crate::python::FunctionTests;
use crate::{GradeVerdict, Jails, Result, Ungradable};

/// A time that matters is the median of this many runs.
const RUNS: usize = 3;

impl ReferenceCheck<'_> {
    /// Has `evaluate` run a submission's case, under the limits that hold for it on this host.
    pub fn evaluate_in_time(
        &self,
        index: usize,
        evaluate: impl Fn(&Case, &mut Host) -> Result<CaseResult>,
        host: &mut Host,
    ) -> Result<CaseResult> {
        let (case, status) = (&self.suite.cases[index], &self.jails.status);
        let Some(multiples) = &case.multiples else {
            return evaluate(case, host);
        };
        let run = |limits: &LimitSet, host: &mut Host| {
            let mut case = case.clone();
            multiples.apply(limits, &mut case.job, status);
            evaluate(&case, host)
        };
        let (reference, times) = self.slowest(index, multiples, host)?;
        let mut limits = multiples.limits(times);
        let mut found = run(&limits, host)?;
        // The host may have become slower since, so time the reference again before a time-out counts.
        if found.has_timed_out() {
            let now = multiples
                .limits(times_of(case, &self.rerun(case, &reference, host)?).unwrap_or(times));
            if now.iter().any(|(limit, amount)| Some(amount * 4 / 5) > limits.get(limit)) {
                (found, limits) = (run(&now, host)?, now);
            }
        }
        let is_lowered = |&(limit, amount): &(Limit, u64)| status.lowered(limit, amount) < amount;
        match limits.iter().find(is_lowered).filter(|_| found.has_timed_out()) {
            Some((limit, amount)) => Err(Ungradable::Assignment(format!(
                "the case {} should get a {name} limit of {}, which is above this host's ceiling: \
                 lower the multiple, or have the administrator raise `{name}` under [ceiling] in jaild.toml",
                quoted(&case.weight.name),
                limit.spell(amount),
                name = limit.name(),
            ))),
            None => Ok(found),
        }
    }

    /// The slowest passing solution in the submission's language, or else in any, and its times.
    fn slowest(
        &self,
        index: usize,
        multiples: &Multiples,
        host: &mut Host,
    ) -> Result<(Arc<Prepared>, Times)> {
        let case = &self.suite.cases[index];
        for is_other_language in [false, true] {
            let mut passing = Vec::new();
            for (number, solution) in self.suite.references.iter().enumerate() {
                if self.is_other_language(solution) != is_other_language {
                    continue;
                }
                let place = (number, host.id().to_owned());
                let Ok(built) = self.built(&place, host)? else { continue };
                let times = multiples.times.get(place.clone(), || {
                    let run = || self.rerun(case, &built, host).map(Arc::new);
                    let first = self.suite.reference_runs.results.get((place, index), run)?;
                    let Some(first) = times_of(case, &first) else { return Ok(None) };
                    let mut all = vec![first];
                    for _ in (1..RUNS).filter(|_| multiples.depend_on(first)) {
                        all.extend(times_of(case, &self.rerun(case, &built, host)?));
                    }
                    Ok::<_, Ungradable>(Some(Times::median(all)))
                })?;
                passing.extend(times.map(|times| (built, times)));
            }
            let times =
                passing.iter().map(|(_, times)| *times).fold(Times::default(), Times::longer);
            let slowest = passing.into_iter().max_by(|a, b| a.1.wall_ms.total_cmp(&b.1.wall_ms));
            if let Some((built, _)) = slowest {
                return Ok((built, times));
            }
        }
        // This says how the solutions fail.
        self.verify_case(index, &case.weight.mark(GradeVerdict::WrongAnswer, "").into(), host)?;
        let name = quoted(&case.weight.name);
        Err(Ungradable::Assignment(format!("no reference solution passes {name}: mend one")))
    }

    fn rerun(&self, case: &Case, reference: &Prepared, host: &mut Host) -> Result<CaseResult> {
        Ok(case.evaluate(reference, &self.suite.checkers, host)?)
    }
}

impl Suite {
    /// The limits that a case's multiples come to on one host, for the slowest reference solution.
    pub fn measured_limits(&self, index: usize, jails: &Jails) -> Result<LimitSet> {
        let mut job = Job::new([""; 0]);
        if let Some(multiples) = &self.cases[index].multiples {
            let references = ReferenceCheck { suite: self, jails, language: None };
            let (_, times) = jails.on_one_host(Concurrency::Single, |host| {
                references.slowest(index, multiples, host)
            })?;
            multiples.apply(&multiples.limits(times), &mut job, &jails.status);
        }
        Ok(job.limits)
    }

    /// Gives every function test the multiples of the slowest one that a reference solution passes.
    /// `load` reads the tests again, with the limits of the recipe's job.
    pub fn time_function_tests(
        &mut self,
        asked: &RelativeLimits,
        load: impl Fn(&Recipe) -> Result<Option<FunctionTests>>,
        jails: &Jails,
    ) -> Result<()> {
        let Some(tests) = &self.function_tests else { return Ok(()) };
        let (mut job, status) = (self.recipe.job.clone(), &jails.status);
        let usual = Limits::resolve(&job.limits, &LimitSet::default(), &status.ceilings)
            .unwrap_or_default();
        let Some(multiples) = Multiples::new(asked, &usual, &mut job, status) else {
            return Ok(());
        };
        let references = ReferenceCheck { suite: self, jails, language: None };
        let all = Vec::from_iter(0..tests.weights.len());
        let slowest = jails.on_one_host(Concurrency::Pair, |host| {
            let mut passed = Vec::new();
            for number in 0..self.references.len() {
                if let Ok(built) = references.built(&(number, host.id().to_owned()), host)? {
                    let marks = tests.judge(&built.sources, &all, jails, host)?.into_iter();
                    let marks = marks.map(|it| it.mark).filter(|mark| mark.is_accepted());
                    passed.extend(marks.map(|it| Times { wall_ms: it.wall_ms, cpu_ms: it.cpu_ms }));
                }
            }
            Ok(passed.into_iter().reduce(Times::longer))
        })?;
        let Some(slowest) = slowest else { return Ok(()) };
        let weights = tests.weights.clone();
        multiples.apply(&multiples.limits(slowest), &mut job, status);
        let usual = std::mem::replace(&mut self.recipe.job, job);
        self.function_tests = load(&self.recipe)?;
        self.recipe.job = usual;
        self.function_tests.iter_mut().for_each(|tests| tests.weights.clone_from(&weights));
        Ok(())
    }
}

/// None unless the reference solution passed, or at least finished its report.
fn times_of(case: &Case, result: &CaseResult) -> Option<Times> {
    let (wall_ms, cpu_ms) = (result.mark.wall_ms - result.starved_ms, result.mark.cpu_ms);
    (case.is_full_pass(result) || result.tests.is_some()).then_some(Times { wall_ms, cpu_ms })
}

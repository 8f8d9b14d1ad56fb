//! Finds the submissions that take far longer than the rest, so that they can be graded last.
//!
//! A first try cuts each run short, at a few times what the class needs for that case. A run that
//! ends before that counts. One that is cut counts for nothing, so no mark depends on the cut.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use jaild_protocol::client::Host;
use jaild_protocol::{Limit, Limits, RefusalKind, Status};

use super::prepared::Prepared;
use super::result::CaseResult;
use super::{Case, Checkers};
use crate::memo::lock;
use crate::python::{FunctionTests, TestResult};
use crate::{Jails, Result, Ungradable};

/// The wait is this many times the median of a case's latest runs.
const FACTOR: u64 = 4;
const LATEST: usize = 15;
const LEAST_MS: u64 = 100;
/// The wait before any run of the case has ended.
const FIRST_MS: u64 = 1000;

/// A case's index, or None for the function tests, and a language.
type Step = (Option<usize>, Option<String>);

/// The times of the class's latest runs, in milliseconds.
#[derive(Default)]
pub struct Patience(Mutex<HashMap<Step, VecDeque<u64>>>);

impl Patience {
    /// Like [`Case::evaluate`]. A run that was cut gives [`Ungradable::Interrupted`].
    pub(super) fn evaluate(
        &self,
        step: Step,
        case: &Case,
        (prepared, checkers): (&Prepared, &Checkers),
        status: &Status,
        host: &mut Host,
    ) -> Result<CaseResult> {
        // These take several jobs, and a cut in one of them might not show in the result.
        if checkers.is_interactive || case.framework().is_some() || case.ignores_prompts {
            return Ok(case.evaluate(prepared, checkers, host)?);
        }
        let wait = self.wait(&step);
        // Close to the real limit, a cut would save less than the second try costs.
        let limits = prepared.limits(case, status).filter(|it| 2 * wait <= it.wall_ms);
        let found = match limits {
            Some(limits) => match cut_short(case, wait, &limits).evaluate(prepared, checkers, host)
            {
                // A framework refuses a limit within which it can't start.
                Err(refusal) if refusal.kind == RefusalKind::Request => {
                    self.note(step, wait);
                    return Err(Ungradable::Interrupted);
                }
                found => found?,
            },
            None => case.evaluate(prepared, checkers, host)?,
        };
        self.note(step, (found.mark.wall_ms - found.starved_ms) as u64);
        if limits.is_some() && found.has_timed_out() {
            return Err(Ungradable::Interrupted);
        }
        Ok(found)
    }

    /// Like [`FunctionTests::judge`] for all tests, and likewise cut.
    pub(super) fn judge(
        &self,
        tests: &FunctionTests,
        prepared: &Prepared,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Vec<TestResult>> {
        let (all, step, mut took_ms) = (Vec::from_iter(0..tests.weights.len()), (None, None), 0);
        let wait = Some(self.wait(&step)).filter(|wait| 2 * wait <= tests.wall_ms());
        let judged = tests.judge_within(&prepared.sources, &all, wait, &mut took_ms, jails, host);
        self.note(step, took_ms);
        judged
    }

    fn wait(&self, step: &Step) -> u64 {
        let mut times = Vec::from(lock(&self.0).get(step).cloned().unwrap_or_default());
        times.sort_unstable();
        let median = times.get(times.len().saturating_sub(1) / 2);
        median.map_or(FIRST_MS, |median| (FACTOR * median).max(LEAST_MS))
    }

    /// Runs that were cut count too, so the wait grows where most of the class is slow.
    fn note(&self, step: Step, took_ms: u64) {
        let mut all = lock(&self.0);
        let times = all.entry(step).or_default();
        times.truncate(LATEST - 1);
        times.push_front(took_ms);
    }
}

/// Only the wall limit changes, which a program can't see.
fn cut_short(case: &Case, wall_ms: u64, limits: &Limits) -> Case {
    let mut case = case.clone();
    case.job.limits.set(Limit::Wall, wall_ms);
    case.job.limits.set(Limit::Cpu, limits.cpu_ms);
    case
}

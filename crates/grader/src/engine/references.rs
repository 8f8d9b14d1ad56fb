//! Verifies a student's failure: a reference solution must pass the same step on the same host.

use std::sync::Arc;

use jaild_protocol::client::Host;
use jaild_protocol::text::{excerpt, quoted};

use super::harness::{error_lines, start_failures};
use super::prepared::Prepared;
use super::result::CaseResult;
use super::suite::Place;
use super::{Rejection, Suite};
use crate::memo::lock;
use crate::python::FunctionTests;
use crate::submission::Solution;
use crate::{CaseMark, GradeVerdict, Jails, Result, Ungradable};

/// How one reference solution did on a step that the student failed.
enum ReferenceResult<T> {
    Passes(T),
    Fails { is_alike: bool, cause: String },
}

/// Runs the reference solutions for one submission, on the host where that ran.
pub(super) struct ReferenceCheck<'a> {
    pub suite: &'a Suite,
    pub jails: &'a Jails<'a>,
    /// The submission's language.
    pub language: Option<&'a str>,
}

impl ReferenceCheck<'_> {
    /// Fails unless a reference solution builds.
    pub fn verify_build(&self, host: &mut Host) -> Result<()> {
        self.find_passing("to build", true, host, |_, _, _| Ok(ReferenceResult::Passes(())))
            .map(drop)
    }

    /// Returns a reference solution that passes the case, and its result. `found` is the student's.
    pub fn verify_case(
        &self,
        index: usize,
        found: &CaseResult,
        host: &mut Host,
    ) -> Result<(&Solution, Arc<CaseResult>)> {
        let Suite { cases, checkers, references, reference_runs, recipe, .. } = self.suite;
        let case = &cases[index];
        self.find_passing(&quoted(&case.weight.name), false, host, |place, prepared, host| {
            let run = || case.evaluate(prepared, checkers, host).map(Arc::new);
            let own = reference_runs.results.get((place.clone(), index), run)?;
            let solution = &references[place.0];
            let cause = match &own.tests {
                Some(tests) => recipe.harness.shared_failure(tests, solution, found, case),
                None if case.is_full_pass(&own) || case.has_full_score(&own) => None,
                None => Some(cause(&own, case.is_secret())),
            };
            let is_alike = own.mark.verdict == found.mark.verdict;
            Ok(match cause {
                Some(cause) => ReferenceResult::Fails { is_alike, cause },
                None => ReferenceResult::Passes(own),
            })
        })
    }

    /// `failed` lists every function test that the student failed, so that they run together.
    pub fn verify_function_test(
        &self,
        tests: &FunctionTests,
        (index, found): (usize, &CaseMark),
        failed: &[usize],
        host: &mut Host,
    ) -> Result<()> {
        let asked =
            self.find_passing(&quoted(&found.name), false, host, |place, prepared, host| {
                let new = || Ok::<_, Ungradable>(Arc::default());
                let known = self.suite.reference_runs.function_marks.get(place.clone(), new)?;
                let mut known = lock(&known);
                let mut asked =
                    Vec::from_iter(failed.iter().copied().filter(|it| !known.contains_key(it)));
                let mut marks = tests.judge(&prepared.sources, &asked, self.jails, host)?;
                // A test may need what an earlier one left in the tests' own process.
                if asked.len() < tests.weights.len()
                    && !marks.iter().all(|it| it.mark.is_accepted())
                {
                    asked = (0..tests.weights.len()).collect();
                    marks = tests.judge(&prepared.sources, &asked, self.jails, host)?;
                }
                known.extend(asked.into_iter().zip(marks.into_iter().map(|it| it.mark)));
                let own = &known[&index];
                Ok(match own.is_accepted() {
                    true => ReferenceResult::Passes(()),
                    false => ReferenceResult::Fails {
                        is_alike: own.verdict == found.verdict,
                        cause: function_test_cause(own),
                    },
                })
            });
        asked.map(drop)
    }

    pub fn built(
        &self,
        place: &Place,
        host: &mut Host,
    ) -> Result<Result<Arc<Prepared>, Rejection>> {
        let Suite { references, reference_runs, recipe, .. } = self.suite;
        let build =
            || recipe.prepare(&references[place.0], self.jails, host).map(|it| it.map(Arc::new));
        reference_runs.built.get(place.clone(), build)
    }

    pub fn is_other_language(&self, solution: &Solution) -> bool {
        solution.language_in(&self.jails.languages).as_deref() != self.language
    }

    /// Tries the solutions in the student's language first. If one fails as the student did, a pass
    /// in another language proves nothing: a library may be missing, or a limit too tight.
    fn find_passing<T>(
        &self,
        step: &str,
        is_about_build: bool,
        host: &mut Host,
        mut run_step: impl FnMut(&Place, &Prepared, &mut Host) -> Result<ReferenceResult<T>>,
    ) -> Result<(&Solution, T)> {
        let is_other_language = |it: &Solution| self.is_other_language(it);
        let mut order: Vec<_> = self.suite.references.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, solution)| is_other_language(solution));
        let (mut failure, mut is_settled) = (None, false);
        for (index, solution) in order {
            if is_settled && is_other_language(solution) {
                break;
            }
            let place = (index, host.id().to_owned());
            let (step, is_alike, cause) = match self.built(&place, host)? {
                Ok(prepared) => match run_step(&place, &prepared, host)? {
                    ReferenceResult::Passes(proof) => return Ok((solution, proof)),
                    ReferenceResult::Fails { is_alike, cause } => (step, is_alike, cause),
                },
                Err(zero) => ("to build", is_about_build, build_errors(&zero)),
            };
            if failure.is_none() || is_alike && !is_settled {
                let (name, place) = (quoted(&solution.name), host.name().map(quoted));
                let place = place.map(|name| format!(" on the host {name}")).unwrap_or_default();
                failure = Some(format!(
                    "the reference solution {name} fails {step} too{place}: mend that. {cause}"
                ));
            }
            is_settled |= is_alike && !is_other_language(solution);
        }
        Err(Ungradable::Assignment(failure.unwrap_or_default()))
    }
}

/// Starts with the line of the tests at which it failed.
fn function_test_cause(own: &CaseMark) -> String {
    let result = CaseResult { printed: own.output.clone(), ..own.clone().into() };
    let cause = cause(&result, own.hidden);
    if own.staff_note.is_empty() { cause } else { format!("{}: {cause}", own.staff_note) }
}

/// Describes a reference solution's failure. Students read this, so it omits a hidden case's data.
fn cause(CaseResult { mark, checker_error, printed, .. }: &CaseResult, is_hidden: bool) -> String {
    if let Some(checker_error) = checker_error {
        let quote = if is_hidden { "" } else { &checker_error.stderr };
        return format!("On its output, {}{quote}", checker_error.cause);
    }
    let start = start_failures(printed).next().map(|failure| failure.line);
    let last = || printed.lines().map(str::trim).rfind(|line| !line.is_empty());
    let (message, quote) = match (mark.verdict, is_hidden) {
        (GradeVerdict::Run(_), true) => {
            (mark.message.lines().next().unwrap_or_default().into(), start)
        }
        (_, true) => {
            (format!("Its verdict is {}, and --check tells how.", mark.verdict.name()), start)
        }
        (GradeVerdict::Accepted, _) => {
            (format!("It earns {} of {}.", mark.score, mark.max_score), None)
        }
        (GradeVerdict::Run(_), _) => (mark.message.clone(), start.or_else(last)),
        _ => (mark.message.clone(), start),
    };
    match quote {
        Some(line) => format!("{message} It said: \"{}\".", excerpt(line, 300)),
        None => message,
    }
}

/// A build's errors, without the source lines that the compiler quotes.
fn build_errors(zero: &Rejection) -> String {
    let (first, rest) = zero.message.split_once('\n').unwrap_or((&zero.message, ""));
    [first].into_iter().chain(error_lines(rest).take(5)).collect::<Vec<_>>().join("\n")
}

//! The instructor's solutions. One must pass a case on a host before a student loses it there.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jaild_protocol::text::{excerpt, quoted};
use jaild_toolchain::Languages;

use super::finding::Finding;
use super::harness::{error_lines, start_failures};
use super::memo::lock;
use super::recipe::Prepared;
use super::{Memo, Solution, Suite, Zero};
use crate::python::FunctionTests;
use crate::{CaseMark, GradeVerdict, Host, Jails, Ungradable};

/// A solution's place in the list, and a host.
type Place = (usize, String);

/// Each is built at most once for a host, and runs a case there only when that is asked for.
#[derive(Default)]
pub struct References {
    all: Vec<Solution>,
    built: Memo<Place, Result<Arc<Prepared>, Zero>>,
    findings: Memo<(Place, usize), Arc<Finding>>,
    function_marks: Memo<Place, Arc<Mutex<BTreeMap<usize, CaseMark>>>>,
}

/// What one reference solution says to a student's loss.
enum Testimony<T> {
    Passes(T),
    Fails { is_alike: bool, cause: String },
}

/// Asks the reference solutions about one submission, on the host where it ran.
pub(super) struct Witnesses<'a> {
    pub suite: &'a Suite,
    pub jails: &'a Jails<'a>,
    /// The submission's.
    pub language: Option<&'a str>,
}

impl References {
    pub fn new(all: Vec<Solution>) -> Self {
        Self { all, ..Self::default() }
    }

    pub fn all(&self) -> &[Solution] {
        &self.all
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

impl Solution {
    /// The name of the language that it seems to be in.
    pub fn language_in(&self, languages: &Languages) -> Option<String> {
        let named = self.language.as_ref().and_then(|code| languages.named(code).ok());
        let mut telling = languages.recognized_sources(self.files.files.keys()).into_iter();
        let language = named.or_else(|| telling.find_map(|name| languages.for_file(name).ok()));
        Some(language?.name().into())
    }
}

impl Witnesses<'_> {
    /// Fails unless a reference solution builds.
    pub fn vouch_for_build(&self, host: &mut Host) -> Result<(), Ungradable> {
        self.ask("to build", true, host, |_, _, _| Ok(Testimony::Passes(()))).map(drop)
    }

    /// The run of a reference solution that wins what the student's run, `found`, has lost.
    pub fn vouch_for_case(
        &self,
        index: usize,
        found: &Finding,
        host: &mut Host,
    ) -> Result<(&Solution, Arc<Finding>), Ungradable> {
        let Suite { cases, checkers, references, recipe, .. } = self.suite;
        let case = &cases[index];
        self.ask(&quoted(&case.weight.name), false, host, |place, prepared, host| {
            let run = || case.find(prepared, checkers, host).map(Arc::new);
            let own = references.findings.get((place.clone(), index), run)?;
            let solution = &references.all[place.0];
            let cause = match &own.tests {
                Some(tests) => recipe.harness.shared_failure(tests, solution, found, case),
                None => (!case.is_won(&own)).then(|| cause(&own)),
            };
            Ok(match cause {
                Some(cause) => {
                    Testimony::Fails { is_alike: own.mark.verdict == found.mark.verdict, cause }
                }
                None => Testimony::Passes(own),
            })
        })
    }

    /// `lost` are all the function tests that the student lost, which then run together.
    pub fn vouch_for_function_test(
        &self,
        tests: &FunctionTests,
        (index, found): (usize, &CaseMark),
        lost: &[usize],
        host: &mut Host,
    ) -> Result<(), Ungradable> {
        let asked = self.ask(&quoted(&found.name), false, host, |place, prepared, host| {
            let new = || Ok::<_, Ungradable>(Arc::default());
            let known = self.suite.references.function_marks.get(place.clone(), new)?;
            let mut known = lock(&known);
            let mut asked =
                Vec::from_iter(lost.iter().copied().filter(|it| !known.contains_key(it)));
            let mut marks = tests.judge(&prepared.sources, &asked, self.jails, host)?;
            // A test may need what an earlier one left in the tests' own process.
            if asked.len() < tests.listed().len() && !marks.iter().all(|it| is_accepted(&it.mark)) {
                asked = (0..tests.listed().len()).collect();
                marks = tests.judge(&prepared.sources, &asked, self.jails, host)?;
            }
            known.extend(asked.into_iter().zip(marks.into_iter().map(|it| it.mark)));
            let own = &known[&index];
            Ok(match is_accepted(own) {
                true => Testimony::Passes(()),
                false => Testimony::Fails {
                    is_alike: own.verdict == found.verdict,
                    cause: cause(&Finding { printed: own.output.clone(), ..own.clone().into() }),
                },
            })
        });
        asked.map(drop)
    }

    /// Those in the student's language are asked first. Where they fail as the student did, one in
    /// another language shows nothing: a library may be missing, or a limit too tight for theirs.
    fn ask<T>(
        &self,
        step: &str,
        is_about_build: bool,
        host: &mut Host,
        mut testify: impl FnMut(&Place, &Prepared, &mut Host) -> Result<Testimony<T>, Ungradable>,
    ) -> Result<(&Solution, T), Ungradable> {
        let Self { suite: Suite { references, recipe, .. }, jails, language } = self;
        let is_foreign = |it: &Solution| it.language_in(&jails.languages).as_deref() != *language;
        let mut order: Vec<_> = references.all.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, solution)| is_foreign(solution));
        let (mut failure, mut is_settled) = (None, false);
        for (index, solution) in order {
            if is_settled && is_foreign(solution) {
                break;
            }
            let place = (index, host.id().to_owned());
            let build = || recipe.prepare(solution, jails, host).map(|it| it.map(Arc::new));
            let (step, is_alike, cause) = match references.built.get(place.clone(), build)? {
                Ok(prepared) => match testify(&place, &prepared, host)? {
                    Testimony::Passes(proof) => return Ok((solution, proof)),
                    Testimony::Fails { is_alike, cause } => (step, is_alike, cause),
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
            is_settled |= is_alike && !is_foreign(solution);
        }
        Err(Ungradable::Assignment(failure.unwrap_or_default()))
    }
}

fn is_accepted(mark: &CaseMark) -> bool {
    mark.verdict == GradeVerdict::Accepted
}

/// Students read this too, so of a hidden case it tells only what can't hold its data.
fn cause(Finding { mark, breakdown, printed, .. }: &Finding) -> String {
    if let Some(breakdown) = breakdown {
        let said = if mark.hidden { "" } else { &breakdown.said };
        return format!("On its output, {}{said}", breakdown.cause);
    }
    let start = start_failures(printed).next().map(|failure| failure.line);
    let last = || printed.lines().map(str::trim).rfind(|line| !line.is_empty());
    let (message, said) = match (mark.verdict, mark.hidden) {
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
    match said {
        Some(line) => format!("{message} It said: \"{}\".", excerpt(line, 300)),
        None => message,
    }
}

/// Without the lines of its source that a compiler quotes.
fn build_errors(zero: &Zero) -> String {
    let (first, rest) = zero.message.split_once('\n').unwrap_or((&zero.message, ""));
    [first].into_iter().chain(error_lines(rest).take(5)).collect::<Vec<_>>().join("\n")
}

//! One submission's results. Each case runs once, when it is first asked for.

use std::sync::{Mutex, OnceLock};

use jaild_protocol::text::quoted;

use super::memo::lock;
use super::recipe::Prepared;
use super::references::Witnesses;
use super::{Recipe, Solution, Suite, Zero, on_one_host};
use crate::python::Judged;
use crate::{CaseMark, Concurrency, GradeVerdict, Host, Jails, Ungradable};

/// What a lost case is taken for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// The submission's fault only once the assignment and the host are cleared.
    Verify,
    /// The submission's fault. For the instructor's own solutions.
    AtFaceValue,
}

/// One mark, or one for each test of a JUnit report.
type Marks = Result<Vec<CaseMark>, Ungradable>;

pub struct Attempt<'a> {
    pub suite: &'a Suite,
    jails: &'a Jails<'a>,
    prepared: Prepared,
    solution: Solution,
    language: Option<String>,
    trust: Trust,
    results: Vec<OnceLock<Marks>>,
}

impl Suite {
    pub fn attempt<'a>(
        &'a self,
        solution: &Solution,
        trust: Trust,
        jails: &'a Jails<'a>,
    ) -> Result<Result<Attempt<'a>, Zero>, Ungradable> {
        let language = solution.language_in(&jails.languages);
        let prepared = on_one_host(jails, Concurrency::Single, |host| {
            let prepared = self.recipe.prepare(solution, jails, host)?;
            if prepared.is_err() && trust == Trust::Verify && !self.references.is_empty() {
                Witnesses { suite: self, jails, language: language.as_deref() }
                    .vouch_for_build(host)?;
            }
            Ok(prepared)
        })?;
        Ok(prepared.map(|prepared| Attempt {
            solution: solution.clone(),
            language,
            ..Attempt::new(self, prepared, trust, jails)
        }))
    }
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        suite: &'a Suite,
        prepared: Prepared,
        trust: Trust,
        jails: &'a Jails<'a>,
    ) -> Self {
        let results = suite.cases.iter().map(|_| OnceLock::new()).collect();
        Self {
            suite,
            jails,
            prepared,
            solution: Solution::default(),
            language: None,
            trust,
            results,
        }
    }

    pub fn case(&self, index: usize) -> Marks {
        let concurrency = if self.suite.checkers.is_interactive {
            Concurrency::Pair
        } else {
            Concurrency::Single
        };
        let judge = || on_one_host(self.jails, concurrency, |host| self.judge(index, host));
        self.results[index].get_or_init(judge).clone()
    }

    /// Runs these cases on all spare slots. `stops` says whether losing the first of two cases makes
    /// the second needless. What has run all the same is never read.
    pub fn run_ahead(&self, cases: &[usize], stops: impl Fn(usize, usize) -> bool + Sync) {
        // Each lost case, and whether it leaves the submission ungradable.
        let lost = Mutex::new(Vec::new());
        let cases: Vec<_> = cases.iter().filter(|it| self.results[**it].get().is_none()).collect();
        self.jails.map(&cases, |&&index| {
            let is_in_the_way =
                |&(earlier, is_fatal)| earlier < index && (is_fatal || stops(earlier, index));
            if !lock(&lost).iter().any(is_in_the_way) {
                let marks = self.case(index);
                if !marks.as_deref().is_ok_and(all_accepted) {
                    lock(&lost).push((index, marks.is_err()));
                }
            }
        });
    }

    /// The marks of these cases, even those that an earlier failure would skip.
    pub fn cases(&self, cases: &[usize]) -> Marks {
        self.run_ahead(cases, |_, _| false);
        Ok(cases.iter().map(|index| self.case(*index)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// A result for each function test, which counts only where the test is not skipped.
    pub fn function_tests(&self) -> Result<Vec<Marks>, Ungradable> {
        let Some((tests, weights)) = &self.suite.function_tests else { return Ok(Vec::new()) };
        let all: Vec<_> = (0..weights.len()).collect();
        on_one_host(self.jails, Concurrency::Pair, |host| {
            let judged = tests.judge(&self.prepared.sources, &all, self.jails, host)?;
            let is_lost = |index: &usize| judged[*index].mark.verdict != GradeVerdict::Accepted;
            let lost: Vec<_> = all.iter().copied().filter(is_lost).collect();
            let mut results = Vec::new();
            for (index, Judged { mark, fault }) in judged.into_iter().enumerate() {
                let cleared = match self.trust {
                    Trust::Verify if lost.contains(&index) => match self.witnesses() {
                        Some(witnesses) => {
                            witnesses.vouch_for_function_test(tests, (index, &mark), &lost, host)
                        }
                        None => {
                            let Recipe { harness, job, .. } = &self.suite.recipe;
                            let in_helper =
                                harness.mistake_in(&mark.output, job, self.jails, host)?;
                            let name = quoted(&mark.name);
                            fault.or(in_helper).map_or(Ok(()), |cause| {
                                Err(Ungradable::Assignment(format!(
                                    "the test {name} can't run: mend that. {cause}"
                                )))
                            })
                        }
                    },
                    _ => Ok(()),
                };
                if let Err(refused @ Ungradable::Refused(_)) = cleared {
                    return Err(refused);
                }
                let CaseMark { score, max_score, hidden, group, .. } =
                    weights[index].mark(mark.verdict, "");
                results.push(
                    cleared.map(|()| vec![CaseMark { score, max_score, hidden, group, ..mark }]),
                );
            }
            Ok(results)
        })
    }

    fn judge(&self, index: usize, host: &mut Host) -> Marks {
        let Suite { recipe, checkers, cases, .. } = self.suite;
        let (case, harness) = (&cases[index], &recipe.harness);
        let found = case.find(&self.prepared, checkers, host)?;
        let mut marks = match (self.trust, self.witnesses()) {
            (Trust::AtFaceValue, _) => harness.marks(case, &found, Some((&self.solution, &found))),
            (_, Some(witnesses)) if case.rests_on_harness() || !case.is_won(&found) => {
                match witnesses.vouch_for_case(index, &found, host) {
                    Ok((solution, own)) => harness.marks(case, &found, Some((solution, &own))),
                    // A pass needs no vouching, so it is judged as with no reference solution.
                    Err(fault @ Ungradable::Assignment(_)) if case.is_won(&found) => {
                        Some(harness.marks(case, &found, None))
                            .filter(|it| all_accepted(it))
                            .ok_or(fault)?
                    }
                    Err(fault) => return Err(fault),
                }
            }
            (_, Some(_)) => vec![found.mark],
            (_, None) => {
                if let Some(breakdown) = &found.breakdown {
                    checkers.excuse(case, breakdown, host)?;
                }
                let marks = harness.marks(case, &found, None);
                if !all_accepted(&marks) {
                    self.suite.clear_harness(index, &found, self.jails, host)?;
                }
                marks
            }
        };
        for mark in marks.iter_mut().filter(|mark| mark.verdict != GradeVerdict::Accepted) {
            mark.message
                .extend(recipe.helpers.blame(&mark.output).map(|blame| format!(" {blame}")));
            mark.message.extend(case.command.as_ref().and(self.prepared.left_out_note()));
        }
        Ok(marks)
    }

    fn witnesses(&self) -> Option<Witnesses<'_>> {
        let Self { suite, jails, language, .. } = self;
        (!suite.references.is_empty()).then_some(Witnesses {
            suite,
            jails,
            language: language.as_deref(),
        })
    }
}

pub fn all_accepted(marks: &[CaseMark]) -> bool {
    marks.iter().all(|mark| mark.verdict == GradeVerdict::Accepted)
}

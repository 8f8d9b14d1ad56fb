//! One submission's results. Each case runs once, when it is first asked for.

use std::fs::File;
use std::io::{BufReader, Cursor};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use jaild_protocol::Refusal;
use jaild_protocol::client::{Concurrency, Host};
use jaild_protocol::text::{excerpt, quoted};

use super::harness::gradescope::FullScore;
use super::harness::start_failures;
use super::prepared::Prepared;
use super::references::ReferenceCheck;
use super::result::CaseResult;
use super::{Case, Patience, Recipe, Rejection, Report, Suite};
use crate::compare::input_excerpt;
use crate::files::unreadable;
use crate::marks::all_accepted;
use crate::memo::lock;
use crate::python::TestResult;
use crate::submission::Solution;
use crate::validator::CaseData;
use crate::{CaseMark, Jails, Result, Ungradable};

/// What is verified before it counts against the submission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verify {
    /// Rule out the assignment and the host first.
    Failures,
    /// Take every failure as it is. Used for the instructor's own solutions.
    Nothing,
}

/// How many characters of a command a mark keeps.
const MAX_COMMAND: usize = 2000;

/// One mark, or one for each test of a report.
type Marks = Result<Vec<CaseMark>>;

pub struct Attempt<'a> {
    pub suite: &'a Suite,
    jails: &'a Jails<'a>,
    prepared: Prepared,
    solution: Solution,
    language: Option<String>,
    verify: Verify,
    patience: Option<&'a Patience>,
    results: Vec<OnceLock<Marks>>,
}

impl Suite {
    pub fn attempt<'a>(
        &'a self,
        solution: &Solution,
        verify: Verify,
        jails: &'a Jails<'a>,
    ) -> Result<Result<Attempt<'a>, Rejection>> {
        let language = solution.language_in(&jails.languages);
        let prepared = jails.on_one_host(Concurrency::Single, |host| {
            let prepared = self.recipe.prepare(solution, jails, host)?;
            if prepared.is_err() && verify == Verify::Failures && !self.references.is_empty() {
                ReferenceCheck { suite: self, jails, language: language.as_deref() }
                    .verify_build(host)?;
            }
            Ok(prepared)
        })?;
        Ok(prepared.map(|prepared| Attempt {
            solution: solution.clone(),
            language,
            ..Attempt::new(self, prepared, verify, jails)
        }))
    }
}

impl<'a> Attempt<'a> {
    pub(super) fn new(
        suite: &'a Suite,
        prepared: Prepared,
        verify: Verify,
        jails: &'a Jails<'a>,
    ) -> Self {
        let results = suite.cases.iter().map(|_| OnceLock::new()).collect();
        let (solution, language) = Default::default();
        Self { suite, jails, prepared, solution, language, verify, patience: None, results }
    }

    /// With `patience`, a case that takes far longer than usual gives [`Ungradable::Interrupted`].
    pub fn with_patience(self, patience: Option<&'a Patience>) -> Self {
        Self { patience, ..self }
    }

    pub fn case(&self, index: usize) -> Marks {
        let is_pair = self.suite.checkers.is_interactive;
        let concurrency = if is_pair { Concurrency::Pair } else { Concurrency::Single };
        let judge = || self.jails.on_one_host(concurrency, |host| self.judge(index, host));
        self.results[index].get_or_init(judge).clone()
    }

    /// Runs these cases in parallel, and caches their results. `stops(a, b)` says whether a failure
    /// of case `a` makes case `b` unnecessary.
    pub fn run_ahead(&self, cases: &[usize], stops: impl Fn(usize, usize) -> bool + Sync) {
        // Each failed case, and whether it makes the submission ungradable.
        let failed = Mutex::new(Vec::new());
        let cases: Vec<_> = cases.iter().filter(|it| self.results[**it].get().is_none()).collect();
        self.jails.map(&cases, |&&index| {
            let blocks =
                |&(earlier, is_fatal)| earlier < index && (is_fatal || stops(earlier, index));
            if !lock(&failed).iter().any(blocks) {
                let marks = self.case(index);
                if !marks.as_deref().is_ok_and(all_accepted) {
                    lock(&failed).push((index, marks.is_err()));
                }
            }
        });
    }

    /// Runs all these cases, even after one has failed.
    pub fn cases(&self, cases: &[usize]) -> Marks {
        self.run_ahead(cases, |_, _| false);
        Ok(cases.iter().map(|index| self.case(*index)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// One result for each function test. The caller ignores those of skipped tests.
    pub fn function_tests(&self) -> Result<Vec<Marks>> {
        let Some(tests) = &self.suite.function_tests else { return Ok(Vec::new()) };
        let all: Vec<_> = (0..tests.weights.len()).collect();
        self.jails.on_one_host(Concurrency::Pair, |host| {
            let judged = match self.patience {
                Some(patience) => patience.judge(tests, &self.prepared, self.jails, host)?,
                None => tests.judge(&self.prepared.sources, &all, self.jails, host)?,
            };
            let failed =
                Vec::from_iter(all.iter().copied().filter(|it| !judged[*it].mark.is_accepted()));
            let mut results = Vec::new();
            for (index, TestResult { mark, fault, .. }) in judged.into_iter().enumerate() {
                let verified = match self.reference_check() {
                    _ if self.verify != Verify::Failures || mark.is_accepted() => Ok(()),
                    Some(reference_check) => {
                        reference_check.verify_function_test(tests, (index, &mark), &failed, host)
                    }
                    None => self.verify_function_test(&mark, fault, host),
                };
                if let Err(refused @ Ungradable::Refused(_)) = verified {
                    return Err(refused);
                }
                results.push(verified.map(|()| vec![mark]));
            }
            Ok(results)
        })
    }

    /// Fails if the test met a mistake in itself (`fault`) or in a helper.
    fn verify_function_test(
        &self,
        mark: &CaseMark,
        fault: Option<String>,
        host: &mut Host,
    ) -> Result<()> {
        let Recipe { harness, job, .. } = &self.suite.recipe;
        let in_helper = harness.mistake_in(&mark.output, job, self.jails, host)?;
        let Some(cause) = fault.or(in_helper) else { return Ok(()) };
        let name = quoted(&mark.name);
        Err(Ungradable::Assignment(format!("the test {name} can't run: mend that. {cause}")))
    }

    fn judge(&self, index: usize, host: &mut Host) -> Marks {
        let Suite { recipe, checkers, cases, .. } = self.suite;
        let (case, harness) = (&cases[index], &recipe.harness);
        let evaluate = |case: &Case, host: &mut Host| match self.patience {
            Some(patience) => {
                let (step, status) = ((Some(index), self.language.clone()), &self.jails.status);
                patience.evaluate(step, case, (&self.prepared, checkers), status, host)
            }
            None => Ok(case.evaluate(&self.prepared, checkers, host)?),
        };
        let found = match self.reference_check().filter(|_| self.verify == Verify::Failures) {
            Some(references) => references.evaluate_in_time(index, evaluate, host)?,
            None => evaluate(case, host)?,
        };
        if let Some(mistake) = self.mistake_in_tests(index, &found, host)? {
            let (name, mistake) = (quoted(&case.weight.name), excerpt(&mistake, 300));
            let cause = format!("the tests of the case {name} can't run: mend that. {mistake}");
            return Err(Ungradable::Assignment(cause));
        }
        if let (FullScore::GuessedPoints(points), Some(results)) = (case.full_score, &found.results)
        {
            if results.exceeds(points) {
                return Err(Ungradable::Assignment(format!(
                    "the case {} reports more than the {points} points that it has for an empty \
                     submission: give it `points`, or add a reference solution",
                    quoted(&case.weight.name)
                )));
            }
        }
        let mut marks = match (self.verify, self.reference_check()) {
            (Verify::Nothing, _) => harness.marks(case, &found, Some((&self.solution, &found))),
            (_, Some(reference_check))
                if case.depends_on_harness() || !case.is_full_pass(&found) =>
            {
                match reference_check.verify_case(index, &found, host) {
                    Ok((solution, own)) => harness.marks(case, &found, Some((solution, &own))),
                    // A pass stands even if the reference solution fails. Judge it as if there were
                    // none.
                    Err(fault @ Ungradable::Assignment(_)) if case.is_full_pass(&found) => {
                        let marks = harness.marks(case, &found, None);
                        all_accepted(&marks).then_some(marks).ok_or(fault)?
                    }
                    Err(fault) => return Err(fault),
                }
            }
            (_, Some(_)) => vec![found.mark],
            (_, None) => {
                if let Some(checker_error) = &found.checker_error {
                    checkers.verify_on_host(case, checker_error, host)?;
                }
                let marks = harness.marks(case, &found, None);
                if !all_accepted(&marks) {
                    self.verify_harness(index, &found, host)?;
                }
                marks
            }
        };
        for mark in marks.iter_mut().filter(|mark| !mark.is_accepted()) {
            mark.message
                .extend(recipe.helpers.blame(&mark.output).map(|blame| format!(" {blame}")));
            mark.message.extend(case.command.as_ref().and(self.prepared.exclusion_note()));
            self.add_command_and_input(case, mark)?;
        }
        Ok(marks)
    }

    /// Adds what a student needs to repeat a failed case.
    fn add_command_and_input(&self, case: &Case, mark: &mut CaseMark) -> Result<(), Refusal> {
        // Hidden tests share their case's command and input, and an autograder may have some.
        let has_secrets = case.is_secret() || matches!(case.report, Some(Report::Results(_)));
        if has_secrets && !mark.hidden {
            return Ok(());
        }
        mark.command = match &case.command {
            Some(command) => command_line(command.trim(), &case.job.argv[4..]),
            None if case.runs_program() => command_line(&self.program_name(), &case.job.argv),
            None => String::new(),
        };
        if case.input.is_empty() {
            return Ok(());
        }
        let expected = mark.outputs.as_ref().map(|it| &it.expected);
        let excerpt = match &case.input {
            CaseData::Memory(bytes) => input_excerpt(Cursor::new(bytes), expected)
                .map_err(unreadable(Path::new(&mark.name)))?,
            CaseData::Disk(path) => File::open(path)
                .and_then(|file| input_excerpt(BufReader::new(file), expected))
                .map_err(unreadable(path))?,
        };
        let is_checkers = self.suite.checkers.is_interactive;
        mark.input = Some(crate::marks::Excerpt { is_checkers, ..excerpt }.into());
        Ok(())
    }

    /// How a student starts the program, without the options that a jail adds.
    fn program_name(&self) -> String {
        let entry = self.prepared.sources.first().map(|file| &*file.name);
        let language = entry.and_then(|name| self.jails.languages.for_file(name).ok());
        match entry.zip(language) {
            Some((entry, language)) if language.name() == "java" => {
                command_line("java", &[entry.into()])
            }
            Some((entry, language)) if !language.is_compiled() => {
                command_line(&language.definition().tool, &[entry.into()])
            }
            _ => "./program".into(),
        }
    }

    /// What a framework says is wrong with the tests, if it says so of an empty submission too.
    fn mistake_in_tests(
        &self,
        index: usize,
        found: &CaseResult,
        host: &mut Host,
    ) -> Result<Option<String>> {
        let Suite { recipe, checkers, cases, .. } = self.suite;
        if found.mistake.is_none() || self.verify == Verify::Nothing {
            return Ok(found.mistake.clone());
        }
        let empty = Solution { files: self.suite.empty(self.jails), ..Solution::default() };
        let Ok(empty) = recipe.prepare(&empty, self.jails, host)? else { return Ok(None) };
        Ok(cases[index].evaluate(&empty, checkers, host)?.mistake)
    }

    /// Fails if the harness can't run this case on this host, whatever is submitted. A student's
    /// output can be forged, so a run with an empty submission decides.
    fn verify_harness(&self, index: usize, found: &CaseResult, host: &mut Host) -> Result<()> {
        let (suite, jails) = (self.suite, self.jails);
        let (case, harness) = (&suite.cases[index], &suite.recipe.harness);
        let details =
            found.tests.iter().flatten().map(|test| format!("\n{test}\n{}", test.details));
        let log = details.fold(found.printed.clone(), |all, more| all + &more);
        let fault = |cause: &str| {
            let (name, cause) = (quoted(&case.weight.name), excerpt(cause, 300));
            let cause = format!("the tests of the case {name} can't run: mend that. {cause}");
            Err(Ungradable::Assignment(cause))
        };
        if let Some(mistake) = harness.mistake_in(&log, &suite.recipe.job, jails, host)? {
            return fault(&mistake);
        }
        let failures: Vec<_> =
            start_failures(&log).filter(|it| harness.is_not_students(it, &log)).collect();
        if case.command.is_none() || failures.is_empty() {
            return Ok(());
        }
        let empty = harness.empty_runs.get((host.id().into(), index), || {
            let empty = suite.recipe.unbuilt(&suite.empty(jails))?;
            Ok::<_, Ungradable>(Arc::from(case.evaluate(&empty, &suite.checkers, host)?.printed))
        })?;
        // Quote the empty submission's line, so that no student writes the message.
        let shared =
            start_failures(&empty).filter(|own| failures.iter().any(|it| it.name == own.name));
        let shared = shared.min_by_key(|failure| failure.is_no_tests());
        shared.map_or(Ok(()), |failure| fault(failure.line))
    }

    fn reference_check(&self) -> Option<ReferenceCheck<'_>> {
        let (suite, jails, language) = (self.suite, self.jails, self.language.as_deref());
        (!suite.references.is_empty()).then_some(ReferenceCheck { suite, jails, language })
    }
}

/// `start`, and then the arguments as a shell reads them.
fn command_line(start: &str, arguments: &[String]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._+-=:,@%".contains(c);
    let word = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => format!(" {word}"),
        false => format!(" '{}'", word.replace('\'', r"'\''")),
    };
    let line = start.to_owned() + &String::from_iter(arguments.iter().map(word));
    match line.char_indices().nth(MAX_COMMAND) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

//! `submissions/`: solutions with known verdicts. They check the package, and set its time limit.

mod expectation;

use std::sync::OnceLock;

use jaild_protocol::text::quoted;

use self::expectation::{Expectation, Expectations};
use super::case::Attempt;
use super::manifest::Manifest;
use super::package::Package;
use super::submit::Unfit;
use super::{Problem, limits};
use crate::Program;
use crate::grade::{Jails, Mark, Submission, Ungradable};
use crate::source::extension;

/// One of the package's own solutions.
#[derive(Debug)]
pub struct Reference {
    /// Its path below `submissions/`, such as `accepted/fast.cpp`.
    pub name: String,
    files: Submission,
    expected: Expectation,
    program: OnceLock<Result<Program, Unfit>>,
}

/// What `--check` finds of one solution.
#[derive(Debug)]
pub enum Checked {
    AsExpected(Mark),
    /// With how it differs.
    Unexpected(Mark, String),
    /// Its language is not on this host.
    NotRun,
}

pub fn read(package: &Package, manifest: &Manifest) -> Result<Vec<Reference>, Ungradable> {
    let expectations = Expectations::read(package, manifest)?;
    let mut all = Vec::new();
    for folder in package.list("submissions")? {
        for entry in package.list(&format!("submissions/{folder}"))? {
            let name = format!("{folder}/{entry}");
            let path = package.path(&format!("submissions/{name}"));
            let (files, expected) =
                (manifest.constants.fill_program(&path)?, expectations.of(&name));
            all.push(Reference { name, files, expected, program: OnceLock::new() });
        }
    }
    Ok(all)
}

impl Reference {
    fn is_accepted(&self) -> bool {
        self.name.to_lowercase().starts_with("accepted/")
    }
}

impl Problem {
    /// Runs one of the package's solutions on every case, and compares it with its folder's verdict.
    pub fn check(&self, reference: &Reference, jails: &Jails) -> Result<Checked, Ungradable> {
        let (mark, problem) = match self.program(reference, jails)? {
            None => return Ok(Checked::NotRun),
            Some(Err(unfit)) => (
                unfit.clone().into_mark(self.max_score),
                Some(format!("it ran no case. {}", unfit.1)),
            ),
            Some(Ok(program)) => {
                let attempt = Attempt::new(self, program, jails);
                let (cases, mark) = (attempt.every_case()?, attempt.mark()?);
                let problem = reference.expected.unmet_by(&cases, &mark);
                (mark, problem)
            }
        };
        Ok(match problem {
            Some(problem) => Checked::Unexpected(mark, problem),
            None => Checked::AsExpected(mark),
        })
    }

    /// Compiled once. None if its language is not on this host.
    fn program<'a>(
        &self,
        reference: &'a Reference,
        jails: &Jails,
    ) -> Result<Option<&'a Result<Program, Unfit>>, Ungradable> {
        if let Some(program) = reference.program.get() {
            return Ok(Some(program));
        }
        let Expectation { language: code, entry, .. } = &reference.expected;
        // In this format, `.m` is Objective-C unless the package names the language.
        let is_meant =
            |name: &&str| extension(name) != "m" || jails.languages.is_claimed_firmly(name);
        let mut names =
            jails.languages.telling(reference.files.files.keys()).into_iter().filter(is_meant);
        let language = match code {
            Some(code) => jails.languages.named(code).ok(),
            None => names.find_map(|name| jails.languages.for_file(name).ok()),
        };
        let Some(language) = language else { return Ok(None) };
        if jails.with(|connection| language.version(connection))?.is_none() {
            return Ok(None);
        }
        // Java's entry point is a class, which is found without help.
        let entry = entry.as_deref().filter(|entry| reference.files.files.contains_key(*entry));
        let program = self.prepare(&reference.files, code.as_deref(), entry, jails)?;
        Ok(Some(reference.program.get_or_init(|| program)))
    }

    /// The accepted solutions that can run here, each compiled when it is reached.
    pub(super) fn accepted_programs(
        &self,
        jails: &Jails,
    ) -> impl Iterator<Item = Result<&Program, Ungradable>> {
        let accepted = self.references.iter().filter(|reference| reference.is_accepted());
        accepted.filter_map(|reference| self.runnable(reference, jails).transpose())
    }

    fn runnable<'a>(
        &self,
        reference: &'a Reference,
        jails: &Jails,
    ) -> Result<Option<&'a Program>, Ungradable> {
        Ok(self.program(reference, jails)?.and_then(|program| program.as_ref().ok()))
    }

    /// In seconds, with its origin. Only solutions that behave as expected count.
    pub(super) fn derive_time_limit(&self, jails: &Jails) -> Result<(f64, String), Ungradable> {
        let (mut slowest, mut has_accepted) = ((0.0, ""), false);
        let mut obstacle = "submissions/accepted has no solution that runs here".to_owned();
        for reference in &self.references {
            let is_timed = |name: &str| reference.expected.bounds_time_limit(name);
            let cases = self.data.cases.iter().enumerate();
            let timed: Vec<_> = cases.filter(|(_, case)| is_timed(&case.name)).collect();
            if timed.is_empty() {
                continue;
            }
            let Some(program) = self.runnable(reference, jails)? else { continue };
            let attempt = Attempt::new(self, program, jails);
            let marks = jails.map(&timed, |(index, _)| attempt.case(*index));
            let marks = marks.into_iter().collect::<Result<Vec<_>, _>>()?;
            if let Some(problem) = reference.expected.forbidden_among(&marks) {
                obstacle = format!("{} is no guide, since {problem}", quoted(&reference.name));
                continue;
            }
            has_accepted |= reference.is_accepted();
            let took = marks.iter().map(|case| case.cpu_ms).fold(0.0, f64::max);
            if took >= slowest.0 {
                slowest = (took, &reference.name);
            }
        }
        if !has_accepted {
            return Err(Ungradable::Assignment(format!(
                "the package has no time limit, and {obstacle}: give --time-limit, or write the \
                 seconds in a file .timelimit"
            )));
        }
        Ok(limits::derived_time(&self.manifest, slowest.1, slowest.0))
    }

    pub(super) fn best_reference_score(&self, jails: &Jails) -> Result<f64, Ungradable> {
        let mut best = 0.0_f64;
        for program in self.accepted_programs(jails) {
            best = best.max(Attempt::new(self, program?, jails).mark()?.score.unwrap_or_default());
        }
        if best > 0.0 {
            return Ok(best);
        }
        Err(Ungradable::Assignment(
            "the problem's score has no bound, and no solution in submissions/accepted shows what \
             full marks are: add one, or give data/secret a max_score or a range"
                .into(),
        ))
    }
}

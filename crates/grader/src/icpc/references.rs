//! `submissions/`: solutions with known verdicts. They check the package, and set its time limit.

mod expectation;

use jaild_protocol::text::quoted;
use jaild_toolchain::Language;
use jaild_toolchain::source::extension;

use self::expectation::{Expectation, Expectations};
use super::limits;
use super::manifest::Manifest;
use super::package::Package;
use crate::engine::{Sample, Scoring, Suite, Verify};
use crate::memo::Memo;
use crate::submission::Solution;
use crate::{CaseMark, Jails, Mark, Result, Ungradable};

/// One of the package's own solutions.
pub struct Reference {
    /// Named by its path below `submissions/`, such as `accepted/fast.cpp`.
    pub solution: Solution,
    /// Whether this host has its language.
    pub is_runnable: bool,
    expected: Expectation,
}

pub fn read(package: &Package, manifest: &Manifest, jails: &Jails) -> Result<Vec<Reference>> {
    let (expectations, installed) = (Expectations::read(package, manifest)?, Memo::default());
    let is_installed = |language: Language| {
        let ask = || jails.with(|connection| language.version(connection)).map(|it| it.is_some());
        installed.get(language.name().to_owned(), ask)
    };
    let mut all = Vec::new();
    for folder in package.list("submissions")? {
        for entry in package.list(&format!("submissions/{folder}"))? {
            let name = format!("{folder}/{entry}");
            let files =
                manifest.constants.fill_program(&package.path(&format!("submissions/{name}")))?;
            let expected = expectations.of(&name);
            // Java's entry point is a class, which is found without help.
            let entry = expected.entry.clone().filter(|entry| files.files.contains_key(entry));
            let solution = Solution { name, files, language: expected.language.clone(), entry };
            let is_runnable = language(&solution, jails).map_or(Ok(false), is_installed)?;
            all.push(Reference { solution, is_runnable, expected });
        }
    }
    Ok(all)
}

fn language(solution: &Solution, jails: &Jails) -> Option<Language> {
    let languages = &jails.languages;
    // In this format, `.m` is Objective-C unless the package names the language.
    let is_meant = |name: &&str| extension(name) != "m" || languages.has_primary_language(name);
    let mut names =
        languages.recognized_sources(solution.files.files.keys()).into_iter().filter(is_meant);
    match &solution.language {
        Some(code) => languages.named(code).ok(),
        None => names.find_map(|name| languages.for_file(name).ok()),
    }
}

impl Reference {
    pub fn is_accepted(&self) -> bool {
        self.solution.name.to_lowercase().starts_with("accepted/")
    }

    pub fn into_sample(self) -> Sample {
        let Self { solution, is_runnable, expected } = self;
        let mismatch = move |cases: &[CaseMark], mark: &Mark| match cases {
            [] => Some(format!("it ran no case. {}", mark.message)),
            _ => expected.unmet_by(cases, mark),
        };
        let skip_reason = (!is_runnable).then(|| "this host lacks its language".into());
        Sample { solution, skip_reason, verify: Verify::Nothing, mismatch: Box::new(mismatch) }
    }
}

/// Returns the limit in seconds, and its origin. Only solutions that behave as expected count.
pub fn derive_time_limit(
    references: &[Reference],
    suite: &Suite,
    manifest: &Manifest,
    jails: &Jails,
) -> Result<(f64, String)> {
    let (mut slowest, mut has_accepted) = ((0.0, ""), false);
    let mut obstacle = "submissions/accepted has no solution that runs here".to_owned();
    let runs = jails.map(references, |reference| timed_cases(reference, suite, jails));
    for (reference, marks) in references.iter().zip(runs) {
        let Reference { solution, expected, .. } = reference;
        let Some(marks) = marks? else { continue };
        if let Some(problem) = expected.forbidden_among(&marks) {
            obstacle = format!("{} is no guide, since {problem}", quoted(&solution.name));
            continue;
        }
        has_accepted |= reference.is_accepted();
        let took = marks.iter().map(|case| case.cpu_ms).fold(0.0, f64::max);
        if took >= slowest.0 {
            slowest = (took, &solution.name);
        }
    }
    if !has_accepted {
        return Err(Ungradable::Assignment(format!(
            "the package has no time limit, and {obstacle}: give --time-limit, or write the \
             seconds in a file .timelimit"
        )));
    }
    Ok(limits::derived_time(manifest, slowest.1, slowest.0))
}

/// Runs the cases that the solution must finish in time. None if it runs none.
fn timed_cases(
    reference: &Reference,
    suite: &Suite,
    jails: &Jails,
) -> Result<Option<Vec<CaseMark>>> {
    let Reference { solution, expected, is_runnable } = reference;
    let is_timed = |index: &usize| expected.bounds_time_limit(&suite.cases[*index].weight.name);
    let timed: Vec<_> = (0..suite.cases.len()).filter(is_timed).collect();
    if !is_runnable || timed.is_empty() {
        return Ok(None);
    }
    let attempt = suite.attempt(solution, Verify::Nothing, jails)?.ok();
    attempt.map(|attempt| attempt.cases(&timed)).transpose()
}

/// The best reference solution's score, which is full marks if scores are unbounded.
pub fn best_score(suite: &Suite, scoring: &dyn Scoring, jails: &Jails) -> Result<f64> {
    let mut best = 0.0_f64;
    for solution in &suite.references {
        if let Ok(attempt) = suite.attempt(solution, Verify::Nothing, jails)? {
            best = best.max(scoring.score(&attempt)?.score.unwrap_or_default());
        }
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

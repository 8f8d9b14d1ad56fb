//! Loads ICPC problem packages, in the legacy format and that of 2025-09.

mod data;
mod flags;
mod limits;
mod manifest;
mod package;
mod references;
mod scoring;
mod yaml;

use std::path::Path;
use std::time::Duration;

use jaild_protocol::text::quoted;
use jaild_protocol::units::format_time;
use jaild_toolchain::Languages;

use self::data::TestData;
use self::limits::ProblemLimits;
use self::manifest::Manifest;
pub use self::package::is_package;
use self::package::{MANIFEST, Package};
use self::references::Reference;
use self::scoring::Groups;
use self::yaml::package_error;
use crate::engine::{Checkers, Includes, Loaded, Recipe, Suite};
use crate::validator::Validator;
use crate::{Jails, Result, check_names};

/// The package's files that can change a mark. Results and submissions may lie beside them.
const INPUTS: [&str; 10] = [
    MANIFEST,
    "domjudge-problem.ini",
    ".timelimit",
    "data",
    "include",
    "output_validator",
    "output_validators",
    "graders",
    "submissions/accepted",
    "submissions/submissions.yaml",
];

/// Builds the validators. Where neither `time_limit` nor the package gives a time limit, it also
/// runs the package's solutions, to derive one.
pub fn load(path: &Path, jails: &Jails, time_limit: Option<Duration>) -> Result<Loaded> {
    let package = Package::open(path)?;
    let manifest = Manifest::read(&package)?;
    limits::check_domjudge(&package)?;
    let mut limits = ProblemLimits::new(&manifest, &jails.status)?;
    let TestData { cases, root } = TestData::read(&package, &manifest, &limits)?;
    let mut recipe = Recipe {
        includes: includes(&package, &manifest, &jails.languages)?,
        languages: manifest.languages.clone(),
        max_size: limits.code,
        compile_limits: limits.compiler.clone(),
        ..Recipe::default()
    };
    recipe.reserve(&cases);
    let validator = |name: &String| {
        let program = manifest.constants.fill_program(&package.path(name))?;
        Validator::of_files(&quoted(name), &program, &limits.compiler, &limits.validator, jails)
    };
    let validators = manifest.validators.iter().map(validator).collect::<Result<_, _>>()?;
    let references = references::read(&package, &manifest, jails)?;
    let accepted = references.iter().filter(|it| it.is_accepted() && it.is_runnable);
    let mut suite = Suite {
        recipe,
        cases,
        checkers: Checkers::new(validators, manifest.is_interactive, &jails.status),
        function_tests: None,
        references: accepted.map(|it| it.solution.clone()).collect(),
        reference_runs: Default::default(),
    };

    let (seconds, origin) = match time_limit {
        Some(limit) => (limit.as_secs_f64(), "as asked for".into()),
        None => match limits::stored_time(&package, &manifest)? {
            Some(stored) => stored,
            None => references::derive_time_limit(&references, &suite, &manifest, jails)?,
        },
    };
    limits.set_time(seconds, &jails.status)?;
    suite.cases.iter_mut().for_each(|case| case.job.limits = limits.submission.clone());
    let limit = format_time(limits.cpu_ms);

    let max_score = root.max_score.unwrap_or_default();
    let mut scoring = Groups { root, max_score, is_scoring: manifest.is_scoring };
    if scoring.root.max_score.is_none() {
        scoring.max_score = references::best_score(&suite, &scoring, jails)?;
    }
    let inside = INPUTS.iter().map(|name| package.path(name)).filter(|it| it.exists());
    let (root, inputs) = if path.is_dir() {
        (package.path(""), inside.collect())
    } else {
        (path.into(), vec![path.into()])
    };
    Ok(Loaded {
        title: Some(manifest.title),
        suite,
        scoring: Box::new(scoring),
        samples: references.into_iter().map(Reference::into_sample).collect(),
        notes: vec![format!("The time limit is {limit} of CPU time for each case, {origin}.")],
        inputs,
        root,
        other_inputs: vec![package.path("submissions")],
        _scratch: Some(package.scratch),
    })
}

fn includes(package: &Package, manifest: &Manifest, languages: &Languages) -> Result<Includes> {
    let mut includes = Includes::default();
    for code in package.list("include")? {
        let (folder, language) = (format!("include/{code}"), languages.named(&code).ok());
        if language.is_none() && !code.eq_ignore_ascii_case("default") {
            continue;
        }
        let files = manifest.constants.fill_program(&package.path(&folder))?;
        check_names(files.files.keys()).map_err(|why| package_error(&folder, why))?;
        match language {
            Some(language) => includes.by_language.insert(language.name().into(), files),
            None => includes.default.replace(files),
        };
    }
    let is_offered = |code: &String| languages.named(code).is_ok();
    if manifest.languages.as_ref().is_some_and(|codes| !codes.iter().any(is_offered)) {
        let known = languages.names().join(", ");
        let what = format!("none of its `languages` is on this host: add one of {known}");
        return Err(package_error(MANIFEST, what));
    }
    Ok(includes)
}

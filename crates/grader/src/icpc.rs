//! Loads ICPC problem packages, in the legacy format and that of 2025-09.

mod data;
mod flags;
mod limits;
mod manifest;
mod package;
mod references;
mod remembered;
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
use self::remembered::Entry;
use self::scoring::Groups;
use self::yaml::package_error;
use crate::engine::{Checkers, Includes, Loaded, Recipe, Suite};
use crate::validator::Validator;
use crate::{Jails, Result, Ungradable, check_names};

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

/// Which time limit a package gets. All but `Asked` yield to one that the package states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeLimit {
    Asked(Duration),
    /// One that an earlier call derived, or else a fresh one.
    Remembered,
    /// Derived now, and remembered.
    Fresh,
    /// Derived now, and remembered unless that would lower it.
    Rechecked,
}

/// The time limit that a package got.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    pub seconds: f64,
    pub is_remembered: bool,
}

/// Builds the validators. To derive a time limit, it also runs the package's solutions.
pub fn load(path: &Path, jails: &Jails, time_limit: TimeLimit) -> Result<(Loaded, Timing)> {
    let package = Package::open(path)?;
    let mut manifest = Manifest::read(&package)?;
    if manifest.is_draft {
        manifest.has_legacy_groups = data::has_legacy_groups(&package, &manifest)?;
    }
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
    let suite = Suite {
        recipe,
        cases,
        checkers: Checkers::new(validators, manifest.is_interactive, &jails.status),
        function_tests: None,
        references: accepted.map(|it| it.solution.clone()).collect(),
        reference_runs: Default::default(),
    };
    let inside = INPUTS.iter().map(|name| package.path(name)).filter(|it| it.exists());
    let (folder, inputs) = if path.is_dir() {
        (package.path(""), inside.collect())
    } else {
        (path.into(), vec![path.into()])
    };
    // Its scoring needs the time limit, and remembering that needs the rest.
    let mut loaded = Loaded {
        title: Some(manifest.title.clone()),
        suite,
        scoring: Box::<Groups>::default(),
        samples: Vec::new(),
        notes: Vec::new(),
        inputs,
        root: folder,
        other_inputs: vec![package.path("submissions")],
        _scratch: None,
    };

    let given = match time_limit {
        TimeLimit::Asked(limit) => Some((limit.as_secs_f64(), "as asked for".into())),
        _ => limits::stored_time(&package, &manifest)?,
    };
    let ((seconds, origin), is_remembered) = match given {
        Some(given) => (given, false),
        None => derived_time(time_limit, &loaded, &references, &manifest, jails)?,
    };
    limits.set_time(seconds, &jails.status)?;
    loaded.suite.cases.iter_mut().for_each(|case| case.job.limits = limits.submission.clone());
    let limit = format_time(limits.cpu_ms);
    loaded.notes.push(format!("The time limit is {limit} of CPU time for each case, {origin}."));

    let max_score = root.max_score.unwrap_or_default();
    let mut scoring = Groups { root, max_score, is_scoring: manifest.is_scoring };
    if scoring.root.max_score.is_none() {
        scoring.max_score = match references::best_score(&loaded.suite, &scoring, jails) {
            // Every solution may have timed out.
            Err(Ungradable::Assignment(_)) if is_remembered => {
                return load(path, jails, TimeLimit::Fresh);
            }
            best => best?,
        };
    }
    loaded.scoring = Box::new(scoring);
    loaded.samples = references.into_iter().map(Reference::into_sample).collect();
    loaded._scratch = Some(package.scratch);
    Ok((loaded, Timing { seconds, is_remembered }))
}

/// The limit in seconds with its origin, and whether an earlier call derived it.
fn derived_time(
    wanted: TimeLimit,
    loaded: &Loaded,
    references: &[Reference],
    manifest: &Manifest,
    jails: &Jails,
) -> Result<((f64, String), bool)> {
    let entry = Entry::new(loaded, references, jails)?;
    let known = entry.as_ref().and_then(Entry::read);
    if let (TimeLimit::Remembered, Some((seconds, origin))) = (wanted, &known) {
        return Ok(((*seconds, format!("{origin}, in an earlier call")), true));
    }
    let fresh = references::derive_time_limit(references, &loaded.suite, manifest, jails)?;
    // Students who are graded by separate calls should not see the limit fall.
    let is_lower = known.is_some_and(|(seconds, _)| fresh.0 < seconds);
    if let Some(entry) = entry.filter(|_| !(wanted == TimeLimit::Rechecked && is_lower)) {
        entry.write(&fresh).unwrap_or_default();
    }
    Ok((fresh, false))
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

//! A folder with an `assignment.toml`. Loading finds every fault that shows without a submission.

mod autograder;
mod folder;
mod frameworks;
mod function_tests;
pub mod kit;
mod manifest;
mod names;
mod outline;
mod reader;
mod samples;
mod scoring;
mod singles;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use jaild_protocol::client::{Concurrency, Request, quoted_path};
use jaild_protocol::text::quoted;
use jaild_protocol::units::{GIB, KIB, MIB};
use jaild_protocol::{Job, Limit, Verdict};
use jaild_toolchain::{ImportRules, Language};
use toml::Spanned;

use self::folder::Folder;
use self::manifest::{Manifest, NAME as MANIFEST};
use self::reader::{Reader, fixed_limits};
use self::samples::SamplePaths;
pub use self::samples::shortfall;
use self::scoring::Points;
use self::singles::Stated;
use crate::engine::harness::{Harness, HarnessInputs, Secrets};
use crate::engine::{Case, Checkers, Loaded, Recipe, Suite, shell};
use crate::outcome::started;
use crate::python::{FunctionTests, Helpers, Params};
use crate::submission::Tree;
use crate::validator::Validator;
use crate::{Jails, Result, Ungradable};

const BUILD_LIMITS: [(Limit, u64); 4] = [
    (Limit::Wall, 60_000),
    (Limit::Memory, GIB),
    (Limit::Disk, 128 * MIB),
    (Limit::Output, 256 * KIB),
];

/// Whether `path` is a folder with an `assignment.toml`.
pub fn is_at(path: &Path) -> bool {
    Folder::new(path).find(MANIFEST).is_some()
}

pub fn load(root: &Path, params: Option<&Params>, jails: &Jails) -> Result<Loaded> {
    let mut folder = Folder::new(root);
    let manifest = &Manifest::read(&mut folder)?;
    let (raw, tests) = (&manifest.raw, folder.find("tests"));
    let language = language(manifest, jails)?;
    let (status, case_files) = (&jails.status, Tree::new());
    let (language, checkers) = (language.as_ref(), checkers(manifest, &folder, jails)?);
    let mut reader = Reader {
        manifest,
        folder,
        status,
        language,
        case_files,
        checkers,
        jails,
        names_autograder: BTreeMap::new(),
        runners: Arc::default(),
        has_autograder: false,
        test_paths: Vec::new(),
    };
    let mut recipe = recipe(&mut reader)?;
    // A control run checks the profile, the image and the network.
    jails.with(|connection| recipe.control(&recipe.job, recipe.large.cheapest(), connection))?;
    recipe.helpers.verify(jails, &recipe.job)?;

    let places = SamplePaths::find(root)?;
    let solutions = samples::read(root, &places.right, &recipe)?;
    let setup = raw.setup.as_ref().map_or("", |code| code.get_ref());
    let load_tests = |recipe: &Recipe| {
        let load = |tests| function_tests::load(tests, setup, params, recipe, &solutions, jails);
        tests.as_deref().map_or(Ok(None), load)
    };
    let mut function_tests = load_tests(&recipe)?;
    if let (Some(setup), None) = (&raw.setup, &function_tests) {
        let cause = "`setup` is for function tests: add tests/test_NAME.py, or leave it out";
        return Err(manifest.error(setup, cause));
    }
    let listed = function_tests.iter().flat_map(|tests| tests.weights.clone()).collect();
    let outline = outline::outline(manifest, &reader.folder, listed)?;
    let mut hidden_data = reader.hidden_data(&outline)?;
    let (functions, specs): (Vec<_>, Vec<_>) =
        outline.into_iter().partition(|(spec, _)| spec.is_function_test);
    if let Some(tests) = &mut function_tests {
        tests.set_weights(functions.into_iter().map(|(_, weight)| weight).collect());
    }
    let others_have_input = specs.iter().any(|(spec, _)| spec.input.is_some());
    let stated = Vec::from_iter(specs.iter().map(|(spec, weight)| Stated {
        name: spec.keys.name.clone(),
        has_points: spec.keys.points.is_some()
            || weight.group.as_ref().is_some_and(|it| it.is_all_or_nothing),
        singles: spec.singles.clone(),
    }));
    let read = |(spec, weight)| reader.case(&spec, weight, others_have_input);
    let cases: Vec<Case> = specs.into_iter().map(read).collect::<Result<_, _>>()?;
    if cases.is_empty() && function_tests.is_none() {
        return Err(Ungradable::Assignment(format!(
            "{} has no case: add tests/NAME.in and tests/NAME.out, tests/test_NAME.py, or a [[case]]",
            quoted_path(root)
        )));
    }
    recipe.needs_files = cases.iter().any(|case| case.command.is_some());
    recipe.needs_program = function_tests.is_some() || cases.iter().any(Case::runs_program);
    recipe.frameworks = cases.iter().filter_map(Case::framework).cloned().collect();
    for tests in &recipe.frameworks {
        jails.on_one_host(Concurrency::Single, |host| Ok(tests.runner(host)?))?;
        // An overlay of a whole folder can include them.
        let is_test = |name: &&String| {
            tests.is_secret && tests.framework.declares_tests(name, &tests.files[*name].bytes)
        };
        let is_open = |name: &&String| {
            tests.open_part.as_ref().is_some_and(|it| it.files.contains_key(*name))
        };
        hidden_data.extend(tests.files.keys().filter(is_test).filter(|it| !is_open(it)).cloned());
    }
    if reader.has_autograder {
        recipe.reserved.push(autograder::FOLDER.into());
        recipe.copy_folder = Some(autograder::SUBMISSION);
    }
    if let Some(tests) = &function_tests {
        recipe.language.get_or_insert("python".into());
        recipe.needs_entry = tests.needs_entry() || cases.iter().any(Case::runs_program);
    }
    recipe.reserve(&cases);
    check_commands(manifest, &recipe, jails)?;

    let right = samples::with_work(solutions.clone(), &recipe);
    let wrong = samples::with_work(samples::read(root, &places.wrong, &recipe)?, &recipe);
    let mut limits = raw.limits.iter().chain(raw.case.iter().flat_map(|it| &it.get_ref().limits));
    if let Some(limits) = limits.find(|it| right.is_empty() && !it.get_ref().multiples.is_empty()) {
        let cause = "a multiple such as 10x needs a reference solution to time: add one, such as \
                     solution.py, or give the limit in seconds";
        return Err(manifest.error(limits, cause));
    }
    let parts = HarnessInputs {
        build: raw.build.as_ref().map(|command| command.get_ref().as_str()),
        cases: &cases,
        overlay: &recipe.overlay,
        case_files: &reader.case_files,
        helpers: recipe.helpers.files(),
        hidden_data,
        entry: recipe.entry.as_deref(),
        expected: recipe.expected(),
        references: &right,
    };
    let harness = Harness::new(&parts);
    (recipe.secrets, recipe.harness) = (Secrets::new(&parts, &harness), harness);
    let scratch = reader.folder.store.scratch.take();
    let folder = &reader.folder;
    let notes = function_tests.iter().filter_map(FunctionTests::skip_note).collect();
    let mut suite = Suite {
        recipe,
        cases,
        checkers: Checkers::new(Vec::new(), false, status),
        function_tests,
        references: right.clone(),
        reference_runs: Default::default(),
    };
    if let Some(limits) = &raw.limits {
        suite.time_function_tests(limits.get_ref(), load_tests, jails)?;
    }
    suite.ensure_input_can_be_typed(jails)?;
    for (index, stated) in stated.iter().enumerate() {
        singles::settle(manifest, &mut suite, index, stated, jails)?;
    }
    let named = raw
        .named_files()
        .flat_map(|name| folder.find(name))
        .chain(reader.test_paths.iter().cloned());
    let (right, wrong) = (right.into_iter(), wrong.into_iter());
    Ok(Loaded {
        title: raw.title.clone(),
        scoring: Box::new(Points::new(&suite, raw.stop_at_first_failure)),
        suite,
        samples: right.map(samples::right).chain(wrong.map(samples::wrong)).collect(),
        notes,
        inputs: folder
            .find(MANIFEST)
            .into_iter()
            .chain(tests)
            .chain(named)
            .chain(places.right)
            .collect(),
        root: root.into(),
        other_inputs: places.wrong,
        _scratch: scratch,
    })
}

fn language(manifest: &Manifest, jails: &Jails) -> Result<Option<Language>> {
    let (raw, languages) = (&manifest.raw, &jails.languages);
    let Some(name) = &raw.language else {
        // Load every language now, or a broken one would look like a file in no language.
        languages.names().into_iter().try_for_each(|name| languages.named(name).map(drop))?;
        return Ok(None);
    };
    let language = languages.named(name.get_ref().trim());
    let language = language.map_err(|refusal| manifest.error(name, refusal.message))?;
    match &raw.compile_flags {
        Some(flags) if !language.is_compiled() => {
            Err(manifest.error(flags, "this language has no compiler: leave the flags out"))
        }
        _ => Ok(Some(language)),
    }
}

/// Builds each checker once, however many cases have it.
fn checkers(
    manifest: &Manifest,
    folder: &Folder,
    jails: &Jails,
) -> Result<BTreeMap<String, Arc<Validator>>> {
    let mut checkers = BTreeMap::new();
    for name in manifest.raw.checkers() {
        if !checkers.contains_key(name.get_ref()) {
            let path =
                folder.require(name.get_ref()).map_err(|cause| manifest.error(name, cause))?;
            checkers.insert(name.get_ref().clone(), Validator::load(&path, jails)?.into());
        }
    }
    Ok(checkers)
}

/// The part of the recipe that does not depend on the cases.
fn recipe(reader: &mut Reader) -> Result<Recipe> {
    let (manifest, raw) = (reader.manifest, &reader.manifest.raw);
    let list = |key: &Option<Spanned<Vec<String>>>| key.clone().map(Spanned::into_inner);
    let entry = raw.entry.as_ref().map(|entry| reader.name(entry)).transpose()?;
    let forbidden = list(&raw.forbid_imports).unwrap_or_default();
    ImportRules::new(&forbidden, None)
        .map_err(|cause| manifest.error_near(raw.forbid_imports.as_ref(), cause))?;
    let rules = ImportRules::new(&forbidden, list(&raw.allow_imports).as_deref())
        .map_err(|cause| manifest.error_near(raw.allow_imports.as_ref(), cause))?;
    let tests = reader.folder.find("tests").unwrap_or_else(|| reader.folder.root.join("tests"));
    let names = list(&raw.helpers).unwrap_or_default();
    let helpers = Helpers::load(&tests, &names, entry.as_deref(), &rules)
        .map_err(|error| manifest.error_near(raw.helpers.as_ref(), error.to_string()))?;
    let build_limits =
        raw.build_limits.as_ref().map(|it| Spanned::new(it.span(), it.get_ref().0.clone()));
    let (mut build, _) = reader.job(build_limits.as_ref(), &BUILD_LIMITS)?;
    build.collect = vec![".".into()];
    let build = raw.build.as_ref().map(|command| {
        // Merge stderr into stdout, so that errors stay in order with the commands.
        build.argv = reader.command(command, &[])?;
        build.argv[2].insert_str(0, "exec 2>&1; ");
        Ok::<_, Ungradable>(build)
    });
    let job = reader.job(fixed_limits(&raw.limits).as_ref(), &[])?.0;
    let (data, large) = reader.files(&raw.files, raw.keep_bytes, &job)?;
    Ok(Recipe {
        language: reader.language.map(|language| language.name().into()),
        entry,
        required: raw.required.iter().map(|it| reader.name(it)).collect::<Result<_, _>>()?,
        flags: list(&raw.compile_flags).unwrap_or_default(),
        helpers,
        rules,
        build: build.transpose()?,
        overlay: reader.overlay()?,
        data,
        large,
        compile_limits: build_limits.map(Spanned::into_inner).unwrap_or_default(),
        job,
        ..Recipe::default()
    })
}

/// Checks that each command's program exists in a jail. A missing one would fail every student.
fn check_commands(manifest: &Manifest, recipe: &Recipe, jails: &Jails) -> Result<()> {
    let raw = &manifest.raw;
    if let (Some(entry), None, true) = (&raw.entry, &recipe.language, recipe.needs_program) {
        let cause = "this name does not tell the language: add `language`";
        jails.languages.for_file(entry.get_ref()).map_err(|_| manifest.error(entry, cause))?;
    }
    let compiles = recipe.frameworks.iter().any(|it| it.framework.language().is_compiled());
    if let (Some(flags), false) = (&raw.compile_flags, recipe.needs_program || compiles) {
        return Err(manifest.error(flags, "no case would use these: put them in your own build"));
    }
    let own = raw.case.iter().flat_map(|case| &case.get_ref().command);
    let mut seen = BTreeSet::new();
    for command in raw.build.iter().chain(&raw.run).chain(own) {
        let is_hosts = |tool: &&str| tool.starts_with('/') || !tool.contains('/');
        let tool = shell::first_word(command.get_ref()).filter(is_hosts);
        let is_ours = |tool: &str| {
            tool.starts_with("/work/")
                || recipe.copy_folder.is_some() && tool.starts_with(autograder::ROOT)
        };
        let Some(tool) = tool.filter(|tool| !is_ours(tool) && seen.insert(*tool)) else {
            continue;
        };
        let mut job: Job = recipe.job.clone();
        job.argv = shell::argv("command -v", &[tool.into()]);
        let request = Request::new(job);
        let found = jails.with(|connection| started(connection.capture(&request)?.outcome))?;
        if found.verdict == Verdict::Exit {
            let cause = format!(
                "a jail has no command {}: install it, or write ./{tool} for a file in /work",
                quoted(tool)
            );
            return Err(manifest.error(command, cause));
        }
    }
    Ok(())
}

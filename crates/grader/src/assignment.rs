//! A folder with an `assignment.toml`. Loading finds every fault that shows without a submission.

mod folder;
mod names;
mod outline;
mod reader;
mod samples;
mod scoring;
mod written;

use std::collections::BTreeSet;
use std::path::Path;

use jaild_protocol::client::{Request, quoted_path};
use jaild_protocol::text::quoted;
use jaild_protocol::units::{GIB, KIB, MIB};
use jaild_protocol::{Job, Limit, Verdict};
use jaild_toolchain::{ImportRules, Language};
use toml::Spanned;

use self::folder::Folder;
pub(super) use self::folder::files_below;
use self::reader::{Reader, split_target};
use self::samples::Places;
use self::scoring::Points;
use self::written::{Manifest, Word, Written};
use super::engine::harness::{Harness, Parts};
use super::engine::{Case, Checkers, Loaded, Recipe, References, Suite, Weight, shell, started};
use super::python::{FunctionTests, Helpers, ListedTest};
use super::submission::Tree;
use super::validator::Validator;
use super::{Jails, Ungradable};

const MANIFEST: &str = "assignment.toml";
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

pub fn load(root: &Path, jails: &Jails) -> Result<Loaded, Ungradable> {
    let mut folder = Folder::new(root);
    let path = folder.need(MANIFEST).map_err(Ungradable::Assignment)?;
    let bytes = folder.read(&path, false).map_err(Ungradable::Assignment)?.bytes;
    let manifest =
        &Manifest::parse(path.display().to_string(), String::from_utf8_lossy(&bytes).into())?;
    let (written, tests) = (&manifest.written, folder.find("tests"));
    let language = language(manifest, jails)?;
    let (status, case_files) = (&jails.status, Tree::new());
    let mut reader = Reader { manifest, folder, status, language: language.as_ref(), case_files };
    let mut recipe = recipe(&mut reader)?;
    // Proves the profile, the image and the network.
    jails.with(|connection| recipe.control(&recipe.job, connection))?;
    recipe.helpers.verify(jails, &recipe.job)?;

    let setup = written.setup.as_ref().map(|code| code.get_ref().as_str());
    let load = |tests| FunctionTests::load(tests, setup, &recipe.helpers, jails, &recipe.job);
    let mut function_tests = tests.as_deref().map(load).transpose()?.flatten();
    if let (Some(setup), None) = (&written.setup, &function_tests) {
        let cause = "`setup` runs before function tests, and there is no tests/test_*.py";
        return Err(manifest.error(setup, cause));
    }
    let listed = function_tests.iter().flat_map(FunctionTests::listed).map(weight).collect();
    let outline = outline::outline(manifest, &reader.folder, listed)?;
    let hidden_data = reader.hidden_data(&outline)?;
    let (functions, drafts): (Vec<_>, Vec<_>) =
        outline.into_iter().partition(|(draft, _)| draft.is_function_test);
    let mut weights: Vec<_> = functions.into_iter().map(|(_, weight)| weight).collect();
    if let Some(tests) = &mut function_tests {
        for (index, weight) in weights.iter_mut().enumerate().filter(|(_, weight)| weight.hidden) {
            weight.name = tests.hide(index).into();
        }
    }
    let inputs_are_usual = drafts.iter().any(|(draft, _)| draft.input.is_some());
    let read = |(draft, weight)| reader.case(&draft, weight, inputs_are_usual);
    let cases: Vec<Case> = drafts.into_iter().map(read).collect::<Result<_, _>>()?;
    if cases.is_empty() && weights.is_empty() {
        return Err(Ungradable::Assignment(format!(
            "{} has no case: add tests/NAME.in and tests/NAME.out, tests/test_NAME.py, or a [[case]]",
            quoted_path(root)
        )));
    }
    recipe.needs_files = cases.iter().any(|case| case.command.is_some());
    recipe.needs_program = !weights.is_empty() || cases.iter().any(|case| case.command.is_none());
    if !weights.is_empty() {
        recipe.language.get_or_insert("python".into());
    }
    recipe.reserve(&cases);
    check_commands(manifest, &recipe, jails)?;

    let places = Places::find(root)?;
    let (right, wrong) = (
        samples::read(root, &places.right, &recipe)?,
        samples::read(root, &places.wrong, &recipe)?,
    );
    recipe.harness = Harness::new(Parts {
        build: written.build.as_ref().map(|command| command.get_ref().as_str()),
        cases: &cases,
        overlay: &recipe.overlay,
        case_files: &reader.case_files,
        helpers: recipe.helpers.files(),
        hidden_data,
        entry: recipe.entry.as_deref(),
        expected: recipe.expected(),
        references: &right,
    });
    let folder = &reader.folder;
    let checker = written.checker.as_ref().map(|name| {
        let path = folder.need(name.get_ref()).map_err(|cause| manifest.error(name, cause))?;
        Validator::load(&path, jails)
    });
    let notes = function_tests.iter().filter_map(FunctionTests::skip_note).collect();
    let suite = Suite {
        recipe,
        cases,
        checkers: Checkers::new(checker.into_iter().collect::<Result<_, _>>()?, false, status),
        function_tests: function_tests.map(|tests| (tests, weights)),
        references: References::new(right.clone()),
    };
    let named = named_files(written).flat_map(|name| folder.find(name));
    Ok(Loaded {
        title: written.title.clone(),
        scoring: Box::new(Points::new(&suite, written.stop_at_first_failure)),
        suite,
        samples: right
            .into_iter()
            .map(samples::right)
            .chain(wrong.into_iter().map(samples::wrong))
            .collect(),
        notes,
        inputs: [path].into_iter().chain(tests).chain(named).chain(places.right).collect(),
        root: root.into(),
        other_inputs: places.wrong,
        _scratch: None,
    })
}

fn weight(test: &ListedTest) -> Weight {
    Weight { name: test.name.clone(), points: test.points, hidden: test.hidden, group: None }
}

fn language(manifest: &Manifest, jails: &Jails) -> Result<Option<Language>, Ungradable> {
    let (written, languages) = (&manifest.written, &jails.languages);
    let Some(name) = &written.language else {
        // Else a broken language would pass for a file that is in no language.
        languages.names().into_iter().try_for_each(|name| languages.named(name).map(drop))?;
        return Ok(None);
    };
    let language = languages.named(name.get_ref().trim());
    let language = language.map_err(|refusal| manifest.error(name, refusal.message))?;
    match &written.compile_flags {
        Some(flags) if !language.is_compiled() => {
            Err(manifest.error(flags, "this language has no compiler: leave the flags out"))
        }
        _ => Ok(Some(language)),
    }
}

/// All that does not depend on the cases.
fn recipe(reader: &mut Reader) -> Result<Recipe, Ungradable> {
    let (manifest, written) = (reader.manifest, &reader.manifest.written);
    let list = |key: &Option<Spanned<Vec<String>>>| key.clone().map(Spanned::into_inner);
    let entry = written.entry.as_ref().map(|entry| reader.name(entry)).transpose()?;
    let forbidden = list(&written.forbid_imports).unwrap_or_default();
    ImportRules::new(&forbidden, None)
        .map_err(|cause| manifest.error_near(written.forbid_imports.as_ref(), cause))?;
    let rules = ImportRules::new(&forbidden, list(&written.allow_imports).as_deref())
        .map_err(|cause| manifest.error_near(written.allow_imports.as_ref(), cause))?;
    let tests = reader.folder.find("tests").unwrap_or_else(|| reader.folder.root.join("tests"));
    let names = list(&written.helpers).unwrap_or_default();
    let helpers = Helpers::load(&tests, &names, entry.as_deref(), &rules)
        .map_err(|error| manifest.error_near(written.helpers.as_ref(), error.to_string()))?;
    let (mut build, _) = reader.job(written.build_limits.as_ref(), &BUILD_LIMITS)?;
    build.collect = vec![".".into()];
    let build = written.build.as_ref().map(|command| {
        // One stream, so that errors stay in their place among the commands.
        build.argv = reader.command(command, &[])?;
        build.argv[2].insert_str(0, "exec 2>&1; ");
        Ok::<_, Ungradable>(build)
    });
    Ok(Recipe {
        language: reader.language.map(|language| language.name().into()),
        entry,
        required: written.required.iter().map(|it| reader.name(it)).collect::<Result<_, _>>()?,
        flags: list(&written.compile_flags).unwrap_or_default(),
        helpers,
        rules,
        build: build.transpose()?,
        overlay: reader.overlay()?,
        data: reader.files(&written.files, written.keep_bytes)?,
        compile_limits: written
            .build_limits
            .clone()
            .map(|it| it.into_inner().0)
            .unwrap_or_default(),
        ..Recipe::new(reader.job(written.limits.as_ref(), &[])?.0)
    })
}

/// A tool that the host lacks would fail every student.
fn check_commands(manifest: &Manifest, recipe: &Recipe, jails: &Jails) -> Result<(), Ungradable> {
    let written = &manifest.written;
    if let (Some(entry), None, true) = (&written.entry, &recipe.language, recipe.needs_program) {
        let cause = "this name does not tell the language: add `language`";
        jails.languages.for_file(entry.get_ref()).map_err(|_| manifest.error(entry, cause))?;
    }
    if let (Some(flags), false) = (&written.compile_flags, recipe.needs_program) {
        return Err(manifest.error(flags, "no case would use these: put them in your own build"));
    }
    let own = written.case.iter().flat_map(|case| &case.get_ref().command);
    let mut seen = BTreeSet::new();
    for command in written.build.iter().chain(&written.run).chain(own) {
        let is_hosts = |tool: &&str| tool.starts_with('/') || !tool.contains('/');
        let tool = shell::first_word(command.get_ref()).filter(is_hosts);
        let Some(tool) = tool.filter(|tool| !tool.starts_with("/work/") && seen.insert(*tool))
        else {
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

/// The paths that the file mentions.
fn named_files(written: &Written) -> impl Iterator<Item = &str> {
    let cases = || written.case.iter().map(Spanned::get_ref);
    let copied =
        written.overlay.iter().chain(&written.files).chain(cases().flat_map(|it| &it.files));
    let read = written.checker.iter().chain(cases().flat_map(|case| case.output_files.values()));
    let copied = copied.map(|word: &Word| split_target(word.get_ref()).0);
    copied.chain(read.map(|word| word.get_ref().as_str()))
}

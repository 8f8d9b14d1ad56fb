//! A folder with an `assignment.toml`. Loading finds every fault that shows without a submission.

mod folder;
mod judge;
mod names;
mod outline;
mod reader;
mod written;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jaild_protocol::client::{Request, quoted_path};
use jaild_protocol::text::quoted;
use jaild_protocol::units::{GIB, KIB, MIB};
use jaild_protocol::{Job, Limit, Verdict};
use toml::Spanned;

use self::folder::{Folder, is_litter, unreadable};
pub(super) use self::folder::{as_on_unix, files_below, is_text};
pub(super) use self::outline::Weight;
use self::reader::{Reader, split_target};
pub(super) use self::reader::{Tree, room_for};
use self::written::{Manifest, Word, Written};
use super::cases::prepare::Recipe;
use super::cases::{Case, shell, started};
use super::python::{FunctionTests, Helpers, ImportRules, ListedTest};
use super::validator::{Data, Proof, Question, Validator};
use super::{GradeVerdict, Jails, Mark, Ungradable};
use crate::Language;
use crate::source::split_extension;

const MANIFEST: &str = "assignment.toml";
const BUILD_LIMITS: [(Limit, u64); 4] = [
    (Limit::Wall, 60_000),
    (Limit::Memory, GIB),
    (Limit::Disk, 128 * MIB),
    (Limit::Output, 256 * KIB),
];

pub struct Assignment {
    pub title: Option<String>,
    /// Every file and folder that can change a mark.
    pub(super) inputs: Vec<PathBuf>,
    /// The instructor's solutions, which must get full marks.
    pub references: Vec<PathBuf>,
    recipe: Recipe,
    cases: Vec<Case>,
    checker: Option<Validator>,
    function_tests: Option<(FunctionTests, Vec<Weight>)>,
    stops_at_failure: bool,
    /// That of the first reference solution, once it has been needed.
    reference_mark: Mutex<Option<Mark>>,
}

impl Assignment {
    /// Whether `path` is a folder with an `assignment.toml`.
    pub fn is_at(path: &Path) -> bool {
        Folder::new(path).find(MANIFEST).is_some()
    }

    pub fn load(root: &Path, jails: &Jails) -> Result<Self, Ungradable> {
        let mut folder = Folder::new(root);
        let path = folder.need(MANIFEST).map_err(Ungradable::Assignment)?;
        let bytes = folder.read(&path, false).map_err(Ungradable::Assignment)?.bytes;
        let manifest =
            &Manifest::parse(path.display().to_string(), String::from_utf8_lossy(&bytes).into())?;
        let (written, tests) = (&manifest.written, folder.find("tests"));
        let language = language(manifest, jails)?;
        let mut reader =
            Reader { manifest, folder, status: &jails.status, language: language.as_ref() };
        let mut recipe = recipe(&mut reader)?;
        // Proves the profile, the image and the network.
        let control = recipe.control(&recipe.job)?;
        jails.with(|connection| connection.capture(&control))?;
        recipe.helpers.verify(jails, &recipe.job)?;

        let setup = written.setup.as_ref().map(|code| code.get_ref().as_str());
        let load = |tests| FunctionTests::load(tests, setup, &recipe.helpers, jails, &recipe.job);
        let mut function_tests = tests.as_deref().map(load).transpose()?.flatten();
        if let (Some(setup), None) = (&written.setup, &function_tests) {
            let cause = "`setup` runs before function tests, and there is no tests/test_*.py";
            return Err(manifest.error(setup, cause));
        }
        let listed = function_tests.iter().flat_map(FunctionTests::listed).map(weight).collect();
        let (functions, drafts): (Vec<_>, Vec<_>) =
            outline::outline(manifest, &reader.folder, listed)?
                .into_iter()
                .partition(|(draft, _)| draft.is_function_test);
        for (index, _) in functions.iter().enumerate().filter(|(_, (_, weight))| weight.hidden) {
            function_tests.iter_mut().for_each(|tests| tests.hide(index));
        }
        let inputs_are_usual = drafts.iter().any(|(draft, _)| draft.input.is_some());
        let read = |(draft, weight)| reader.case(&draft, weight, inputs_are_usual);
        let cases: Vec<_> = drafts.into_iter().map(read).collect::<Result<_, _>>()?;
        if cases.is_empty() && functions.is_empty() {
            return Err(Ungradable::Assignment(format!(
                "{} has no case: add tests/NAME.in and tests/NAME.out, tests/test_NAME.py, or a \
                 [[case]]",
                quoted_path(root)
            )));
        }
        recipe.needs_files = cases.iter().any(|case| case.has_command);
        recipe.needs_program = !functions.is_empty() || cases.iter().any(|case| !case.has_command);
        if !functions.is_empty() {
            recipe.language.get_or_insert("python".into());
        }
        let reserved = cases.iter().flat_map(|case| case.files.keys().chain(&case.job.collect));
        let reserved: BTreeSet<_> = reserved.chain(recipe.data.keys()).cloned().collect();
        recipe.reserved = reserved.into_iter().collect();
        check_commands(manifest, &recipe, jails)?;

        let folder = &reader.folder;
        let checker = written.checker.as_ref().map(|name| {
            let path = folder.need(name.get_ref()).map_err(|cause| manifest.error(name, cause))?;
            Validator::load(&path, jails)
        });
        let named = named_files(written).flat_map(|name| folder.find(name));
        let weights = functions.into_iter().map(|(_, weight)| weight).collect();
        let mut assignment = Self {
            title: written.title.clone(),
            inputs: [path].into_iter().chain(tests).chain(named).collect(),
            references: references(root)
                .map_err(|error| Ungradable::Assignment(unreadable(root, error)))?,
            recipe,
            cases,
            checker: checker.transpose()?,
            function_tests: function_tests.map(|tests| (tests, weights)),
            stops_at_failure: written.stop_at_first_failure,
            reference_mark: Mutex::default(),
        };
        assignment.check_checker(jails)?;
        let proof = assignment.prove_checker(jails)?;
        assignment.checker.iter_mut().for_each(|checker| checker.proof = proof);
        Ok(assignment)
    }

    pub fn max_score(&self) -> f64 {
        let functions = self.function_tests.iter().flat_map(|(_, weights)| weights);
        let weights = self.cases.iter().map(|case| &case.weight).chain(functions);
        (weights.map(|weight| weight.points).sum::<f64>() * 1e6).round() / 1e6
    }

    /// Which function tests count for nobody, if any.
    pub fn skip_note(&self) -> Option<String> {
        self.function_tests.as_ref()?.0.skip_note()
    }

    /// A checker that rejects a right answer would cost every student the case.
    fn check_checker(&self, jails: &Jails) -> Result<(), Ungradable> {
        let Some(checker) = &self.checker else { return Ok(()) };
        let check = |case: &Case| {
            let Some(answer) = case.answer.as_ref().filter(|it| !it.is_empty()) else {
                return Ok(());
            };
            let mark = case.ask(checker, answer, answer, jails)?;
            if mark.verdict == GradeVerdict::Accepted {
                return Ok(());
            }
            Err(Ungradable::Assignment(format!(
                "the checker rejects the answer of the case {}: mend one of them. It said {}",
                quoted(&mark.name),
                quoted(format!("{} {}", mark.message, mark.staff_note).trim())
            )))
        };
        jails.map(&self.cases, check).into_iter().collect()
    }

    /// On the cases with an empty answer. It is settled here for the whole class, or a student
    /// could choose to be ungradable, by crashing the checker.
    fn prove_checker(&self, jails: &Jails) -> Result<Proof, Ungradable> {
        let Some(checker) = &self.checker else { return Ok(Proof::None) };
        let is_open = |case: &&Case| case.answer.as_ref().is_some_and(|it| it.is_empty());
        let mut open: Vec<_> = self.cases.iter().filter(is_open).collect();
        if !open.is_empty() && !self.references.is_empty() {
            let mut passed = self.reference_mark(jails)?.cases;
            passed.retain(|mark| mark.verdict == GradeVerdict::Accepted);
            open.retain(|case| passed.iter().all(|mark| mark.name != case.weight.name));
        }
        let try_on = |case: &&Case| {
            let (input, answer) = (Data::Bytes(&case.input), Data::Bytes(b""));
            let question = Question { input, answer, arguments: &case.checker_args };
            checker.rule(&question, answer, jails)?.map(drop).map_err(|breakdown| {
                Ungradable::Assignment(format!(
                    "on an empty output for the case {}, {} Nothing shows that it works there: \
                     mend it, or add a right answer or a reference solution",
                    quoted(&case.weight.name),
                    breakdown.cause
                ))
            })
        };
        jails.map(&open, try_on).into_iter().collect::<Result<(), _>>()?;
        Ok(if open.is_empty() { Proof::Accepts } else { Proof::Rules })
    }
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
        reserved: Vec::new(),
        compile_limits: written
            .build_limits
            .clone()
            .map(|it| it.into_inner().0)
            .unwrap_or_default(),
        job: reader.job(written.limits.as_ref(), &[])?.0,
        needs_program: false,
        needs_files: false,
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

/// `solution` with any extension or none, and all that is in `solutions/`.
fn references(root: &Path) -> std::io::Result<Vec<PathBuf>> {
    let own = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let list = |folder: &Path| -> std::io::Result<Vec<PathBuf>> {
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
    };
    let mut found = Vec::new();
    for path in list(root)? {
        let name = own(&path).to_lowercase();
        if name == "solutions" && path.is_dir() {
            found.extend(list(&path)?);
        } else if split_extension(&name).0 == "solution" {
            found.push(path);
        }
    }
    let is_prose = |name: &str| matches!(split_extension(name).1, "md" | "txt" | "pdf" | "tex");
    found.retain(|path| {
        !is_litter(&own(path)) && !own(path).starts_with('.') && !is_prose(&own(path))
    });
    found.sort();
    Ok(found)
}

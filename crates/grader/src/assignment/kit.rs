//! An assignment without its solutions or anything hidden, for students to test with.
//!
//! Nothing is copied unless a visible case needs it.

mod settings;

use std::collections::BTreeSet;
use std::path::Path;

use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::{Limit, LimitSet};
use jaild_toolchain::Languages;
use jaild_toolchain::source::{extension, split_extension, split_folder};

use self::settings::Kept;
use super::folder::Folder;
use super::manifest::{Manifest, NAME as MANIFEST, SpannedStr, split_target};
use super::outline::{self, CaseSpec};
use super::samples::SamplePaths;
use crate::engine::harness::{has_word, hidden_folder};
use crate::engine::{Case, Report, Suite};
use crate::files::{files_below, is_junk};
use crate::python::FunctionTests;
use crate::submission::Tree;
use crate::{Jails, Result, SubmittedFile, Ungradable};

pub struct Kit {
    pub files: Tree,
    /// What was left out, and what the instructor should look at before handing the kit out.
    pub notes: Vec<String>,
    /// How many cases and tests it has.
    pub cases: usize,
}

struct Packer<'a> {
    folder: Folder,
    suite: &'a Suite,
    kit: Kit,
    kept: Vec<Kept>,
}

pub fn pack(root: &Path, suite: &Suite, jails: &Jails) -> Result<Kit> {
    let mut folder = Folder::new(root);
    let manifest = Manifest::read(&mut folder)?;
    let listed = suite.function_tests.iter().flat_map(FunctionTests::listed).collect();
    let outline = outline::outline(&manifest, &folder, listed)?;
    let kit = Kit { files: Tree::new(), notes: Vec::new(), cases: 0 };
    let mut packer = Packer { folder, suite, kit, kept: Vec::new() };
    let overlay = packer.overlay(&jails.languages);
    let (functions, specs): (Vec<_>, Vec<_>) =
        outline.iter().map(|it| &it.0).partition(|it| it.is_function_test);
    for (index, (spec, case)) in specs.into_iter().zip(&suite.cases).enumerate() {
        if !case.weight.hidden {
            packer.case(spec, case, suite.measured_limits(index, jails)?)?;
        }
    }
    let prefix = suite
        .function_tests
        .as_ref()
        .map(|it| packer.function_tests(it, &functions))
        .transpose()?;
    let raw = &manifest.raw;
    packer.named(raw.files.iter().chain(&raw.checker))?;
    if packer.kept.is_empty() {
        let cause = "every test is hidden, or shares a file with a hidden one: move some visible tests to a file of their own";
        return Err(Ungradable::Assignment(cause.into()));
    }
    let Packer { mut kit, kept, .. } = packer;
    let solutions = SamplePaths::find(root)?;
    let solutions =
        solutions.right.iter().chain(&solutions.wrong).flat_map(|it| it.strip_prefix(root));
    let solutions = Vec::from_iter(solutions);
    if let Some(name) =
        kit.files.keys().find(|name| solutions.iter().any(|it| Path::new(name).starts_with(it)))
    {
        let cause = format!(
            "a visible case needs {}, which is a solution: give it a copy that students may see",
            quoted(name)
        );
        return Err(Ungradable::Assignment(cause));
    }
    let has_function_tests = prefix.as_ref().is_some_and(Option::is_some);
    let plan = settings::Plan {
        kept: &kept,
        overlay,
        dropped_prefix: prefix.flatten().unwrap_or_default(),
        has_function_tests,
        function_limits: function_limits(&manifest, suite)
            .filter(|_| has_function_tests)
            .unwrap_or_default(),
    };
    let text = plan.rewrite(manifest.text(), &mut kit.notes).map_err(Ungradable::Assignment)?;
    kit.files.insert(
        MANIFEST.into(),
        SubmittedFile { bytes: text.into_bytes().into(), executable: false },
    );
    kit.cases = kept.len();
    Ok(kit)
}

/// What the multiples at the top of the file have come to for function tests.
fn function_limits(manifest: &Manifest, suite: &Suite) -> Option<LimitSet> {
    let multiples = &manifest.raw.limits.as_ref()?.get_ref().multiples;
    let limits = suite.function_tests.as_ref().filter(|_| !multiples.is_empty())?.limits();
    let cpu = multiples.get(Limit::Cpu).map(|_| (Limit::Cpu, limits.cpu_ms));
    Some([(Limit::Wall, limits.wall_ms)].into_iter().chain(cpu).collect())
}

impl Packer<'_> {
    /// Returns the names of the files that stay.
    fn overlay(&mut self, languages: &Languages) -> Vec<String> {
        let recipe = &self.suite.recipe;
        let mut names = Vec::new();
        for (name, file) in &recipe.overlay {
            if recipe.secrets.contains(name) || hidden_folder(name).is_some() || hides_tests(file) {
                self.leave_out(name);
                if recipe.build.is_none() || recipe.secrets.comes_after_build(name) {
                    continue;
                }
                // The build still expects the file, and a program where it had one.
                let language = languages
                    .for_file(name)
                    .ok()
                    .filter(|_| has_word(&decode_file(&file.bytes), "main"));
                let text = language.map(|it| it.definition().hello.clone()).unwrap_or_default();
                self.kit.files.insert(
                    name.clone(),
                    SubmittedFile { bytes: text.into_bytes().into(), executable: false },
                );
            } else {
                self.kit.files.insert(name.clone(), file.clone());
            }
            names.push(name.clone());
        }
        names
    }

    fn leave_out(&mut self, name: &str) {
        self.kit.notes.push(format!("{} is left out, since it holds a hidden test.", quoted(name)));
    }

    fn case(&mut self, spec: &CaseSpec, case: &Case, limits: LimitSet) -> Result<()> {
        let mut kept = Kept { name: spec.name.clone(), limits, ..Kept::default() };
        let has_hidden_results = matches!(case.report, Some(Report::Results(_)))
            && self.suite.recipe.overlay.values().any(hides_tests);
        if let Some(tests) = case.framework() {
            let open = if tests.is_secret { tests.open_part.as_deref() } else { Some(&**tests) };
            let is_open = |name: &String| open.is_some_and(|it| it.files.contains_key(name));
            tests.files.keys().filter(|name| !is_open(name)).for_each(|name| self.leave_out(name));
            let Some(open) = open else { return Ok(()) };
            self.kit.files.extend(open.files.clone());
            kept.framework_files = Some(open.files.keys().cloned().collect());
        } else if case.is_secret() || has_hidden_results {
            self.kit.notes.push(format!(
                "The case {} is left out, since it has hidden tests.",
                quoted(&spec.name)
            ));
            return Ok(());
        }
        kept.points = case.report.as_ref().map(|_| case.weight.points);
        for path in spec.input.iter().chain(&spec.answer) {
            self.copy(path)?;
        }
        let keys = &spec.keys;
        self.named(keys.files.iter().chain(keys.output_files.values()).chain(&keys.checker))?;
        self.kept.push(kept);
        Ok(())
    }

    /// None if no test stays. Otherwise the start of the tests' names that the kit drops, since
    /// names include their file only where there are several.
    fn function_tests(
        &mut self,
        tests: &FunctionTests,
        specs: &[&CaseSpec],
    ) -> Result<Option<String>> {
        let all = || tests.files().zip(&tests.weights);
        let hidden = BTreeSet::from_iter(all().filter(|(_, it)| it.hidden).map(|(file, _)| file));
        let visible = BTreeSet::from_iter(tests.files().filter(|file| !hidden.contains(file)));
        hidden.iter().for_each(|file| self.leave_out(file));
        let stay = tests.files().zip(specs).filter(|(file, _)| visible.contains(file));
        let kept = stay.map(|(_, it)| Kept { name: it.name.clone(), ..Kept::default() });
        self.kept.extend(kept);

        let folder = self.folder.require("tests").map_err(Ungradable::Assignment)?;
        let mut others = files_below(&folder, is_junk)?;
        let helpers = self.suite.recipe.helpers.files();
        let mut texts = String::new();
        loop {
            let is_needed = |suffix: &str| {
                let (name, path) = (split_folder(suffix).1, format!("tests{suffix}"));
                let is_test = tests.file_names().any(|it| it.eq_ignore_ascii_case(&path));
                let stem = split_extension(name).0;
                let is_used = match &*extension(name) {
                    "py" => {
                        has_word(&texts, stem)
                            || !texts.is_empty() && ["conftest", "__init__"].contains(&stem)
                    }
                    _ => texts.contains(name),
                };
                visible.iter().any(|it| it.eq_ignore_ascii_case(&path))
                    || helpers.iter().any(|it| it.name.eq_ignore_ascii_case(&suffix[1..]))
                    || is_used && !is_test && hidden_folder(&path).is_none()
            };
            let Some(at) = others.iter().position(|(suffix, _)| is_needed(suffix)) else { break };
            let (suffix, path) = others.remove(at);
            self.copy(&path)?;
            if extension(&suffix) == "py" {
                texts += &decode_file(
                    &self.folder.read(&path, true).map_err(Ungradable::Assignment)?.bytes,
                );
            }
            let name = format!("tests{suffix}");
            if !visible.contains(&*name) && !hidden.is_empty() {
                self.kit.notes.push(format!(
                    "Visible tests use {}: check that it gives no hidden test away.",
                    quoted(&name)
                ));
            }
        }
        let only = visible.first().filter(|_| visible.len() == 1);
        let prefix = only.map(|file| format!("{}::", file.trim_start_matches("tests/")));
        Ok((!visible.is_empty()).then(|| prefix.unwrap_or_default()))
    }

    fn named<'v>(&mut self, values: impl Iterator<Item = &'v SpannedStr>) -> Result<()> {
        for value in values {
            let path = self
                .folder
                .require(split_target(value.get_ref()).0)
                .map_err(Ungradable::Assignment)?;
            files_below(&path, is_junk)?.iter().try_for_each(|(_, path)| self.copy(path))?;
        }
        Ok(())
    }

    fn copy(&mut self, path: &Path) -> Result<()> {
        let file = self.folder.read(path, true).map_err(Ungradable::Assignment)?;
        let name = path.strip_prefix(&self.folder.root).unwrap_or(path);
        self.kit.files.insert(name.to_string_lossy().into(), file);
        Ok(())
    }
}

/// Whether a file of a Gradescope autograder hides any test.
fn hides_tests(file: &SubmittedFile) -> bool {
    let text = String::from_utf8_lossy(&file.bytes);
    let hides = |line: &str| {
        ["hidden", "after_due_date", "after_published"].iter().any(|it| line.contains(it))
    };
    text.lines().any(|line| line.contains("visibility") && !line.contains(';') && hides(line))
}

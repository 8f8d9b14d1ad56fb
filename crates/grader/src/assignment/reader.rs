//! Turns the manifest's keys into jobs and cases, and refuses any that could never work.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{Job, Limit, LimitSet, Limits, Refusal, RelativeLimits, Status, name};
use jaild_toolchain::source::{extension, split_folder};
use jaild_toolchain::{Language, Runner};
use toml::Spanned;

use super::autograder;
use super::folder::Folder;
use super::frameworks::{self, Named};
use super::manifest::{Manifest, Prompts, RawCase, SpannedStr, normalised, split_target};
use super::outline::CaseSpec;
use super::store::Stored;
use crate::engine::harness::regex;
use crate::engine::pattern::root_of;
use crate::engine::singles::Single;
use crate::engine::{
    Case, FrameworkTests, LargeFiles, Multiples, Report, STDOUT, add_tree, shell, size_allowance,
};
use crate::files::{files_below, is_junk};
use crate::marks::Weight;
use crate::memo::Memo;
use crate::submission::Tree;
use crate::validator::{CaseData, Validator};
use crate::{Comparison, Jails, LetterCase, Result, Spacing, SubmittedFile, Ungradable};

/// The output limit for a harness. Its summary comes last, and must not be cut off.
const HARNESS_OUTPUT: u64 = 8 * MIB;

pub struct Reader<'a> {
    pub manifest: &'a Manifest,
    pub folder: Folder,
    pub status: &'a Status,
    pub language: Option<&'a Language>,
    /// The `files` of every case that has been read so far.
    pub case_files: Tree,
    /// By the names that the manifest gives them.
    pub checkers: BTreeMap<String, Arc<Validator>>,
    pub jails: &'a Jails<'a>,
    pub names_autograder: BTreeMap<PathBuf, bool>,
    pub runners: Arc<Memo<(String, String), Arc<Runner>>>,
    /// Whether a file or a command has named Gradescope's `/autograder`.
    pub has_autograder: bool,
    /// The `tests` of every case that has been read so far.
    pub test_paths: Vec<PathBuf>,
}

impl Reader<'_> {
    pub fn name(&self, value: &SpannedStr) -> Result<String> {
        let name = normalised(value.get_ref());
        name::check(&name).map_err(|error| self.manifest.error(value, error.to_string()))?;
        Ok(name)
    }

    /// An overlay file keeps its relative path, unless `SRC:NAME` renames it.
    pub fn overlay(&mut self) -> Result<Tree> {
        let raw = &self.manifest.raw;
        self.tree(self.places(&raw.overlay, |path| path)?, raw.keep_bytes == Some(true))
    }

    /// A data file keeps only its base name, unless `SRC:NAME` renames it.
    pub fn files(
        &mut self,
        values: &[SpannedStr],
        keep_bytes: Option<bool>,
        job: &Job,
    ) -> Result<(Tree, LargeFiles)> {
        let keep_bytes = keep_bytes == Some(true);
        let places = self.places(values, |path| split_folder(path).1)?.into_iter();
        // Of two files with one name, the later counts.
        let places = BTreeMap::from_iter(places.map(|place| (place.0.clone(), place)));
        let (mut small, mut large) = (Vec::new(), Stored::new());
        for (name, path, value) in places.into_values() {
            let copy = match self.must_hold(&name, &path) {
                true => Ok(None),
                false => self.folder.stored(&path, keep_bytes),
            };
            match copy.map_err(|cause| self.manifest.error(value, cause))? {
                Some(copy) => drop(large.insert(name, copy)),
                None => small.push((name, path, value)),
            }
        }
        Ok((self.tree(small, keep_bytes)?, self.folder.store.set(large, job, self.jails)?))
    }

    /// Whether a file is needed in memory: code, or a text to relocate.
    fn must_hold(&mut self, name: &str, path: &Path) -> bool {
        let is_header = ["h", "hh", "hpp", "hxx", "tpp"].contains(&&*extension(name));
        let has_results = self.manifest.raw.case.iter().any(|it| it.get_ref().results.is_some());
        is_header
            || self.jails.languages.for_file(name).is_ok()
            || has_results
                && *self
                    .names_autograder
                    .entry(path.into())
                    .or_insert_with(|| autograder::is_named_in(path))
    }

    fn tree(
        &mut self,
        places: Vec<(String, PathBuf, &SpannedStr)>,
        keep_bytes: bool,
    ) -> Result<Tree> {
        let read = |(name, path, value): (String, PathBuf, &SpannedStr)| {
            let file = self.folder.read(&path, keep_bytes);
            let mut file = file.map_err(|cause| self.manifest.error(value, cause))?;
            if let Some(text) =
                std::str::from_utf8(&file.bytes).ok().and_then(|it| self.relocated(it))
            {
                file.bytes = text.into_bytes().into();
            }
            Ok((name, file))
        };
        places.into_iter().map(read).collect()
    }

    /// The text with a jail's paths for Gradescope's, if it has any and a case has `results`.
    fn relocated(&mut self, text: &str) -> Option<String> {
        self.manifest.raw.case.iter().find(|case| case.get_ref().results.is_some())?;
        let Cow::Owned(text) = autograder::relocated(text) else { return None };
        self.has_autograder = true;
        Some(text)
    }

    /// For each file: its name in the jail, its path, and the manifest's value that names it.
    fn places<'w>(
        &self,
        values: &'w [SpannedStr],
        own_name: fn(&str) -> &str,
    ) -> Result<Vec<(String, PathBuf, &'w SpannedStr)>> {
        let mut places = Vec::new();
        for value in values {
            let (source, target) = split_target(value.get_ref());
            let target =
                target.map_or_else(|| own_name(&normalised(source)).to_owned(), normalised);
            let mut add = || {
                let files = files_below(&self.folder.require(source)?, is_junk);
                for (rest, path) in files.map_err(|error| error.to_string())? {
                    let name = format!("{target}{rest}");
                    let name = if target.is_empty() { name.trim_start_matches('/') } else { &name };
                    name::check(name).map_err(|error| error.to_string())?;
                    places.push((name.into(), path, value));
                }
                Ok(())
            };
            add().map_err(|cause: String| self.manifest.error(value, cause))?;
        }
        Ok(places)
    }

    /// The overlay's files that only hidden cases use. An overlay of a whole folder can include
    /// them.
    pub fn hidden_data(&self, outline: &[(CaseSpec, Weight)]) -> Result<BTreeSet<String>> {
        let paths_of = |hidden: bool| -> Result<BTreeSet<PathBuf>> {
            let mut paths = BTreeSet::new();
            for (spec, _) in outline.iter().filter(|(_, weight)| weight.hidden == hidden) {
                let answers = spec.keys.output_files.values();
                paths.extend(answers.filter_map(|it| self.folder.find(it.get_ref())));
                let files = self.places(&spec.keys.files, |path| path)?;
                paths.extend(files.into_iter().map(|(_, path, _)| path));
            }
            Ok(paths)
        };
        let (hidden, visible) = (paths_of(true)?, paths_of(false)?);
        let overlay = self.places(&self.manifest.raw.overlay, |path| path)?.into_iter();
        let secret =
            overlay.filter(|(_, path, _)| hidden.contains(path) && !visible.contains(path));
        Ok(secret.map(|(name, ..)| name).collect())
    }

    /// Returns a job with the assignment's profile and these limits, and its effective limits.
    pub fn job(
        &self,
        asked: Option<&Spanned<LimitSet>>,
        defaults: &[(Limit, u64)],
    ) -> Result<(Job, Limits)> {
        let raw = &self.manifest.raw;
        let text = |value: &Option<SpannedStr>| value.as_ref().map(|value| value.get_ref().clone());
        let mut job = Job::new([""; 0]);
        job.profile = text(&raw.profile).or(self.language.map(|it| it.profile().into()));
        (job.image, job.network) = (text(&raw.image), raw.network);
        (job.allow, job.env) = (raw.allow.clone(), raw.env.clone());
        let lowered = |&(limit, amount): &(Limit, u64)| (limit, self.status.lowered(limit, amount));
        let defaults: LimitSet = defaults.iter().map(lowered).collect();
        job.limits = asked.map_or(defaults.clone(), |asked| asked.get_ref().or(&defaults));

        let (profiles, wanted) =
            (&self.status.profiles, job.profile.as_deref().unwrap_or("default"));
        let Some(profile) = profiles.iter().find(|it| it.name.eq_ignore_ascii_case(wanted)) else {
            let known: Vec<_> = profiles.iter().map(|profile| profile.name.as_str()).collect();
            let cause = format!("unknown profile: the profiles are {}", known.join(", "));
            return Err(self.manifest.error_near(raw.profile.as_ref(), cause));
        };
        self.jails.require(profile.boundary);
        let limits = Limits::resolve(&job.limits, &profile.limits, &self.status.ceilings)
            .map_err(|cause| self.manifest.error_near(asked, cause))?;
        Ok((job, limits))
    }

    pub fn command(&mut self, command: &SpannedStr, arguments: &[String]) -> Result<Vec<String>> {
        if command.get_ref().trim().is_empty() {
            return Err(self.manifest.error(command, "the command is empty: give one"));
        }
        let relocated = self.relocated(command.get_ref());
        Ok(shell::argv(relocated.as_ref().unwrap_or(command.get_ref()), arguments))
    }

    /// `others_have_input` says that other cases have a `.in` file.
    pub fn case(
        &mut self,
        spec: &CaseSpec,
        mut weight: Weight,
        others_have_input: bool,
    ) -> Result<Case> {
        let (keys, manifest) = (&spec.keys, self.manifest);
        self.check_complete(spec, others_have_input)?;
        let keep_bytes = keys.keep_bytes == Some(true);
        let mut text = |inline: &Option<String>, path: Option<&Path>| match (inline, path) {
            (Some(_), Some(path)) => {
                let cause = format!("{} says that too: keep one of them", quoted_path(path));
                Err(manifest.error_near(keys.name.as_ref(), cause))
            }
            (Some(text), _) => Ok(Some(CaseData::Memory(text.as_bytes().into()))),
            (_, Some(path)) => {
                self.folder.case_data(path, keep_bytes).map(Some).map_err(Ungradable::Assignment)
            }
            _ => Ok(None),
        };
        let input =
            text(&keys.input, spec.input.as_deref())?.unwrap_or(CaseData::Memory([].into()));
        let answer = text(&keys.output, spec.answer.as_deref())?;
        let mut output_files = BTreeMap::new();
        for (name, source) in &keys.output_files {
            let path = self.folder.require(source.get_ref());
            let file = path.and_then(|path| self.folder.case_data(&path, keep_bytes));
            let file = file.map_err(|cause| manifest.error(source, cause))?;
            output_files.insert(self.name(name)?, file);
        }
        let answer_size = answer.as_ref().map_or(0, CaseData::size);
        let files_size = output_files.values().map(CaseData::size).sum();
        let mut job = self.job_sized_for_answers(spec, answer_size, files_size)?;
        let arguments = keys.args.clone().unwrap_or_default();
        let run = manifest.raw.run.as_ref().filter(|_| keys.framework.is_none());
        let command = keys.command.as_ref().or(run);
        job.argv = command.map_or(Ok(arguments.clone()), |it| self.command(it, &arguments))?;
        let (files, large) = self.files(&keys.files, keys.keep_bytes, &job)?;
        let mut singles = Vec::from_iter(spec.singles.iter().map(|it| it.get_ref().clone()));
        let report = self.report(keys, &mut weight, &mut singles, &mut job)?;
        if let (Some(report), Some(command)) = (&keys.junit, command) {
            self.check_report(report, command.get_ref())?;
        }
        job.collect.extend(output_files.keys().cloned());
        job.env.extend(keys.env.clone());
        let mut case = Case {
            command: command.map(|command| command.get_ref().clone()),
            output_files,
            report,
            singles,
            exit_code: keys.exit_code.unwrap_or(0),
            comparison: comparison(keys),
            checker: keys.checker.as_ref().map(|name| self.checkers[name.get_ref()].clone()),
            checker_args: keys.checker_args.clone().unwrap_or_default(),
            ..Case::new(weight, job, input, answer)
        };
        let fault = |refusal: Refusal| manifest.error_near(keys.name.as_ref(), refusal.message);
        let usual = self.job(fixed_limits(&keys.limits).as_ref(), &[])?.1;
        if keys.prompts == Some(Prompts::Ignore) {
            let output = keys.limits.as_ref().and_then(|it| it.get_ref().fixed.get(Limit::Output));
            case.ignore_prompts(output.is_none().then_some(usual.output), self.status)
                .map_err(fault)?;
        }
        if let Some(limits) = &keys.limits {
            case.multiples = Multiples::new(limits.get_ref(), &usual, &mut case.job, self.status);
        }
        add_tree(&mut case.files, &files).map_err(fault)?;
        case.files.extend(&large.copies).map_err(fault)?;
        let unread = SubmittedFile { bytes: [].into(), executable: false };
        self.case_files.extend(large.names().map(|name| (name.clone(), unread.clone())));
        self.case_files.extend(files);
        case.links = large.links;
        let mut control = case.job.clone();
        control.argv.insert(0, "true".into());
        control.check().map_err(fault)?;
        Ok(case)
    }

    /// Where the case's tests are reported. `job` gets what that needs.
    fn report(
        &mut self,
        keys: &RawCase,
        weight: &mut Weight,
        singles: &mut Vec<Single>,
        job: &mut Job,
    ) -> Result<Option<Report>> {
        let (manifest, raw) = (self.manifest, &self.manifest.raw);
        if keys.framework.is_some() && raw.profile.is_none() {
            job.profile = None;
        }
        if let Some(Named { framework, files, paths }) =
            frameworks::read(manifest, &mut self.folder, keys, &self.jails.languages, job)?
        {
            self.test_paths.extend(paths);
            self.case_files.extend(files.clone());
            frameworks::hide_by_folder(&framework, &files, weight, singles);
            let open =
                frameworks::open_files(&framework, &files, singles).filter(|_| !weight.hidden);
            let is_compiled = framework.language().is_compiled();
            let flags = raw.compile_flags.clone().filter(|_| is_compiled);
            let limits = raw.build_limits.clone().filter(|_| is_compiled);
            let tests = |files, is_secret| FrameworkTests {
                case: weight.name.clone(),
                framework: framework.clone(),
                files,
                is_secret,
                open_part: None,
                flags: flags.clone().map(Spanned::into_inner).unwrap_or_default(),
                limits: limits.clone().map(|it| it.into_inner().0).unwrap_or_default(),
                runners: self.runners.clone(),
                precompiled: Memo::default(),
            };
            let is_secret = weight.hidden || singles.iter().any(|it| it.hidden == Some(true));
            let open_part = open.map(|files| tests(files, false).into());
            return Ok(Some(Report::Framework(
                FrameworkTests { open_part, ..tests(files, is_secret) }.into(),
            )));
        }
        if let Some(pattern) = &keys.junit {
            let pattern = self.name(pattern)?;
            job.collect.push(root_of(&pattern).into());
            return Ok(Some(Report::JUnit(pattern)));
        }
        let Some(results) = &keys.results else { return Ok(None) };
        let name = results.get_ref().trim();
        if let Some(inside) = name.strip_prefix(autograder::ROOT) {
            self.has_autograder = true;
            let inside = match inside.strip_prefix("source/") {
                Some(source) => source.into(),
                None => format!("{}/{inside}", autograder::FOLDER),
            };
            job.collect.push(self.name(&Spanned::new(results.span(), inside))?);
        } else if name != STDOUT {
            job.collect.push(self.name(results)?);
        }
        if self.has_autograder {
            job.argv[2].insert_str(0, autograder::LAYOUT);
            job.collect.push(autograder::RESULTS.into());
            job.collect.dedup();
        }
        Ok(Some(Report::Results(name.into())))
    }

    /// If the command names the report that it writes, `junit` must name the same file.
    fn check_report(&self, report: &SpannedStr, command: &str) -> Result<()> {
        let option = regex(r"(?:--junit-?xml[= ]|--gtest_output=xml:)([\w./-]+\.xml)");
        match option.captures(command) {
            Some(raw)
                if !command.contains(split_folder(report.get_ref()).1)
                    && !report.get_ref().contains('*') =>
            {
                let name = quoted(&raw[1]);
                let cause = format!("the command writes its report to {name}: give that name");
                Err(self.manifest.error(report, cause))
            }
            _ => Ok(()),
        }
    }

    fn check_complete(&self, spec: &CaseSpec, others_have_input: bool) -> Result<()> {
        let (keys, name, raw) = (&spec.keys, &spec.name, &self.manifest.raw);
        let has_answer = spec.answer.is_some() || keys.output.is_some();
        let has_own_input = spec.input.is_some()
            || keys.input.is_some()
            || keys.command.is_some()
            || keys.args != raw.args
            || keys.files != raw.files;
        let reports =
            [("junit", &keys.junit), ("results", &keys.results), ("framework", &keys.framework)];
        let reports =
            Vec::from_iter(reports.iter().filter(|(_, it)| it.is_some()).map(|(key, _)| key));
        let has_other_test = keys.command.is_some()
            || !reports.is_empty()
            || !keys.tests.is_empty()
            || keys.exit_code != raw.exit_code
            || !keys.output_files.is_empty();
        let tests = self.folder.find("tests").unwrap_or_else(|| self.folder.root.join("tests"));
        let file = |kind| quoted_path(&tests.join(format!("{name}.{kind}")));
        let cause = if !has_answer && !has_other_test {
            format!("has no answer: add {}, or give it a `command`", file("out"))
        } else if spec.answer.is_some() && !has_own_input && others_have_input {
            format!("has no input: add {}, even if it is empty", file("in"))
        } else if let [one, other, ..] = reports[..] {
            format!("has both `{one}` and `{other}`: keep one of them")
        } else if let (Some(key), true) =
            (reports.first(), has_answer || !keys.output_files.is_empty())
        {
            format!("has both `{key}` and an answer: make two cases of it")
        } else if keys.framework.is_some() && keys.command.is_some() {
            "has both `framework` and `command`: a framework needs no command".into()
        } else if keys.results.is_some() && keys.command.is_none() && raw.run.is_none() {
            "has `results`, but nothing that writes them: give it a `command`".into()
        } else if !has_answer && keys.checker != raw.checker {
            format!("has a `checker`, but no answer: add {}, even if it is empty", file("out"))
        } else if raw.build.is_some()
            && keys.command.is_none()
            && raw.run.is_none()
            && keys.framework.is_none()
        {
            "has nothing to run: with `build`, give `run` or the case's `command`".into()
        } else {
            return Ok(());
        };
        let cause = format!("the case {} {cause}", quoted(name));
        let located = keys.name.as_ref().map(|at| self.manifest.error(at, &cause));
        Err(located.unwrap_or(Ungradable::Assignment(cause)))
    }

    /// Raises a default limit to fit the expected output. An explicit limit that is too low is an
    /// error.
    fn job_sized_for_answers(&self, spec: &CaseSpec, answer: u64, files: u64) -> Result<Job> {
        let asked = fixed_limits(&spec.keys.limits);
        let asked = asked.as_ref();
        let (_, usual) = self.job(asked, &[])?;
        let needs = [(Limit::Output, answer, usual.output), (Limit::Disk, files, usual.disk)];
        let short =
            needs.iter().filter(|(_, size, usual)| *size > 0 && size_allowance(*size) > *usual);
        let mut grown: Vec<_> =
            short.map(|&(limit, size, _)| (limit, size_allowance(size))).collect();
        if (spec.keys.command.is_some() || spec.keys.framework.is_some())
            && answer == 0
            && usual.output < HARNESS_OUTPUT
        {
            grown.push((Limit::Output, HARNESS_OUTPUT));
        }
        let (job, limits) = self.job(asked, &grown)?;
        for ((limit, size, _), most) in needs.into_iter().zip([limits.output, limits.disk]) {
            if size > most {
                let cause = format!(
                    "the case {} expects {}, but its {} limit is {}: raise that limit",
                    quoted(&spec.name),
                    format_size(size),
                    limit.name(),
                    format_size(most)
                );
                return Err(self.manifest.error_near(asked, cause));
            }
        }
        Ok(job)
    }
}

/// The limits that are no multiples of the reference's time.
pub fn fixed_limits(limits: &Option<Spanned<RelativeLimits>>) -> Option<Spanned<LimitSet>> {
    limits.as_ref().map(|limits| Spanned::new(limits.span(), limits.get_ref().fixed.clone()))
}

fn comparison(keys: &RawCase) -> Comparison {
    let is_tolerant = keys.tolerance.or(keys.relative_tolerance).is_some();
    let usual = if is_tolerant { Spacing::Tokens } else { Spacing::Lines };
    Comparison {
        spacing: keys.compare.map_or(usual, |compare| compare.0),
        letter_case: match keys.ignore_case {
            Some(true) => LetterCase::Ignored,
            _ => LetterCase::Matters,
        },
        absolute_tolerance: keys.tolerance.map(|amount| amount.0),
        relative_tolerance: keys.relative_tolerance.map(|amount| amount.0),
        is_literal: false,
    }
}

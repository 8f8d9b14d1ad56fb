//! Turns the file's keys into jobs and cases, and refuses those that could never work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{Job, Limit, LimitSet, Limits, Refusal, Status, WrittenLimits, name};
use jaild_toolchain::Language;
use jaild_toolchain::source::split_folder;
use toml::Spanned;

use super::folder::{Folder, files_below};
use super::outline::Draft;
use super::written::{Manifest, Word, WrittenCase};
use crate::engine::harness::regex;
use crate::engine::{Case, Weight, add_tree, room_for, shell};
use crate::submission::Tree;
use crate::validator::Data;
use crate::{Comparison, LetterCase, Spacing, Ungradable};

/// A harness prints its summary last, so what a program prints must not crowd that out.
const HARNESS_OUTPUT: u64 = 8 * MIB;

pub struct Reader<'a> {
    pub manifest: &'a Manifest,
    pub folder: Folder,
    pub status: &'a Status,
    pub language: Option<&'a Language>,
    /// The files that the cases read so far bring.
    pub case_files: Tree,
}

/// `SRC:NAME` in its two parts.
pub fn split_target(word: &str) -> (&str, Option<&str>) {
    word.rsplit_once(':').map_or((word, None), |(source, name)| (source, Some(name)))
}

/// As a name in a jail, where `./a\b/` is `a/b`.
fn plain(path: &str) -> String {
    let parts = path.split(['/', '\\']).enumerate();
    let kept = parts.filter(|&(index, part)| part != "." && (index == 0 || !part.is_empty()));
    kept.map(|(_, part)| part).collect::<Vec<_>>().join("/")
}

impl Reader<'_> {
    pub fn name(&self, word: &Word) -> Result<String, Ungradable> {
        let name = plain(word.get_ref());
        name::check(&name).map_err(|error| self.manifest.error(word, error.to_string()))?;
        Ok(name)
    }

    /// Each keeps its path from the assignment's folder, unless it is given a name.
    pub fn overlay(&mut self) -> Result<Tree, Ungradable> {
        let written = &self.manifest.written;
        self.tree(&written.overlay, |path| path, written.keep_bytes == Some(true))
    }

    /// Each keeps the last part of its path, unless it is given a name.
    pub fn files(&mut self, words: &[Word], keep_bytes: Option<bool>) -> Result<Tree, Ungradable> {
        self.tree(words, |path| split_folder(path).1, keep_bytes == Some(true))
    }

    fn tree(
        &mut self,
        words: &[Word],
        own_name: fn(&str) -> &str,
        keep_bytes: bool,
    ) -> Result<Tree, Ungradable> {
        let places = self.places(words, own_name)?;
        let read = |(name, path, word): (String, PathBuf, &Word)| {
            let file = self.folder.read(&path, keep_bytes);
            Ok((name, file.map_err(|cause| self.manifest.error(word, cause))?))
        };
        places.into_iter().map(read).collect()
    }

    /// Each file's name in the jail, its path, and the word that names it.
    fn places<'w>(
        &self,
        words: &'w [Word],
        own_name: fn(&str) -> &str,
    ) -> Result<Vec<(String, PathBuf, &'w Word)>, Ungradable> {
        let mut places = Vec::new();
        for word in words {
            let (source, target) = split_target(word.get_ref());
            let target = target.map_or_else(|| own_name(&plain(source)).to_owned(), plain);
            let mut add = || {
                for (rest, path) in files_below(&self.folder.need(source)?)? {
                    let name = format!("{target}{rest}");
                    let name = if target.is_empty() { name.trim_start_matches('/') } else { &name };
                    name::check(name).map_err(|error| error.to_string())?;
                    places.push((name.into(), path, word));
                }
                Ok(())
            };
            add().map_err(|cause: String| self.manifest.error(word, cause))?;
        }
        Ok(places)
    }

    /// The overlay's names for the files that only hidden cases have, as where it takes a whole folder.
    pub fn hidden_data(&self, outline: &[(Draft, Weight)]) -> Result<BTreeSet<String>, Ungradable> {
        let paths_of = |hidden: bool| -> Result<BTreeSet<PathBuf>, Ungradable> {
            let mut paths = BTreeSet::new();
            for (draft, _) in outline.iter().filter(|(_, weight)| weight.hidden == hidden) {
                let answers = draft
                    .keys
                    .output_files
                    .values()
                    .filter_map(|it| self.folder.find(it.get_ref()));
                paths.extend(answers);
                paths.extend(
                    self.places(&draft.keys.files, |path| path)?.into_iter().map(|it| it.1),
                );
            }
            Ok(paths)
        };
        let (hidden, visible) = (paths_of(true)?, paths_of(false)?);
        let overlay = self.places(&self.manifest.written.overlay, |path| path)?.into_iter();
        Ok(overlay
            .filter(|(_, path, _)| hidden.contains(path) && !visible.contains(path))
            .map(|it| it.0)
            .collect())
    }

    /// A job with the assignment's profile and these limits, and the limits that it will get.
    pub fn job(
        &self,
        asked: Option<&Spanned<WrittenLimits>>,
        defaults: &[(Limit, u64)],
    ) -> Result<(Job, Limits), Ungradable> {
        let written = &self.manifest.written;
        let text = |word: &Option<Word>| word.as_ref().map(|word| word.get_ref().clone());
        let mut job = Job::new([""; 0]);
        job.profile = text(&written.profile).or(self.language.map(|it| it.profile().into()));
        (job.image, job.network) = (text(&written.image), written.network);
        (job.allow, job.env) = (written.allow.clone(), written.env.clone());
        let lowered = |&(limit, amount): &(Limit, u64)| (limit, self.status.lowered(limit, amount));
        let defaults: LimitSet = defaults.iter().map(lowered).collect();
        job.limits = asked.map_or(defaults.clone(), |asked| asked.get_ref().0.or(&defaults));

        let (profiles, wanted) =
            (&self.status.profiles, job.profile.as_deref().unwrap_or("default"));
        let Some(profile) = profiles.iter().find(|it| it.name.eq_ignore_ascii_case(wanted)) else {
            let known: Vec<_> = profiles.iter().map(|profile| profile.name.as_str()).collect();
            let cause = format!("unknown profile: the profiles are {}", known.join(", "));
            return Err(self.manifest.error_near(written.profile.as_ref(), cause));
        };
        let limits = Limits::resolve(&job.limits, &profile.limits, &self.status.ceilings)
            .map_err(|cause| self.manifest.error_near(asked, cause))?;
        Ok((job, limits))
    }

    pub fn command(&self, command: &Word, arguments: &[String]) -> Result<Vec<String>, Ungradable> {
        if command.get_ref().trim().is_empty() {
            return Err(self.manifest.error(command, "the command is empty: give one"));
        }
        Ok(shell::argv(command.get_ref(), arguments))
    }

    /// `inputs_are_usual` says that other cases have a `.in` file.
    pub fn case(
        &mut self,
        draft: &Draft,
        weight: Weight,
        inputs_are_usual: bool,
    ) -> Result<Case, Ungradable> {
        let (keys, manifest) = (&draft.keys, self.manifest);
        self.check_complete(draft, inputs_are_usual)?;
        let keep_bytes = keys.keep_bytes == Some(true);
        let mut text = |inline: &Option<String>, path: Option<&Path>| match (inline, path) {
            (Some(_), Some(path)) => {
                let cause = format!("{} says that too: keep one of them", quoted_path(path));
                Err(manifest.error_near(keys.name.as_ref(), cause))
            }
            (Some(text), _) => Ok(Some(Arc::from(text.as_bytes()))),
            (_, Some(path)) => {
                Ok(Some(self.folder.read(path, keep_bytes).map_err(Ungradable::Assignment)?.bytes))
            }
            _ => Ok(None),
        };
        let input = text(&keys.input, draft.input.as_deref())?.unwrap_or_default();
        let answer = text(&keys.output, draft.answer.as_deref())?;
        let mut output_files = BTreeMap::new();
        for (name, source) in &keys.output_files {
            let path = self.folder.need(source.get_ref());
            let file = path.and_then(|path| self.folder.read(&path, keep_bytes));
            let file = file.map_err(|cause| manifest.error(source, cause))?;
            output_files.insert(self.name(name)?, file.bytes);
        }
        let answer_size = answer.as_ref().map_or(0, |answer| answer.len() as u64);
        let files_size = output_files.values().map(|bytes| bytes.len() as u64).sum();
        let mut job = self.job_with_room(draft, answer_size, files_size)?;
        let arguments = keys.args.clone().unwrap_or_default();
        let command = keys.command.as_ref().or(manifest.written.run.as_ref());
        job.argv = command.map_or(Ok(arguments.clone()), |it| self.command(it, &arguments))?;
        let junit = keys.junit.as_ref().map(|name| self.name(name)).transpose()?;
        if let (Some(report), Some(command)) = (&keys.junit, command) {
            self.check_report(report, command.get_ref())?;
        }
        job.collect = output_files.keys().chain(&junit).cloned().collect();
        job.env.extend(keys.env.clone());
        let mut case = Case {
            command: command.map(|command| command.get_ref().clone()),
            output_files,
            junit,
            exit_code: keys.exit_code.unwrap_or(0),
            comparison: comparison(keys),
            checker_args: keys.checker_args.clone().unwrap_or_default(),
            ..Case::new(weight, job, Data::Memory(input), answer.map(Data::Memory))
        };
        let fault = |refusal: Refusal| manifest.error_near(keys.name.as_ref(), refusal.message);
        let files = self.files(&keys.files, keys.keep_bytes)?;
        add_tree(&mut case.files, &files).map_err(fault)?;
        self.case_files.extend(files);
        let mut control = case.job.clone();
        control.argv.insert(0, "true".into());
        control.check().map_err(fault)?;
        Ok(case)
    }

    /// Where the command says which report it writes, `junit` must agree.
    fn check_report(&self, report: &Word, command: &str) -> Result<(), Ungradable> {
        let option = regex(r"(?:--junit-?xml[= ]|--gtest_output=xml:)([\w./-]+\.xml)");
        match option.captures(command) {
            Some(written) if !command.contains(split_folder(report.get_ref()).1) => {
                let cause = format!(
                    "the command writes its report to {}: give that name",
                    quoted(&written[1])
                );
                Err(self.manifest.error(report, cause))
            }
            _ => Ok(()),
        }
    }

    fn check_complete(&self, draft: &Draft, inputs_are_usual: bool) -> Result<(), Ungradable> {
        let (keys, name, written) = (&draft.keys, &draft.name, &self.manifest.written);
        let has_answer = draft.answer.is_some() || keys.output.is_some();
        let has_own_input = draft.input.is_some()
            || keys.input.is_some()
            || keys.command.is_some()
            || keys.args != written.args
            || keys.files != written.files;
        let has_other_test = keys.command.is_some()
            || keys.junit.is_some()
            || keys.exit_code != written.exit_code
            || !keys.output_files.is_empty();
        let tests = self.folder.find("tests").unwrap_or_else(|| self.folder.root.join("tests"));
        let file = |kind| quoted_path(&tests.join(format!("{name}.{kind}")));
        let cause = if !has_answer && !has_other_test {
            format!("has no answer: add {}, or give it a `command`", file("out"))
        } else if draft.answer.is_some() && !has_own_input && inputs_are_usual {
            format!("has no input: add {}, even if it is empty", file("in"))
        } else if keys.junit.is_some() && (has_answer || !keys.output_files.is_empty()) {
            "has both `junit` and an answer: make two cases of it".into()
        } else if written.build.is_some() && keys.command.is_none() && written.run.is_none() {
            "has nothing to run: with `build`, give `run` or the case's `command`".into()
        } else {
            return Ok(());
        };
        let cause = format!("the case {} {cause}", quoted(name));
        Err(keys
            .name
            .as_ref()
            .map_or(Ungradable::Assignment(cause.clone()), |at| self.manifest.error(at, cause)))
    }

    /// A limit that the file leaves out grows with the answers. One that it sets must hold them.
    fn job_with_room(&self, draft: &Draft, answer: u64, files: u64) -> Result<Job, Ungradable> {
        let asked = draft.keys.limits.as_ref();
        let (_, usual) = self.job(asked, &[])?;
        let needs = [(Limit::Output, answer, usual.output), (Limit::Disk, files, usual.disk)];
        let short = needs.iter().filter(|(_, size, usual)| *size > 0 && room_for(*size) > *usual);
        let mut grown: Vec<_> = short.map(|&(limit, size, _)| (limit, room_for(size))).collect();
        if draft.keys.command.is_some() && answer == 0 && usual.output < HARNESS_OUTPUT {
            grown.push((Limit::Output, HARNESS_OUTPUT));
        }
        let (job, limits) = self.job(asked, &grown)?;
        for ((limit, size, _), most) in needs.into_iter().zip([limits.output, limits.disk]) {
            if size > most {
                let cause = format!(
                    "the case {} expects {}, but its {} limit is {}: raise that limit",
                    quoted(&draft.name),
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

fn comparison(keys: &WrittenCase) -> Comparison {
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
    }
}

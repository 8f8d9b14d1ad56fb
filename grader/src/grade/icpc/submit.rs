//! From a submission to a program, under the package's rules and with its `include/`.

use std::collections::BTreeMap;

use jaild_protocol::text::printable;
use jaild_protocol::units::format_size;

use super::Problem;
use super::manifest::Manifest;
use super::package::Package;
use super::yaml::mistake;
use crate::grade::validator::ensure_not_cancelled;
use crate::grade::{GradeVerdict, Jails, Mark, Submission, Ungradable, check_names, sources};
use crate::source::split_extension;
use crate::{Build, Compiled, Language, Languages, Program, SourceFile};

/// How many characters of a compiler's errors are kept.
const MAX_ERRORS: usize = 8000;
const DEFAULT: &str = "default";

/// By the name of their language here, or `default`.
#[derive(Debug)]
pub struct Includes(BTreeMap<String, Submission>);

/// Why a submission runs no case.
#[derive(Debug, Clone)]
pub struct Unfit(GradeVerdict, pub String);

impl Unfit {
    pub fn into_mark(self, max_score: f64) -> Mark {
        Mark::failed(max_score, self.0, self.1)
    }
}

impl Includes {
    pub fn read(
        package: &Package,
        manifest: &Manifest,
        languages: &Languages,
    ) -> Result<Self, Ungradable> {
        let mut all = BTreeMap::new();
        for code in package.list("include")? {
            let name = match languages.named(&code) {
                Ok(language) => language.name().into(),
                Err(_) if code.eq_ignore_ascii_case(DEFAULT) => DEFAULT.into(),
                Err(_) => continue,
            };
            let folder = format!("include/{code}");
            let files = manifest.constants.fill_program(&package.path(&folder))?;
            check_names(files.files.keys()).map_err(|why| mistake(&folder, why))?;
            all.insert(name, files);
        }
        let is_offered = |code: &String| languages.named(code).is_ok();
        if manifest.languages.as_ref().is_some_and(|codes| !codes.iter().any(is_offered)) {
            let known = languages.names().join(", ");
            let what = format!("none of its `languages` is on this host: add one of {known}");
            return Err(mistake(super::package::MANIFEST, what));
        }
        Ok(Self(all))
    }

    fn of(&self, language: &Language) -> Option<&Submission> {
        self.0.get(language.name()).or_else(|| self.0.get(DEFAULT))
    }
}

impl Problem {
    pub(super) fn prepare(
        &self,
        submission: &Submission,
        language: Option<&str>,
        entry: Option<&str>,
        jails: &Jails,
    ) -> Result<Result<Program, Unfit>, Ungradable> {
        let (language, mut build) = match self.build(submission, language, entry, &jails.languages)
        {
            Ok(found) => found,
            Err(why) => return Ok(Err(Unfit(GradeVerdict::Invalid, why))),
        };
        if language.is_compiled() {
            build.limits = self.limits.compiler.clone();
        }
        Ok(match jails.with(|connection| language.compile(connection, &build))? {
            Compiled::Program(program) => Ok(*program),
            Compiled::Failed(failed) => {
                ensure_not_cancelled(&failed)?;
                let streams = failed.compile.iter().flat_map(|run| [&run.stderr, &run.stdout]);
                let said: String = streams.filter_map(|stream| stream.text.as_deref()).collect();
                let said: String = said.chars().take(MAX_ERRORS).collect();
                let message = format!("{}\n{said}", failed.message).trim_end().into();
                Err(Unfit(GradeVerdict::Run(failed.verdict), message))
            }
        })
    }

    /// The error is for the student.
    fn build(
        &self,
        submission: &Submission,
        language: Option<&str>,
        entry: Option<&str>,
        languages: &Languages,
    ) -> Result<(Language, Build<'static>), String> {
        let size: usize = submission.files.values().map(|file| file.bytes.len()).sum();
        if let Some(limit) = self.limits.code.filter(|limit| size as u64 > *limit) {
            let (size, limit) = (format_size(size as u64), format_size(limit));
            return Err(format!("The submission has {size}, and at most {limit} are allowed."));
        }
        let entry = entry.or(Some("__main__.py").filter(|it| submission.files.contains_key(*it)));
        let (language, mut build) =
            sources(submission, language, entry, languages).or_else(|why| {
                // With a driver, none of the student's files need be the main one.
                let mut known = languages
                    .telling(submission.files.keys())
                    .into_iter()
                    .filter_map(|name| Some((name, self.driver(&languages.for_file(name).ok()?)?)));
                let (name, _) = known.next().ok_or(why)?;
                sources(submission, None, Some(name), languages)
            })?;
        let is_it =
            |code: &String| languages.named(code).is_ok_and(|it| it.name() == language.name());
        if let Some(codes) = self.manifest.languages.as_ref().filter(|it| !it.iter().any(is_it)) {
            let (used, allowed) = (language.name(), printable(&codes.join(", ")));
            return Err(format!("This problem does not allow {used}: write it in {allowed}."));
        }
        let entry = self.driver(&language).unwrap_or(&build.sources[0].name).clone();
        build.sources.retain(|source| source.name == entry || !self.is_case_file(&source.name));
        for (name, file) in self.includes.of(&language).iter().flat_map(|it| &it.files) {
            build.sources.retain(|source| !overlap(&source.name, name));
            build.sources.push(SourceFile::new(name, file.bytes.clone()));
        }
        build.sources.sort_by_key(|source| source.name != entry);
        if build.sources[0].name != entry {
            return Err(format!("The problem has its own {}: rename yours.", printable(&entry)));
        }
        Ok((language, build))
    }

    /// The included file that starts the program, if any.
    fn driver(&self, language: &Language) -> Option<&String> {
        self.includes.of(language)?.files.keys().find(|name| {
            let stem = split_extension(name).0;
            language.is_source(name) && (stem.eq_ignore_ascii_case("main") || stem == "__main__")
        })
    }

    /// A case's files replace the submission's.
    fn is_case_file(&self, name: &str) -> bool {
        let mut specs = self.data.cases.iter().flat_map(|case| case.files.specs());
        specs.any(|spec| if spec.folder { spec.name == name } else { overlap(&spec.name, name) })
    }
}

/// Whether two files can't both exist, since one has the name of the other or of its folder.
fn overlap(one: &str, other: &str) -> bool {
    one.split('/').zip(other.split('/')).all(|(one, other)| one == other)
}

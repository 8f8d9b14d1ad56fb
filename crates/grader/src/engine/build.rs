//! The job that turns sources into a program: a language's compiler, or the course's own build.

use std::collections::{BTreeMap, BTreeSet};

use jaild_protocol::client::{Connection, Files, Host, Request};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{FileSpec, Job, Outcome, Verdict};
use jaild_toolchain::source::{extension, split_folder};
use jaild_toolchain::{
    Build, Compiled, Language, Program, Reader, SourceFile, host_path_note, run_command,
};

use super::framework::{Built, NotBuilt};
use super::output::RunOutput;
use super::prepared::{LINKS, PrepareError, invalid};
use super::{FrameworkTests, Recipe, Rejection, add_tree};
use crate::outcome::{blame, not_cancelled, started};
use crate::{GradeVerdict, Submission};

/// The limit on the files that a build leaves, which are held in memory.
const MAX_BUILT: u64 = 256 * MIB;
/// How many characters of a compiler's messages a student is shown.
const MAX_MESSAGES: usize = 8000;

impl Recipe {
    pub(super) fn compile(
        &self,
        language: &Language,
        mut build: Build,
        host: &mut Host,
    ) -> Result<Program, PrepareError> {
        if language.is_compiled() {
            (build.flags, build.limits) = (self.flags.clone(), self.compile_limits.clone());
            add_tree(&mut build.files, &self.data)?;
            build.files.extend(self.large.cheapest())?;
        }
        let mut compiled = self.compiles.compile(language, &build, &self.overlay, host);
        // Go embeds no link.
        if matches!(&compiled, Ok(Compiled::Failed(failed)) if self.may_blame_links(failed)) {
            build.files.extend(&self.large.copies)?;
            compiled = self.compiles.compile(language, &build, &self.overlay, host);
        }
        match compiled {
            Ok(Compiled::Program(program)) => Ok(*program),
            Ok(Compiled::Failed(outcome)) => {
                let Outcome { message, compile, .. } = not_cancelled(*outcome)?;
                let Outcome { stdout, stderr, .. } = *compile.unwrap_or_default();
                let log: String = [stdout.text, stderr.text].into_iter().flatten().collect();
                Err(self.not_built(&message, &log))
            }
            Err(refusal) => {
                let connection = host.connection();
                let kind = extension(&build.sources[0].name);
                build.sources = vec![SourceFile::new(format!("main.{kind}"), [])];
                Err(invalid(blame(refusal, || language.compile(connection, &build).map(drop))?))
            }
        }
    }

    fn may_blame_links(&self, failed: &Outcome) -> bool {
        let log = failed.compile.as_ref().and_then(|it| it.stderr.text.as_ref());
        let is_named = |name: &String| log.is_some_and(|it| it.contains(split_folder(name).1));
        self.large.links.is_some() && self.large.names().any(is_named)
    }

    /// The result leaves out the large files, which each case brings itself.
    pub(super) fn run_build(
        &self,
        job: &Job,
        files: Files,
        connection: &mut Connection,
    ) -> Result<Files, PrepareError> {
        let mut request = Request { files, ..Request::new(job.clone()) };
        // A build could take links for files and still succeed, as `find -type f` does.
        request.files.extend(&self.large.copies)?;
        let large = BTreeSet::from_iter(self.large.names().cloned());
        let mut run = |request: &Request| {
            let mut output = RunOutput::new(MAX_BUILT).ignoring(large.clone());
            let outcome =
                run_command(connection, request, &mut output, Reader::Student).and_then(started);
            Ok::<_, PrepareError>((
                outcome.map_err(|refusal| self.blame(refusal, job, connection))?,
                output,
            ))
        };
        let (mut outcome, mut output) = run(&request)?;
        if outcome.verdict == Verdict::Ok && !outcome.not_collected.is_empty() {
            let pack = format!("find . -type l -print0 | tar --null -T - -cf {LINKS}");
            request.job.argv[2] = format!("({}\n) && {pack}", job.argv[2]);
            let again = run(&request)?;
            if again.0.verdict == Verdict::Ok {
                (outcome, output) = again;
            }
        }
        let log = String::from_utf8_lossy(&output.stdout);
        let failure = match outcome.verdict {
            Verdict::Ok if output.too_large.is_empty() => None,
            Verdict::Ok => {
                Some(format!("The build left more than {} of files.", format_size(MAX_BUILT)))
            }
            Verdict::Exit => {
                let note = host_path_note(&outcome);
                Some(format!("The build failed. Start with the first error.{note}"))
            }
            _ => Some(format!("The build was stopped. {}", outcome.message)),
        };
        if let Some(failure) = failure {
            return Err(self.not_built(&failure, &log));
        }
        let mut built = Files::default();
        let folders = output.folders.into_iter().map(|name| (FileSpec::folder(name), Vec::new()));
        let files = output.files.into_iter().map(|(name, file)| {
            let mut spec = FileSpec::file(name, 0);
            (spec.executable, spec.mtime) = (file.executable, file.mtime);
            (spec, file.bytes)
        });
        let added = folders.chain(files).try_for_each(|(spec, bytes)| built.add(spec, bytes));
        added.map(|()| built).map_err(|refusal| self.blame(refusal, job, connection))
    }

    /// Builds the tests of each case that names a framework. A failure loses that case alone.
    pub(super) fn build_tests(
        &self,
        own: &Submission,
        is_instructors: bool,
        host: &mut Host,
    ) -> Result<BTreeMap<String, Result<Built, Rejection>>, PrepareError> {
        let mut built = BTreeMap::new();
        let (mut all, expected) = (self.overlay.clone(), self.expected());
        all.extend(self.data.clone());
        let (mut open, large) = (all.clone(), self.large.cheapest());
        open.retain(|name, _| !self.secrets.contains(name));
        for tests in &self.frameworks {
            let overlay = if tests.is_secret { &all } else { &open };
            let result = match tests.build(&own.files, (overlay, &open), large, &expected, host)? {
                Ok(all) => {
                    // This fails where visible tests need a file of hidden ones, and `all` then serves.
                    let build = |part: &FrameworkTests| {
                        part.build(&own.files, (&open, &open), large, &expected, host)
                    };
                    let open_part = tests.open_part.as_deref().map(build).transpose()?;
                    Ok(Built { all, open_part: open_part.and_then(Result::ok) })
                }
                Err(NotBuilt::Invalid(why)) => return Err(invalid(why)),
                Err(NotBuilt::Errors { message, shown, all }) => {
                    Err(compile_error(&message, if is_instructors { &all } else { &shown }))
                }
            };
            built.insert(tests.case.clone(), result);
        }
        let has_run = self.needs_program || self.needs_files || built.values().any(Result::is_ok);
        let most_open = self.frameworks.iter().min_by_key(|tests| tests.is_secret);
        match most_open.map(|tests| &built[&tests.case]) {
            Some(Err(zero)) if !has_run => Err(PrepareError::Rejection(zero.clone())),
            _ => Ok(built),
        }
    }

    fn not_built(&self, message: &str, log: &str) -> PrepareError {
        PrepareError::Rejection(compile_error(message, &self.secrets.redact(log)))
    }
}

fn compile_error(message: &str, log: &str) -> Rejection {
    let end = log.char_indices().nth(MAX_MESSAGES).map_or(log.len(), |(end, _)| end);
    let text = format!("{message}\n{}{}", &log[..end], if end < log.len() { "..." } else { "" });
    let verdict = GradeVerdict::Run(Verdict::Compile);
    Rejection { verdict, message: text.trim_end().into() }
}

//! The call that every protocol makes: check a submission, compile it, and run it.

use jaild_protocol::client::{Connection, Files, Request, Sink};
use jaild_protocol::{Job, LimitSet, Outcome, Refusal};

use crate::compile::compile_error;
use crate::script::{self, Script};
use crate::{
    Build, Compiled, ImportRules, Language, Languages, Program, Reader, SourceFile, run_command,
};

/// What a caller wants run.
pub enum Submission<'a> {
    /// The job's own `argv`.
    Command,
    /// Sources, built and run by their language's commands. `argv` holds only their arguments.
    Sources(Language, Sources),
    /// Files of the request, built and run by the protocol's commands.
    Script(Language, &'a dyn Script),
}

/// A program's sources, with the caller's options for them.
pub struct Sources {
    /// The entry point first. Never empty.
    pub files: Vec<SourceFile>,
    /// With none, the entry point's extension decides.
    pub language: Option<String>,
    pub compile_flags: Vec<String>,
    pub compile_limits: LimitSet,
    pub imports: ImportRules,
}

/// A submission after its compile, to be run any number of times.
pub enum Prepared<'a> {
    Command,
    /// A command whose result is for [`Reader::Caller`].
    CallersCommand,
    Program(Box<Program>),
    Script(Language, &'a dyn Script, Files),
    /// The result of every run.
    Failed(Box<Outcome>),
}

impl<'a> Submission<'a> {
    /// Checks the options of `run`, and compiles with its files, queue and `cancel`.
    pub fn prepare(
        self,
        connection: &mut Connection,
        run: &Request,
    ) -> Result<Prepared<'a>, Refusal> {
        match self {
            Self::Command => Ok(Prepared::Command),
            Self::Sources(language, sources) => {
                sources.prepare(&language.for_job(&run.job)?, connection, run)
            }
            Self::Script(language, script) => match script::compile(script, connection, run)? {
                Ok(files) => Ok(Prepared::Script(language, script, files)),
                Err(compiler) => {
                    script::verify(script, &language, connection, run)?;
                    Ok(Prepared::Failed(compile_error(compiler.message.clone(), Some(compiler))))
                }
            },
        }
    }
}

impl Sources {
    /// A refusal suggests `option`, by which the protocol's callers name a language.
    pub fn language(&self, languages: &Languages, option: &str) -> Result<Language, Refusal> {
        match &self.language {
            Some(name) => languages.named(name),
            None => languages.for_file_or_suggest(&self.files[0].name, option),
        }
    }

    /// Finds what any daemon would refuse in `job`, whose `argv` holds only arguments.
    pub fn check(&self, mut job: Job) -> Result<(), Refusal> {
        job.argv.splice(..0, ["program".into()].into_iter().chain(self.compile_flags.clone()));
        job.check()
    }

    /// The compiler reads the same untrusted source, so it gets the run's boundary.
    fn prepare(
        self,
        language: &Language,
        connection: &mut Connection,
        run: &Request,
    ) -> Result<Prepared<'static>, Refusal> {
        let usual = connection.boundary();
        connection.set_boundary(usual.max(language.boundary_of(&run.job)?));
        let prepared = self.compile(language, connection, run);
        connection.set_boundary(usual);
        prepared
    }

    fn compile(
        self,
        language: &Language,
        connection: &mut Connection,
        run: &Request,
    ) -> Result<Prepared<'static>, Refusal> {
        // First, so that a mistake in the options is never hidden behind one in the source.
        let limits = language.run_limits(&run.job)?;
        if !self.imports.is_empty() && !ImportRules::apply_to(language) {
            let name = language.name();
            return Err(Refusal::request(format!(
                "imports can be forbidden only in Python, and this program is in {name}: forbid none"
            )));
        }
        let build = Build {
            sources: self.files,
            files: run.files.clone(),
            flags: self.compile_flags,
            limits: self.compile_limits,
            queue_key: run.job.queue_key.clone(),
            priority: run.job.priority,
            cancel: run.cancel,
            ..Build::default()
        };
        let mut failed = match language.compile(connection, &build)? {
            Compiled::Failed(outcome) => outcome,
            Compiled::Program(program) => {
                match self.imports.check(connection, language, &build.sources, run)? {
                    None => return Ok(Prepared::Program(program)),
                    Some(complaint) => compile_error(complaint, None),
                }
            }
        };
        (failed.limits, failed.not_collected) = (limits, run.job.collect.clone());
        let reason = |name: &String| (name.clone(), "the program did not run".into());
        failed.not_collected_reasons = run.job.collect.iter().map(reason).collect();
        Ok(Prepared::Failed(failed))
    }
}

impl Prepared<'_> {
    /// The compiler's result, with its errors or warnings as text.
    pub fn compiler(&self) -> Option<&Outcome> {
        match self {
            Self::Command | Self::CallersCommand | Self::Script(..) => None,
            Self::Program(program) => program.compile_outcome(),
            Self::Failed(outcome) => outcome.compile.as_deref(),
        }
    }

    /// See [`Program::at_terminal`].
    #[must_use]
    pub fn at_terminal(self) -> Self {
        match self {
            Self::Program(program) => Self::Program(program.at_terminal().into()),
            other => other,
        }
    }

    /// One of many runs. Its result leaves out [`Self::compiler`]. A script does not use `sink`.
    pub fn run(
        &self,
        connection: &mut Connection,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Refusal> {
        match self {
            Self::Command => run_command(connection, request, sink, Reader::Student),
            Self::CallersCommand => run_command(connection, request, sink, Reader::Caller),
            Self::Program(program) => program.run(connection, request, sink),
            Self::Script(language, script, files) => {
                let run = Request { files: files.clone(), ..request.clone() };
                let outcome = script.run(connection, run)?;
                if !script::has_worked(&outcome) {
                    script::verify(*script, language, connection, request)?;
                }
                Ok(outcome)
            }
            Self::Failed(outcome) => {
                let mut outcome = Outcome::clone(outcome);
                outcome.compile = None;
                Ok(outcome)
            }
        }
    }

    /// The only run. Its result includes [`Self::compiler`].
    pub fn run_once(
        &self,
        connection: &mut Connection,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Refusal> {
        let mut outcome = self.run(connection, request, sink)?;
        outcome.compile = self.compiler().cloned().map(Box::new).or(outcome.compile);
        Ok(outcome)
    }
}

//! Test frameworks. A framework is a language with a `[language.framework]` table, whose run command
//! is a *runner*: a program that runs the tests, and writes an event as each starts and ends.

mod events;
mod isolation;
mod printed;

use std::collections::BTreeMap;
use std::sync::Arc;

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::text::{decode_file, excerpt, quoted};
use jaild_protocol::{FileSpec, Job, Outcome, Refusal, RefusalCode, Verdict};

pub use self::events::{Ending, TestResult};
pub use self::isolation::TestRun;
use crate::compile::made_files;
use crate::definition::{FrameworkTable, Pattern};
use crate::source::extension;
use crate::template::{OUT, Values};
use crate::{Build, Compiled, Language, Program, SourceFile};

/// Cheap to clone, and shared between threads.
#[derive(Debug, Clone)]
pub struct Framework {
    language: Language,
    table: FrameworkTable,
}

/// A framework that works on one host, with the files that its set-up made there.
#[derive(Debug)]
pub struct Runner {
    framework: Framework,
    files: BTreeMap<String, Arc<[u8]>>,
}

/// Tests that are built with one submission.
#[derive(Debug, Clone)]
pub struct Tests {
    runner: Arc<Runner>,
    program: Program,
}

impl Framework {
    /// None if the language is no framework.
    pub(crate) fn new(language: Language) -> Option<Self> {
        Some(Self { table: language.definition().framework.clone()?, language })
    }

    pub fn name(&self) -> &str {
        self.language.name()
    }

    pub fn language(&self) -> &Language {
        &self.language
    }

    /// Like [`Language::for_job`].
    pub fn for_job(self, job: &Job) -> Result<Self, Refusal> {
        Ok(Self { language: self.language.for_job(job)?, ..self })
    }

    /// Whether the file is a source or a header.
    pub fn is_code(&self, name: &str) -> bool {
        let definition = self.language.definition();
        let others = definition.also_compiles.iter().chain(&definition.headers);
        definition.extensions.iter().chain(others).any(|known| known.0 == extension(name))
    }

    pub fn declares_tests(&self, name: &str, bytes: &[u8]) -> bool {
        self.is_code(name) && is_match(self.table.declares.as_ref(), &decode_file(bytes))
    }

    /// Whether a file of this name would replace or upset the host's copy of the framework.
    pub fn leaves_out(&self, name: &str) -> bool {
        is_match(self.table.leaves_out.as_ref(), name)
    }

    /// The phrases in a compiler's messages that say what the submission lacks. They quote no test.
    pub fn missing_in<'a>(&'a self, log: &'a str) -> impl Iterator<Item = &'a str> {
        let found = self.table.missing.iter().flat_map(|pattern| pattern.0.find_iter(log));
        found.map(|phrase| phrase.as_str())
    }

    /// Runs the set-up step. A host that lacks the framework refuses, and names its packages.
    pub fn set_up(&self, connection: &mut Connection) -> Result<Arc<Runner>, Refusal> {
        let (language, definition) = (&self.language, self.language.definition());
        let shipped = self.table.runner.iter().map(|file| (file.name, file.text));
        let own = definition.files.iter().map(|(name, text)| (&**name, &**text));
        let files = shipped.chain(own).map(|(name, text)| (name.into(), text.as_bytes().into()));
        let mut runner = Runner { framework: self.clone(), files: files.collect() };
        let Some(step) = &self.table.setup else { return Ok(runner.into()) };

        let mut request = Request::new(Job::new([""; 0]));
        request.job.collect = vec![OUT.into()];
        let values = Values { flags: definition.flags.clone(), ..language.values() };
        language.complete(step, &values, &mut request.job)?;
        request.files.add(FileSpec::folder(OUT), [])?;
        add_program_files(&mut request.files, &runner.files)?;
        let run = connection.capture(&request)?;
        match run.outcome.verdict {
            Verdict::Ok => {}
            Verdict::Cancelled => return Err(Refusal::busy(run.outcome.message)),
            Verdict::Exit => return Err(self.missing(&run.outcome)),
            _ => return Err(language.broken("be set up", &run.outcome)),
        }
        let made = made_files(run.files).into_iter();
        runner.files.extend(made.map(|(name, file)| (name, file.bytes.into())));
        Ok(runner.into())
    }

    fn missing(&self, setup: &Outcome) -> Refusal {
        let said = setup.stderr.text.as_deref().and_then(|text| text.lines().next());
        let hint = match (self.language.image(), &self.language.definition().package) {
            (Some(image), Some(package)) => {
                format!("Add `{package}` to the image {}", quoted(image))
            }
            (None, Some(package)) => format!("Install it with `sudo apt-get install {package}`"),
            (_, None) => "Install it".into(),
        };
        let (name, said) = (self.name(), excerpt(said.unwrap_or(&setup.message), 200));
        let message =
            format!("the framework {name} is missing or incomplete. It said: \"{said}\". {hint}");
        Refusal::new(RefusalCode::ToolchainMissing, message)
    }
}

impl Runner {
    /// Builds `tests`, which may include data files, with the submission in `build`. An error is
    /// the result of the failed compile.
    pub fn build(
        self: &Arc<Self>,
        connection: &mut Connection,
        tests: &[SourceFile],
        mut build: Build,
    ) -> Result<Result<Tests, Box<Outcome>>, Refusal> {
        let framework = &self.framework;
        let (declaring, support): (Vec<_>, Vec<_>) =
            tests.iter().partition(|file| framework.declares_tests(&file.name, &file.bytes));
        // The first source must be code, since it decides which other files are.
        build.sources.sort_by_key(|file| !framework.is_code(&file.name));
        let sources = Vec::from_iter(build.sources.iter().filter(|it| framework.is_code(&it.name)));
        let mut files = self.files.clone();
        for (list, members) in [("tests", &declaring), ("support", &support), ("sources", &sources)]
        {
            let names = members.iter().map(|file| &file.name).filter(|name| !name.contains('\n'));
            let text: String = names.map(|name| format!("{name}\n")).collect();
            files.insert(list.into(), text.into_bytes().into());
        }
        build.sources.splice(..0, declaring.into_iter().chain(support).cloned());
        add_program_files(&mut build.files, &files)?;

        let mut program = match framework.language.compile_cached(connection, &build)? {
            Compiled::Program(program) => *program,
            Compiled::Failed(outcome) => return Ok(Err(outcome)),
        };
        if framework.language.is_compiled() {
            let is_test =
                |name: &str| framework.is_code(name) && tests.iter().any(|it| it.name == name);
            program.files.retain(|(spec, _)| spec.program || !is_test(&spec.name));
        }
        program.files.extend(files.iter().map(|(name, bytes)| (program_file(name), bytes.clone())));
        Ok(Ok(Tests { runner: self.clone(), program }))
    }

    /// Compiles what it can of `tests` without a submission, so that a class pays for that once.
    /// The result is for the `files` of later builds.
    pub fn precompile(
        self: &Arc<Self>,
        connection: &mut Connection,
        tests: &[SourceFile],
        mut build: Build,
    ) -> Result<Files, Refusal> {
        let mut made = Files::default();
        if !self.framework.table.precompiles {
            return Ok(made);
        }
        build.files.add(program_file("precompile"), [])?;
        match self.build(connection, tests, build)? {
            Ok(Tests { program, .. }) => {
                let own = program.files.into_iter().filter(|(spec, _)| spec.program);
                let mut own = own.filter(|(spec, _)| spec.name.starts_with("precompiled/"));
                own.try_for_each(|(spec, bytes)| made.add(spec, bytes))?;
            }
            Err(failed) => {
                if let Some(compiler) = failed.compile.filter(|it| it.verdict == Verdict::Exit) {
                    return Err(self.framework.missing(&compiler));
                }
            }
        }
        Ok(made)
    }

    /// Fails unless the framework's hello, which is a passing test, passes within the request's limits.
    pub(crate) fn verify(
        self: &Arc<Self>,
        connection: &mut Connection,
        request: &Request,
    ) -> Result<(), Refusal> {
        let language = &self.framework.language;
        let Some(hello) = language.hello() else { return Ok(()) };
        let tests = self.build(connection, &[hello], Build::default())?.map_err(|failed| {
            language
                .broken("compile even a correct test", failed.compile.as_ref().unwrap_or(&failed))
        })?;
        let run = isolation::run(&tests.program, connection, request, &[])?;
        if run.tests.first().is_some_and(|test| test.ending == Ending::Passed) {
            return Ok(());
        }
        let mut outcome = run.outcome;
        outcome.stderr.text = Some(run.printed);
        match outcome.verdict {
            Verdict::WallTime | Verdict::CpuTime | Verdict::Memory => {
                Err(Refusal::request(format!(
                    "{} can't even start within the limits: raise them. {}",
                    language.name(),
                    outcome.message
                )))
            }
            _ => Err(language.broken("run even a passing test", &outcome)),
        }
    }
}

impl Tests {
    /// Runs every test. One jail serves them all, unless a test crashes or reaches a limit.
    /// It leaves out the files of the tests that ran `earlier`.
    pub fn run(
        &self,
        connection: &mut Connection,
        request: &Request,
        earlier: &[TestResult],
    ) -> Result<TestRun, Refusal> {
        let run = isolation::run(&self.program, connection, request, earlier)?;
        // A runner that can't start looks just like a submission that crashes as it is loaded.
        if !run.has_started {
            self.verify(connection, request)?;
        }
        Ok(run)
    }

    /// Fails unless the framework works for this request without the submission.
    pub fn verify(&self, connection: &mut Connection, request: &Request) -> Result<(), Refusal> {
        self.runner.verify(connection, request)
    }
}

fn is_match(pattern: Option<&Pattern>, text: &str) -> bool {
    pattern.is_some_and(|pattern| pattern.0.is_match(text))
}

fn program_file(name: &str) -> FileSpec {
    let mut spec = FileSpec::file(name, 0);
    spec.program = true;
    spec
}

fn add_program_files(
    files: &mut Files,
    added: &BTreeMap<String, Arc<[u8]>>,
) -> Result<(), Refusal> {
    added.iter().try_for_each(|(name, bytes)| files.add(program_file(name), bytes.clone()))
}

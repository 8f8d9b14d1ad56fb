//! From sources to a program, with the compiler in a jail of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use jaild_protocol::client::{Cancel, CapturedFile, Connection, Files, Request};
use jaild_protocol::{FileSpec, Job, LimitSet, Outcome, Refusal, RefusalCode, Verdict, explain};

use crate::definition::{Pattern, Step};
use crate::host_paths::{host_path_note, note_host_path};
use crate::stage::Stage;
use crate::template::{self, OUT, Values, Word};
use crate::{Language, Program, SourceFile, java};

/// What the compiler makes must fit in the job that runs it.
const MAX_MADE_FILES: usize = 2000;
const MAX_MADE_NAME_BYTES: usize = 128 << 10;

/// What a program is made from.
#[derive(Debug, Clone, Default)]
pub struct Build<'a> {
    /// The entry point first. Files that are not code are copied unchanged.
    pub sources: Vec<SourceFile>,
    /// More files for the compiler's `/work`, such as a course's headers. Runs don't get them.
    /// The compiler sees their mounts too, but not their workspace.
    pub files: Files,
    /// Compiler flags, which follow the language's own.
    pub flags: Vec<String>,
    /// The compiler's limits, where they should differ from the language's.
    pub limits: LimitSet,
    /// What [`Language::precompile`] made of some of the sources, by their names.
    pub objects: BTreeMap<String, Arc<[u8]>>,
    /// The same toolchain and flags have compiled a program before. An error at a line of the
    /// sources is then taken to be theirs, with no control.
    pub is_toolchain_proven: bool,
    pub queue_key: Option<String>,
    pub priority: i32,
    pub cancel: Option<&'a Cancel>,
}

#[derive(Debug, Clone)]
pub enum Compiled {
    Program(Box<Program>),
    /// The verdict is `compile` or `cancelled`, and `compile` holds the compiler's own result.
    Failed(Box<Outcome>),
}

impl Build<'_> {
    pub fn new(sources: Vec<SourceFile>) -> Self {
        Self { sources, ..Self::default() }
    }

    /// Whether the compiler ended by itself, and its first error is at a line of a source. A header
    /// that is missing, or a cache that can't be read, is a `fatal error` or has no such place.
    pub(crate) fn has_own_error(&self, failed: &Outcome) -> bool {
        let Some(compiler) = failed.compile.as_ref().filter(|it| it.verdict == Verdict::Exit)
        else {
            return false;
        };
        let log = compiler.stderr.text.as_deref().unwrap_or_default();
        let first = log.lines().find(|line| line.contains("error:"));
        let place = first.and_then(|line| line.split_once(": error: ")).map_or("", |it| it.0);
        let file = place.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
        file != place && self.sources.iter().any(|it| it.name == file.trim_start_matches("./"))
    }
}

impl Language {
    /// Compiles the first source alone, for the `objects` of later builds. None where the compiler
    /// is not of gcc's kind, or the source does not compile without others.
    pub fn precompile(
        &self,
        connection: &mut Connection,
        mut build: Build,
    ) -> Result<Option<Arc<[u8]>>, Refusal> {
        if self.source_kind().is_none() {
            return Ok(None);
        }
        build.flags.push("-c".into());
        let Compiled::Program(program) = self.compile_once(connection, &build, None)? else {
            return Ok(None);
        };
        let mut made = program.files.into_iter().filter(|(spec, _)| spec.program);
        Ok(made.next().filter(|_| made.next().is_none()).map(|(_, bytes)| bytes))
    }

    /// `KIND`, if the compile command has `-x KIND {sources}`.
    fn source_kind(&self) -> Option<String> {
        let command = &self.definition().compile.as_ref()?.command;
        let at = command.iter().position(|word| matches!(word, Word::Sources))?;
        match &template::expand(&command[..at], &self.values())[..] {
            [.., option, kind] if option == "-x" => Some(kind.clone()),
            _ => None,
        }
    }

    /// The build to try next, if the compiler refused what its older versions only warn of.
    pub(crate) fn more_lenient<'a>(&self, build: &Build<'a>, done: &Compiled) -> Option<Build<'a>> {
        let Compiled::Failed(failed) = done else { return None };
        let compiler = failed.compile.as_ref().filter(|it| it.verdict == Verdict::Exit)?;
        let (own_flags, lenient) = (&self.definition().flags, &self.definition().lenient);
        let matches = |pattern: &Option<Pattern>, text: &str| {
            pattern.as_ref().is_some_and(|it| it.0.is_match(text))
        };
        let helps = !lenient.flags.is_empty()
            && matches(&lenient.errors, compiler.stderr.text.as_deref()?)
            && !own_flags.iter().chain(&build.flags).any(|flag| matches(&lenient.unless, flag));
        helps.then(|| Build { flags: [&lenient.flags[..], &build.flags].concat(), ..build.clone() })
    }

    /// Compiles with the cache, and again without after a failure that the cache may have caused.
    /// So a bad cache costs only time.
    pub(crate) fn compile_cached(
        &self,
        connection: &mut Connection,
        build: &Build,
    ) -> Result<Compiled, Refusal> {
        let is_remote = connection.is_remote();
        let owner = self.0.base.as_ref().filter(|_| self.recipe().is_some()).unwrap_or(self);
        let Some(cache) = owner.usable_cache(&build.flags, is_remote) else {
            return self.compile_once(connection, build, None);
        };
        match self.compile_once(connection, build, Some(&cache)) {
            Ok(Compiled::Failed(failed))
                if failed.verdict == Verdict::Compile && !build.has_own_error(&failed) => {}
            // A gateway refuses the alias of a cache that its host lacks.
            Err(Refusal { code: RefusalCode::Invalid | RefusalCode::HostRefused, .. })
                if is_remote => {}
            // The tool that the cache's recipe puts before the compiler may be the missing one.
            Err(Refusal { code: RefusalCode::ToolchainMissing, .. }) => {}
            done => return done,
        }
        let compiled = self.compile_once(connection, build, None)?;
        if matches!(compiled, Compiled::Program(_)) {
            owner.note_missed_cache();
        }
        Ok(compiled)
    }

    /// Runs at most one job. `cache` names a folder among the daemon's caches.
    pub(crate) fn compile_once(
        &self,
        connection: &mut Connection,
        build: &Build,
        cache: Option<&str>,
    ) -> Result<Compiled, Refusal> {
        let definition = self.definition();
        let stage = Stage::new(&build.sources, definition)?;
        let mut program = Program {
            language: self.clone(),
            files: stage.files.clone(),
            values: Values {
                entry: stage.arguments[0].clone(),
                name: build.sources[0].name.clone(),
                sources: stage.arguments.clone(),
                flags: with_defaults(&definition.flags, &build.flags),
                ..self.values()
            },
            compile: None,
            is_at_terminal: false,
        };
        for (name, text) in &definition.files {
            program.add_program_file(name, text.as_bytes());
        }
        let Some(step) = &definition.compile else {
            if !build.flags.is_empty() || !build.limits.is_empty() {
                let name = self.name();
                return Err(Refusal::request(format!(
                    "{name} has no compiler: leave out the compiler's flags and limits"
                )));
            }
            return Ok(Compiled::Program(program.into()));
        };
        let (compiler, made) = program.run_compiler(connection, step, build, &stage, cache)?;
        let problem = match compiler.verdict {
            Verdict::Ok => program.add_compiled_files(made, &compiler, &stage).err(),
            _ => Some(explain::compile(&compiler) + host_path_note(&compiler)),
        };
        let Some(message) = problem else {
            return Ok(Compiled::Program(Program { compile: Some(compiler), ..program }.into()));
        };
        Ok(Compiled::Failed(compile_error(message, Some(compiler))))
    }
}

impl Program {
    /// The compiler's result, and the files that it made.
    fn run_compiler(
        &self,
        connection: &mut Connection,
        step: &Step,
        build: &Build,
        stage: &Stage,
        cache: Option<&str>,
    ) -> Result<(Outcome, BTreeMap<String, CapturedFile>), Refusal> {
        let mut job = Job::new([""; 0]);
        (job.limits, job.collect) = (build.limits.clone(), vec![OUT.into()]);
        (job.queue_key, job.priority) = (build.queue_key.clone(), build.priority);
        let mut values = self.values.clone();
        if let Some((recipe, folder)) = self.language.recipe().zip(cache) {
            recipe.apply(folder, &mut values, &mut job);
        }
        let mut files = build.files.clone();
        self.put_objects_in_place(build, stage, &mut values.sources, &mut files)?;
        self.language.complete(step, &values, &mut job)?;
        let mut request = Request { files, cancel: build.cancel, ..Request::new(job) };
        request.files.remove_workspace();
        for (spec, bytes) in self.files.iter().chain(&stage.copies) {
            request.files.add(spec.clone(), bytes.clone())?;
        }
        // Adding a file drops all that the caller sent under this name, so the folder starts empty.
        request.files.add_bytes(OUT, [])?;
        request.files.add(FileSpec::folder(OUT), [])?;

        let run = connection.capture(&request)?;
        let mut outcome = run.outcome;
        if outcome.not_started.is_some() {
            return Err(self.language.missing(&request.job, &outcome));
        }
        for stream in [&mut outcome.stdout, &mut outcome.stderr] {
            stream.text = stream.text.as_deref().map(|text| stage.restore_names(text));
        }
        let (output, reader) = ([&run.stdout[..], &run.stderr], self.language.0.reader);
        note_host_path(&mut outcome, &request, output, reader, connection);
        Ok((outcome, made_files(run.files)))
    }

    /// Each object takes its source's place in the command, since C++ sets up globals in that order.
    fn put_objects_in_place(
        &self,
        build: &Build,
        stage: &Stage,
        arguments: &mut Vec<String>,
        files: &mut Files,
    ) -> Result<(), Refusal> {
        let Some(kind) = self.language.source_kind() else { return Ok(()) };
        for (number, argument) in std::mem::take(arguments).into_iter().enumerate() {
            let name = argument.trim_start_matches("./");
            let name = stage.renamed.get(name).map_or(name, String::as_str);
            let Some(object) = build.objects.get(name) else {
                arguments.push(argument);
                continue;
            };
            let mut spec = FileSpec::file(format!("precompiled/{number}.o"), 0);
            spec.program = true;
            let path = format!("/program/{}", spec.name);
            arguments.extend(["-x", "none", &path, "-x", &kind].map(String::from));
            files.add(spec, object.clone())?;
        }
        Ok(())
    }

    /// Adds the compiler's files to the program, or says why they can't be run.
    fn add_compiled_files(
        &mut self,
        made: BTreeMap<String, CapturedFile>,
        compiler: &Outcome,
        stage: &Stage,
    ) -> Result<(), String> {
        if made.len() > MAX_MADE_FILES
            || made.keys().map(String::len).sum::<usize>() > MAX_MADE_NAME_BYTES
        {
            return Err(explain::too_many_compiled_files(MAX_MADE_FILES));
        }
        let command = &self.language.definition().run.command;
        if command.iter().any(|word| word.uses("main_class")) {
            let found = java::main_class(&made, &self.values.entry, &stage.entry_text());
            self.values.main_class = found.ok_or_else(explain::no_main_class)?;
        }
        let argv = template::expand(command, &self.values);
        let is_absent = |name: &str| {
            !made.contains_key(name) && !self.language.definition().files.contains_key(name)
        };
        let started = argv.first().and_then(|path| path.strip_prefix("/program/"));
        if started.is_some_and(is_absent) || !compiler.not_collected.is_empty() {
            return Err(explain::no_program());
        }
        for (name, mut file) in made {
            if !stage.renamed.is_empty() {
                java::restore_file_name(&mut file, &stage.renamed);
            }
            self.add_program_file(&name, &file.bytes);
        }
        Ok(())
    }
}

/// The result of a run whose program was not built.
pub(crate) fn compile_error(message: String, compiler: Option<Outcome>) -> Box<Outcome> {
    let was_cancelled = compiler.as_ref().is_some_and(|it| it.verdict == Verdict::Cancelled);
    let mut failed = Outcome::default();
    failed.verdict = if was_cancelled { Verdict::Cancelled } else { Verdict::Compile };
    failed.boundary = compiler.as_ref().map(|it| it.boundary).unwrap_or_default();
    (failed.message, failed.compile) = (message, compiler.map(Box::new));
    failed.into()
}

/// The files that were collected from `{out}`, by their names within it.
pub(crate) fn made_files(
    collected: BTreeMap<String, CapturedFile>,
) -> BTreeMap<String, CapturedFile> {
    let inside = |(path, file): (String, _)| Some((path.split_once('/')?.1.to_owned(), file));
    collected.into_iter().filter_map(inside).collect()
}

/// `--name=value` takes the place of a default for `--name`, which some compilers take only once.
fn with_defaults(defaults: &[String], asked: &[String]) -> Vec<String> {
    let option = |flag: &String| flag.split('=').next().map(str::to_owned);
    let is_replaced = |default: &String| {
        default.starts_with("--") && asked.iter().any(|flag| option(flag) == option(default))
    };
    defaults.iter().filter(|default| !is_replaced(default)).chain(asked).cloned().collect()
}

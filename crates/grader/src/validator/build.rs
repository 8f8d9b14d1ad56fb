//! From a validator's files to something that runs. Its compiler or script is jailed too.

use jaild_protocol::client::{Files, Request};
use jaild_protocol::text::{decode_file, excerpt};
use jaild_protocol::{FileSpec, Job, LimitSet, Refusal, Verdict};
use jaild_toolchain::source::split_extension;
use jaild_toolchain::{Build, Compiled, Program, SourceFile};

use crate::outcome::{how_it_ended, last_line};
use crate::{Jails, Result, Submission, Ungradable};

const SCRIPTS: [&str; 2] = ["build", "run"];

#[derive(Debug)]
pub enum Runnable {
    Program(Box<Program>),
    /// The files that the checker's `build` script left.
    Script(Files),
}

impl Runnable {
    /// An error starts with `name`.
    pub fn build(
        name: &str,
        program: &Submission,
        limits: &LimitSet,
        jails: &Jails,
    ) -> Result<Self> {
        let built = if SCRIPTS.iter().any(|script| program.files.contains_key(*script)) {
            run_build_script(program, limits, jails).map(Self::Script)
        } else {
            compile(program, limits, jails).map(Self::Program)
        };
        built.map_err(|error| {
            let message = format!("the checker {name}: {error}");
            match error.code() {
                Some(code) => Refusal::new(code, message).into(),
                None => Ungradable::Assignment(message),
            }
        })
    }
}

/// Runs a script through the shell, which also accepts one without a `#!` line.
pub fn script_command(script: &str) -> [String; 4] {
    ["sh", "-c", &format!("exec ./{script} \"$@\""), script].map(String::from)
}

fn run_build_script(program: &Submission, limits: &LimitSet, jails: &Jails) -> Result<Files> {
    let mut request = Request::new(Job::new(script_command("build")));
    for (name, file) in &program.files {
        add_file(&mut request.files, name, &file.bytes, file.executable)?;
    }
    if !program.files.contains_key("build") {
        return Ok(request.files);
    }
    (request.job.limits, request.job.collect) = (limits.clone(), vec![".".into()]);
    let built = jails.with(|connection| connection.capture(&request))?;
    if built.outcome.verdict != Verdict::Ok {
        let (how, stderr) = (how_it_ended(&built.outcome), last_line(&built.outcome));
        return Err(Ungradable::Assignment(format!("its `build` script failed. {how}{stderr}")));
    }
    if !built.files.contains_key("run") {
        let cause = "its `build` script left no file `run`: make it write one";
        return Err(Ungradable::Assignment(cause.into()));
    }
    let mut files = Files::default();
    for (name, file) in &built.files {
        add_file(&mut files, name, &file.bytes, file.executable)?;
    }
    Ok(files)
}

/// Adds a file. A script saved on Windows gets its executable bit and Unix line ends back.
fn add_file(files: &mut Files, name: &str, bytes: &[u8], executable: bool) -> Result<(), Refusal> {
    let mut spec = FileSpec::file(name, 0);
    spec.executable = executable || SCRIPTS.contains(&name);
    if SCRIPTS.contains(&name) && !bytes.starts_with(b"\x7fELF") {
        return files.add(spec, decode_file(bytes).replace("\r\n", "\n").into_bytes());
    }
    files.add(spec, bytes)
}

fn compile(program: &Submission, limits: &LimitSet, jails: &Jails) -> Result<Box<Program>> {
    let names = jails.languages.recognized_sources(program.files.keys());
    let known = names.into_iter().filter_map(|name| {
        let language = jails.languages.for_file(name).ok()?;
        let stem = split_extension(name).0.to_lowercase();
        let is_main = stem == "main" || stem == "__main__";
        Some(((!is_main, !language.is_compiled(), !stem.contains("valid")), name, language))
    });
    let (_, entry, language) = known.min_by_key(|(rank, ..)| *rank).ok_or_else(|| {
        let known = jails.languages.names().join(", ");
        Ungradable::Assignment(format!(
            "it has no `run` script, and no source in one of {known}: add one"
        ))
    })?;
    let sources =
        program.files.iter().map(|(name, file)| SourceFile::new(name, file.bytes.clone()));
    let mut build = Build::new(sources.collect());
    build.sources.sort_by_key(|source| source.name != entry);
    if language.is_compiled() {
        build.limits = limits.clone();
    }
    match jails.with(|connection| language.compile(connection, &build))? {
        Compiled::Program(program) => Ok(program),
        Compiled::Failed(failed) => {
            let stderr =
                failed.compile.and_then(|compiler| compiler.stderr.text).unwrap_or_default();
            let stderr = excerpt(&stderr.split_whitespace().collect::<Vec<_>>().join(" "), 600);
            let cause = format!("it does not compile. The compiler said: \"{stderr}\"");
            Err(Ungradable::Assignment(cause))
        }
    }
}

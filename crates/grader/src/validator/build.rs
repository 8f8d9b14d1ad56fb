//! From a validator's files to something that runs. Its compiler or script is jailed too.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jaild_protocol::client::{Files, Request, quoted_path};
use jaild_protocol::text::{decode_file, excerpt};
use jaild_protocol::{FileSpec, Job, LimitSet, Refusal, Verdict, name};
use jaild_toolchain::source::split_extension;
use jaild_toolchain::{Build, Compiled, Program, SourceFile};

use super::{how_it_ended, last_line};
use crate::ungradable::unreadable;
use crate::{Jails, Submission, SubmittedFile, Ungradable};

const SCRIPTS: [&str; 2] = ["build", "run"];

#[derive(Debug)]
pub enum Runnable {
    Program(Box<Program>),
    /// All that its `build` script left.
    Script(Files),
}

impl Runnable {
    pub fn build(
        program: &Submission,
        limits: &LimitSet,
        jails: &Jails,
    ) -> Result<Self, Ungradable> {
        if SCRIPTS.iter().any(|script| program.files.contains_key(*script)) {
            run_build_script(program, limits, jails).map(Self::Script)
        } else {
            compile(program, limits, jails).map(Self::Program)
        }
    }
}

/// Through the shell, which also runs a script that has no `#!` line.
pub fn script_command(script: &str) -> [String; 4] {
    ["sh", "-c", &format!("exec ./{script} \"$@\""), script].map(String::from)
}

fn run_build_script(
    program: &Submission,
    limits: &LimitSet,
    jails: &Jails,
) -> Result<Files, Ungradable> {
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
        let (how, said) = (how_it_ended(&built.outcome), last_line(&built.outcome));
        return Err(Ungradable::Assignment(format!("its `build` script failed. {how}{said}")));
    }
    if !built.files.contains_key("run") {
        return Err(Ungradable::Assignment(
            "its `build` script left no file `run`: make it write one".into(),
        ));
    }
    let mut files = Files::default();
    for (name, file) in &built.files {
        add_file(&mut files, name, &file.bytes, file.executable)?;
    }
    Ok(files)
}

/// A script that came through Windows has lost its run bit, and gained line ends that break it.
fn add_file(files: &mut Files, name: &str, bytes: &[u8], executable: bool) -> Result<(), Refusal> {
    let mut spec = FileSpec::file(name, 0);
    spec.executable = executable || SCRIPTS.contains(&name);
    if SCRIPTS.contains(&name) && !bytes.starts_with(b"\x7fELF") {
        return files.add(spec, decode_file(bytes).replace("\r\n", "\n").into_bytes());
    }
    files.add(spec, bytes)
}

fn compile(
    program: &Submission,
    limits: &LimitSet,
    jails: &Jails,
) -> Result<Box<Program>, Ungradable> {
    let known =
        jails.languages.recognized_sources(program.files.keys()).into_iter().filter_map(|name| {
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
            let said = failed.compile.and_then(|compiler| compiler.stderr.text).unwrap_or_default();
            let said = excerpt(&said.split_whitespace().collect::<Vec<_>>().join(" "), 600);
            Err(Ungradable::Assignment(format!(
                "it does not compile. The compiler said: \"{said}\""
            )))
        }
    }
}

pub fn open(path: &Path) -> Result<File, Refusal> {
    File::open(path).map_err(unreadable(path))
}

/// One of the assignment's own programs: a file, or a folder's contents.
pub fn read_program(path: &Path) -> Result<Submission, Ungradable> {
    let mut program = Submission::default();
    let own_name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut waiting = vec![(path.to_owned(), if path.is_dir() { "".into() } else { own_name })];
    let (mut room, mut seen) = (SourceFile::MAX_TOTAL, 0);
    while let Some((place, name)) = waiting.pop() {
        let failed = &unreadable(&place);
        let found = fs::metadata(&place).map_err(failed)?;
        seen += 1;
        if found.len() > room || seen > Job::MAX_FILES || name.len() > name::MAX_LENGTH {
            return Err(Ungradable::Assignment(format!(
                "{} is too large for a program: keep it within 64 MB and {} files",
                quoted_path(path),
                Job::MAX_FILES
            )));
        }
        if found.is_file() {
            let mut bytes = Vec::new();
            open(&place)?.take(room).read_to_end(&mut bytes).map_err(failed)?;
            room -= bytes.len() as u64;
            let executable = found.permissions().mode() & 0o100 != 0;
            program.files.insert(name.into(), SubmittedFile { bytes: bytes.into(), executable });
            continue;
        }
        for entry in fs::read_dir(&place).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let part = entry.file_name().to_string_lossy().into_owned();
            if !part.starts_with('.') {
                let inner = if name.is_empty() { part } else { format!("{name}/{part}") };
                waiting.push((entry.path(), inner.into()));
            }
        }
    }
    Ok(program)
}

//! The ways to run a workload that are compared.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use jaild_protocol::client::{Area, Connection, Request};
use jaild_protocol::{Job, Outcome, Verdict};
use jaild_toolchain::{Build, Compiled, Language, Languages, SourceFile};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::process::{built, command};
use crate::samples::Samples;
use crate::workload::{INSIDE, Workload};

/// Runs one workload again and again.
pub trait Runner: Send {
    /// A run that fails is an error, and never a figure.
    fn run(&mut self) -> Result<Run>;
}

pub struct Run {
    pub took: Duration,
    pub stdout: Vec<u8>,
    /// None unless the run went over the socket.
    pub is_warm: Option<bool>,
}

pub fn times(runs: &[Run]) -> Samples {
    runs.iter().map(|run| run.took).collect()
}

pub fn expect_ok(outcome: Outcome) -> Result<Outcome> {
    match outcome.verdict {
        Verdict::Ok => Ok(outcome),
        _ => Err(format!("a job failed: {}", outcome.message).into()),
    }
}

pub fn no_sandbox(workload: &Workload) -> Result<Box<dyn Runner>> {
    let Some(file) = &workload.file else {
        return bare_fork(&workload.argv);
    };
    let folder = file.folder.path();
    let mut argv = workload.argv.iter().map(|word| word.replace(INSIDE, &folder.to_string_lossy()));
    let mut plain = command(Path::new(&argv.next().ok_or("a workload has no command")?));
    plain.args(argv).current_dir(folder);
    Ok(process(plain))
}

struct BareFork {
    helper: Child,
    timings: BufReader<ChildStdout>,
}

fn bare_fork(argv: &[String]) -> Result<Box<dyn Runner>> {
    let mut helper = command(&built("bare-fork")?).args(argv).stdin(Stdio::piped()).spawn()?;
    let timings = BufReader::new(helper.stdout.take().ok_or("bare-fork has no stdout")?);
    Ok(Box::new(BareFork { helper, timings }))
}

impl Runner for BareFork {
    fn run(&mut self) -> Result<Run> {
        self.helper.stdin.as_mut().ok_or("bare-fork has no stdin")?.write_all(b"\n")?;
        let mut line = String::new();
        self.timings.read_line(&mut line)?;
        let nanoseconds = line.trim().parse().map_err(|_| "bare-fork gave no timing")?;
        Ok(Run { took: Duration::from_nanos(nanoseconds), stdout: Vec::new(), is_warm: None })
    }
}

impl Drop for BareFork {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        if let Err(error) = self.helper.wait() {
            eprintln!("bench: can't wait for bare-fork: {error}");
        }
    }
}

struct OverSocket {
    connection: Connection,
    request: Request<'static>,
    source: Option<(Language, Build<'static>)>,
}

pub fn over_socket(daemon: &Daemon, workload: &Workload) -> Result<Box<dyn Runner>> {
    let mut connection = daemon.engine.connect()?;
    let (mut request, mut source) = (Request::new(Job::new(workload.argv.clone())), None);
    match &workload.file {
        Some(file) if file.is_source => {
            let language = Languages::new(connection.status()?).for_file(file.name)?;
            let sources = vec![SourceFile::new(file.name, fs::read(file.path())?)];
            source = Some((language, Build::new(sources)));
            request.job.argv.clear();
        }
        Some(file) => {
            request.files.add_path(&file.path(), file.name, Area::Program)?;
        }
        None => {}
    }
    Ok(Box::new(OverSocket { connection, request, source }))
}

impl Runner for OverSocket {
    fn run(&mut self) -> Result<Run> {
        let began = Instant::now();
        let run = match &self.source {
            None => self.connection.capture(&self.request)?,
            Some((language, build)) => match language.compile(&mut self.connection, build)? {
                Compiled::Program(it) => it.capture(&mut self.connection, &self.request)?,
                Compiled::Failed(outcome) => return Err(outcome.message.into()),
            },
        };
        let took = began.elapsed();
        let is_warm = Some(expect_ok(run.outcome)?.warm);
        Ok(Run { took, stdout: run.stdout, is_warm })
    }
}

pub fn jailctl(daemon: &Daemon, workload: &Workload) -> Box<dyn Runner> {
    let mut jailctl = daemon.jailctl();
    jailctl.arg("run");
    match &workload.file {
        Some(file) if file.is_source => jailctl.current_dir(file.folder.path()).arg(file.name),
        Some(file) => jailctl.arg("--program").arg(file.path()).arg("--").args(&workload.argv),
        None => jailctl.arg("--").args(&workload.argv),
    };
    process(jailctl)
}

pub fn process(command: Command) -> Box<dyn Runner> {
    Box::new(Processes { steps: vec![command], main: 0 })
}

/// Programs that run in turn, each timed from its spawn to its exit.
pub struct Processes {
    pub steps: Vec<Command>,
    /// The step whose output is the workload's.
    pub main: usize,
}

impl Runner for Processes {
    fn run(&mut self) -> Result<Run> {
        let mut run = Run { took: Duration::ZERO, stdout: Vec::new(), is_warm: None };
        for (number, step) in self.steps.iter_mut().enumerate() {
            let began = Instant::now();
            let mut child = step.spawn().map_err(|error| format!("can't run {step:?}: {error}"))?;
            // Every workload's output fits in the pipe.
            let status = child.wait()?;
            run.took += began.elapsed();
            if !status.success() {
                return Err(format!("{step:?} failed: {status}").into());
            }
            if let Some(mut stdout) = child.stdout.filter(|_| number == self.main) {
                stdout.read_to_end(&mut run.stdout)?;
            }
        }
        Ok(run)
    }
}

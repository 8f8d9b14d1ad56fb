//! The ways to run a command that are compared.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use jaild_protocol::client::{Connection, Request};
use jaild_protocol::{JOB_PATH, Job, Outcome, Verdict};

use crate::daemon::Daemon;
use crate::{Result, built};

/// Runs one command again and again.
pub trait Runner: Send {
    /// How long one run took. A run that fails is an error, and never a figure.
    fn run(&mut self) -> Result<Duration>;
}

pub struct Kind {
    pub name: &'static str,
    pub new: NewRunner,
}

type NewRunner = fn(&Daemon, &[&str]) -> Result<Box<dyn Runner>>;

/// The first is the baseline.
pub const ALL: &[Kind] = &[
    Kind { name: "bare fork, exec and wait", new: bare_fork },
    Kind { name: "jaild, over the socket", new: over_socket },
    Kind { name: "the whole `jailctl run` process", new: jailctl },
];

pub fn expect_ok(outcome: Outcome) -> Result<Outcome> {
    match outcome.verdict {
        Verdict::Ok => Ok(outcome),
        _ => Err(format!("a job failed: {}", outcome.message).into()),
    }
}

/// A command with a job's environment.
fn command(program: &str) -> Result<Command> {
    let mut command = Command::new(built(program)?);
    command.env_clear().envs([("PATH", JOB_PATH), ("HOME", "/work"), ("LANG", "C.UTF-8")]);
    Ok(command)
}

struct BareFork {
    helper: Child,
    timings: BufReader<ChildStdout>,
}

fn bare_fork(_: &Daemon, argv: &[&str]) -> Result<Box<dyn Runner>> {
    let mut helper =
        command("bare-fork")?.args(argv).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let timings = BufReader::new(helper.stdout.take().ok_or("bare-fork has no stdout")?);
    Ok(Box::new(BareFork { helper, timings }))
}

impl Runner for BareFork {
    fn run(&mut self) -> Result<Duration> {
        self.helper.stdin.as_mut().ok_or("bare-fork has no stdin")?.write_all(b"\n")?;
        let mut line = String::new();
        self.timings.read_line(&mut line)?;
        Ok(Duration::from_nanos(line.trim().parse().map_err(|_| "bare-fork gave no timing")?))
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
}

fn over_socket(daemon: &Daemon, argv: &[&str]) -> Result<Box<dyn Runner>> {
    let request = Request::new(Job::new(argv.iter().copied()));
    Ok(Box::new(OverSocket { connection: daemon.engine.connect()?, request }))
}

impl Runner for OverSocket {
    fn run(&mut self) -> Result<Duration> {
        let began = Instant::now();
        expect_ok(self.connection.capture(&self.request)?.outcome)?;
        Ok(began.elapsed())
    }
}

fn jailctl(daemon: &Daemon, argv: &[&str]) -> Result<Box<dyn Runner>> {
    let mut jailctl = command("jailctl")?;
    jailctl.arg("--socket").arg(&daemon.socket).args(["run", "--"]).args(argv);
    jailctl.stdin(Stdio::null()).stdout(Stdio::null());
    Ok(Box::new(jailctl))
}

/// Any wrapper program, from its spawn to its exit.
impl Runner for Command {
    fn run(&mut self) -> Result<Duration> {
        let began = Instant::now();
        match self.status()? {
            status if status.success() => Ok(began.elapsed()),
            status => Err(format!("{self:?} failed: {status}").into()),
        }
    }
}

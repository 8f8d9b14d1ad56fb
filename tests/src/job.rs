//! Jobs through `jailctl run`.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use crate::time::poll;
use crate::{Background, Daemon, Folder, Process, Run, Signal, Value};
use crate::{binary, patience, program_path, under, wait_for};

/// Hides an installed daemon from jailctl, so that it starts an engine of its own.
pub(crate) const HIDE_INSTALLED_DAEMON: &str = r#"for folder in /run/jaild /etc/jaild; do
    [ ! -d $folder ] || mount -t tmpfs none $folder
done
exec "$@""#;

/// A `jailctl run` that has not started. It goes to the shared daemon unless told otherwise.
#[must_use]
pub struct Job<'a> {
    argv: Vec<String>,
    options: Vec<String>,
    input: Vec<u8>,
    folder: Option<PathBuf>,
    engine: Engine<'a>,
    subcommand: &'static str,
    wrapper: Vec<String>,
    scratch: Folder,
}

enum Engine<'a> {
    Shared,
    Daemon(&'a Daemon),
    Private,
}

pub fn command<'a>(argv: &[&str]) -> Job<'a> {
    Job {
        argv: owned(argv),
        options: Vec::new(),
        input: Vec::new(),
        folder: None,
        engine: Engine::Shared,
        subcommand: "run",
        wrapper: Vec::new(),
        scratch: Folder::default(),
    }
}

pub fn sh<'a>(script: &str) -> Job<'a> {
    let mut job = command(&["sh", "-c", script]);
    // The script's $0, by which `Running::process` knows it.
    job.argv.push(job.scratch.path("sh"));
    job
}

/// `jailctl sh` with these words.
pub fn transcript<'a>(words: &[&str]) -> Job<'a> {
    Job { subcommand: "sh", ..command(words) }
}

pub fn python<'a>(code: &str) -> Job<'a> {
    command(&["python3", "-c", code])
}

/// One of `tests/jail/`, with its arguments: `program("forks 10")`. It runs under any profile.
pub fn program<'a>(line: &str) -> Job<'a> {
    let name = line.split(' ').next().unwrap();
    let line = format!("/program/{line}");
    command(&line.split(' ').collect::<Vec<_>>()).option("--program", &program_path(name))
}

/// Runs `script`, prints `ready`, and exits 0 when its input ends. See [`Running::ready`].
pub fn held<'a>(script: &str) -> Job<'a> {
    sh(&format!("{script}\necho ready; read _; exit 0"))
}

impl<'a> Job<'a> {
    /// Adds options, split at spaces.
    pub fn options(mut self, options: &str) -> Self {
        self.options.extend(options.split_whitespace().map(String::from));
        self
    }

    /// Adds one option whose value may hold anything.
    pub fn option(mut self, name: &str, value: &str) -> Self {
        self.options.extend(owned(&[name, value]));
        self
    }

    /// Puts one of `tests/jail/` in `/work`.
    pub fn with_program(self, name: &str) -> Self {
        self.option("--file", &program_path(name))
    }

    /// What [`Job::run`] pipes into jailctl.
    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Runs jailctl in this folder.
    pub fn from(self, folder: &Folder) -> Self {
        Self { folder: Some(folder.root().into()), ..self }
    }

    pub fn on(self, daemon: &'a Daemon) -> Self {
        Self { engine: Engine::Daemon(daemon), ..self }
    }

    /// Starts jailctl through a `wrapper` command that ends by executing its arguments.
    pub fn through(self, wrapper: &[impl AsRef<str>]) -> Self {
        Self { wrapper: wrapper.iter().map(|word| word.as_ref().into()).collect(), ..self }
    }

    /// Names no socket, so that jailctl starts its private engine. `wrapper` goes before jailctl.
    pub fn privately(self, wrapper: &[&str]) -> Self {
        let hide = ["unshare", "--mount", "sh", "-ec", HIDE_INSTALLED_DAEMON, "sh"];
        let wrapper = [self.wrapper, owned(&hide), owned(wrapper)].concat();
        Self { engine: Engine::Private, wrapper, ..self }
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn run(mut self) -> Run {
        let input = std::mem::take(&mut self.input);
        let mut running = self.start();
        let mut pipe = running.jailctl.input().take().unwrap();
        let writer = thread::spawn(move || pipe.write_all(&input));
        let run = running.wait();
        if let Err(error) = writer.join().unwrap() {
            assert_eq!(error.kind(), ErrorKind::BrokenPipe);
        }
        run
    }

    /// Starts it with its input held open. Without `--wall` it gets more time than it can need.
    pub fn start(self) -> Running {
        let (mut jailctl, daemon) = self.jailctl();
        let given = |name: &str| self.options.iter().any(|option| option == name);
        jailctl
            .arg(self.subcommand)
            .current_dir(self.folder.as_deref().unwrap_or(self.scratch.root()));
        if !given("--wall") && !given("--timeout") {
            jailctl.args(["--wall", &(2 * patience().as_secs()).to_string()]);
        }
        let result = if given("--json") {
            None
        } else {
            jailctl.args(["--result", &self.scratch.path("result.json")]);
            Some(self.scratch.path("result.json"))
        };
        let jailctl = Background::start(jailctl.args(&self.options).arg("--").args(&self.argv));
        Running { jailctl, daemon, result, scratch: self.scratch }
    }

    fn jailctl(&self) -> (Command, Option<Process>) {
        let mut jailctl = under(&self.wrapper, &binary("jailctl"));
        let daemon = match &self.engine {
            Engine::Private => return (jailctl, None),
            Engine::Shared => Daemon::shared(),
            Engine::Daemon(daemon) => daemon,
        };
        jailctl.args(["--socket", &daemon.socket()]);
        (jailctl, Some(daemon.builder()))
    }
}

/// A `jailctl run` under way. Dropping it kills jailctl.
pub struct Running {
    jailctl: Background,
    daemon: Option<Process>,
    /// Where the result goes, if not to stdout.
    result: Option<String>,
    scratch: Folder,
}

impl Running {
    /// Waits until the job has printed `ready`.
    #[track_caller]
    pub fn ready(mut self) -> Self {
        self.wait_for_output("ready\n");
        self
    }

    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        poll(|| {
            let so_far = self.jailctl.so_far();
            (so_far.status.is_some() || so_far.out().contains(text)).then_some(())
        });
        let so_far = self.jailctl.so_far();
        so_far.check(so_far.out().contains(text), format!("{text:?} on stdout"));
    }

    pub fn send(&mut self, input: &str) {
        self.jailctl.input().as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn client(&self) -> Process {
        Process::find(self.jailctl.pid()).expect("jailctl has ended")
    }

    /// The first process of a job made by [`sh`] or [`held`].
    pub fn process(&self) -> Process {
        assert!(!Daemon::is_on_gvisor(), "a job on gVisor is no process of the host");
        let owner = self.daemon.clone().unwrap_or_else(|| self.client());
        let name = self.scratch.path("sh");
        let is_first = |process: &Process| {
            process.name == "sh"
                && process.read("cmdline").contains(&name)
                && process.read("status").contains(&format!("\t{}\t2\n", process.pid))
        };
        wait_for("the job's process shows", || owner.tree().into_iter().find(is_first))
    }

    /// Pid 1 of its jail.
    pub fn init(&self) -> Process {
        Process::find(self.process().parent).expect("init has ended")
    }

    /// Sends jailctl a signal.
    pub fn signal(&mut self, signal: Signal) {
        self.jailctl.signal(signal);
    }

    /// Waits for the end, with the input still open.
    #[track_caller]
    pub fn wait(mut self) -> Run {
        let run = self.jailctl.wait();
        let json = match &self.result {
            Some(path) => fs::read(path).unwrap_or_default(),
            None => run.stdout.clone(),
        };
        Run { result: serde_json::from_slice(&json).unwrap_or(Value::Null), ..run }
    }

    /// Ends the input, and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Run {
        drop(self.jailctl.input().take());
        self.wait()
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

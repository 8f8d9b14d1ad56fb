//! A child process whose output is kept and whose every wait has a deadline.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, Command, Stdio};

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::time::poll;
use crate::{Run, Signal, Value};

/// Killed when dropped.
pub struct Background {
    child: Child,
    streams: TempDir,
}

/// Runs a command on the host to its end, with no input.
#[track_caller]
pub fn execute(command: &mut Command) -> Run {
    Background::start(command).finish()
}

/// A command for `path` that goes through `wrapper`, such as `["prlimit", "--nofile=99"]`.
pub fn under(wrapper: &[impl AsRef<str>], path: &str) -> Command {
    let mut words = wrapper.iter().map(AsRef::as_ref).chain([path]);
    let mut command = Command::new(words.next().unwrap_or(path));
    command.args(words).env_remove("JAILD_SOCKET").env_remove("NOTIFY_SOCKET");
    command
}

impl Background {
    /// Starts it with its input held open.
    pub fn start(command: &mut Command) -> Self {
        // Keep any daemon that this starts away from the host's caches, unless the test names some.
        if command.get_envs().all(|(name, _)| name != "JAILD_CACHE_DIR") {
            command.env("JAILD_CACHE_DIR", "off");
        }
        let streams = TempDir::with_prefix("jaild-test-").unwrap();
        let file = |name| File::create(streams.path().join(name)).unwrap();
        let child =
            command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr")).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), streams }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its input, which ends when it is taken and dropped.
    pub fn input(&mut self) -> &mut Option<ChildStdin> {
        &mut self.child.stdin
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// What it has printed until now, and its status if it has one. Signal N is status -N.
    pub fn so_far(&mut self) -> Run {
        let status = self.child.try_wait().unwrap();
        let read = |name| fs::read(self.streams.path().join(name)).unwrap();
        Run {
            status: status.and_then(|status| status.code().or(status.signal().map(|n| -n))),
            stdout: read("stdout"),
            stderr: read("stderr"),
            result: Value::Null,
        }
    }

    /// Waits for its end, with its input still open.
    #[track_caller]
    pub fn wait(&mut self) -> Run {
        let ended = poll(|| self.has_ended().then_some(())).is_some();
        let run = self.so_far();
        assert!(ended, "gave up waiting for process {} to end\n{run}", self.pid());
        run
    }

    /// Ends its input, and waits for its end.
    #[track_caller]
    pub fn finish(&mut self) -> Run {
        drop(self.input().take());
        self.wait()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }
}

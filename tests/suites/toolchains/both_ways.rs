//! Runs a job cold and warm, and requires the same outcome.

use std::sync::LazyLock;

use jaild_tests::*;

use crate::submission::source;

/// A daemon that keeps one warm Python.
pub struct BothWays(pub Daemon);

/// Of the result, all that does not measure time or memory.
const COMPARED: [&str; 9] = [
    "verdict",
    "message",
    "exit_code",
    "signal",
    "limits",
    "limits_hit",
    "denied",
    "stdout",
    "stderr",
];

pub fn is_warm(run: &Run) -> bool {
    run.result["warm"] == true
}

pub fn is_forked(run: &Run) -> bool {
    run.result["forked"] == true
}

/// Each program's name, the words that it must show, and its text.
pub fn programs(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    text.split("\n== ").skip(1).map(|entry| {
        let (heading, code) = entry.split_once('\n').unwrap();
        let (name, words) = heading.split_once(": ").unwrap();
        (name, words, code)
    })
}

pub fn hello(daemon: &Daemon, options: &str) -> Run {
    let run = source("hello.py", "print('hello')").job().options(options).on(daemon).run();
    run.ok().prints("hello\n").has("stderr.bytes", 0);
    run
}

impl BothWays {
    pub fn new() -> Self {
        let daemon = Daemon::start("warm = 1\nparked = 0");
        assert!(!is_warm(&hello(&daemon, "")));
        Self(daemon)
    }

    /// Runs it twice if it is the first of its kind.
    #[track_caller]
    pub fn warm<'a>(&'a self, job: impl Fn() -> Job<'a>) -> Run {
        let attempt = || {
            self.0.wait_for_load("warm", 1);
            job().on(&self.0).run()
        };
        let run = Some(attempt()).filter(is_warm).unwrap_or_else(attempt);
        run.has("warm", true);
        run
    }

    /// Returns the warm run, except on gVisor, which has none.
    #[track_caller]
    pub fn run<'a>(&'a self, job: impl Fn() -> Job<'a>) -> Run {
        if Daemon::is_on_gvisor() {
            return job().on(&self.0).run();
        }
        same_as_cold(job(), self.warm(&job))
    }
}

/// Runs the job until it is forked. In a new daemon, its costliest import has then been made ahead.
#[track_caller]
pub fn forked<'a>(daemon: &'a Daemon, job: impl Fn() -> Job<'a>) -> Run {
    (0..50).map(|_| job().on(daemon).run()).find(is_forked).expect("the job is forked")
}

/// Returns `warm`.
#[track_caller]
pub fn same_as_cold(job: Job, warm: Run) -> Run {
    static COLD: LazyLock<Daemon> = LazyLock::new(|| Daemon::start("warm = 0\nslots = 16"));
    let cold = job.on(&COLD).run();
    cold.check(!is_warm(&cold), "a cold start");
    let same = (warm.status, &warm.stdout, &warm.stderr)
        == (cold.status, &cold.stdout, &cold.stderr)
        && COMPARED.iter().all(|key| warm.result[key] == cold.result[key]);
    warm.check(same, format!("the same as cold:\n{cold}\n-- but warm:"));
    warm
}

//! A folder with an assignment in `a/` and submissions beside it, and what grading them gives.

use std::process::Command;

use jaild_tests::{Daemon, Folder, Run, Value, execute};

pub struct Class(pub Folder);

impl Class {
    pub fn new(assignment: &str) -> Self {
        Self(Folder::default()).with("a/assignment.toml", assignment)
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    pub fn case(self, name: &str, input: &str, answer: &str) -> Self {
        self.with(&format!("a/tests/{name}.in"), input).with(&format!("a/tests/{name}.out"), answer)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.0.root().join(name).parent().unwrap()).unwrap();
        self.0.write(name, contents);
    }

    /// `jailctl grade a`, then these words.
    pub fn command(&self, daemon: &Daemon, words: &str) -> Command {
        let mut command = daemon.jailctl();
        command.args(["grade", "a"]).args(words.split_whitespace()).current_dir(self.0.root());
        command
    }

    #[track_caller]
    pub fn run(&self, words: &str) -> Run {
        execute(&mut self.command(Daemon::shared(), words))
    }

    /// The marks of submissions that must all be graded, in the order named.
    #[track_caller]
    pub fn marks<const N: usize>(&self, submissions: [&str; N]) -> [Run; N] {
        let run = self.run(&format!("--format json {}", submissions.join(" ")));
        submissions.map(|name| mark_of(run.exits(0), name))
    }

    /// The submissions' scores. An ungradable one has none.
    #[track_caller]
    pub fn scores<const N: usize>(&self, submissions: [&str; N]) -> [Option<f64>; N] {
        let run = self.run(&format!("--format json {}", submissions.join(" ")));
        submissions.map(|name| mark_of(&run, name).get("score").as_f64())
    }

    /// The mark of a submission that must be ungradable.
    #[track_caller]
    pub fn ungradable(&self, submission: &str) -> Run {
        let mark = mark_of(self.run(&format!("--format json {submission}")).exits(71), submission);
        mark.has("status", "ungradable").has("score", Value::Null);
        mark
    }
}

pub fn lines(json: &[u8]) -> Vec<Value> {
    let text = String::from_utf8_lossy(json);
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The line of one submission, as the result of a run.
#[track_caller]
pub fn mark_of(run: &Run, name: &str) -> Run {
    let found = lines(&run.stdout).into_iter().find(|mark| mark["submission"] == name);
    let Some(result) = found else { panic!("there is no mark for {name}\n{run}") };
    Run { status: run.status, stdout: Vec::new(), stderr: run.stderr.clone(), result }
}

/// One key of every case, joined by spaces.
pub fn each(mark: &Run, key: &str) -> String {
    let word = |case: &Value| case[key].as_str().map_or(case[key].to_string(), Into::into);
    mark.get("cases").as_array().unwrap().iter().map(word).collect::<Vec<_>>().join(" ")
}

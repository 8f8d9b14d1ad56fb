//! A program that is ready to run any number of times, each in a fresh jail.

mod compile;
mod hello;
mod last_words;
mod prepare;
mod stage;

use std::sync::Arc;

use jaild_protocol::client::{Captured, Connection, Request, Sink};
use jaild_protocol::{FileSpec, Job, Outcome, Refusal, Verdict};

pub(crate) use self::compile::made_files;
pub use self::compile::{Build, Compiled};
use self::last_words::LastWords;
use crate::Language;
use crate::language::template::{self, Values};

type File = (FileSpec, Arc<[u8]>);

/// Cheap to clone, and shared between threads.
#[derive(Debug, Clone)]
pub struct Program {
    language: Language,
    /// The sources for `/work`, and what the compiler made for `/program`.
    files: Vec<File>,
    values: Values,
    compile: Option<Outcome>,
    is_at_terminal: bool,
}

impl Program {
    /// The compiler's result, with its warnings as text. A run's result does not repeat it.
    pub fn compile_outcome(&self) -> Option<&Outcome> {
        self.compile.as_ref()
    }

    /// For a person who types the input: prompts show at once, at the price of slower output.
    #[must_use]
    pub fn at_terminal(self) -> Self {
        Self { is_at_terminal: true, ..self }
    }

    /// For an interpreted program: `script` runs in place of its entry point.
    pub fn started_by(mut self, script: String) -> Self {
        self.values.entry = script;
        self
    }

    /// Its jobs are refused where this one's are, unless its files are the cause.
    pub fn without_files(&self) -> Self {
        Self { files: Vec::new(), ..self.clone() }
    }

    /// Runs it once. The job's `argv` holds only the program's arguments, and may be empty.
    /// Its profile, limits and environment go before the language's.
    ///
    /// An interpreter that can't even run its own hello is a refusal.
    pub fn run(
        &self,
        connection: &mut Connection,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Refusal> {
        let request = self.request(request)?;
        let mut listener = LastWords::new(sink);
        let outcome = connection.run(&request, &mut listener)?;
        self.judge(connection, &request, outcome, &listener.into_stderr())
    }

    /// Like [`Self::run`], but keeps the output and the collected files in memory.
    pub fn capture(
        &self,
        connection: &mut Connection,
        request: &Request,
    ) -> Result<Captured, Refusal> {
        let request = self.request(request)?;
        let run = connection.capture(&request)?;
        let outcome = self.judge(connection, &request, run.outcome, &run.stderr)?;
        Ok(Captured { outcome, ..run })
    }

    fn request<'a>(&self, asked: &Request<'a>) -> Result<Request<'a>, Refusal> {
        let (mut request, definition) = (asked.clone(), self.language.definition());
        let mut values = self.values.clone();
        if request.files.has_workspace() || request.job.workspace.is_some() {
            for name in values.sources.iter_mut().chain([&mut values.entry]) {
                *name = format!("/work/{}", name.trim_start_matches("./"));
            }
        }
        self.language.complete(&definition.run, &values, &mut request.job)?;
        // An image need not have the tool for that.
        if self.is_at_terminal && self.language.image().is_none() {
            request.job.argv.splice(..0, template::expand(&definition.at_terminal, &self.values));
        }
        for (spec, bytes) in &self.files {
            request.files.add(spec.clone(), bytes.clone())?;
        }
        Ok(request)
    }

    fn judge(
        &self,
        connection: &mut Connection,
        request: &Request,
        outcome: Outcome,
        stderr: &[u8],
    ) -> Result<Outcome, Refusal> {
        let job = &request.job;
        let is_students = job.argv.first().is_some_and(|command| own_file(command).is_some());
        if outcome.not_started.is_some() && !is_students {
            return Err(self.language.missing(job, &outcome));
        }
        // An interpreter that can't start looks just like a program that fails at once.
        let has_failed = matches!(outcome.verdict, Verdict::Exit | Verdict::Signal);
        let may_be_interpreter = !self.language.is_compiled() && outcome.stdout.bytes == 0;
        // In a pair, the other job may still hold the only slot.
        if has_failed && may_be_interpreter && job.pair.is_none() {
            self.language.prove_interpreter(connection, request)?;
        }
        Ok(last_words::relabel(outcome, stderr, self.language.definition()))
    }
}

/// The name among the compiler's output, for a path in `/program`.
fn own_file(path: &str) -> Option<&str> {
    path.strip_prefix("/program/")
}

/// A job with no arguments that sees the same toolchain as `job`, and waits in the same queue.
pub fn job_beside(job: &Job) -> Job {
    let mut beside = Job::new([""; 0]);
    (beside.profile, beside.image) = (job.profile.clone(), job.image.clone());
    (beside.queue_key, beside.priority) = (job.queue_key.clone(), job.priority);
    beside
}

//! A program that is ready to run any number of times, each in a fresh jail.

use jaild_protocol::client::Request;
use jaild_protocol::{FileSpec, Job, Limits, Outcome, Refusal};

use crate::stage::File;
use crate::template::{self, Values};
use crate::{Language, first_imports};

/// Cheap to clone, and shared between threads.
#[derive(Debug, Clone)]
pub struct Program {
    pub(crate) language: Language,
    /// The sources for `/work`, and the compiler's output for `/program`.
    pub(crate) files: Vec<File>,
    pub(crate) values: Values,
    pub(crate) compile: Option<Outcome>,
    pub(crate) is_at_terminal: bool,
}

impl Program {
    /// The compiler's result, with its warnings as text. A run's result does not repeat it.
    pub fn compile_outcome(&self) -> Option<&Outcome> {
        self.compile.as_ref()
    }

    /// The limits under which it would run as `job`.
    pub fn limits(&self, job: &Job) -> Result<Limits, Refusal> {
        self.language.run_limits(job)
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

    /// Leaves `option` out of the language's run command.
    #[must_use]
    pub fn without_option(mut self, option: &str) -> Self {
        self.values.omitted = Some(option.into());
        self
    }

    /// A copy with no files, to find out whether the files caused a refusal.
    pub fn without_files(&self) -> Self {
        Self { files: Vec::new(), ..self.clone() }
    }

    pub(crate) fn add_program_file(&mut self, name: &str, bytes: &[u8]) {
        let mut spec = FileSpec::file(name, 0);
        spec.program = true;
        self.files.push((spec, bytes.into()));
    }

    fn starts_at_python_source(&self) -> bool {
        self.language.is_source("main.py")
            && self.values.sources.first() == Some(&self.values.entry)
    }

    /// Adds the run command and the program's files to the caller's request.
    pub(crate) fn request<'a>(&self, asked: &Request<'a>) -> Result<Request<'a>, Refusal> {
        let (mut request, definition) = (asked.clone(), self.language.definition());
        let mut values = self.values.clone();
        if request.files.has_workspace() || request.job.workspace.is_some() {
            for name in values.sources.iter_mut().chain([&mut values.entry]) {
                *name = format!("/work/{}", name.trim_start_matches("./"));
            }
        }
        self.language.complete(&definition.run, &values, &mut request.job)?;
        if let Some(at) = request.job.argv.iter().position(|it| Some(it) == values.omitted.as_ref())
        {
            request.job.argv.remove(at);
        }
        if !self.language.0.host.forks {
            request.job.imports.clear();
        } else if request.job.imports.is_empty() && self.starts_at_python_source() {
            request.job.imports = first_imports::of(&self.files);
        }
        if self.is_at_terminal {
            let prefix = template::expand(&definition.at_terminal, &self.values);
            let in_image = self.language.image().is_some();
            // An image may lack the prefix's tool. Under `typed_input` a mark is at stake, so ask it.
            if in_image && request.job.typed_input.is_some() && !prefix.is_empty() {
                let ask =
                    format!(r#"command -v "$1" >/dev/null || shift {}; exec "$@""#, prefix.len());
                let shell = ["sh", "-c", &ask, "sh"].map(String::from);
                request.job.argv.splice(..0, shell.into_iter().chain(prefix));
            } else if !in_image {
                request.job.argv.splice(..0, prefix);
            }
        }
        for (spec, bytes) in &self.files {
            request.files.add(spec.clone(), bytes.clone())?;
        }
        Ok(request)
    }
}

/// A job with no arguments that sees the same toolchain as `job`, and waits in the same queue.
pub fn sibling_job(job: &Job) -> Job {
    let mut sibling = Job::new([""; 0]);
    (sibling.profile, sibling.image) = (job.profile.clone(), job.image.clone());
    sibling.boundary = job.boundary;
    (sibling.queue_key, sibling.priority) = (job.queue_key.clone(), job.priority);
    sibling
}

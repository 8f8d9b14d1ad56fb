//! What is particular to Python: function tests, helpers and import rules.
//!
//! The programs in `python/jailed` run in jails, and are compiled into jailctl as text.

mod feedback;
mod function_tests;
mod helpers;
mod imports;
mod pair;
mod slack;
mod suite;
mod survey;

use jaild_protocol::client::Connection;
use jaild_protocol::{Job, Refusal};

pub use self::function_tests::{FunctionTests, Judged, ListedTest};
pub use self::helpers::Helpers;
pub use self::imports::ImportRules;
pub use self::survey::{HarnessSurvey, Mistake};
use super::Jails;
use crate::{Build, Compiled, Language, Program, SourceFile};

/// The Python that a job like `job` sees.
fn python_for(jails: &Jails, job: &Job) -> Result<Language, Refusal> {
    jails.languages.named("python")?.for_job(job)
}

/// A job with no arguments that sees the same Python as `job`, and waits in the same queue.
fn job_beside(job: &Job) -> Job {
    let mut beside = Job::new([""; 0]);
    (beside.profile, beside.image) = (job.profile.clone(), job.image.clone());
    (beside.queue_key, beside.priority) = (job.queue_key.clone(), job.priority);
    beside
}

fn program(
    python: &Language,
    connection: &mut Connection,
    sources: Vec<SourceFile>,
) -> Result<Program, Refusal> {
    match python.compile(connection, &Build::new(sources))? {
        Compiled::Program(program) => Ok(*program),
        Compiled::Failed(outcome) => Err(Refusal::request(outcome.message)),
    }
}

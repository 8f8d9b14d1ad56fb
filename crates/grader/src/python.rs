//! What is particular to Python: function tests and helpers.
//!
//! The programs in `python/jailed` run in jails, and are compiled into jailctl as text.

mod feedback;
mod function_tests;
mod helpers;
mod pair;
mod slack;
mod suite;
mod survey;

use jaild_protocol::{Job, Refusal};
use jaild_toolchain::Language;

pub use self::function_tests::{FunctionTests, Judged, ListedTest};
pub use self::helpers::Helpers;
pub use self::survey::{HarnessSurvey, Mistake};
use super::Jails;

/// The Python that a job like `job` sees.
fn python_for(jails: &Jails, job: &Job) -> Result<Language, Refusal> {
    jails.languages.named("python")?.for_job(job)
}

//! What is particular to Python: function tests and helpers.
//!
//! The programs in `python/jailed` run in jails, and are compiled into jailctl as text.

mod analysis;
mod feedback;
mod function_tests;
mod helpers;
mod listing;
mod modules;
mod pair;
mod params;
mod scripts;
mod slack;
mod test_files;

use jaild_protocol::{Job, Refusal};
use jaild_toolchain::Language;

pub use self::analysis::{HarnessAnalysis, Mistake};
pub use self::function_tests::{FunctionTests, TestResult};
pub use self::helpers::Helpers;
pub use self::params::Params;
pub use self::test_files::TestInputs;
use crate::Jails;

/// The Python that a job like `job` sees.
fn python_for(jails: &Jails, job: &Job) -> Result<Language, Refusal> {
    jails.languages.named("python")?.for_job(job)
}

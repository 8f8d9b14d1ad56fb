//! What is particular to Python: function tests and helpers.
//!
//! The programs in `python/jailed` run in jails, and are compiled into jailctl as text.

mod feedback;
mod function_tests;
mod helpers;
mod pair;
mod slack;

mod analysis;

use jaild_protocol::{Job, Refusal};
use jaild_toolchain::Language;
use jaild_toolchain::source::{extension, split_folder};

pub use self::analysis::{HarnessAnalysis, Mistake};
pub use self::function_tests::{FunctionTests, TestResult};
pub use self::helpers::Helpers;
use crate::Jails;

/// The Python that a job like `job` sees.
fn python_for(jails: &Jails, job: &Job) -> Result<Language, Refusal> {
    jails.languages.named("python")?.for_job(job)
}

fn is_test(name: &str) -> bool {
    split_folder(name).1.to_lowercase().starts_with("test_") && extension(name) == "py"
}

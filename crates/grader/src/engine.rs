//! The grading engine. A loader makes a [`Suite`], and a [`Scoring`] turns a submission's
//! [`Attempt`] at it into a mark.

mod attempt;
mod build;
mod case;
mod checkers;
mod compiles;
mod empty;
mod framework;
pub mod harness;
mod includes;
mod interactive;
mod large;
mod listing;
mod mtime;
mod multiples;
mod output;
mod patience;
pub mod pattern;
mod prepare;
mod prepared;
mod prompts;
mod recipe;
mod references;
mod reported;
mod result;
mod run;
mod select;
pub mod shell;
pub mod singles;
mod suite;
mod timing;
mod weak_spots;

use std::path::PathBuf;

pub use self::attempt::{Attempt, Verify};
pub use self::case::{Case, Report, ScoreRule, size_allowance};
pub use self::checkers::Checkers;
pub use self::framework::FrameworkTests;
pub use self::includes::Includes;
pub use self::large::LargeFiles;
pub use self::mtime::{add_tree, of_instructors as instructors_mtime};
pub use self::multiples::Multiples;
pub use self::patience::Patience;
pub use self::prepared::Rejection;
pub use self::recipe::Recipe;
pub use self::reported::{BAD_REPORT, STDOUT};
pub use self::suite::Suite;
use crate::scratch::Scratch;
use crate::submission::Solution;
use crate::{CaseMark, Mark, Result};

/// Which cases count, and how their results become one score.
pub trait Scoring: Send + Sync {
    fn max_score(&self) -> f64;
    fn score(&self, attempt: &Attempt) -> Result<Mark>;

    /// Like `score`, but a submission that was rejected before any case gets a zero.
    fn mark(&self, attempt: &Result<Attempt, Rejection>) -> Result<Mark> {
        match attempt {
            Ok(attempt) => self.score(attempt),
            Err(Rejection { verdict, message }) => {
                Ok(Mark::failed(self.max_score(), *verdict, message))
            }
        }
    }
}

/// One of the instructor's solutions, which `--check` runs.
pub struct Sample {
    pub solution: Solution,
    /// Why it can't run on this host, if so.
    pub skip_reason: Option<String>,
    pub verify: Verify,
    pub mismatch: SampleCheck,
}

/// Given the marks of all cases and the total, says how they differ from what is expected.
pub type SampleCheck = Box<dyn Fn(&[CaseMark], &Mark) -> Option<String> + Send + Sync>;

/// What a loader makes of an assignment or a problem package.
pub struct Loaded {
    pub title: Option<String>,
    pub suite: Suite,
    pub scoring: Box<dyn Scoring>,
    pub samples: Vec<Sample>,
    /// What the instructor should know before the grading starts.
    pub notes: Vec<String>,
    /// Every file and folder that can change a mark, and the folder that their names start from.
    pub inputs: Vec<PathBuf>,
    pub root: PathBuf,
    /// What only `--check` reads.
    pub other_inputs: Vec<PathBuf>,
    /// Keeps the temporary files that the cases name.
    pub _scratch: Option<Scratch>,
}

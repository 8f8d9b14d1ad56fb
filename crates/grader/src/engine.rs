//! The one grading engine. A loader makes a [`Suite`], and a [`Scoring`] turns a submission's
//! [`Attempt`] at it into a mark.

mod admit;
mod age;
mod attempt;
mod blank;
mod build;
mod case;
mod checkers;
mod finding;
pub mod harness;
mod includes;
mod interactive;
mod kept;
mod memo;
mod recipe;
mod references;
pub mod shell;
mod weak_spots;

use std::path::PathBuf;

use jaild_protocol::{Outcome, Refusal, RefusalKind};

pub use self::attempt::{Attempt, Trust, all_accepted};
pub use self::case::{Case, Group, Weight, Worth, room_for};
pub use self::checkers::Checkers;
pub use self::finding::BAD_REPORT;
pub use self::includes::Includes;
pub use self::memo::{Memo, lock};
pub use self::recipe::{Recipe, Zero, add_tree};
pub use self::references::References;
use super::python::FunctionTests;
use super::scratch::Scratch;
use super::validator::ensure_not_cancelled;
use super::{CaseMark, Concurrency, Host, Jails, Mark, Submission, Ungradable};

/// All that is run for a submission. Shared between threads.
pub struct Suite {
    pub recipe: Recipe,
    pub cases: Vec<Case>,
    pub checkers: Checkers,
    pub function_tests: Option<(FunctionTests, Vec<Weight>)>,
    pub references: References,
}

/// Which cases count, and how their results become one score.
pub trait Scoring: Send + Sync {
    fn max_score(&self) -> f64;
    fn score(&self, attempt: &Attempt) -> Result<Mark, Ungradable>;
}

/// A student's or the instructor's files, with what a package says of how they start.
#[derive(Debug, Clone, Default)]
pub struct Solution {
    pub name: String,
    pub files: Submission,
    pub language: Option<String>,
    pub entry: Option<String>,
}

/// One of the instructor's solutions, which `--check` runs.
pub struct Sample {
    pub solution: Solution,
    /// Why it can't run on this host, if so.
    pub obstacle: Option<String>,
    pub trust: Trust,
    pub surprise: Surprise,
}

/// How the results of all cases, and the mark, differ from what they should be.
pub type Surprise = Box<dyn Fn(&[CaseMark], &Mark) -> Option<String> + Send + Sync>;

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

impl Suite {
    pub fn grade(
        &self,
        solution: &Solution,
        scoring: &dyn Scoring,
        jails: &Jails,
    ) -> Result<Mark, Ungradable> {
        match self.attempt(solution, Trust::Verify, jails)? {
            Ok(attempt) => scoring.score(&attempt),
            Err(zero) => Ok(zero.mark(scoring.max_score())),
        }
    }
}

/// Runs `work` on one host, and repeats it where a refusal is worth another try.
pub fn on_one_host<T>(
    jails: &Jails,
    concurrency: Concurrency,
    mut work: impl FnMut(&mut Host) -> Result<T, Ungradable>,
) -> Result<T, Ungradable> {
    jails.on_one_host(concurrency, |host| match work(host) {
        Err(Ungradable::Refused(refusal)) => Err(refusal),
        done => Ok(done),
    })?
}

/// Whose fault a refusal is. `control` is the same job without the submission. If that is taken,
/// the submission made the job unfit, and these are the words for the student.
pub fn blame(
    refusal: Refusal,
    control: impl FnOnce() -> Result<(), Refusal>,
) -> Result<String, Refusal> {
    if refusal.kind != RefusalKind::Request {
        return Err(refusal);
    }
    control()?;
    Ok(format!("The submission's files do not fit in a jail: {}.", refusal.message))
}

/// A command starts with the host's shell, which no student can take away.
pub fn started(outcome: Outcome) -> Result<Outcome, Refusal> {
    match outcome.not_started {
        Some(_) => Err(Refusal::host(format!("the jail has no shell. {}", outcome.message))),
        None => not_cancelled(outcome),
    }
}

fn not_cancelled(outcome: Outcome) -> Result<Outcome, Refusal> {
    ensure_not_cancelled(&outcome).map(|()| outcome)
}

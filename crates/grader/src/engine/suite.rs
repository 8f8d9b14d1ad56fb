//! Everything that is run for a submission, as a loader made it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jaild_toolchain::source::extension;

use super::prepared::Prepared;
use super::result::CaseResult;
use super::{Case, Checkers, Recipe, Rejection};
use crate::memo::Memo;
use crate::python::FunctionTests;
use crate::submission::Solution;
use crate::{CaseMark, Jails, Submission, SubmittedFile};

/// Gives the empty submission one file, even if the overlay replaces all the others.
const FILLER: &str = "jaild-empty.txt";

/// Shared between threads.
pub struct Suite {
    pub recipe: Recipe,
    pub cases: Vec<Case>,
    pub checkers: Checkers,
    pub function_tests: Option<FunctionTests>,
    /// The instructor's solutions that should earn every point.
    pub references: Vec<Solution>,
    pub reference_runs: ReferenceRuns,
}

/// A reference solution's index, and a host's id.
pub type Place = (usize, String);

/// A reference solution is built at most once for each host, and runs a case there on demand.
#[derive(Default)]
pub struct ReferenceRuns {
    pub(super) built: Memo<Place, Result<Arc<Prepared>, Rejection>>,
    pub(super) results: Memo<(Place, usize), Arc<CaseResult>>,
    pub(super) function_marks: Memo<Place, Arc<Mutex<BTreeMap<usize, CaseMark>>>>,
}

impl Suite {
    /// A submission with the expected names and empty files.
    pub(super) fn empty(&self, jails: &Jails) -> Submission {
        let mut names = self.students_names();
        // Add an entry point, or the overlay's only source would be taken for the program.
        let mut sources =
            jails.languages.recognized_sources(self.recipe.overlay.keys()).into_iter();
        let python = self.function_tests.is_some().then(|| "py".into());
        let kind = python.or_else(|| sources.next().map(extension));
        if names.is_empty() && self.recipe.needs_program {
            names.extend(kind.map(|kind| format!("main.{kind}")));
        }
        let empty = SubmittedFile { bytes: [].into(), executable: true };
        let names = names.into_iter().chain([FILLER.into()]);
        Submission { files: names.map(|name| (name, empty.clone())).collect() }
    }

    /// The files that students are to hand in, as far as the assignment shows.
    pub(super) fn students_names(&self) -> Vec<String> {
        let of_reference = self.references.first().map(|it| it.files.files.keys());
        match self.recipe.expected() {
            names if names.is_empty() => of_reference.into_iter().flatten().cloned().collect(),
            names => names,
        }
    }
}

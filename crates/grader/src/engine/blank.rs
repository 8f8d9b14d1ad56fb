//! An empty submission. Tests that give it every point never reach what students hand in.

use jaild_protocol::text::quoted;
use jaild_toolchain::source::extension;

use super::attempt::all_accepted;
use super::recipe::Prepared;
use super::{Attempt, Scoring, Solution, Suite, Trust, Zero};
use crate::{Jails, Mark, Submission, SubmittedFile, Ungradable};

/// So that it has a file of its own, even where the overlay replaces all the others.
const FILLER: &str = "jaild-empty.txt";

impl Suite {
    /// Runs it until it loses a point.
    pub fn ensure_tests_can_fail(
        &self,
        scoring: &dyn Scoring,
        jails: &Jails,
    ) -> Result<(), Ungradable> {
        let loses = |trust| -> Result<bool, Ungradable> {
            let Ok(attempt) = self.blank_attempt(trust, jails)? else { return Ok(true) };
            for (index, case) in self.cases.iter().enumerate() {
                if case.weight.points > 0.0 && !all_accepted(&attempt.case(index)?) {
                    return Ok(true);
                }
            }
            Ok(scoring.score(&attempt)?.score < Some(scoring.max_score()))
        };
        // At face value first, which needs no run of a reference solution.
        if scoring.max_score() <= 0.0 || loses(Trust::AtFaceValue)? || loses(Trust::Verify)? {
            return Ok(());
        }
        let replaced = self.students_names().into_iter().find(|name| self.recipe.is_taken(name));
        let hint = match (replaced, &self.function_tests) {
            (Some(name), _) => {
                format!("the assignment's own {} replaces the student's", quoted(&name))
            }
            (_, Some(_)) => "call the student's code through the `student` fixture".into(),
            _ => "check that they use the student's files, and fail where those are wrong".into(),
        };
        Err(Ungradable::Assignment(format!(
            "an empty submission would earn every point, so the tests never reach the submission: {hint}"
        )))
    }

    pub fn blank_mark(&self, scoring: &dyn Scoring, jails: &Jails) -> Result<Mark, Ungradable> {
        match self.blank_attempt(Trust::Verify, jails)? {
            Ok(attempt) => scoring.score(&attempt),
            Err(zero) => Ok(zero.mark(scoring.max_score())),
        }
    }

    fn blank_attempt<'a>(
        &'a self,
        trust: Trust,
        jails: &'a Jails<'a>,
    ) -> Result<Result<Attempt<'a>, Zero>, Ungradable> {
        if !self.recipe.needs_files
            && self.recipe.overlay.is_empty()
            && self.function_tests.is_none()
        {
            return Ok(Ok(Attempt::new(self, Prepared::default(), trust, jails)));
        }
        self.attempt(&Solution { files: self.blank(jails), ..Solution::default() }, trust, jails)
    }

    pub(super) fn blank(&self, jails: &Jails) -> Submission {
        let mut names = self.students_names();
        // Else the overlay's only source would be taken for the program.
        let mut sources =
            jails.languages.recognized_sources(self.recipe.overlay.keys()).into_iter();
        let kind = self
            .function_tests
            .as_ref()
            .map(|_| "py".into())
            .or_else(|| sources.next().map(extension));
        if names.is_empty() && self.recipe.needs_program {
            names.extend(kind.map(|kind| format!("main.{kind}")));
        }
        let empty = SubmittedFile { bytes: [].into(), executable: true };
        let names = names.into_iter().chain([FILLER.into()]);
        Submission { files: names.map(|name| (name, empty.clone())).collect() }
    }

    /// The files that students are to hand in, as far as the assignment shows.
    fn students_names(&self) -> Vec<String> {
        let of_reference = self.references.all().first().map(|it| it.files.files.keys());
        match self.recipe.expected() {
            names if names.is_empty() => of_reference.into_iter().flatten().cloned().collect(),
            names => names,
        }
    }
}

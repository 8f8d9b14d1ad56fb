//! Runs an empty submission. Tests that give it every point never reach what students hand in.

use jaild_protocol::text::quoted;

use super::prepared::Prepared;
use super::{Attempt, Rejection, Scoring, Suite, Verify};
use crate::marks::all_accepted;
use crate::submission::Solution;
use crate::{Jails, Result, Ungradable};

impl Suite {
    /// Runs the empty submission until it loses a point.
    pub fn ensure_tests_can_fail(&self, scoring: &dyn Scoring, jails: &Jails) -> Result<()> {
        let loses = |verify| -> Result<bool> {
            let Ok(attempt) = self.empty_attempt(verify, jails)? else { return Ok(true) };
            for (index, case) in self.cases.iter().enumerate() {
                if case.weight.points > 0.0 && !all_accepted(&attempt.case(index)?) {
                    return Ok(true);
                }
            }
            Ok(scoring.score(&attempt)?.score < Some(scoring.max_score()))
        };
        // Try without verification first, which needs no run of a reference solution.
        if scoring.max_score() <= 0.0 || loses(Verify::Nothing)? || loses(Verify::Failures)? {
            return Ok(());
        }
        let replaced = self.students_names().into_iter().find(|name| self.recipe.is_taken(name));
        let hint = match (replaced, &self.function_tests) {
            (Some(name), _) => {
                format!("the assignment's own {} replaces the student's", quoted(&name))
            }
            (_, Some(_)) => {
                "import the student's module, keep no copy of it in tests/, and check its results"
                    .into()
            }
            _ => "check that they use the student's files, and fail where those are wrong".into(),
        };
        Err(Ungradable::Assignment(format!(
            "an empty submission would earn every point, so the tests never reach the submission: {hint}"
        )))
    }

    pub(super) fn empty_attempt<'a>(
        &'a self,
        verify: Verify,
        jails: &'a Jails<'a>,
    ) -> Result<Result<Attempt<'a>, Rejection>> {
        let Self { recipe, function_tests, .. } = self;
        let has_tests = function_tests.is_some() || !recipe.frameworks.is_empty();
        if !recipe.needs_files && recipe.overlay.is_empty() && !has_tests {
            return Ok(Ok(Attempt::new(self, Prepared::default(), verify, jails)));
        }
        self.attempt(&Solution { files: self.empty(jails), ..Solution::default() }, verify, jails)
    }
}

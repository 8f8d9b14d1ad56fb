//! Ways to earn points without a right program, which `--check` tells the instructor of.

use jaild_protocol::client::Concurrency;
use jaild_protocol::text::quoted;

use super::harness::gradescope::FullScore;
use super::harness::stem;
use super::references::ReferenceCheck;
use super::{Report, Scoring, Suite, Verify, singles};
use crate::{GradeVerdict, Jails, Result};

/// How many cases a note names.
const MAX_NAMED: usize = 10;

impl Suite {
    pub fn weak_spots(&self, scoring: &dyn Scoring, jails: &Jails) -> Result<Vec<String>> {
        let (mut notes, harness) = (Vec::new(), &self.recipe.harness);
        if self.references.is_empty() {
            jails.on_one_host(Concurrency::Single, |host| {
                harness.ensure_no_mistake(&self.recipe.job, jails, host)
            })?;
        }
        let empty = scoring.mark(&self.empty_attempt(Verify::Failures, jails)?)?;
        let earning = empty.cases.iter().filter(|case| case.score > 0.0).map(|case| &case.name);
        if let Some(score) = empty.score.filter(|score| *score > 0.0) {
            let (max_score, cases) = (empty.max_score, list(earning));
            notes.push(format!("An empty submission earns {score} of {max_score}, in {cases}."));
        }
        let cases: Vec<_> =
            self.cases.iter().enumerate().filter(|(_, case)| case.depends_on_harness()).collect();
        let open = jails.map(&cases, |&(index, case)| {
            jails.on_one_host(Concurrency::Single, |host| {
                let reference_check = ReferenceCheck { suite: self, jails, language: None };
                let failed = case.weight.mark(GradeVerdict::WrongAnswer, "");
                let verify = || reference_check.verify_case(index, &failed.into(), host);
                let reference = (!self.references.is_empty()).then(verify).transpose()?;
                let reference = reference.as_ref().map(|(solution, own)| (*solution, &**own));
                Ok(harness.can_pass_by_early_exit(case, reference).then_some(&case.weight.name))
            })
        });
        let open: Vec<_> =
            open.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        if !open.is_empty() {
            notes.push(format!(
                "{} can be passed by leaving early with status 0, since the harness gives no sign of \
                 finishing. Have it print a last line such as \"All tests passed\", and give that as `output`.",
                list(open.into_iter())
            ));
        }
        notes.extend(self.report_notes(jails)?);
        Ok(notes)
    }

    /// For a case with hidden tests: whether a visible one runs with them.
    fn withholds_output(&self, index: usize, jails: &Jails) -> Result<bool> {
        let case = &self.cases[index];
        let is_hidden = |names: (&str, &str)| {
            singles::is_hidden(&case.singles, names).unwrap_or(case.weight.hidden)
        };
        if let Ok(tests) = self.list_tests(index, jails)? {
            return Ok(tests.iter().any(|test| !test.is_open && !is_hidden(test.names())));
        }
        let Some(tests) = case.framework() else { return Ok(true) };
        let is_open =
            |name: &String| tests.open_part.as_ref().is_some_and(|it| it.files.contains_key(name));
        let mut with_tests =
            tests.files.iter().filter(|(name, it)| tests.framework.declares_tests(name, &it.bytes));
        Ok(with_tests.any(|(name, _)| !is_open(name) && !is_hidden((stem(name), name))))
    }

    /// What the instructor should know of the cases that report their tests.
    fn report_notes(&self, jails: &Jails) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for (index, case) in self.cases.iter().enumerate() {
            let name = quoted(&case.weight.name);
            let has_visible =
                !case.weight.hidden || case.singles.iter().any(|it| it.hidden == Some(false));
            if case.is_secret() && has_visible && self.withholds_output(index, jails)? {
                let place = if case.framework().is_some() { "a file" } else { "a case" };
                notes.push(format!(
                    "In {name}, a hidden test shares {place} with visible ones, so what the student's \
                     code prints there is withheld, and so is why they fail. To show both, give the \
                     hidden tests {place} of their own."
                ));
            }
            if !matches!(case.report, Some(Report::Results(_))) {
                continue;
            }
            if case.full_score == FullScore::Unknown {
                notes.push(format!(
                    "Without a reference solution, the scores in {name} are not scaled up to its points. \
                     Check that those are the autograder's maximum."
                ));
            } else if has_visible && self.has_hidden_results(index, jails)? {
                notes.push(format!(
                    "In {name}, a student's code can read the hidden tests and print them in a visible \
                     one, as on Gradescope. A case of their own with `hidden = true` prevents that."
                ));
            }
        }
        Ok(notes)
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(|name| quoted(name)).collect();
    match names.len().saturating_sub(MAX_NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MAX_NAMED].join(", ")),
    }
}

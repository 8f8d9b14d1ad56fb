//! Ways to earn points without a right program, which `--check` tells the instructor of.

use jaild_protocol::client::Concurrency;
use jaild_protocol::text::quoted;

use super::references::ReferenceCheck;
use super::{Report, Scoring, Suite, Verify};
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

    /// What the instructor should know of the cases that report their tests.
    fn report_notes(&self, jails: &Jails) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for (index, case) in self.cases.iter().enumerate() {
            let name = quoted(&case.weight.name);
            let has_visible =
                !case.weight.hidden || case.singles.iter().any(|it| it.hidden == Some(false));
            if case.is_secret() && has_visible {
                notes.push(format!(
                    "In {name}, hidden tests share a file or a jail with visible ones. So what the student's \
                     code prints there is withheld, and so are the messages of failed tests. To show them, \
                     move the hidden tests to a file and a case of their own, with `hidden = true`."
                ));
            }
            if !matches!(case.report, Some(Report::Results(_))) {
                continue;
            }
            if case.full_score.is_none() {
                notes.push(format!(
                    "The full score of {name} is not known, so each submission's own results decide it. \
                     Add a reference solution."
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

//! Ways to earn points without a right program, which `--check` tells the instructor of.

use jaild_protocol::text::quoted;

use super::references::Witnesses;
use super::{Scoring, Suite, on_one_host};
use crate::{Concurrency, GradeVerdict, Jails, Ungradable};

/// How many cases a note names.
const MAX_NAMED: usize = 10;

impl Suite {
    pub fn weak_spots(
        &self,
        scoring: &dyn Scoring,
        jails: &Jails,
    ) -> Result<Vec<String>, Ungradable> {
        let (mut notes, harness) = (Vec::new(), &self.recipe.harness);
        if self.references.is_empty() {
            on_one_host(jails, Concurrency::Single, |host| {
                harness.ensure_no_mistake(&self.recipe.job, jails, host)
            })?;
        }
        let blank = self.blank_mark(scoring, jails)?;
        let earning = blank.cases.iter().filter(|case| case.score > 0.0).map(|case| &case.name);
        if let Some(score) = blank.score.filter(|score| *score > 0.0) {
            notes.push(format!(
                "An empty submission earns {score} of {}, in {}.",
                blank.max_score,
                list(earning)
            ));
        }
        let cases: Vec<_> =
            self.cases.iter().enumerate().filter(|(_, case)| case.rests_on_harness()).collect();
        let open = jails.map(&cases, |&(index, case)| {
            on_one_host(jails, Concurrency::Single, |host| {
                let (witnesses, lost) = (
                    Witnesses { suite: self, jails, language: None },
                    case.weight.mark(GradeVerdict::WrongAnswer, ""),
                );
                let vouch = || witnesses.vouch_for_case(index, &lost.into(), host);
                let reference = (!self.references.is_empty()).then(vouch).transpose()?;
                let reference = reference.as_ref().map(|(solution, own)| (*solution, &**own));
                Ok(harness.can_be_left_early(case, reference).then_some(&case.weight.name))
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

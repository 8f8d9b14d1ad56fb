//! Whether the validators work on a case, found out with nothing of a student's.

use jaild_protocol::text::quoted;

use super::Problem;
use super::case::Attempt;
use super::data::Case;
use crate::grade::validator::{Breakdown, Data, Proof};
use crate::grade::{Jails, Ungradable};

impl Problem {
    /// With no accepted solution, a validator that can't be shown to work stops the whole class.
    /// Otherwise a student could choose to be ungradable, by crashing it.
    pub(super) fn try_validators(&self, jails: &Jails) -> Result<(), Ungradable> {
        if self.validators.is_empty() || self.accepted_programs(jails).next().transpose()?.is_some()
        {
            return Ok(());
        }
        let try_on = |case: &Case| {
            self.breakdown_alone(case, jails)?.map_or(Ok(()), |it| Err(case.unproven(&it)))
        };
        jails.map(&self.data.cases, try_on).into_iter().collect()
    }

    pub(super) fn proof(&self, index: usize, jails: &Jails) -> Result<Proof, Ungradable> {
        if let Some(proof) = self.proofs[index].get() {
            return Ok(*proof);
        }
        let proof = self.prove(&self.data.cases[index], jails)?;
        Ok(*self.proofs[index].get_or_init(|| proof))
    }

    fn prove(&self, case: &Case, jails: &Jails) -> Result<Proof, Ungradable> {
        let mut accept_answer = !self.manifest.is_interactive;
        for validator in &self.validators {
            accept_answer = accept_answer && validator.accepts_answer(&case.question(), jails)?;
        }
        if accept_answer {
            return Ok(Proof::Accepts);
        }
        let mut is_broken = false;
        for program in self.accepted_programs(jails) {
            let finding = Attempt::new(self, program?, jails).find(case)?;
            if finding.is_accepted() {
                return Ok(Proof::Accepts);
            }
            is_broken |= finding.ruling.is_err();
        }
        is_broken = is_broken || self.breakdown_alone(case, jails)?.is_some();
        Ok(if is_broken { Proof::None } else { Proof::Rules })
    }

    /// On the answer file. That is no dialogue, so an interactive validator may rule on silence.
    fn breakdown_alone(&self, case: &Case, jails: &Jails) -> Result<Option<Breakdown>, Ungradable> {
        let question = case.question();
        for validator in &self.validators {
            let mut ruling = validator.rule(&question, question.answer, jails)?;
            if ruling.is_err() && self.manifest.is_interactive {
                ruling = validator.rule(&question, Data::Bytes(b""), jails)?;
            }
            if !ruling.as_ref().is_ok_and(|ruling| ruling.accepted) {
                return Ok(ruling.err());
            }
        }
        Ok(None)
    }
}

impl Case {
    pub(super) fn unproven(&self, breakdown: &Breakdown) -> Ungradable {
        Ungradable::Assignment(format!(
            "on the case {}, {} No solution in submissions/accepted shows that it works there: \
             mend it, or add one",
            quoted(&self.name),
            breakdown.cause
        ))
    }
}

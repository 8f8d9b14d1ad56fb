//! Mistakes in the instructor's Python files, which a survey finds without running them.

use jaild_protocol::{Job, Refusal};

use super::{Harness, has_word, imports, is_test_file, stem};
use crate::python::Mistake;
use crate::{Host, Jails, Ungradable};

impl Harness {
    /// Fails where the instructor's Python files have a mistake that a right submission would meet.
    pub fn ensure_no_mistake(
        &self,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<(), Ungradable> {
        if !self.has_python() {
            return Ok(());
        }
        let survey = self.survey(job, jails, host)?;
        let mistake = survey.mistakes.iter().find(|it| self.is_sure(it));
        mistake.map_or(Ok(()), |it| {
            Err(Ungradable::Assignment(format!("the tests can't run: mend that. {}", it.message)))
        })
    }

    /// The mistake in the instructor's Python files that a run met, if any.
    pub fn mistake_in(
        &self,
        said: &str,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Option<String>, Refusal> {
        if !self.has_python() || !said.contains("Error") && !said.contains("fixture") {
            return Ok(None);
        }
        let is_met =
            |it: &&Mistake| it.signs.iter().all(|sign| said.contains(sign)) && self.is_sure(it);
        Ok(self.survey(job, jails, host)?.mistakes.iter().find(is_met).map(|it| it.message.clone()))
    }

    /// Whether it is in a file that is run, and no submission could make up for it.
    fn is_sure(&self, Mistake { file, module, .. }: &Mistake) -> bool {
        let is_run = is_test_file(file)
            || matches!(stem(file), "conftest" | "main")
            || has_word(&self.commands, stem(file))
            || self.texts.values().any(|text| imports(text, stem(file)))
            || self.helpers.contains(file);
        is_run && module.as_ref().is_none_or(|module| self.lacks_module(module))
    }
}

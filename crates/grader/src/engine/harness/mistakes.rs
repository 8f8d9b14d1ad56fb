//! Mistakes in the instructor's Python files, found by static analysis.

use jaild_protocol::client::Host;
use jaild_protocol::{Job, Refusal};

use super::Harness;
use super::names::{has_word, imports, is_test_file, stem};
use crate::python::Mistake;
use crate::{Jails, Result, Ungradable};

impl Harness {
    /// Fails if the instructor's Python files have a mistake that a correct submission would hit.
    pub fn ensure_no_mistake(&self, job: &Job, jails: &Jails, host: &mut Host) -> Result<()> {
        if !self.has_python() {
            return Ok(());
        }
        let analysis = self.analysis(job, jails, host)?;
        let mistake = analysis.mistakes.iter().find(|it| self.is_certain(it));
        mistake.map_or(Ok(()), |it| {
            Err(Ungradable::Assignment(format!("the tests can't run: mend that. {}", it.message)))
        })
    }

    /// The mistake in the instructor's Python files that a run met, if any.
    pub fn mistake_in(
        &self,
        log: &str,
        job: &Job,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Option<String>, Refusal> {
        if !self.has_python() || !log.contains("Error") && !log.contains("fixture") {
            return Ok(None);
        }
        let is_met =
            |it: &&Mistake| it.signs.iter().all(|sign| log.contains(sign)) && self.is_certain(it);
        let analysis = self.analysis(job, jails, host)?;
        Ok(analysis.mistakes.iter().find(is_met).map(|it| it.message.clone()))
    }

    /// Whether the mistake is in a file that runs, and no submission could avoid it.
    fn is_certain(&self, Mistake { file, module, .. }: &Mistake) -> bool {
        let is_run = is_test_file(file)
            || matches!(stem(file), "conftest" | "main")
            || has_word(&self.commands, stem(file))
            || self.texts.values().any(|text| imports(text, stem(file)))
            || self.helpers.contains(file);
        is_run && module.as_ref().is_none_or(|module| self.lacks_module(module))
    }
}

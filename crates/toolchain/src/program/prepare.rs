//! All that comes before the run of a program that a caller has handed in as sources.

use jaild_protocol::client::{Connection, Request};
use jaild_protocol::{Outcome, Refusal, Verdict};

use super::{Build, Compiled};
use crate::ImportRules;
use crate::Language;

impl Language {
    /// Checks the options of `run`, compiles, and checks the imports. The build takes its files,
    /// its place in the queue and its `cancel` from `run`. A failure can stand as the run's result.
    pub fn prepare(
        &self,
        connection: &mut Connection,
        build: Build,
        rules: &ImportRules,
        run: &Request,
    ) -> Result<Compiled, Refusal> {
        // First, so that a mistake in the options is never hidden behind one in the source.
        let limits = self.run_limits(&run.job)?;
        if !rules.is_empty() && !self.is_source("main.py") {
            let name = self.name();
            return Err(Refusal::request(format!(
                "imports can be forbidden only in Python, and this program is in {name}: forbid none"
            )));
        }
        let build = Build {
            files: run.files.clone(),
            queue_key: run.job.queue_key.clone(),
            priority: run.job.priority,
            cancel: run.cancel,
            ..build
        };
        let mut failed = match self.compile(connection, &build)? {
            Compiled::Failed(outcome) => outcome,
            program => {
                let Some(complaint) = rules.check(connection, self, &build.sources, run)? else {
                    return Ok(program);
                };
                let mut outcome = Outcome::default();
                (outcome.verdict, outcome.message) = (Verdict::Compile, complaint);
                outcome.into()
            }
        };
        (failed.limits, failed.not_collected) = (limits, run.job.collect.clone());
        let unmade = |name: &String| (name.clone(), "the program did not run".into());
        failed.not_collected_reasons = run.job.collect.iter().map(unmade).collect();
        Ok(Compiled::Failed(failed))
    }
}

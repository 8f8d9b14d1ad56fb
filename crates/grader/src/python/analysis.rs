//! Analyses a harness with the host's Python, in a jail that holds nothing of a student's.

use std::collections::{BTreeMap, BTreeSet};

use jaild_protocol::client::{Connection, Input, Request};
use jaild_protocol::{Job, Limit, Refusal, RefusalCode, Verdict};
use jaild_toolchain::source::extension;
use jaild_toolchain::{SourceFile, sibling_job};
use serde::Deserialize;
use serde_json::json;

use super::python_for;
use crate::Jails;

const SCRIPTS: [(&str, &str); 2] = [
    ("jaild_analysis.py", include_str!("jailed/jaild_analysis.py")),
    ("jaild_names.py", include_str!("jailed/jaild_names.py")),
];

#[derive(Debug, Default, Deserialize)]
pub struct HarnessAnalysis {
    /// The top-level modules that the frameworks load, or look for.
    pub frameworks_imports: BTreeSet<String>,
    /// The host's modules that the instructor's files import.
    pub tests_imports: BTreeSet<String>,
    pub mistakes: Vec<Mistake>,
}

/// Something in the instructor's files that fails whenever it is reached.
#[derive(Debug, Deserialize)]
pub struct Mistake {
    /// The texts that a run prints when it hits the mistake.
    pub signs: Vec<String>,
    pub file: String,
    pub message: String,
    /// The missing module, for an import. It is no mistake if the student is to supply that.
    pub module: Option<String>,
}

impl HarnessAnalysis {
    pub fn run<'a>(
        texts: &BTreeMap<String, String>,
        frameworks: impl Iterator<Item = &'a str>,
        job: &Job,
        jails: &Jails,
        connection: &mut Connection,
    ) -> Result<Self, Refusal> {
        let files: BTreeMap<_, _> =
            texts.iter().filter(|(name, _)| extension(name) == "py").collect();
        let plan = json!({ "files": files, "frameworks": Vec::from_iter(frameworks) }).to_string();
        let mut request =
            Request { input: Input::Bytes(plan.as_bytes()), ..Request::new(sibling_job(job)) };
        request.job.limits.set(Limit::Wall, jails.status.lowered(Limit::Wall, 60_000));
        let sources = SCRIPTS.map(|(name, text)| SourceFile::new(name, text.as_bytes()));
        let run = python_for(jails, job)?
            .program(connection, sources.into())?
            .capture(connection, &request)?;
        let analysis = serde_json::from_slice(&run.stdout).ok();
        analysis.filter(|_| run.outcome.verdict == Verdict::Ok).ok_or_else(|| {
            let log = String::from_utf8_lossy(&run.stderr);
            let (how, log) = (&run.outcome.message, log.lines().next_back().unwrap_or_default());
            let message = format!("Python can't read the tests. {how} {log}");
            Refusal::new(RefusalCode::ToolchainBroken, message)
        })
    }
}

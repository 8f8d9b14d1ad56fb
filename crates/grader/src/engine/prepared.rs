//! A submission that is ready to run, and its run of one case in a fresh jail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jaild_policy::Policy;
use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::units::MIB;
use jaild_protocol::{Limits, Outcome, Refusal, Status, Verdict, explain};
use jaild_toolchain::{Program, Reader, SourceFile, run_command};

use super::framework::Built;
use super::output::RunOutput;
use super::{Case, Report, size_allowance};
use crate::outcome::{not_cancelled, started};
use crate::sources::quoted_list;
use crate::{GradeVerdict, Ungradable};

/// The command that stands for an empty program.
const NOTHING: [&str; 3] = ["sh", "-c", ":"];
const MAX_REPORT: u64 = 8 * MIB;
/// A job's files can't be symlinks, so the symlinks that a build made travel in this archive.
pub const LINKS: &str = ".jaild-links.tar";

/// Without a `program`, a case that has no command runs nothing.
#[derive(Default, Clone)]
pub struct Prepared {
    pub program: Option<Program>,
    /// The overlay's files that the program gets only in a hidden case.
    pub secrets: Files,
    /// For function tests: the program's sources with the entry point first, and then the data.
    pub sources: Vec<SourceFile>,
    /// The files for a hidden case's command, and for a visible one's.
    pub files: Files,
    pub visible_files: Files,
    /// The tests of each case that names a framework, by the case's name.
    pub tests: BTreeMap<String, Result<Built, Rejection>>,
    /// The `--deselect` options for pytest.
    pub deselections: String,
    /// The student's files that were excluded, since the harness would have loaded them.
    pub excluded: Vec<String>,
    /// Set once a first run with links to the large files is likely to be wasted.
    pub needs_copies: Arc<AtomicBool>,
}

/// Why a submission gets a zero without running any case.
#[derive(Debug, Clone)]
pub struct Rejection {
    pub verdict: GradeVerdict,
    pub message: String,
}

pub(super) enum PrepareError {
    Rejection(Rejection),
    Ungradable(Ungradable),
}

impl<Fault: Into<Ungradable>> From<Fault> for PrepareError {
    fn from(fault: Fault) -> Self {
        Self::Ungradable(fault.into())
    }
}

pub(super) fn invalid(message: String) -> PrepareError {
    PrepareError::Rejection(Rejection { verdict: GradeVerdict::Invalid, message })
}

impl Prepared {
    pub(super) fn run(
        &self,
        case: &Case,
        mut request: Request,
        connection: &mut Connection,
    ) -> Result<(Outcome, RunOutput), Refusal> {
        let sizes = case.output_files.values().map(|answer| size_allowance(answer.size()));
        let mut output =
            RunOutput::new(sizes.chain(case.report.as_ref().map(|_| MAX_REPORT)).sum());
        if let Some(Report::JUnit(pattern)) = &case.report {
            output = output.matching(pattern);
        }
        let mut outcome = match (&case.command, &self.program) {
            (None, Some(program)) => {
                if case.weight.hidden {
                    let own = std::mem::replace(&mut request.files, self.secrets.clone());
                    request.files.extend(&own)?;
                }
                program.run(connection, &request, &mut output)?
            }
            (command, _) => {
                self.populate(&mut request, case)?;
                if command.is_none() {
                    request.job.argv.splice(..0, NOTHING.map(String::from));
                }
                run_command(connection, &request, &mut output, Reader::Student)?
            }
        };
        // Exceeding the CPU limit overrides any other failure, even if the program ended by itself.
        let limit = outcome.limits.cpu_ms;
        let has_ended = matches!(outcome.verdict, Verdict::Ok | Verdict::Exit | Verdict::Signal);
        if has_ended && outcome.cpu_ms > limit as f64 {
            (outcome.verdict, outcome.message) = (Verdict::CpuTime, explain::cpu_time(limit));
        }
        let outcome = match (&case.command, request.cancel) {
            (Some(_), _) => started(outcome)?,
            (_, Some(cancel)) if cancel.is_cancelled() => outcome,
            _ => not_cancelled(outcome)?,
        };
        Ok((outcome, output))
    }

    /// The limits of the case's run. None if the host would refuse them.
    pub(super) fn limits(&self, case: &Case, status: &Status) -> Option<Limits> {
        if let Some(tests) = case.framework() {
            return tests.framework.language().run_limits(&case.job).ok();
        }
        if let (None, Some(program)) = (&case.command, &self.program) {
            return program.limits(&case.job).ok();
        }
        let name = case.job.profile.as_deref().unwrap_or(Policy::DEFAULT_PROFILE);
        let profile = status.profiles.iter().find(|it| it.name.eq_ignore_ascii_case(name))?;
        Limits::resolve(&case.job.limits, &profile.limits, &status.ceilings).ok()
    }

    /// Adds the build's files to the request, under the case's own.
    fn populate(&self, request: &mut Request, case: &Case) -> Result<(), Refusal> {
        let built = if case.is_secret() { &self.files } else { &self.visible_files };
        let own = std::mem::replace(&mut request.files, built.clone());
        if case.command.is_some() && built.specs().any(|spec| spec.name == LINKS) {
            let unpack = format!("tar --skip-old-files -xf {LINKS}; rm {LINKS}; ");
            request.job.argv[2].insert_str(0, &unpack);
        }
        if !self.deselections.is_empty() {
            let options = request.job.env.entry("PYTEST_ADDOPTS".into()).or_default();
            options.push_str(&self.deselections);
        }
        request.files.extend(&own)
    }

    /// The same program without the student's files, for a control run.
    pub(super) fn emptied(&self) -> Self {
        Self { program: self.program.as_ref().map(Program::without_files), ..Self::default() }
    }

    /// Tells a student who failed a case which files were excluded.
    pub fn exclusion_note(&self) -> Option<String> {
        let names = (!self.excluded.is_empty()).then(|| quoted_list(&self.excluded))?;
        Some(format!(" Left out, since the tests would have loaded it: {names}."))
    }
}

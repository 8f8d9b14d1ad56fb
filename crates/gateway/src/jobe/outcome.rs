//! From what a job did to Jobe's result.
//!
//! CodeRunner takes any text in `stderr` for a runtime error, so only outcome 12 has some.

use jaild_protocol::client::Captured;
use jaild_protocol::text::excerpt;
use jaild_protocol::{Outcome, Refusal, RefusalCode, Verdict, explain};
use serde::Serialize;

use super::language::Language;
use super::plan::{FOLDER, READY};
use super::spec::Spec;
use super::text;

pub const COMPILE_ERROR: u8 = 11;
pub const RUNTIME_ERROR: u8 = 12;
pub const TIME_LIMIT: u8 = 13;
pub const SUCCESS: u8 = 15;
pub const MEMORY_LIMIT: u8 = 17;
pub const ILLEGAL_CALL: u8 = 19;
pub const OVERLOAD: u8 = 21;

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct RunResult {
    run_id: (),
    pub outcome: u8,
    pub cmpinfo: String,
    pub stdout: String,
    pub stderr: String,
}

impl RunResult {
    pub fn overload() -> Self {
        Self { outcome: OVERLOAD, ..Self::default() }
    }
}

/// None if the program may run.
pub fn of_compile(spec: &Spec, job: &Captured) -> Result<Option<RunResult>, Refusal> {
    let (stdout, stderr) = streams(spec, job)?;
    let made = |ending| job.files.get(&format!("{FOLDER}/{}.{ending}", spec.file_name));
    let has_failed = job.outcome.verdict != Verdict::Ok;
    let mut cmpinfo = match spec.language {
        Language::Pascal if made("exe").is_some() => String::new(),
        Language::Pascal => {
            let limit = spec.parameters.allowance.stream_size;
            let errors = made("err").map(|file| text::of_stream(&file.bytes, limit, false));
            let said = errors.into_iter().chain([stdout + &stderr]).find(|text| !text.is_empty());
            said.unwrap_or_else(explain::no_program)
        }
        // Without a php.ini, the linter says everything on stdout.
        Language::Php if !stdout.is_empty() && (has_failed || !stderr.is_empty()) => {
            format!("{stdout}\n{stderr}")
        }
        _ => stderr,
    };
    if was_stopped(&job.outcome) {
        cmpinfo += &format!("{}\n", explain::compile(&job.outcome));
    }
    let has_errors = !cmpinfo.is_empty();
    Ok(has_errors.then(|| RunResult { outcome: COMPILE_ERROR, cmpinfo, ..RunResult::default() }))
}

pub fn of_run(spec: &Spec, job: &Captured) -> Result<RunResult, Refusal> {
    let (stdout, stderr) = streams(spec, job)?;
    let mut stderr = text::tidied(stderr, spec.language);
    // The shell names the signal that ends the program, unless that ended the shell too.
    if let Some(signal) = &job.outcome.signal {
        stderr += &format!("Killed by {signal}\n");
    }
    let says_so = ["time limit exceeded", "timelimit exceeded"].map(|words| stderr.contains(words));
    let outcome = match job.outcome.verdict {
        Verdict::CpuTime | Verdict::WallTime => TIME_LIMIT,
        Verdict::Memory => MEMORY_LIMIT,
        Verdict::Denied => ILLEGAL_CALL,
        _ if says_so.contains(&true) => TIME_LIMIT,
        _ if !stderr.is_empty() => RUNTIME_ERROR,
        _ => SUCCESS,
    };
    if outcome != RUNTIME_ERROR {
        stderr.clear();
    }
    Ok(RunResult { outcome, stdout, stderr, ..RunResult::default() })
}

fn was_stopped(outcome: &Outcome) -> bool {
    use Verdict::{CpuTime, Denied, Memory, WallTime};
    outcome.signal.is_some() || matches!(outcome.verdict, CpuTime | WallTime | Memory | Denied)
}

/// Its stdout and stderr, unless what happened was not the program's doing.
fn streams(spec: &Spec, job: &Captured) -> Result<(String, String), Refusal> {
    let Captured { outcome, stdout, stderr, .. } = job;
    if outcome.verdict == Verdict::Cancelled {
        return Err(Refusal::busy(explain::cancelled()));
    }
    let stdout = match stdout.strip_prefix(READY.as_bytes()) {
        Some(stdout) => stdout,
        // A cputime too short even for the shell.
        None if outcome.verdict == Verdict::CpuTime => &[],
        None if outcome.verdict == Verdict::WallTime => {
            return Err(Refusal::busy("the host was too slow to start the program"));
        }
        None => return Err(not_ready(spec.language, job)),
    };
    let limit = spec.parameters.allowance.stream_size;
    Ok((
        text::of_stream(stdout, limit, outcome.stdout.truncated),
        text::of_stream(stderr, limit, outcome.stderr.truncated),
    ))
}

fn not_ready(language: Language, Captured { outcome, stderr, .. }: &Captured) -> Refusal {
    let facts = language.facts();
    if outcome.verdict == Verdict::Exit && outcome.not_started.is_none() && stderr.is_empty() {
        let (tool, id) = (facts.tool, facts.id);
        return Refusal::new(
            RefusalCode::ToolchainMissing,
            format!("jails have no {tool}: install it to run {id}"),
        );
    }
    // Not its stderr, which could quote the job's arguments.
    Refusal::host(format!(
        "the shell that starts a program failed: {} Run `jailctl doctor`",
        excerpt(&outcome.message, 300)
    ))
}

//! From what a job did to Jobe's result.
//!
//! CodeRunner takes any text in `stderr` for a runtime error, so only outcome 12 has some.

use jaild_protocol::client::Captured;
use jaild_protocol::text::excerpt;
use jaild_protocol::{Outcome, Refusal, RefusalCode, Verdict, explain};
use serde::Serialize;

use super::language::{Language, PASCAL, PHP};
use super::plan::{FOLDER, READY};
use super::spec::Spec;
use super::text;

const COMPILE_ERROR: u8 = 11;
const RUNTIME_ERROR: u8 = 12;
const TIME_LIMIT: u8 = 13;
const SUCCESS: u8 = 15;
const MEMORY_LIMIT: u8 = 17;
const ILLEGAL_CALL: u8 = 19;
const OVERLOAD: u8 = 21;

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

impl From<Outcome> for RunResult {
    fn from(run: Outcome) -> Self {
        let outcome = match run.verdict {
            Verdict::Ok => SUCCESS,
            Verdict::Compile => COMPILE_ERROR,
            Verdict::CpuTime | Verdict::WallTime => TIME_LIMIT,
            Verdict::Memory => MEMORY_LIMIT,
            Verdict::Denied => ILLEGAL_CALL,
            _ => RUNTIME_ERROR,
        };
        Self {
            run_id: (),
            outcome,
            cmpinfo: run.compile.and_then(|compiler| compiler.stderr.text).unwrap_or_default(),
            stdout: run.stdout.text.unwrap_or_default(),
            stderr: run.stderr.text.filter(|_| outcome == RUNTIME_ERROR).unwrap_or_default(),
        }
    }
}

/// Judges a compile as Jobe does: any message is an error, and the exit status is ignored. The
/// text of `stderr` becomes Jobe's `cmpinfo`.
pub fn of_compile(spec: &Spec, mut job: Captured) -> Result<Captured, Refusal> {
    let (stdout, stderr) = streams(spec, &job)?;
    let made = |ending| job.files.get(&format!("{FOLDER}/{}.{ending}", spec.file_name));
    let has_failed = job.outcome.verdict != Verdict::Ok;
    let mut cmpinfo = match spec.language {
        PASCAL if made("exe").is_some() => String::new(),
        PASCAL => {
            let limit = spec.parameters.allowance.stream_size;
            let errors = made("err").map(|file| text::of_stream(&file.bytes, limit, false));
            let mut texts = errors.into_iter().chain([stdout + &stderr]);
            texts.find(|text| !text.is_empty()).unwrap_or_else(explain::no_program)
        }
        // Without a php.ini, the linter prints its errors on stdout.
        PHP if !stdout.is_empty() && (has_failed || !stderr.is_empty()) => {
            format!("{stdout}\n{stderr}")
        }
        _ => stderr,
    };
    if was_stopped(&job.outcome) {
        cmpinfo += &format!("{}\n", explain::compile(&job.outcome));
    }
    job.outcome.verdict = if cmpinfo.is_empty() { Verdict::Ok } else { Verdict::Compile };
    (job.outcome.stdout.text, job.outcome.stderr.text) = (None, Some(cmpinfo));
    Ok(job)
}

/// Judges a run as Jobe does: any text on stderr is an error, and the exit status is ignored.
pub fn of_run(spec: &Spec, job: Captured) -> Result<Outcome, Refusal> {
    let (stdout, stderr) = streams(spec, &job)?;
    let (mut outcome, mut stderr) = (job.outcome, text::tidied(stderr, spec.language));
    // The shell names the signal that ends the program, unless that ended the shell too.
    if let Some(signal) = &outcome.signal {
        stderr += &format!("Killed by {signal}\n");
    }
    let timeouts = ["time limit exceeded", "timelimit exceeded"];
    outcome.verdict = match outcome.verdict {
        limit @ (Verdict::CpuTime | Verdict::WallTime | Verdict::Memory | Verdict::Denied) => limit,
        _ if timeouts.iter().any(|words| stderr.contains(words)) => Verdict::CpuTime,
        _ if stderr.is_empty() => Verdict::Ok,
        _ => Verdict::Exit,
    };
    outcome.stdout.bytes = stdout.len() as u64;
    (outcome.stdout.text, outcome.stderr.text) = (Some(stdout), Some(stderr));
    Ok(outcome)
}

fn was_stopped(outcome: &Outcome) -> bool {
    use Verdict::{CpuTime, Denied, Memory, WallTime};
    outcome.signal.is_some() || matches!(outcome.verdict, CpuTime | WallTime | Memory | Denied)
}

/// The job's stdout and stderr as text. A job that failed through no fault of the program is a refusal.
fn streams(spec: &Spec, job: &Captured) -> Result<(String, String), Refusal> {
    let Captured { outcome, stdout, stderr, .. } = job;
    if outcome.verdict == Verdict::Cancelled {
        return Err(Refusal::busy(explain::cancelled()));
    }
    let stdout = match stdout.strip_prefix(READY.as_bytes()) {
        Some(stdout) => stdout,
        // The `cputime` was too short even for the shell.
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
    if outcome.verdict == Verdict::Exit && outcome.not_started.is_none() && stderr.is_empty() {
        let (tool, id) = (language.tool, language.id);
        return Refusal::new(
            RefusalCode::ToolchainMissing,
            format!("jails have no {tool}: install it to run {id}"),
        );
    }
    // The shell's stderr is left out, since it could quote the job's arguments.
    Refusal::host(format!(
        "the shell that starts a program failed: {} Run `jailctl doctor`",
        excerpt(&outcome.message, 300)
    ))
}

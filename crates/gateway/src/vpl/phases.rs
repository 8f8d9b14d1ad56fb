//! Runs a task's two jobs, and says what came of them.

use std::os::fd::AsFd;
use std::sync::Arc;

use jaild_protocol::client::{Channel, Files, Input, Request, Sink};
use jaild_protocol::units::MIB;
use jaild_protocol::{Job, Outcome, Refusal, RefusalCode, Verdict};

use super::plan::{self, ARCHIVE, READY};
use super::spec::{Settings, Spec};
use super::text::Ends;
use crate::daemon::Work;

/// How VPL's scripts report a missing compiler. They go on to give the lowest mark.
const MISSING_TOOL: &str = "The execution server needs to install";
/// How the stock tester, GIOTES and test frameworks report a case that took too long.
const TIMEOUT_WORDS: [&str; 4] = ["timeout", "time out", "timed out", "time limit"];

pub struct Compiled {
    pub text: String,
    /// The archive for the second phase, if there is a program to run.
    pub home: Option<Arc<[u8]>>,
}

/// The answer to `getresult`.
pub struct Report {
    pub compilation: String,
    /// None sets no mark.
    pub execution: Option<String>,
}

/// A limit that VPL's monitor has a word for.
#[derive(Clone, Copy)]
pub enum Exceeded {
    Time,
    Memory { mib: u64 },
}

/// Keeps a job's output, and the one file that it may send back.
struct Recorder<'a> {
    output: Ends,
    archive: Option<Vec<u8>>,
    on_start: &'a dyn Fn(),
}

impl Exceeded {
    /// `memory` is the limit to name.
    pub fn by(outcome: &Outcome, memory: u64) -> Option<Self> {
        match outcome.verdict {
            Verdict::WallTime | Verdict::CpuTime => Some(Self::Time),
            // If only a child was killed, a tester has gone on to give its mark.
            Verdict::Memory if outcome.exit_code != Some(0) => {
                Some(Self::Memory { mib: memory.min(outcome.limits.memory).div_ceil(MIB) })
            }
            _ => None,
        }
    }
}

/// Both phases of an evaluation. `on_state` is told as each starts.
pub fn evaluate(
    work: &mut Work,
    spec: &Spec,
    tester: &Files,
    on_state: &dyn Fn(&'static str),
) -> Result<Result<Report, Exceeded>, Refusal> {
    let (compilation, home) = match compile(work, spec, tester, on_state)? {
        Ok(Compiled { text, home }) => (text, home),
        Err(exceeded) => return Ok(Err(exceeded)),
    };
    let lacks_tool = compilation.lines().any(|line| line.starts_with(MISSING_TOOL));
    let execution = match home.filter(|_| !lacks_tool) {
        Some(home) => execute(work, &spec.settings, home, &|| on_state("running"))?.map(Some),
        None => Ok(None),
    };
    Ok(execution.map(|execution| Report { compilation, execution }))
}

pub fn compile(
    work: &mut Work,
    spec: &Spec,
    tester: &Files,
    on_state: &dyn Fn(&'static str),
) -> Result<Result<Compiled, Exceeded>, Refusal> {
    let (job, mut files) = plan::compile(spec, work.info)?;
    files.extend(tester)?;
    let (outcome, mut text, archive) = record(work, job, files, &|| on_state("compilation"))?;
    if let Some(exceeded) = Exceeded::by(&outcome, u64::MAX) {
        return Ok(Err(exceeded));
    }
    let unsupported = |kind| {
        format!("\nThis server can't run {kind}. It runs only programs that use the terminal.\n")
    };
    let home = archive.filter(|_| outcome.exit_code == Some(0)).map(Arc::from);
    match outcome.exit_code {
        _ if home.is_some() => {}
        Some(plan::LEFT_NOTHING) if !text.trim().is_empty() => {}
        Some(plan::LEFT_NOTHING) => {
            text += "The script left no program to run, and gave no reason.\n"
        }
        Some(plan::LEFT_WEB_APP) => text += &unsupported("web apps"),
        Some(plan::LEFT_GRAPHICS) => text += &unsupported("programs with graphics"),
        _ => text += &format!("\nThe program could not be prepared. {}\n", outcome.message),
    }
    Ok(Ok(Compiled { text, home }))
}

fn execute(
    work: &mut Work,
    settings: &Settings,
    home: Arc<[u8]>,
    on_start: &dyn Fn(),
) -> Result<Result<String, Exceeded>, Refusal> {
    let mut run = |keeps_only_end| {
        let job = plan::execute(settings, home.len() as u64, keeps_only_end, &work.info.status);
        let mut files = Files::default();
        files.add_bytes(ARCHIVE, home.clone())?;
        record(work, job, files, on_start)
    };
    let (mut outcome, mut text, _) = run(false)?;
    // The daemon keeps the start of a flood, and the mark is at its end.
    if outcome.stdout.truncated {
        (outcome, text, _) = run(true)?;
    }
    if let Some(exceeded) = Exceeded::by(&outcome, settings.memory) {
        return Ok(Err(exceeded));
    }
    // The tester times its cases by the clock, which runs on while other work has the cores.
    if outcome.starved_ms > (outcome.wall_ms / 4.0).max(500.0)
        && TIMEOUT_WORDS.iter().any(|words| text.to_lowercase().contains(words))
    {
        let message = "the host is too busy to time the tests fairly";
        return Err(Refusal::new(RefusalCode::Starved, message));
    }
    match text.strip_prefix(READY).filter(|_| !outcome.stdout.truncated) {
        Some(text) => Ok(Ok(text.into())),
        None => {
            let said = jaild_protocol::text::excerpt(text.trim(), 200);
            Err(Refusal::host(format!("the evaluation's jail failed: {} {said}", outcome.message)))
        }
    }
}

/// Runs a job on a terminal that gets no input, and no end of input.
fn record(
    work: &mut Work,
    job: Job,
    files: Files,
    on_start: &dyn Fn(),
) -> Result<(Outcome, String, Option<Vec<u8>>), Refusal> {
    let (silence, _writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)
        .map_err(|error| crate::error::no_pipe(error.into()))?;
    let request = Request { files, input: Input::Stream(silence.as_fd()), ..work.request(job) };
    let mut recorder = Recorder { output: Ends::default(), archive: None, on_start };
    let outcome = work.connection.run(&request, &mut recorder)?;
    if outcome.not_started.is_some() {
        return Err(Refusal::new(RefusalCode::ToolchainMissing, outcome.message));
    }
    Ok((outcome, recorder.output.into_text(), recorder.archive))
}

impl Sink for Recorder<'_> {
    fn started(&mut self) -> Result<(), Refusal> {
        (self.on_start)();
        Ok(())
    }

    fn output(&mut self, _: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        self.output.push(bytes);
        Ok(())
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.archive.get_or_insert_default().extend(bytes);
        Ok(())
    }
}

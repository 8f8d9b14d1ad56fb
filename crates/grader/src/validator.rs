//! A checker with the ICPC calling convention. It is built once, and each check runs in a fresh
//! jail.

mod build;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use jaild_protocol::client::{Area, Captured, Connection, Files, Input, Request};
use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{FileSpec, Job, Limit, LimitSet, Refusal, Verdict};

use self::build::Runnable;
use crate::files::{file_name, read_program, unreadable};
use crate::outcome::{how_it_ended, last_line, not_cancelled};
use crate::{Jails, Result, Submission};

const ACCEPTED: u8 = 42;
const REJECTED: u8 = 43;
const INPUT: &str = ".case/input";
const ANSWER: &str = ".case/answer";
const FEEDBACK: &str = ".case/feedback";
const FEEDBACK_FILES: [&str; 4] =
    ["teammessage.txt", "judgemessage.txt", "score.txt", "score_multiplier.txt"];
/// The most characters that are kept of a message.
const MAX_MESSAGE: usize = 2000;

/// Shared between threads.
#[derive(Debug)]
pub struct Validator {
    name: String,
    runnable: Runnable,
    limits: LimitSet,
}

/// A file of a case.
#[derive(Debug, Clone)]
pub enum CaseData {
    Memory(Arc<[u8]>),
    Disk(PathBuf),
}

/// The files and arguments that a checker gets for a case.
#[derive(Debug, Clone, Copy)]
pub struct CheckerInput<'a> {
    pub input: &'a CaseData,
    pub answer: &'a CaseData,
    pub arguments: &'a [String],
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CheckerVerdict {
    pub accepted: bool,
    /// For the student. It may be empty.
    pub team_message: String,
    /// For the staff alone.
    pub judge_message: String,
    /// From `score.txt`, where the output is accepted.
    pub score: Option<f64>,
    /// From `score_multiplier.txt`, likewise: 0 to 1.
    pub multiplier: Option<f64>,
}

/// A checker's run that gave no valid verdict.
#[derive(Debug, Clone)]
pub struct CheckerError {
    pub cause: String,
    /// The last line of its stderr, which may quote a hidden case.
    pub stderr: String,
    pub verdict: Verdict,
}

impl CheckerError {
    /// The failure of a checker that accepted, but gave an invalid score.
    pub fn of_score(cause: String) -> Self {
        Self { cause, stderr: String::new(), verdict: Verdict::Exit }
    }

    /// Rejects an output that broke a checker which is known to work on the right answer.
    pub fn into_rejection(self) -> CheckerVerdict {
        CheckerVerdict {
            team_message: "The checker could not read the program's output. Check its format."
                .into(),
            judge_message: format!("Rejected, since on this output {self}"),
            ..CheckerVerdict::default()
        }
    }
}

impl fmt::Display for CheckerError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.cause, self.stderr)
    }
}

impl Validator {
    /// Loads a source file, a folder of sources, or a folder with a `build` or `run` script.
    pub fn load(path: &Path, jails: &Jails) -> Result<Self> {
        let (name, usual) = (quoted(&file_name(path)), LimitSet::default());
        Self::of_files(&name, &read_program(path)?, &usual, &usual, jails)
    }

    /// Builds a checker. Limits that are not given get defaults.
    pub(super) fn of_files(
        name: &str,
        files: &Submission,
        build_limits: &LimitSet,
        limits: &LimitSet,
        jails: &Jails,
    ) -> Result<Self> {
        let defaults = [(Limit::Wall, 60_000), (Limit::Memory, 2 * GIB), (Limit::Disk, 64 * MIB)];
        let defaults = defaults.map(|(limit, amount)| (limit, jails.status.lowered(limit, amount)));
        let defaults = LimitSet::from_iter(defaults);
        let runnable = Runnable::build(name, files, &build_limits.or(&defaults), jails)?;
        Ok(Self { name: name.into(), runnable, limits: limits.or(&defaults) })
    }

    pub(super) fn wall(&self) -> u64 {
        self.limits.get(Limit::Wall).unwrap_or_default()
    }

    pub(super) fn check(
        &self,
        checker_input: &CheckerInput,
        output: &[u8],
        connection: &mut Connection,
    ) -> Result<Result<CheckerVerdict, CheckerError>, Refusal> {
        let request =
            Request { input: Input::SeekableBytes(output), ..self.request(checker_input)? };
        let run = self.run(connection, &request)?;
        Ok(self.verdict(&Captured { outcome: not_cancelled(run.outcome)?, ..run }))
    }

    /// The checker's request, without input.
    pub(super) fn request<'a>(&self, checker_input: &CheckerInput) -> Result<Request<'a>, Refusal> {
        let mut request = Request::new(Job::new([
            format!("/work/{INPUT}"),
            format!("/work/{ANSWER}"),
            format!("/work/{FEEDBACK}/"),
        ]));
        request.job.argv.extend_from_slice(checker_input.arguments);
        request.job.limits = self.limits.clone();
        request.job.collect = FEEDBACK_FILES.map(|name| format!("{FEEDBACK}/{name}")).into();
        if let Runnable::Script(files) = &self.runnable {
            request.files = files.clone();
            request.job.argv.splice(..0, build::script_command("run"));
        }
        checker_input.input.add_to(&mut request.files, INPUT)?;
        checker_input.answer.add_to(&mut request.files, ANSWER)?;
        request.files.add(FileSpec::folder(FEEDBACK), [])?;
        Ok(request)
    }

    pub(super) fn run(
        &self,
        connection: &mut Connection,
        request: &Request,
    ) -> Result<Captured, Refusal> {
        match &self.runnable {
            Runnable::Program(program) => program.capture(connection, request),
            Runnable::Script(_) => connection.capture(request),
        }
    }

    pub(super) fn verdict(&self, run: &Captured) -> Result<CheckerVerdict, CheckerError> {
        let broken = |what: String| CheckerError {
            cause: format!("the checker {} {what}", self.name),
            stderr: last_line(&run.outcome),
            verdict: run.outcome.verdict,
        };
        let [team_message, judge_message, score, multiplier] = FEEDBACK_FILES.map(|name| {
            let file = run.files.get(&format!("{FEEDBACK}/{name}"))?;
            Some(decode_file(&file.bytes).trim().chars().take(MAX_MESSAGE).collect::<String>())
        });
        // The verdicts `disk` and `pids` are also a failing exit.
        let has_exited =
            matches!(run.outcome.verdict, Verdict::Exit | Verdict::Disk | Verdict::Pids);
        let accepted = match run.outcome.exit_code.filter(|_| has_exited) {
            Some(ACCEPTED) => true,
            Some(REJECTED) => false,
            _ => {
                return Err(broken(format!(
                    "gave no ruling: it must exit with {ACCEPTED} to accept, or {REJECTED} to \
                     reject. {}",
                    how_it_ended(&run.outcome)
                )));
            }
        };
        let number = |text: Option<String>, name: &str, range: std::ops::RangeInclusive<f64>| {
            let read = |text: String| {
                let number = text.parse().ok().filter(|number| range.contains(number));
                number.ok_or_else(|| {
                    broken(format!("wrote {} to {name}, which is no valid score.", quoted(&text)))
                })
            };
            text.filter(|_| accepted).map(read).transpose()
        };
        Ok(CheckerVerdict {
            accepted,
            team_message: team_message.unwrap_or_default(),
            judge_message: judge_message.unwrap_or_default(),
            score: number(score, "score.txt", f64::MIN..=f64::MAX)?,
            multiplier: number(multiplier, "score_multiplier.txt", 0.0..=1.0)?,
        })
    }
}

impl CaseData {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(path) => path.metadata().map_or(0, |found| found.len()),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Memory(bytes) => bytes.is_empty(),
            Self::Disk(path) => path.metadata().is_ok_and(|found| found.len() == 0),
        }
    }

    pub fn read(&self) -> Result<Cow<'_, [u8]>, Refusal> {
        match self {
            Self::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Self::Disk(path) => fs::read(path).map(Cow::Owned).map_err(unreadable(path)),
        }
    }

    fn add_to(&self, files: &mut Files, name: &str) -> Result<(), Refusal> {
        match self {
            Self::Memory(bytes) => files.add_bytes(name, bytes.clone()),
            Self::Disk(path) => files.add_path(path, name, Area::Work).map(drop),
        }
    }
}

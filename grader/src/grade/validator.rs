//! A checker with the ICPC calling convention. It is built once, and each ruling is a fresh jail.

mod build;

use std::path::Path;

use jaild_protocol::client::{Area, Captured, Connection, Files, Input, Request};
use jaild_protocol::text::{decode_file, excerpt, quoted};
use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{FileSpec, Job, Limit, LimitSet, Outcome, Refusal, Verdict};

use self::build::Runnable;
pub(super) use self::build::{open, read_program};
use super::{Jails, Submission, Ungradable};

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
    /// For `check`, on the cases whose answer is an empty placeholder.
    pub(super) proof: Proof,
}

/// What a validator has shown on outputs that are no student's.
#[derive(Debug, Clone, Copy)]
pub(super) enum Proof {
    None,
    /// It gives a ruling, but no right output was at hand.
    Rules,
    /// It accepts a right output.
    Accepts,
}

impl Proof {
    /// Whether the breakdown is the output's fault.
    pub fn excuses(self, breakdown: &Breakdown) -> bool {
        match self {
            Self::None => false,
            // Exit 0 is no crash, and may be how it means to accept every right output.
            Self::Rules => breakdown.verdict != Verdict::Ok,
            Self::Accepts => true,
        }
    }
}

/// A file of a case.
#[derive(Debug, Clone, Copy)]
pub enum Data<'a> {
    Path(&'a Path),
    Bytes(&'a [u8]),
}

/// What a validator is told of a case.
#[derive(Debug, Clone, Copy)]
pub struct Question<'a> {
    pub input: Data<'a>,
    pub answer: Data<'a>,
    pub arguments: &'a [String],
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ruling {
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

/// A validator's run that ended in no ruling.
#[derive(Debug, Clone)]
pub(super) struct Breakdown {
    pub cause: String,
    pub verdict: Verdict,
}

impl Breakdown {
    /// For an output that breaks a validator which is known to work on a right one.
    pub fn into_rejection(self) -> Ruling {
        Ruling {
            team_message: "The checker could not read the program's output. Check its format."
                .into(),
            judge_message: format!("Rejected, since on this output {}", self.cause),
            ..Ruling::default()
        }
    }
}

impl Validator {
    /// From a source file, a folder of sources, or a folder with a `build` or `run` script.
    pub fn load(path: &Path, jails: &Jails) -> Result<Self, Ungradable> {
        let name = quoted(&path.file_name().unwrap_or_default().to_string_lossy());
        let usual = LimitSet::default();
        Self::of_files(&name, &read_program(path)?, &usual, &usual, jails)
    }

    /// With some limits for building it, and for its runs.
    pub(super) fn of_files(
        name: &str,
        files: &Submission,
        build_limits: &LimitSet,
        limits: &LimitSet,
        jails: &Jails,
    ) -> Result<Self, Ungradable> {
        let defaults = [(Limit::Wall, 60_000), (Limit::Memory, 2 * GIB), (Limit::Disk, 64 * MIB)];
        let defaults = defaults.map(|(limit, amount)| (limit, jails.status.lowered(limit, amount)));
        let defaults = LimitSet::from_iter(defaults);
        let runnable = Runnable::build(files, &build_limits.or(&defaults), jails)
            .map_err(|error| error.context(&format!("the checker {name}")))?;
        Ok(Self { name: name.into(), runnable, limits: limits.or(&defaults), proof: Proof::None })
    }

    /// Rules on a program's output. Where that breaks the validator, the answer file is put in its
    /// place: a validator that accepts the answer works, so the output is wrong. An empty answer
    /// shows nothing, so there `proof` decides.
    pub fn check(
        &self,
        question: &Question,
        output: &[u8],
        jails: &Jails,
    ) -> Result<Ruling, Ungradable> {
        let is_placeholder = matches!(question.answer, Data::Bytes([]));
        match self.rule(question, Data::Bytes(output), jails)? {
            Ok(ruling) => Ok(ruling),
            Err(breakdown) if is_placeholder && self.proof.excuses(&breakdown) => {
                Ok(breakdown.into_rejection())
            }
            Err(breakdown) if self.accepts_answer(question, jails)? => {
                Ok(breakdown.into_rejection())
            }
            Err(breakdown) => Err(Ungradable::Assignment(breakdown.cause)),
        }
    }

    pub(super) fn accepts_answer(
        &self,
        question: &Question,
        jails: &Jails,
    ) -> Result<bool, Ungradable> {
        Ok(self.rule(question, question.answer, jails)?.is_ok_and(|ruling| ruling.accepted))
    }

    pub(super) fn rule(
        &self,
        question: &Question,
        output: Data,
        jails: &Jails,
    ) -> Result<Result<Ruling, Breakdown>, Ungradable> {
        let file;
        let mut request = self.request(question)?;
        request.input = match output {
            Data::Bytes(bytes) => Input::SeekableBytes(bytes),
            Data::Path(path) => {
                file = open(path)?;
                Input::File(&file)
            }
        };
        let run = jails.with(|connection| self.run(connection, &request))?;
        ensure_not_cancelled(&run.outcome)?;
        Ok(self.ruling(&run))
    }

    /// Its job, as yet with no input.
    pub(super) fn request<'a>(&self, question: &Question) -> Result<Request<'a>, Refusal> {
        let mut request = Request::new(Job::new([
            format!("/work/{INPUT}"),
            format!("/work/{ANSWER}"),
            format!("/work/{FEEDBACK}/"),
        ]));
        request.job.argv.extend_from_slice(question.arguments);
        request.job.limits = self.limits.clone();
        request.job.collect = FEEDBACK_FILES.map(|name| format!("{FEEDBACK}/{name}")).into();
        if let Runnable::Script(files) = &self.runnable {
            request.files = files.clone();
            request.job.argv.splice(..0, build::script_command("run"));
        }
        question.input.add_to(&mut request.files, INPUT)?;
        question.answer.add_to(&mut request.files, ANSWER)?;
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

    pub(super) fn ruling(&self, run: &Captured) -> Result<Ruling, Breakdown> {
        let broken = |what: String| Breakdown {
            cause: format!("the checker {} {what}", self.name),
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
        Ok(Ruling {
            accepted,
            team_message: team_message.unwrap_or_default(),
            judge_message: judge_message.unwrap_or_default(),
            score: number(score, "score.txt", f64::MIN..=f64::MAX)?,
            multiplier: number(multiplier, "score_multiplier.txt", 0.0..=1.0)?,
        })
    }
}

impl Data<'_> {
    fn add_to(self, files: &mut Files, name: &str) -> Result<(), Refusal> {
        match self {
            Self::Path(path) => files.add_path(path, name, Area::Work).map(drop),
            Self::Bytes(bytes) => files.add_bytes(name, bytes),
        }
    }
}

/// A cancelled job says nothing about its program.
pub(super) fn ensure_not_cancelled(outcome: &Outcome) -> Result<(), Refusal> {
    if outcome.verdict == Verdict::Cancelled {
        return Err(Refusal::host("a jail was cancelled: grade the submission again"));
    }
    Ok(())
}

/// With the last line of its stderr.
fn how_it_ended(outcome: &Outcome) -> String {
    let how = match outcome.verdict {
        Verdict::Ok => "It exited with 0.",
        _ => &outcome.message,
    };
    match outcome.stderr.text.as_deref().and_then(|text| text.trim().lines().next_back()) {
        Some(line) => format!("{how} It said: \"{}\".", excerpt(line, 300)),
        None => how.into(),
    }
}

//! A case whose prompts are not compared. The daemon types its input, and puts a sign in the output
//! wherever the program waits for it.

use jaild_protocol::client::{Connection, Input, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{Limit, Outcome, Refusal, Status, TypedInput, TypedUnit, Verdict};
use jaild_toolchain::{Program, sibling_job};

use super::output::RunOutput;
use super::prepared::Prepared;
use super::result::CaseResult;
use super::{Case, Checkers, Suite, shell};
use crate::compare::{SIGN, Transcript};
use crate::{GradeVerdict, Jails, Result, Ungradable};

/// The most lines or words that are typed. Each takes about 0.1 ms.
const MAX_PIECES: usize = 250_000;
/// The output that is allowed for each prompt.
const PROMPT_BYTES: u64 = 128;
/// Starts a command whose C library must not hold a prompt back.
const UNBUFFERED: &str = r#"command -v stdbuf >/dev/null && exec stdbuf -o0 "$@"; exec "$@""#;

fn pieces(input: &[u8], unit: TypedUnit) -> usize {
    input.chunk_by(|before, after| !unit.splits(*before, *after)).count()
}

impl Case {
    /// `usual_output` is the output limit, unless the assignment sets one.
    pub fn ignore_prompts(
        &mut self,
        usual_output: Option<u64>,
        status: &Status,
    ) -> Result<(), Refusal> {
        if self.answer.is_none() {
            return Ok(());
        }
        let input = self.input.read()?;
        if pieces(&input, TypedUnit::Line) > MAX_PIECES {
            return Err(Refusal::request(format!(
                "the case {} has more than {MAX_PIECES} lines of input, which is too many to type: \
                 shorten it, or give that case `prompts = \"compare\"`",
                quoted(&self.weight.name)
            )));
        }
        let room = pieces(&input, TypedUnit::Word).min(MAX_PIECES) as u64 * PROMPT_BYTES;
        if let Some(usual) = usual_output.filter(|_| room > 16 * KIB) {
            let grown = self.job.limits.get(Limit::Output).unwrap_or(usual) + room;
            self.job
                .limits
                .set(Limit::Output, status.lowered(Limit::Output, grown.next_multiple_of(MIB)));
        }
        self.ignores_prompts = true;
        Ok(())
    }

    pub(super) fn evaluate_without_prompts(
        &self,
        prepared: &Prepared,
        checkers: &Checkers,
        connection: &mut Connection,
    ) -> Result<CaseResult, Refusal> {
        let (outcome, mut output) = match self.run_typed(TypedUnit::Line, prepared, connection)? {
            Ok(run) => run,
            Err(message) => return Ok(self.weight.mark(GradeVerdict::Invalid, message).into()),
        };
        let (input, by_line) = (self.input.read()?, Transcript::new(&output.stdout));
        let lines = pieces(&input, TypedUnit::Line);
        let mut result =
            self.judge_typed(&by_line, lines, &outcome, &mut output, checkers, connection)?;
        if result.mark.is_accepted() {
            return Ok(result);
        }
        // A program that only polls or seeks its input never waits, and so has no prompts.
        if by_line.waits() == 0 && lines > 0 {
            return match self.run_fairly(prepared, connection)? {
                Ok((outcome, output)) => self.judge(&outcome, &output, checkers, connection),
                Err(_) => Ok(result),
            };
        }
        if result.mark.verdict != GradeVerdict::WrongAnswer {
            return Ok(result);
        }
        let answer = self.answer.as_ref().map(|it| it.read()).transpose()?.unwrap_or_default();
        let has_checker = !checkers.of(self).is_empty();
        // A program that prompts for each value of a line waits for each only if they come one by one.
        let words = pieces(&input, TypedUnit::Word);
        if (lines + 1..=MAX_PIECES).contains(&words)
            && (has_checker || by_line.has_more_than(&answer))
        {
            if let Ok((outcome, mut output)) =
                self.run_typed(TypedUnit::Word, prepared, connection)?
            {
                let by_word = Transcript::new(&output.stdout);
                // Otherwise the second run would be a second guess.
                if by_word.printed() == by_line.printed() {
                    let other = self.judge_typed(
                        &by_word,
                        words,
                        &outcome,
                        &mut output,
                        checkers,
                        connection,
                    )?;
                    if other.mark.is_accepted() {
                        return Ok(other);
                    }
                }
            }
        }
        if !has_checker {
            result.mark.message.extend(by_line.hint(&self.comparison, &answer));
        }
        Ok(result)
    }

    fn run_typed(
        &self,
        unit: TypedUnit,
        prepared: &Prepared,
        connection: &mut Connection,
    ) -> Result<Result<(Outcome, RunOutput), String>, Refusal> {
        let (mut case, mut prepared) = (self.clone(), prepared.clone());
        case.job.typed_input = Some(TypedInput { unit, sign: SIGN.into() });
        prepared.program = prepared.program.map(Program::at_terminal);
        if case.command.is_some() {
            // The script stays the third word, where a run expects it.
            let script = std::mem::replace(&mut case.job.argv[2], UNBUFFERED.into());
            case.job.argv.splice(4..4, ["sh".into(), "-c".into(), script, "sh".into()]);
            // AddressSanitizer would refuse to start behind stdbuf's library.
            let options = case.job.env.entry("ASAN_OPTIONS".into()).or_default();
            options.insert_str(0, "verify_asan_link_order=0:");
        }
        case.run_fairly(&prepared, connection)
    }

    /// `pieces` is how many the input has.
    fn judge_typed(
        &self,
        transcript: &Transcript,
        pieces: usize,
        outcome: &Outcome,
        output: &mut RunOutput,
        checkers: &Checkers,
        connection: &mut Connection,
    ) -> Result<CaseResult, Refusal> {
        output.stdout = transcript.without_prompts();
        let result = self.judge(outcome, output, checkers, connection)?;
        if let Some(last) = transcript.last_words(pieces).filter(|_| !result.mark.is_accepted()) {
            output.stdout.extend_from_slice(last);
            let other = self.judge(outcome, output, checkers, connection)?;
            if other.mark.is_accepted() {
                return Ok(other);
            }
        }
        Ok(result)
    }
}

impl Suite {
    /// Fails on a host that can't see a program wait, where every prompt would cost a mark.
    pub fn ensure_input_can_be_typed(&self, jails: &Jails) -> Result<()> {
        if !self.cases.iter().any(|case| case.ignores_prompts) {
            return Ok(());
        }
        let mut job = sibling_job(&self.recipe.job);
        job.argv = shell::argv("printf a; read line; printf b", &[]);
        job.typed_input = Some(TypedInput { unit: TypedUnit::Line, sign: SIGN.into() });
        let request = Request { input: Input::SeekableBytes(b"\n"), ..Request::new(job) };
        let run = jails.with(|connection| connection.capture(&request))?;
        if run.outcome.verdict == Verdict::Ok && run.stdout == format!("a{SIGN}b").as_bytes() {
            return Ok(());
        }
        Err(Ungradable::Assignment(format!(
            "`prompts = \"ignore\"` can't work here, since a shell in this jail is not seen to wait \
             for its input: use another profile or host. {}",
            run.outcome.message
        )))
    }
}

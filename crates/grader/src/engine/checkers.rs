//! The programs that judge output, and their self-test on the answer files.

use jaild_protocol::client::{Concurrency, Connection, Host};
use jaild_protocol::text::quoted;
use jaild_protocol::{Limit, Refusal, Status, Verdict};

use super::result::CaseResult;
use super::{Case, ScoreRule};
use crate::memo::Memo;
use crate::validator::{CheckerError, CheckerInput, CheckerVerdict, Validator};
use crate::{GradeVerdict, Jails, Result, Ungradable};

pub struct Checkers {
    /// Every checker must accept. If there are none, the case's comparison judges.
    all: Vec<Validator>,
    /// The first checker talks with the program while it runs.
    pub(super) is_interactive: bool,
    status: Status,
    /// The checkers' result on each case's own answer file, by host and case.
    controls: Memo<(String, String), CaseResult>,
}

impl Checkers {
    pub fn new(all: Vec<Validator>, is_interactive: bool, status: &Status) -> Self {
        Self { all, is_interactive, status: status.clone(), controls: Memo::default() }
    }

    /// Those that judge this case's output.
    pub(super) fn of<'a>(&'a self, case: &'a Case) -> &'a [Validator] {
        case.checker.as_deref().map_or(&self.all, std::slice::from_ref)
    }

    pub(super) fn interactor(&self) -> &Validator {
        &self.all[0]
    }

    /// The program's `wall` plus the interactor's own time, within the host's ceilings.
    pub(super) fn extended_limit(&self, limit: Limit, wall: u64) -> u64 {
        self.status
            .lowered(limit, self.status.lowered(Limit::Wall, wall + self.interactor().wall()))
    }

    /// Returns the first result that is not an acceptance, or else the last.
    pub(super) fn check(
        &self,
        case: &Case,
        checker_input: &CheckerInput,
        output: &[u8],
        connection: &mut Connection,
    ) -> Result<Result<CheckerVerdict, CheckerError>, Refusal> {
        let mut checked = Ok(CheckerVerdict::default());
        for checker in self.of(case) {
            checked = checker.check(checker_input, output, connection)?;
            if !checked.as_ref().is_ok_and(|checked| checked.accepted) {
                break;
            }
        }
        Ok(checked)
    }

    /// Runs the checkers on every answer file. This happens before any grading, or a student could
    /// become ungradable on purpose by crashing a checker.
    pub fn self_test(&self, cases: &[Case], has_reference: bool, jails: &Jails) -> Result<()> {
        let self_test = |case: &Case| {
            let control =
                jails.on_one_host(Concurrency::Single, |host| Ok(self.control(case, host)?))?;
            let is_right = case.score_rule == ScoreRule::Clamped
                && !case.answer.iter().all(|it| it.is_empty());
            match (&control.checker_error, &control.mark) {
                (Some(checker_error), _) if is_right || !has_reference => {
                    Err(unverified(case, checker_error))
                }
                (_, mark) if is_right && !mark.is_accepted() => {
                    Err(Ungradable::Assignment(format!(
                        "the checker rejects the answer of the case {}: mend one of them. It said {}",
                        quoted(&mark.name),
                        quoted(format!("{} {}", mark.message, mark.staff_note).trim())
                    )))
                }
                _ => Ok(()),
            }
        };
        let cases = Vec::from_iter(cases.iter().filter(|case| !self.of(case).is_empty()));
        jails.map(&cases, |case| self_test(case)).into_iter().collect()
    }

    /// Fails unless the checkers work on this host, which shows that the output caused `checker_error`.
    pub(super) fn verify_on_host(
        &self,
        case: &Case,
        checker_error: &CheckerError,
        host: &mut Host,
    ) -> Result<()> {
        let control = self.control(case, host)?;
        // Exit 0 is not a crash. A faulty checker may exit that way to accept a right output.
        let is_shown = control.mark.is_accepted() || checker_error.verdict != Verdict::Ok;
        let works = control.checker_error.is_none() && is_shown;
        if works { Ok(()) } else { Err(unverified(case, checker_error)) }
    }

    fn control(&self, case: &Case, host: &mut Host) -> Result<CaseResult, Refusal> {
        self.controls.get((host.id().into(), case.weight.name.clone()), || {
            let Some(checker_input) = case.checker_input() else {
                return Ok(case.weight.mark(GradeVerdict::Accepted, "").into());
            };
            let mut checked =
                self.check(case, &checker_input, &checker_input.answer.read()?, host.connection())?;
            // An answer file is not a dialogue, so also try an interactive checker on empty output.
            if checked.is_err() && self.is_interactive {
                checked = self.check(case, &checker_input, b"", host.connection())?;
            }
            Ok(case.by_checker(checked))
        })
    }
}

fn unverified(case: &Case, checker_error: &CheckerError) -> Ungradable {
    Ungradable::Assignment(format!(
        "on the case {}, {checker_error} Nothing shows that it works there: mend it, or add a right answer or \
         a reference solution",
        quoted(&case.weight.name)
    ))
}

//! The programs that judge output, and the proof that they work where no reference solution gives it.

use jaild_protocol::client::Connection;
use jaild_protocol::text::quoted;
use jaild_protocol::{Limit, Refusal, Status, Verdict};

use super::finding::Finding;
use super::{Case, Memo, Worth, on_one_host};
use crate::validator::{Breakdown, Question, Ruling, Validator};
use crate::{Concurrency, GradeVerdict, Host, Jails, Ungradable};

pub struct Checkers {
    /// Each must accept. With none, the case's comparison judges.
    all: Vec<Validator>,
    /// The first talks with the program while it runs.
    pub(super) is_interactive: bool,
    status: Status,
    /// What they make of each case's answer file, by host and case.
    controls: Memo<(String, String), Finding>,
}

impl Checkers {
    pub fn new(all: Vec<Validator>, is_interactive: bool, status: &Status) -> Self {
        Self { all, is_interactive, status: status.clone(), controls: Memo::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn partner(&self) -> &Validator {
        &self.all[0]
    }

    /// A program's `wall`, and the partner's own time on top.
    pub(super) fn outlasting(&self, limit: Limit, wall: u64) -> u64 {
        self.status.lowered(limit, self.status.lowered(Limit::Wall, wall + self.partner().wall()))
    }

    /// The first ruling that does not accept, or else the last.
    pub(super) fn rule(
        &self,
        question: &Question,
        output: &[u8],
        connection: &mut Connection,
    ) -> Result<Result<Ruling, Breakdown>, Refusal> {
        let mut ruling = Ok(Ruling::default());
        for checker in &self.all {
            ruling = checker.rule(question, output, connection)?;
            if !ruling.as_ref().is_ok_and(|ruling| ruling.accepted) {
                break;
            }
        }
        Ok(ruling)
    }

    /// Tries them on every answer file. This is settled for the whole class before it is graded,
    /// or a student could choose to be ungradable, by crashing them.
    pub fn prove(
        &self,
        cases: &[Case],
        has_reference: bool,
        jails: &Jails,
    ) -> Result<(), Ungradable> {
        let prove = |case: &Case| {
            let control =
                on_one_host(jails, Concurrency::Single, |host| Ok(self.control(case, host)?))?;
            let is_right =
                case.worth == Worth::Clamped && !case.answer.iter().all(|it| it.is_empty());
            match (&control.breakdown, &control.mark) {
                (Some(breakdown), _) if is_right || !has_reference => {
                    Err(unproven(case, breakdown))
                }
                (_, mark) if is_right && mark.verdict != GradeVerdict::Accepted => {
                    Err(Ungradable::Assignment(format!(
                        "the checker rejects the answer of the case {}: mend one of them. It said {}",
                        quoted(&mark.name),
                        quoted(format!("{} {}", mark.message, mark.staff_note).trim())
                    )))
                }
                _ => Ok(()),
            }
        };
        jails.map(if self.is_empty() { &[] } else { cases }, prove).into_iter().collect()
    }

    /// Fails unless they work on this host, so that `breakdown` is the output's fault.
    pub(super) fn excuse(
        &self,
        case: &Case,
        breakdown: &Breakdown,
        host: &mut Host,
    ) -> Result<(), Ungradable> {
        let control = self.control(case, host)?;
        // Exit 0 is no crash, and may be how a checker means to accept every right output.
        let is_shown =
            control.mark.verdict == GradeVerdict::Accepted || breakdown.verdict != Verdict::Ok;
        if control.breakdown.is_none() && is_shown {
            Ok(())
        } else {
            Err(unproven(case, breakdown))
        }
    }

    fn control(&self, case: &Case, host: &mut Host) -> Result<Finding, Refusal> {
        self.controls.get((host.id().into(), case.weight.name.clone()), || {
            let Some(question) = case.question() else {
                return Ok(case.weight.mark(GradeVerdict::Accepted, "").into());
            };
            let mut ruling = self.rule(&question, &question.answer.read()?, host.connection())?;
            // An answer file is no dialogue, so an interactive checker may rule on silence.
            if ruling.is_err() && self.is_interactive {
                ruling = self.rule(&question, b"", host.connection())?;
            }
            Ok(case.by_ruling(ruling))
        })
    }
}

fn unproven(case: &Case, breakdown: &Breakdown) -> Ungradable {
    Ungradable::Assignment(format!(
        "on the case {}, {breakdown} Nothing shows that it works there: mend it, or add a right answer or \
         a reference solution",
        quoted(&case.weight.name)
    ))
}

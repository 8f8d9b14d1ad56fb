//! Interprets a job's refusal or outcome before it can count against a student.

use jaild_protocol::text::excerpt;
use jaild_protocol::{Outcome, Refusal, RefusalKind, Verdict};

/// Decides whose fault a refusal is. `control` runs the same job without the submission. If the
/// daemon accepts that, the submission is at fault, and the result is the message for the student.
pub fn blame(
    refusal: Refusal,
    control: impl FnOnce() -> Result<(), Refusal>,
) -> Result<String, Refusal> {
    if refusal.kind != RefusalKind::Request {
        return Err(refusal);
    }
    control()?;
    Ok(format!("The submission's files do not fit in a jail: {}.", refusal.message))
}

/// Fails if a command's shell did not start, which is never a student's fault.
pub fn started(outcome: Outcome) -> Result<Outcome, Refusal> {
    match outcome.not_started {
        Some(_) => Err(Refusal::host(format!("the jail has no shell. {}", outcome.message))),
        None => not_cancelled(outcome),
    }
}

/// A cancelled job says nothing about its program.
pub fn not_cancelled(outcome: Outcome) -> Result<Outcome, Refusal> {
    match outcome.verdict {
        Verdict::Cancelled => {
            Err(Refusal::host("a jail was cancelled: grade the submission again"))
        }
        _ => Ok(outcome),
    }
}

pub fn how_it_ended(outcome: &Outcome) -> &str {
    match outcome.verdict {
        Verdict::Ok => "It exited with 0.",
        _ => &outcome.message,
    }
}

/// The last line of stderr, as a sentence to append to another.
pub fn last_line(outcome: &Outcome) -> String {
    let line = outcome.stderr.text.as_deref().and_then(|text| text.trim().lines().next_back());
    line.map(|line| format!(" It said: \"{}\".", excerpt(line, 300))).unwrap_or_default()
}

//! From the end of a function test to its verdict, and words for the student.

use jaild_protocol::explain::{self, Activity};
use jaild_protocol::{Limits, Outcome, Verdict};

use super::pair::{Finished, PairRunner};
use crate::marks::{Weight, rounded};
use crate::{CaseMark, GradeVerdict};

/// The driver's timer for a test's CPU time ends it with this signal.
pub const CPU_SIGNAL: &str = "SIGPROF";

/// `earlier_cpu_ms` is the CPU time that earlier tests used in the same jail.
pub fn mark(
    test: &Weight,
    end: Finished,
    student: &Outcome,
    earlier_cpu_ms: f64,
    runner: &PairRunner,
) -> CaseMark {
    let limits = &runner.limits;
    let run = |verdict, message| (GradeVerdict::Run(verdict), message);
    let (mut verdict, mut message) = match end.kind.as_str() {
        // The timer misses the time of child processes.
        "accepted" if end.cpu_ms > limits.cpu_ms as f64 => {
            run(Verdict::CpuTime, explain::cpu_time(limits.cpu_ms))
        }
        "accepted" => (GradeVerdict::Accepted, String::new()),
        "compile" => run(Verdict::Compile, end.message),
        "output" => run(Verdict::Output, explain::output(limits.output)),
        "wall_time" => {
            let is_busy = student.cpu_ms - earlier_cpu_ms > limits.wall_ms as f64 / 4.0;
            let activity = if is_busy { Activity::Busy } else { Activity::Idle };
            run(Verdict::WallTime, explain::wall_time(limits.wall_ms, activity))
        }
        "ended" => student_died(student, limits),
        "garbled" => (
            GradeVerdict::WrongAnswer,
            "The program wrote to a file descriptor that it did not open, which garbled its answer."
                .into(),
        ),
        _ => (GradeVerdict::WrongAnswer, end.message),
    };
    // A score that the test set itself counts whether or not it went on to fail.
    let share = end.share.filter(|_| !matches!(verdict, GradeVerdict::Run(_)));
    if verdict == GradeVerdict::Accepted && share.is_some_and(|share| share < 1.0) {
        (verdict, message) = (GradeVerdict::WrongAnswer, "The test gave partial credit.".into());
    }
    if let Some(blame) = runner.helpers.blame(&end.output) {
        message = format!("{message}\n{blame}");
    } else if verdict != GradeVerdict::Accepted && !end.last_call.is_empty() {
        message = format!("{message}\nThe test's last call was {}", end.last_call);
    }
    let mut mark = test.mark(verdict, message);
    mark.score = share.map_or(mark.score, |share| rounded(share * test.points));
    (mark.output, mark.staff_note, mark.line) = (end.output, end.place, end.line);
    (mark.wall_ms, mark.cpu_ms) = (end.wall_ms.round(), end.cpu_ms.round());
    mark
}

/// The student's jail ended while the test waited for an answer.
fn student_died(student: &Outcome, limits: &Limits) -> (GradeVerdict, String) {
    let (verdict, message) = match student.verdict {
        // A busy loop meets both clocks at once.
        Verdict::Signal if student.signal.as_deref() == Some(CPU_SIGNAL) => {
            if limits.cpu_ms < limits.wall_ms || limits.cpus > 1.0 {
                (Verdict::CpuTime, explain::cpu_time(limits.cpu_ms))
            } else {
                (Verdict::WallTime, explain::wall_time(limits.wall_ms, Activity::Busy))
            }
        }
        Verdict::Ok => {
            (Verdict::Exit, "The program exited before it gave the test an answer.".into())
        }
        Verdict::Pids => (Verdict::Pids, explain::pids(limits.pids)),
        verdict => (verdict, student.message.clone()),
    };
    (GradeVerdict::Run(verdict), message)
}

/// The mark when the tests' jail died during a test that had already used the student's code.
pub fn tester_died(test: &Weight, tester: &Outcome, is_slow: bool) -> CaseMark {
    let (verdict, what) = match tester.verdict {
        _ if is_slow => (GradeVerdict::Run(Verdict::WallTime), "ran out of time"),
        Verdict::Memory => (GradeVerdict::Run(Verdict::Memory), "ran out of memory"),
        _ => (GradeVerdict::WrongAnswer, "crashed"),
    };
    let mut mark = test.mark(verdict, format!("The test {what} over the program's answers."));
    mark.staff_note = format!("In the tests' jail: {}", tester.message);
    mark
}

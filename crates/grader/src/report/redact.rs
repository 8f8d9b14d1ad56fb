//! What a student may see of a mark. Every report for students passes through here.

use jaild_protocol::Verdict;

use crate::marks::LEFT_OUT;
use crate::{CaseMark, GradeStatus, GradeVerdict, Mark};

const UNGRADABLE: &str = "This submission could not be graded, because of a fault in the assignment \
                          or the grading host. It has no mark yet. Please tell the course staff.";
const NEEDS_REVIEW: &str = "It is not clear which of these files are your program, or they can't be \
                            opened, so there is no mark yet. Hand in one copy of your own files, \
                            loose or in a zip, or ask the course staff.";

/// Copies only the fields that are known to be safe, so a new field stays out until it is added
/// here.
pub fn for_student(mark: Mark) -> Mark {
    let message = if mark.status == GradeStatus::NeedsReview {
        // The reason may name other students.
        NEEDS_REVIEW.into()
    } else if mark.score.is_none() {
        // The reason may quote a checker, or the assignment's files.
        UNGRADABLE.into()
    } else if never_ran(&mark) || !mark.cases.iter().any(|case| case.hidden && has_failed(case)) {
        mark.message
    } else {
        mark.message.lines().filter(|line| line.starts_with(LEFT_OUT)).collect()
    };
    let mut hidden = 0;
    let cases = mark.cases.into_iter().map(|case| {
        let bare = CaseMark::new(&case.name, case.max_score, case.verdict, "");
        let bare = CaseMark { score: case.score, group: case.group, ..bare };
        if case.hidden {
            hidden += 1;
            // A name can hold the input, as `test_add[2-3]` does, and a time can signal it.
            return CaseMark { name: format!("Hidden case {hidden}"), hidden: true, ..bare };
        }
        let CaseMark { message, difference, output, wall_ms, cpu_ms, .. } = case;
        let CaseMark { command, input, outputs, line, .. } = case;
        let bare = CaseMark { command, input, outputs, line, ..bare };
        CaseMark { message, difference, output, wall_ms, cpu_ms, ..bare }
    });
    Mark {
        submission: mark.submission,
        status: mark.status,
        verdict: mark.verdict,
        score: mark.score,
        cases: cases.collect(),
        student_name: mark.student_name,
        student_id: mark.student_id,
        late: mark.late,
        ..Mark::failed(mark.max_score, GradeVerdict::Invalid, message)
    }
}

/// Nobody reviews on a platform, so "needs review" becomes invalid, and the student can resubmit.
pub fn for_platform(mark: Mark) -> Mark {
    let mark = for_student(mark);
    match mark.status {
        GradeStatus::NeedsReview => {
            Mark::failed(mark.max_score, GradeVerdict::Invalid, mark.message)
        }
        _ => mark,
    }
}

/// Whether the submission was invalid or did not compile, and so ran no case.
pub fn never_ran(mark: &Mark) -> bool {
    matches!(mark.verdict, Some(GradeVerdict::Invalid | GradeVerdict::Run(Verdict::Compile)))
        && mark.cases.iter().all(|case| case.verdict == GradeVerdict::Skipped)
}

pub fn has_failed(case: &CaseMark) -> bool {
    !matches!(case.verdict, GradeVerdict::Accepted | GradeVerdict::Skipped)
}

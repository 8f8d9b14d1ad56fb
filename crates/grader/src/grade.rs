//! Grading a class: assignments, submissions, marks and reports.

mod assignment;
pub mod compare;
mod consensus;
mod engine;
mod icpc;
pub mod intake;
mod jails;
mod key;
mod marks;
pub mod python;
pub mod report;
mod scratch;
mod sources;
mod submission;
mod task;
mod ungradable;
mod validator;

pub use compare::{Comparison, LetterCase, Spacing};
pub use jails::{Host, Jails, Width};
pub use marks::{CaseMark, Difference, GradeStatus, GradeVerdict, Mark};
pub use report::{Class, Format, Report};
pub use scratch::remove_temporary_folders;
pub use sources::{check_names, sources};
pub use submission::{Submission, SubmittedFile};
pub use task::{Checked, SampleRun, Task};
pub use ungradable::{Fault, Ungradable};

//! Grading a class: assignments, submissions, marks and reports. It reaches jails only through the
//! protocol's client.
//!
//! It also re-exports the toolchain, which compiles a program once and runs it many times:
//!
//! ```no_run
//! use jaild_grader::{Build, Compiled, Languages, SourceFile};
//! use jaild_protocol::client::{Engine, Input, Request};
//! use jaild_protocol::Job;
//!
//! let engine = Engine::select(None)?;
//! let mut connection = engine.connect()?;
//! let languages = Languages::new(connection.status()?);
//! let build = Build::new(vec![SourceFile::new("main.c", b"int main() {}".as_slice())]);
//! if let Compiled::Program(program) = languages.for_file("main.c")?.compile(&mut connection, &build)? {
//!     for input in ["1 2\n", "3 4\n"] {
//!         let mut request = Request::new(Job::new(["an argument"]));
//!         request.input = Input::Bytes(input.as_bytes());
//!         println!("{}", program.capture(&mut connection, &request)?.outcome.message);
//!     }
//! }
//! # Ok::<(), jaild_protocol::Refusal>(())
//! ```

#![forbid(unsafe_code)]

mod assignment;
mod class;
mod common_failures;
mod compare;
mod engine;
mod files;
pub mod handout;
mod icpc;
pub mod intake;
mod jails;
mod key;
mod marks;
mod memo;
mod outcome;
mod python;
mod recorder;
mod report;
mod resume;
mod roster;
mod scratch;
mod sources;
mod submission;
mod task;
mod twins;
mod ungradable;
mod validator;

pub use class::grade_class;
use compare::{Comparison, LetterCase, Spacing};
pub use jaild_toolchain::{Build, Compiled, Language, Languages, Program, SourceFile};
pub use jails::Jails;
pub use marks::{CaseMark, Difference, GradeStatus, GradeVerdict, Mark};
pub use python::Params;
pub use recorder::{Observer, Recorder};
pub use report::{Format, Report};
pub use resume::ResumeFile;
pub use roster::{MatchedRoster, Roster};
pub use scratch::remove_temporary_folders;
use sources::{check_names, sources};
pub use submission::{Submission, SubmittedFile};
pub use task::{Checked, SampleRun, Task, TaskOptions};
use ungradable::Result;
pub use ungradable::{Fault, Ungradable};

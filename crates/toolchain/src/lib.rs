//! Languages, compiler caches, and compile-then-run. It reaches jails only through the client.
//!
//! Every protocol (`jailctl run`, `/v1`, Jobe) translates its request into a [`Submission`], calls
//! [`Submission::prepare`], and runs the result once or many times. The grader, which has rules of
//! its own between those steps, calls [`Language::compile`] and [`Program::run`].
//!
//! A failure counts against a program only if the language's *hello*, a program that only prints
//! that word, still works. Otherwise the toolchain is broken, and the answer is a refusal.

#![forbid(unsafe_code)]

mod cache;
mod catalog;
mod compile;
mod definition;
mod diagnosis;
mod first_imports;
mod framework;
mod hello;
mod host_paths;
pub mod imports;
mod java;
mod language;
pub mod notebook;
mod program;
mod run;
mod runner_files;
mod script;
pub mod source;
mod stage;
mod submission;
mod survey;
mod template;

pub use cache::{Cache, CacheState, tool_stamp};
pub use catalog::Languages;
pub use compile::{Build, Compiled};
pub use definition::Definition;
pub use framework::{Ending, Framework, Runner, TestResult, TestRun, Tests};
pub use host_paths::{Reader, host_path_note};
pub use imports::ImportRules;
pub use language::Language;
pub use program::{Program, sibling_job};
pub use run::run_command;
pub use script::{Discard, Script};
pub use source::SourceFile;
pub use submission::{Prepared, Sources, Submission};
pub use survey::Survey;

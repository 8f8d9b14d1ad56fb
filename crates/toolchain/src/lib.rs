//! Languages, compiler caches, and compile-then-run. It reaches jails only through the client.

#![forbid(unsafe_code)]

mod cache;
pub mod imports;
mod java;
mod language;
mod program;
pub mod source;

pub use cache::{Cache, CacheState};
pub use imports::ImportRules;
pub use language::definition::Definition;
pub use language::{Language, Languages, Survey};
pub use program::{Build, Compiled, Program, job_beside};
pub use source::SourceFile;

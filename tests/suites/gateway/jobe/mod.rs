//! Jobe's API. These tests know the server only as `super::server()`, which may be a balancer.

mod coderunner;
mod files;
mod question_types;
mod routes;
mod runs;

pub use coderunner::{CodeRunner, PREFIX, RunResult};

/// A client of the server under test.
pub fn coderunner() -> CodeRunner {
    CodeRunner::new(super::server())
}

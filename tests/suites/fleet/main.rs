//! Daemons with keyed gateways, behind a real HAProxy with the shipped config.

mod failures;
mod fleet;
mod grading;
#[path = "../gateway/jobe/mod.rs"]
mod jobe;
#[allow(dead_code)]
#[path = "../gateway/moodle/mod.rs"]
mod moodle;
mod one_host;
mod queue;
mod stickiness;
mod vpl;

/// The server for Jobe's tests.
fn server() -> jaild_tests::Http {
    fleet::Fleet::shared().http()
}

//! Daemons with keyed gateways, behind a real HAProxy with the shipped config.

mod failures;
mod fleet;
mod grading;
#[path = "../gateway/jobe/mod.rs"]
mod jobe;
mod one_host;
mod queue;
mod stickiness;

/// The server for Jobe's tests.
fn server() -> jaild_tests::Http {
    fleet::Fleet::shared().http()
}

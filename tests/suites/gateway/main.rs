//! `jailctl serve`, in front of real daemons.

mod access;
mod breakable;
mod codes;
mod jobe;
mod jobe_server;
mod native;

/// The server for Jobe's tests.
fn server() -> jaild_tests::Http {
    jaild_tests::Gateway::shared().http()
}
mod moodle;
mod page;
mod remote;
mod vpl;
mod websocket;

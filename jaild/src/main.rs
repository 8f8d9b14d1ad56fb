//! jaild runs untrusted programs, each in a fresh jail. It is four kinds of process:
//!
//! | process | module | rights | its work |
//! |---|---|---|---|
//! | builder | [`builder`] | root | builds jails, and clears up after them |
//! | supervisor | [`supervisor`] | its own uid, no capability | clients, the queue, clocks, verdicts |
//! | init | [`jail`] | capabilities in one jail only | pid 1: files in and out, reaping, killing |
//! | job | [`jail`] | none | fences itself in, parks, execs |
//!
//! A jail with a [`bridge`] network has a fifth, which keeps its network stack.
//!
//! Each has one thread. [`message`] lists all that passes between them.

mod bridge;
mod builder;
mod cgroup;
mod channel;
mod config;
mod failure;
mod fsutil;
mod host_watch;
mod jail;
mod layer;
mod log;
mod message;
mod settings;
mod supervisor;
mod sys;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use jaild_protocol::EXIT_REFUSED;

/// Runs untrusted programs, each in a fresh jail, for clients on a Unix socket.
///
/// It stays in the foreground. SIGHUP reloads the config and profiles, and SIGTERM lets running
/// jobs finish and then exits.
#[derive(Parser)]
#[command(version)]
pub struct Options {
    /// The config [default: /etc/jaild/jaild.toml, where that exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to listen [default: /run/jaild/jaild.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Check the config and profiles, and exit
    #[arg(long)]
    check: bool,
    /// Serve only the jailctl at the other end of stdin
    #[arg(long, hide = true, conflicts_with_all = ["config", "socket", "check"])]
    private: bool,
    /// systemd has just made a scope for this process, so don't ask for another
    #[arg(long, hide = true)]
    in_scope: bool,
}

fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(usage) if usage.use_stderr() => {
            eprint!("{usage}");
            return EXIT_REFUSED.into();
        }
        Err(help) => help.exit(),
    };
    let status = if options.check {
        builder::check(&options)
            .map(|profiles| println!("The config is valid. Profiles: {}.", profiles.join(", ")))
            .map(|()| 0)
    } else {
        tracing::dispatcher::with_default(&log::open(options.private), || builder::run(&options))
    };
    ExitCode::from(status.unwrap_or_else(failure::report))
}

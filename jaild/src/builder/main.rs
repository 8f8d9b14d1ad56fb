//! `jaild`, the builder: the one program that runs as root. It has one thread, starts the daemon's
//! other processes, builds jails and clears up after them. It parses no client's bytes and no config.

mod cgroup {
    mod delegate;
    mod files;
    mod locate;
    pub mod tree;
}
mod child;
mod folder_helper;
mod host;
mod jails;
mod network;
mod passed;
mod policy;
mod program;
mod rootfs;
mod server;
mod socket;
mod systemd;
mod templates;
mod uids;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use jaild::common::error::{self, Context, Result};
use jaild::common::log;
use jaild::common::query::Invocation;
use jaild_protocol::EXIT_REFUSED;

use self::cgroup::tree::Tree;
use self::policy::PolicyProcess;
use self::program::Program;

/// Runs untrusted programs, each in a fresh jail, for clients on a Unix socket.
///
/// It stays in the foreground. SIGHUP reloads the config and profiles, and SIGTERM lets running
/// jobs finish and then exits.
#[derive(Parser)]
#[command(name = "jaild", version)]
struct Options {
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
    error::exit_on_panic();
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(usage) if usage.use_stderr() => {
            eprint!("{usage}");
            return EXIT_REFUSED.into();
        }
        Err(help) => help.exit(),
    };
    let status = if options.check { check(&options) } else { run(&options) };
    ExitCode::from(status.unwrap_or_else(error::report))
}

fn check(options: &Options) -> Result<u8> {
    let mut policy = PolicyProcess::start(&Program::open(program::SUPERVISOR)?)?;
    let profiles = policy.check(invocation(options, false)?)?;
    println!("The config is valid. Profiles: {}.", profiles.join(", "));
    Ok(0)
}

/// Runs the daemon until its supervisor exits, and returns the exit status.
fn run(options: &Options) -> Result<u8> {
    let activated = systemd::take_socket()?;
    let invocation = invocation(options, activated.is_some())?;
    if !options.private {
        log::enable();
    }
    host::prepare_process()?;
    // A private engine is part of its user's own command, and keeps that command's scheduling.
    if !options.private {
        host::reset_scheduling()?;
    }
    // A restart in a scope would lose the socket that systemd handed over.
    let cgroups = Tree::create(options.in_scope || activated.is_some())?;
    let status = server::run(&cgroups, invocation, activated);
    cgroups.remove();
    status
}

fn invocation(options: &Options, is_activated: bool) -> Result<Invocation> {
    // The builder changes its working folder each time that it enters a template.
    let absolute = |path: &Option<PathBuf>| {
        path.as_ref().map(std::path::absolute).transpose().context("resolve a path")
    };
    Ok(Invocation {
        uid: rustix::process::geteuid().as_raw(),
        config: absolute(&options.config)?,
        socket: absolute(&options.socket)?,
        is_activated,
        is_private: options.private,
    })
}

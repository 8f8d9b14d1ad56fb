//! `jaild-supervisor`: the daemon's work outside the jails that needs no root. The builder starts it
//! in one of three roles, which `argv[0]` names.

mod config;
mod settings;
mod stamp;

/// `jaild-bridge`: one for each jail with a bridge. It gives that jail outbound TCP and UDP through
/// slirp4netns, behind nftables rules in the jail's network namespace.
mod network {
    pub mod addresses;
    pub mod config;
    pub mod helper;
    pub mod name_servers;
    mod rules;
}

/// `jaild-policy`: reads the config and the profiles, and tells the builder what each jail holds.
mod policy {
    mod cache_dir;
    mod filters;
    mod host;
    mod images;
    mod layout;
    pub mod process;
    mod root;
    mod runsc;
    mod sources;
    mod templates;
    mod trust;
}

/// `jaild-super`: the supervisor itself, the only process that parses a client's bytes. It has a uid
/// of its own, no capability and no access to any path, and works through descriptors from the builder.
mod server {
    mod builder;
    mod caller_socket;
    mod client;
    mod client_io;
    mod clocks;
    mod cores;
    mod daemon;
    mod denials;
    mod gvisor;
    mod idling;
    mod input;
    mod ipc;
    mod jail;
    mod job;
    mod log;
    mod output;
    mod pair;
    mod passed;
    mod plan;
    mod pool;
    pub mod process;
    mod queue;
    mod run;
    mod seats;
    mod self_test;
    mod session;
    mod snapshot;
    mod snapshot_maker;
    mod snapshots;
    mod spool;
    mod stats;
    mod sys;
    mod terminal;
    #[cfg(test)]
    mod tests;
    mod updates;
    mod verdict;
    mod warm;
}

use std::process::ExitCode;

use jaild::common::error;
use jaild::unprivileged::confine::start;

fn main() -> ExitCode {
    error::exit_on_panic();
    let role = std::env::args_os().next().unwrap_or_default();
    let result = match role.to_str() {
        Some("jaild-policy") => start(c"jaild-policy").and_then(policy::process::main),
        Some("jaild-bridge") => start(c"jaild-bridge").and_then(network::helper::main),
        _ => start(c"jaild-super").and_then(server::process::main),
    };
    result.map_or_else(error::report, |()| 0).into()
}

//! `jailctl probe` and the start-up self-test. Each test runs hundreds of jails, so only on the host.

mod callers;
mod configs;
mod sabotage;
mod self_test;

use jaild_tests::{Daemon, Folder};

/// A daemon with these profiles of the administrator's, each a name and its TOML.
fn daemon_with_profiles(profiles: &[(&str, &str)]) -> Daemon {
    let folder = Folder::default();
    for (name, text) in profiles {
        folder.write(&format!("{name}.toml"), text);
    }
    Daemon::start(&format!("profile_dirs = [{:?}]", folder.root()))
}

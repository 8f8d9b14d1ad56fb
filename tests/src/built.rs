//! Where the things under test are.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static BINARIES: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("JAILD_TEST_BINARIES").map_or_else(build, PathBuf::from));

/// All that is installed.
pub const PROGRAMS: [&str; 4] = ["jaild", "jaild-supervisor", "jaild-init", "jailctl"];

/// The path of one of [`PROGRAMS`]: in the folder `JAILD_TEST_BINARIES`, or freshly built.
pub fn binary(name: &str) -> String {
    let path = BINARIES.join(name);
    let path = path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    path.display().to_string()
}

/// The path of what `tests/jail/NAME.c` was compiled to.
pub fn program_path(name: &str) -> String {
    format!("{}/{name}", env!("OUT_DIR"))
}

/// `cargo test` does not rebuild another package's binaries, and stale ones would prove nothing.
fn build() -> PathBuf {
    let this_test = env::current_exe().unwrap();
    let folder = this_test.ancestors().nth(2).expect("tests run from target/PROFILE/deps");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--package", "jaild", "--package", "jailctl"]);
    if folder.ends_with("release") {
        cargo.arg("--release");
    }
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().is_ok_and(|s| s.success());
    assert!(built, "can't build jaild and jailctl: build them, and set JAILD_TEST_BINARIES");
    folder.into()
}

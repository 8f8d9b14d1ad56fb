//! Finds and starts the programs that the benchmarks use.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jaild_protocol::JOB_PATH;

use crate::error::Result;

/// A program that was built beside this one.
pub fn built(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    if !path.exists() {
        return Err(format!("{path:?} is missing: use scripts/bench, which builds it").into());
    }
    Ok(path)
}

/// A command with a job's environment, no input, and a pipe for its output.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs([("PATH", JOB_PATH), ("HOME", "/work"), ("LANG", "C.UTF-8")]);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

/// Runs `command` to its end. A failure is an error that quotes its output.
pub fn run_checked(command: &mut Command) -> Result<()> {
    let run = command.output()?;
    if !run.status.success() {
        let output = [run.stdout, run.stderr].concat();
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output).trim()).into());
    }
    Ok(())
}

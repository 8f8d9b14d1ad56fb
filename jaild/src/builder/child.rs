//! The builder's children: work that would change the builder itself, and ending them all.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use jaild::common::channel::{self, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::common::{log, sys};
use jaild_protocol::EXIT_REFUSED;
use nix::sched::CloneFlags;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// How long killed children are waited for.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `work` in a fork with new `namespaces`, and returns the descriptor
/// that it makes. `then` gets the child's folder in `/proc`, before the child is reaped. The outer
/// error says that the child could not be started.
pub fn run_in_child(
    step: &str,
    namespaces: CloneFlags,
    work: impl FnOnce() -> Result<OwnedFd>,
    then: impl FnOnce(&str) -> Result<()>,
) -> Result<Result<OwnedFd>> {
    let (report, reports) = channel::pair::<Result<()>, ()>()?;
    let child = sys::fork(namespaces, &[report.as_raw_fd()], move || {
        let sent = match work() {
            Ok(made) => report.send(&Ok(()), &[made.as_fd()]),
            Err(error) => report.send(&Err(error), &[]),
        };
        sent.map_or(EXIT_REFUSED, |()| 0)
    });
    let child = child.context(format_args!("create a process and its namespaces to {step}"))?;
    let received = reports.recv().context(step);
    let received = then(&format!("/proc/{}", child.as_raw_nonzero())).and(received);
    waitpid(Some(child), WaitOptions::empty()).context(step)?;
    Ok(received.and_then(|received| {
        let Received { message, mut descriptors } =
            received.ok_or_else(|| Error::new(step, "its process died"))?;
        message.and_then(|()| descriptors.take())
    }))
}

/// For the daemon's exit, so that its cgroups can be removed.
pub fn kill_and_reap(children: impl IntoIterator<Item = Pid>) {
    // Only a child that is not yet reaped gives `None`, so no reused pid gets the signal.
    let is_running = |child: &Pid| matches!(waitpid(Some(*child), WaitOptions::NOHANG), Ok(None));
    let mut running: Vec<Pid> = children.into_iter().filter(is_running).collect();
    for errno in running.iter().filter_map(|child| kill_process(*child, Signal::KILL).err()) {
        log::warn(format_args!("could not kill a process: {errno}"));
    }
    let deadline = Instant::now() + EXIT_TIMEOUT;
    while !running.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(100));
        running.retain(is_running);
    }
}

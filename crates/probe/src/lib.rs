//! Proves each fence from inside real jails. `docs/administration.md` explains its use.
//!
//! A small embedded program, the payload, acts inside a jail and reports what the kernel said.
//! All judging happens here. [`run`] is the whole probe, and [`self_test`] the part of it that the
//! daemon runs on itself.

#![forbid(unsafe_code)]

mod check;
mod checks;
mod finding;
mod probe_job;
mod runner;
pub mod self_test;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use jaild_policy::Policy;
use jaild_protocol::Refusal;
use jaild_protocol::client::Engine;
use serde::Serialize;

use crate::check::Check;
use crate::finding::CheckError;
pub use crate::probe_job::{PAYLOAD, PAYLOAD_NAME};
use crate::runner::{Runner, Scope};

/// The most jobs that the probe runs at once.
const MAX_CONNECTIONS: usize = 4;

/// What the probe found.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub checks: Vec<Checked>,
    /// What this host or its config gives no way to show. None of these counts as passed.
    pub not_checked: Vec<NotChecked>,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    pub name: String,
    pub layer: String,
    pub passed: bool,
    /// What was seen.
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct NotChecked {
    pub name: String,
    pub layer: String,
    pub reason: String,
}

/// Runs every check, under one `profile` or under whichever will do. A refusal means that the probe
/// could not run, and says nothing of a fence.
pub fn run(engine: &Engine, profile: Option<&str>) -> Result<Findings, Refusal> {
    let status = engine.connect()?.status()?;
    let policy = Policy::built_in().map_err(|error| Refusal::host(error.to_string()))?;
    let scope = Scope::new(&status, profile)?;
    Runner::new(engine, &status, &policy, &scope).confirm_jobs_run()?;
    // Only now does it hold what an init has reported.
    let status = engine.connect()?.status()?;
    let runner = || Runner::new(engine, &status, &policy, &scope);

    let checks = checks::all(&policy, &status, &scope);
    let (next, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        let (mut runner, mut found) = (runner(), Vec::new());
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(check) = checks.get(index).filter(|_| !is_over.load(Relaxed)) else {
                return found;
            };
            let finding = (check.run)(&mut runner);
            is_over.fetch_or(matches!(finding, Err(CheckError::Aborted(_))), Relaxed);
            found.push((index, finding));
        }
    };
    let mut found: Vec<_> = thread::scope(|scope| {
        let connections = status.load.slots.clamp(1, MAX_CONNECTIONS);
        let workers: Vec<_> = (0..connections).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no check panics")).collect()
    });
    found.sort_by_key(|(index, _)| (&checks[*index].layer, *index));

    let mut findings = Findings::default();
    for (index, finding) in found {
        let Check { name, layer, .. } = &checks[index];
        let (name, layer, passed) = (name.clone(), layer.clone(), finding.is_ok());
        match finding {
            Ok(reason) | Err(CheckError::Failed(reason)) => {
                findings.checks.push(Checked { name, layer, passed, reason });
            }
            Err(CheckError::NotChecked(reason)) => {
                findings.not_checked.push(NotChecked { name, layer, reason });
            }
            Err(CheckError::Aborted(refusal)) => return Err(refusal),
        }
    }
    Ok(findings)
}

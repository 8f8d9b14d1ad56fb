//! The ways to run a workload that are compared, and the order in which they run.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::thread::sleep;
use std::time::Duration;

use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::peers::Peer;
use crate::runners::{self, Processes, Run, Runner};
use crate::workload::Workload;

pub const NO_SANDBOX: &str = "no sandbox";
pub const SOCKET: &str = "jaild, over the socket";
pub const JAILCTL: &str = "the whole `jailctl run`";

pub enum Method {
    NoSandbox,
    Socket(Rc<Daemon>),
    Jailctl(Rc<Daemon>),
    Peer(Peer),
}

pub struct Candidate {
    pub name: String,
    pub method: Method,
}

impl Candidate {
    pub fn runner(&self, workload: &Workload, client: usize) -> Result<Box<dyn Runner>> {
        match &self.method {
            Method::NoSandbox => runners::no_sandbox(workload),
            Method::Socket(daemon) => runners::over_socket(daemon, workload),
            Method::Jailctl(daemon) => Ok(runners::jailctl(daemon, workload)),
            Method::Peer(peer) => {
                let (steps, main) = peer.steps(workload, client)?;
                Ok(Box::new(Processes { steps, main }))
            }
        }
    }

    pub fn is_baseline(&self) -> bool {
        matches!(self.method, Method::NoSandbox)
    }

    pub fn daemon(&self) -> Option<&Daemon> {
        match &self.method {
            Method::Socket(daemon) | Method::Jailctl(daemon) => Some(daemon),
            Method::NoSandbox | Method::Peer(_) => None,
        }
    }
}

/// The first candidate is the baseline.
pub struct Comparison(pub Vec<Candidate>);

impl Comparison {
    pub fn new(daemon: Daemon, options: &Options) -> Result<Self> {
        let mut comparison =
            Self(vec![Candidate { name: NO_SANDBOX.into(), method: Method::NoSandbox }]);
        comparison.add(daemon, "");
        if let Some(binaries) = &options.against {
            comparison.add(Daemon::launch(Some(binaries), "")?, ", other build");
        }
        let candidate =
            |peer: Peer| Candidate { name: peer.name().into(), method: Method::Peer(peer) };
        comparison.0.extend(Peer::present(&options.without).map(candidate));
        Ok(comparison)
    }

    /// Adds both ways to use a daemon.
    pub fn add(&mut self, daemon: Daemon, suffix: &str) {
        let daemon = Rc::new(daemon);
        self.0.extend([
            Candidate { name: format!("{SOCKET}{suffix}"), method: Method::Socket(daemon.clone()) },
            Candidate { name: format!("{JAILCTL}{suffix}"), method: Method::Jailctl(daemon) },
        ]);
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|candidate| candidate.name == name)
    }

    pub fn order(&self, round: usize) -> Vec<usize> {
        shuffled(self.0.len(), round)
    }

    /// Each candidate's runs, one from each round.
    pub fn interleave(&self, workload: &Workload, schedule: &Schedule) -> Result<Vec<Vec<Run>>> {
        let runners = self.0.iter().map(|it| Ok((it.name.as_str(), it.runner(workload, 0)?)));
        interleave(&mut runners.collect::<Result<Vec<_>>>()?, schedule)
    }
}

/// A seeded shuffle for each round, so that no runner always follows the same one's clean-up.
fn shuffled(count: usize, round: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    order.sort_by_key(|index| hasher.hash_one((round, *index)));
    order
}

/// Each named runner's runs. The runners alternate, so that noise affects them all. Each run
/// follows an idle gap, since a tight loop hides the costs of waking up.
pub fn interleave(
    runners: &mut [(&str, Box<dyn Runner>)],
    schedule: &Schedule,
) -> Result<Vec<Vec<Run>>> {
    let mut runs = Vec::from_iter(runners.iter().map(|_| Vec::new()));
    for round in 0..schedule.warm_up + schedule.rounds {
        for index in shuffled(runners.len(), round) {
            sleep(schedule.gap);
            let (name, runner) = &mut runners[index];
            let run = runner.run().map_err(|error| format!("{name}: {error}"))?;
            runs[index].extend((round >= schedule.warm_up).then_some(run));
        }
    }
    Ok(runs)
}

pub struct Schedule {
    /// Rounds that are not counted.
    pub warm_up: usize,
    pub rounds: usize,
    pub gap: Duration,
}

impl Schedule {
    /// What `--samples` and `--gap-ms` ask for.
    pub fn for_latency(options: &Options) -> Self {
        Self {
            warm_up: 10,
            rounds: options.samples.get(),
            gap: Duration::from_millis(options.gap_ms),
        }
    }
}

//! Who takes part in a comparison, and the order of their turns.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::thread::sleep;
use std::time::Duration;

use crate::Result;
use crate::daemon::Daemon;
use crate::options::Options;
use crate::peers::Peer;
use crate::runners::{self, Processes, Run, Runner};
use crate::workload::Workload;

pub const NO_SANDBOX: &str = "no sandbox";
pub const SOCKET: &str = "jaild, over the socket";
pub const JAILCTL: &str = "the whole `jailctl run`";

pub enum Way {
    NoSandbox,
    Socket(Rc<Daemon>),
    Jailctl(Rc<Daemon>),
    Peer(Peer),
}

pub struct Entrant {
    pub name: String,
    pub way: Way,
}

impl Entrant {
    pub fn runner(&self, workload: &Workload, client: usize) -> Result<Box<dyn Runner>> {
        match &self.way {
            Way::NoSandbox => runners::no_sandbox(workload),
            Way::Socket(daemon) => runners::over_socket(daemon, workload),
            Way::Jailctl(daemon) => Ok(runners::jailctl(daemon, workload)),
            Way::Peer(peer) => {
                let (steps, main) = peer.steps(workload, client)?;
                Ok(Box::new(Processes { steps, main }))
            }
        }
    }

    pub fn is_baseline(&self) -> bool {
        matches!(self.way, Way::NoSandbox)
    }

    pub fn daemon(&self) -> Option<&Daemon> {
        match &self.way {
            Way::Socket(daemon) | Way::Jailctl(daemon) => Some(daemon),
            Way::NoSandbox | Way::Peer(_) => None,
        }
    }
}

/// The first entrant is the baseline.
pub struct Field(pub Vec<Entrant>);

impl Field {
    pub fn new(daemon: Daemon, options: &Options) -> Result<Self> {
        let mut field = Self(vec![Entrant { name: NO_SANDBOX.into(), way: Way::NoSandbox }]);
        field.add(daemon, "");
        if let Some(binaries) = &options.against {
            field.add(Daemon::launch(Some(binaries), "")?, ", other build");
        }
        let entrant = |peer: Peer| Entrant { name: peer.name().into(), way: Way::Peer(peer) };
        field.0.extend(Peer::present(options).map(entrant));
        Ok(field)
    }

    /// Enters both ways to use a daemon.
    pub fn add(&mut self, daemon: Daemon, suffix: &str) {
        let daemon = Rc::new(daemon);
        self.0.extend([
            Entrant { name: format!("{SOCKET}{suffix}"), way: Way::Socket(daemon.clone()) },
            Entrant { name: format!("{JAILCTL}{suffix}"), way: Way::Jailctl(daemon) },
        ]);
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|entrant| entrant.name == name)
    }

    pub fn order(&self, round: usize) -> Vec<usize> {
        shuffled(self.0.len(), round)
    }

    /// Each entrant's runs, one from each round.
    pub fn take_turns(&self, workload: &Workload, turns: &Turns) -> Result<Vec<Vec<Run>>> {
        let runners = self.0.iter().map(|it| Ok((it.name.as_str(), it.runner(workload, 0)?)));
        take_turns(&mut runners.collect::<Result<Vec<_>>>()?, turns)
    }
}

/// A seeded shuffle for each round, so that nobody always inherits the same one's clean-up.
fn shuffled(count: usize, round: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    order.sort_by_key(|index| hasher.hash_one((round, *index)));
    order
}

/// Each named runner's runs. They take turns, so that a noisy spell hits them all, and each run
/// follows an idle gap, since a tight loop hides the costs of waking up.
pub fn take_turns(runners: &mut [(&str, Box<dyn Runner>)], turns: &Turns) -> Result<Vec<Vec<Run>>> {
    let mut runs = Vec::from_iter(runners.iter().map(|_| Vec::new()));
    for round in 0..turns.warm_up + turns.rounds {
        for index in shuffled(runners.len(), round) {
            sleep(turns.gap);
            let (name, runner) = &mut runners[index];
            let run = runner.run().map_err(|error| format!("{name}: {error}"))?;
            runs[index].extend((round >= turns.warm_up).then_some(run));
        }
    }
    Ok(runs)
}

pub struct Turns {
    /// Rounds that are not counted.
    pub warm_up: usize,
    pub rounds: usize,
    pub gap: Duration,
}

//! Runs the mix from many connections, and watches the daemon meanwhile.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::census::{Census, kernel_cgroups};
use super::mix::Kind;
use crate::daemon::Daemon;
use crate::error::Result;

const SNAPSHOT_INTERVAL: Duration = Duration::from_millis(100);
/// Wrong results past this many are only counted.
const MAX_SHOWN: usize = 20;

/// One job that has ended.
pub struct Record {
    pub kind: Kind,
    pub is_right: bool,
    pub cpu_ms: Option<f64>,
    pub took: Duration,
    /// Which tenth of the jobs it was submitted in.
    pub tenth: usize,
}

/// The daemon at one moment.
pub struct Snapshot {
    /// Which tenth of the jobs was ending.
    pub tenth: usize,
    pub memory: f64,
    pub descriptors: usize,
    pub kernel_cgroups: usize,
}

pub struct Load {
    pub records: Vec<Record>,
    pub snapshots: Vec<Snapshot>,
    pub took: Duration,
}

pub fn apply(daemon: &Daemon, census: &Census, jobs: usize, connections: usize) -> Result<Load> {
    let [submitted, ended, wrong] = [0; 3].map(AtomicUsize::new);
    let tenth = |number: usize| (number * 10 / jobs).min(9);
    let run_jobs = |mut connection| {
        let numbers = std::iter::repeat_with(|| submitted.fetch_add(1, Relaxed));
        let run = |number| {
            let (kind, began) = (Kind::of(number), Instant::now());
            let result = kind.run(number, daemon, &mut connection).inspect_err(|error| {
                if wrong.fetch_add(1, Relaxed) < MAX_SHOWN {
                    eprintln!("bench: job {number} ({kind:?}) went wrong: {error}");
                }
            });
            ended.fetch_add(1, Relaxed);
            let (is_right, took) = (result.is_ok(), began.elapsed());
            let cpu_ms = result.ok().flatten().map(|outcome| outcome.cpu_ms);
            Record { kind, is_right, cpu_ms, took, tenth: tenth(number) }
        };
        numbers.take_while(|number| *number < jobs).map(run).collect::<Vec<_>>()
    };
    let connections = (0..connections).map(|_| daemon.engine.connect());
    let connections = connections.collect::<std::result::Result<Vec<_>, _>>()?;
    let began = Instant::now();
    thread::scope(|scope| {
        let spawn = |connection| scope.spawn(move || run_jobs(connection));
        let clients: Vec<_> = connections.into_iter().map(spawn).collect();
        let mut snapshots = Vec::new();
        while !clients.iter().all(|client| client.is_finished()) {
            snapshots.push(Snapshot {
                tenth: tenth(ended.load(Relaxed)),
                memory: census.memory()?,
                descriptors: census.descriptors()?,
                kernel_cgroups: kernel_cgroups()?,
            });
            thread::sleep(SNAPSHOT_INTERVAL);
        }
        let mut records = Vec::with_capacity(jobs);
        for client in clients {
            records.extend(client.join().map_err(|_| "a client panicked")?);
        }
        Ok(Load { records, snapshots, took: began.elapsed() })
    })
}

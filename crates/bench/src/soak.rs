//! Many mixed jobs from many connections: no wrong verdict, no leak and no drift.

mod census;
mod load;
mod mix;

use std::thread::sleep;
use std::time::{Duration, Instant};

use self::census::{Census, kernel_cgroups};
use self::load::{Load, Snapshot};
use self::mix::{Kind, MIX};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::samples::Samples;
use crate::table::{Table, megabytes, milliseconds};

/// Long enough for the daemon to park its jails, and for the kernel to free what it can.
const REST: Duration = Duration::from_secs(3);
const IDLE_RUNS: usize = 200;
const IDLE_GAP: Duration = Duration::from_millis(10);

/// The daemon with no load on it.
struct Idle {
    counts: [(&'static str, usize); 4],
    kernel_cgroups: usize,
    memory: f64,
    latency: Samples,
}

/// Prints its tables, and then fails if they show a wrong result or a leak.
pub fn run(options: &Options) -> Result<()> {
    let (jobs, connections) = (options.jobs.get(), options.connections.get());
    let daemon = Daemon::start(options)?;
    let census = Census::new(&daemon)?;
    // Warm up first, so that whatever is set up on first use doesn't count as a leak.
    load::apply(&daemon, &census, 100, 1)?;
    let idle_loop = one_at_a_time(&daemon, Kind::FixedLoop)?.map(|(_, cpu_ms)| cpu_ms).collect();
    let before = rest(&daemon, &census)?;
    let load = load::apply(&daemon, &census, jobs, connections)?;
    let after = rest(&daemon, &census)?;

    let tables = [
        verdicts(&load, connections),
        drift(&load),
        leaks(&before, &after),
        spread(idle_loop, &load),
    ];
    tables.iter().for_each(|table| print!("\n{table}"));
    match faults(&load, &before, &after).as_slice() {
        [] => Ok(()),
        faults => Err(format!("the soak failed: {}", faults.join("; ")).into()),
    }
}

/// Each run's round trip and CPU time.
fn one_at_a_time(daemon: &Daemon, kind: Kind) -> Result<std::vec::IntoIter<(Duration, f64)>> {
    let mut connection = daemon.engine.connect()?;
    let run = |number| {
        sleep(IDLE_GAP);
        let began = Instant::now();
        let outcome = kind.run(number, daemon, &mut connection)?.ok_or("a job had no result")?;
        Ok((began.elapsed(), outcome.cpu_ms))
    };
    (0..IDLE_RUNS).map(run).collect::<Result<Vec<_>>>().map(Vec::into_iter)
}

fn rest(daemon: &Daemon, census: &Census) -> Result<Idle> {
    let latency = one_at_a_time(daemon, Kind::Echo)?.map(|(took, _)| took).collect();
    sleep(REST);
    let (counts, memory) = (census.counts()?, census.memory()?);
    Ok(Idle { counts, kernel_cgroups: kernel_cgroups()?, memory, latency })
}

fn faults(load: &Load, before: &Idle, after: &Idle) -> Vec<String> {
    let wrong = load.records.iter().filter(|record| !record.is_right).count();
    let mut faults = Vec::from_iter((wrong > 0).then(|| format!("{wrong} jobs went wrong")));
    for ((name, before), (_, after)) in before.counts.into_iter().zip(after.counts) {
        faults.extend((after > before).then(|| format!("{name} grew from {before} to {after}")));
    }
    // Page cache pins the cgroup of the job that first read a file, which levels off. A leak doesn't.
    let cgroups = |tenth| median(load, tenth, |snapshot| snapshot.kernel_cgroups as f64);
    let growth = cgroups(9) - cgroups(4);
    if growth > (load.records.len() as f64 / 1000.0).max(100.0) {
        faults.push(format!("the kernel's cgroups grew by {growth} in the second half"));
    }
    let memory = |tenth| median(load, tenth, |snapshot| snapshot.memory);
    let growth = memory(9) - memory(4);
    if growth > 1e6 {
        faults.push(format!("the daemon's RSS grew by {} in the second half", megabytes(growth)));
    }
    faults
}

fn median(load: &Load, tenth: usize, figure: fn(&Snapshot) -> f64) -> f64 {
    let snapshots = load.snapshots.iter().filter(|snapshot| snapshot.tenth == tenth);
    snapshots.map(figure).collect::<Samples>().median()
}

fn verdicts(load: &Load, connections: usize) -> Table {
    let (jobs, seconds) = (load.records.len(), load.took.as_secs_f64());
    let rate = jobs as f64 / seconds;
    let title = format!(
        "Soak: {jobs} jobs from {connections} connections in {seconds:.0} s, {rate:.0} a second"
    );
    let mut table = Table::new(title, &["job", "expected verdict", "runs", "wrong"]);
    for (kind, _, about) in MIX {
        let runs = || load.records.iter().filter(|record| record.kind == kind);
        table.row([
            about.into(),
            kind.verdict().map_or("none".into(), |verdict| format!("`{}`", verdict.name())),
            runs().count().to_string(),
            runs().filter(|record| !record.is_right).count().to_string(),
        ]);
    }
    table
}

fn drift(load: &Load) -> Table {
    let header =
        &["tenth", "median latency", "p99", "daemon's RSS", "descriptors", "kernel's cgroups"];
    let mut table = Table::new("Soak: under load, from start to end", header);
    for tenth in 0..10 {
        let jobs = load.records.iter().filter(|job| job.tenth == tenth && job.kind == Kind::Echo);
        let latency: Samples = jobs.map(|job| job.took).collect();
        table.row([
            (tenth + 1).to_string(),
            format!("{:.0} ms", latency.median()),
            format!("{:.0} ms", latency.percentile(99)),
            megabytes(median(load, tenth, |snapshot| snapshot.memory)),
            median(load, tenth, |snapshot| snapshot.descriptors as f64).to_string(),
            median(load, tenth, |snapshot| snapshot.kernel_cgroups as f64).to_string(),
        ]);
    }
    table
}

fn leaks(before: &Idle, after: &Idle) -> Table {
    let mut table = Table::new("Soak: at rest", &["figure", "before", "after"]);
    let mut row = |name: &str, figure: &dyn Fn(&Idle) -> String| {
        table.row([name.into(), figure(before), figure(after)]);
    };
    for (index, (name, _)) in before.counts.iter().enumerate() {
        row(name, &|rest| rest.counts[index].1.to_string());
    }
    row("kernel's cgroups, with dying ones", &|rest| rest.kernel_cgroups.to_string());
    row("daemon's RSS", &|rest| megabytes(rest.memory));
    row("median latency", &|rest| milliseconds(rest.latency.median()));
    table
}

fn spread(idle: Samples, load: &Load) -> Table {
    let header = &["host", "runs", "least", "median", "p99", "most", "deviation / mean"];
    let mut table = Table::new("Soak: CPU time of one fixed loop", header);
    let loops = load.records.iter().filter(|record| record.kind == Kind::FixedLoop);
    for (host, times) in
        [("idle", idle), ("under load", loops.filter_map(|run| run.cpu_ms).collect())]
    {
        let mut row = vec![host.into(), times.count().to_string()];
        row.extend(times.cells([0, 50, 99, 100]));
        row.push(format!("{:.1}%", times.variation() * 100.0));
        table.row(row);
    }
    table
}

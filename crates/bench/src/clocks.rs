//! How late each clock stops a job.

use std::time::Instant;

use jaild_protocol::client::{Connection, Request};
use jaild_protocol::{Job, Limit, Verdict};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::samples::Samples;
use crate::table::Table;

const RUNS: u64 = 20;
const SCRIPTS: [(&str, &str); 2] = [
    ("one busy process", "while :; do :; done"),
    ("a tree of four", "spin() { while :; do :; done; }; (spin & spin) & spin & spin"),
];

pub fn measure(options: &Options) -> Result<Table> {
    let title = format!("How late the clocks fire: {RUNS} runs each");
    let mut table = Table::new(title, &["clock", "job", "median", "worst"]);
    let daemon = Daemon::start(options)?;
    let mut connection = daemon.engine.connect()?;
    for (name, clock) in [("wall", Limit::Wall), ("CPU", Limit::Cpu)] {
        for (job, script) in SCRIPTS {
            // Uneven limits keep the runs out of step with the scheduler's periods.
            let runs = (0..RUNS).map(|n| lateness(&mut connection, script, clock, 100 + 7 * n));
            let late: Samples = runs.collect::<Result<_>>()?;
            let [median, worst] = late.cells([50, 100]);
            table.row([name.into(), job.into(), median, worst]);
        }
    }
    Ok(table)
}

/// In milliseconds. Wall time is the client's own, so it includes the start and the clean-up.
fn lateness(connection: &mut Connection, script: &str, clock: Limit, limit: u64) -> Result<f64> {
    let mut job = Job::new(["sh", "-c", script]);
    job.limits.set(Limit::Wall, 10_000);
    job.limits.set(Limit::Cpu, 10_000);
    job.limits.set(clock, limit);
    let began = Instant::now();
    let outcome = connection.capture(&Request::new(job))?.outcome;
    let used = match (clock, outcome.verdict) {
        (Limit::Wall, Verdict::WallTime) => began.elapsed().as_secs_f64() * 1000.0,
        (Limit::Cpu, Verdict::CpuTime) => outcome.cpu_ms,
        _ => return Err(format!("the clock did not stop the job: {}", outcome.message).into()),
    };
    Ok(used - limit as f64)
}

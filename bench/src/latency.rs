//! One run at a time. The kinds take turns, so that a noisy spell hits them all, and each run
//! follows an idle gap, since a tight loop hides the costs of waking up.

use std::thread::sleep;
use std::time::Duration;

use crate::daemon::Daemon;
use crate::table::Table;
use crate::{Options, Result, WORKLOADS, runners};

const WARM_UP_ROUNDS: usize = 10;

pub fn measure(options: &Options) -> Result<Table> {
    let Options { samples, gap_ms, .. } = options;
    let title = format!("Latency: {samples} runs each, every one after {gap_ms} ms idle");
    let mut table = Table::new(title, &["command", "run by", "median", "p99", "median / bare"]);
    let daemon = Daemon::start()?;
    for argv in WORKLOADS {
        let timings = sample(&daemon, argv, options)?;
        let bare = percentile(&timings[0], 50);
        for (kind, sorted) in runners::ALL.iter().zip(&timings) {
            let median = percentile(sorted, 50);
            table.row([
                format!("`{}`", argv.join(" ")),
                kind.name.into(),
                format!("{median:.2} ms"),
                format!("{:.2} ms", percentile(sorted, 99)),
                format!("{:.2}", median / bare),
            ]);
        }
    }
    Ok(table)
}

/// Each kind's timings, sorted.
fn sample(daemon: &Daemon, argv: &[&str], options: &Options) -> Result<Vec<Vec<Duration>>> {
    let runners = runners::ALL.iter().map(|kind| (kind.new)(daemon, argv));
    let mut runners = runners.collect::<Result<Vec<_>>>()?;
    let mut timings = vec![Vec::new(); runners.len()];
    for round in 0..WARM_UP_ROUNDS + options.samples.get() {
        for (runner, timings) in runners.iter_mut().zip(&mut timings) {
            sleep(Duration::from_millis(options.gap_ms));
            let took = runner.run()?;
            timings.extend((round >= WARM_UP_ROUNDS).then_some(took));
        }
    }
    timings.iter_mut().for_each(|timings| timings.sort());
    Ok(timings)
}

/// In milliseconds, by nearest rank.
fn percentile(sorted: &[Duration], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
}

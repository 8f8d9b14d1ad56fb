//! One run at a time. The kinds take turns, so that a noisy spell hits them all, and each run
//! follows an idle gap, since a tight loop hides the costs of waking up.

use std::thread::sleep;
use std::time::Duration;

use crate::daemon::Daemon;
use crate::samples::Samples;
use crate::table::{Table, milliseconds};
use crate::{Options, Result, WORKLOADS, runners};

const WARM_UP_ROUNDS: usize = 10;

pub fn measure(options: &Options) -> Result<Table> {
    let Options { samples, gap_ms, .. } = options;
    let title = format!("Latency: {samples} runs each, every one after {gap_ms} ms idle");
    let mut table = Table::new(title, &["command", "run by", "median", "p99", "median / bare"]);
    let daemon = Daemon::start()?;
    for argv in WORKLOADS {
        let timings = sample(&daemon, argv, options)?;
        let bare = timings[0].median();
        for (kind, times) in runners::ALL.iter().zip(&timings) {
            let median = times.median();
            table.row([
                format!("`{}`", argv.join(" ")),
                kind.name.into(),
                milliseconds(median),
                milliseconds(times.percentile(99)),
                format!("{:.2}", median / bare),
            ]);
        }
    }
    Ok(table)
}

/// Each kind's timings.
fn sample(daemon: &Daemon, argv: &[&str], options: &Options) -> Result<Vec<Samples>> {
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
    Ok(timings.into_iter().map(Samples::from_iter).collect())
}

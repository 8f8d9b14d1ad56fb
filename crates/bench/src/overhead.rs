//! What the fences cost a program that is already running. The program times itself.

use std::time::Duration;

use crate::comparison::{Comparison, Method, SOCKET, Schedule};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::runners::Run;
use crate::samples::{Estimate, Samples};
use crate::summary::{Bound::AtMost, Summary};
use crate::table::Table;
use crate::workload::Workload;

/// Lets the last sandbox be torn down.
const GAP: Duration = Duration::from_millis(15);
/// Each is an argument of self-timed.c, and its name in the tables.
const CALLS: [(&str, &str); 3] = [
    ("getppid", "`getppid`, allowed outright"),
    ("fcntl", "`fcntl`, with an argument rule"),
    ("open", "`open` and `close`, through Landlock"),
];

pub fn cpu(options: &Options, summary: &mut Summary) -> Result<Table> {
    let comparison = comparison(options)?;
    let times = time(&comparison, "compute", options)?;
    let title = format!("A CPU-bound program: {} runs each", options.repeats);
    let header = &["run by", "1,000 multiplications", "slower by (95% interval)"];
    let mut table = Table::new(title, header);
    let mut ratios = Vec::new();
    for (candidate, own) in comparison.0.iter().zip(&times) {
        let slower = paired(own, &times[0], |own, bare| (own / bare - 1.0) * 100.0);
        let shown = if candidate.is_baseline() { String::new() } else { slower.show("%") };
        table.row([candidate.name.clone(), median(own), shown]);
        ratios.push(1.0 + slower.median / 100.0);
        if candidate.name == SOCKET {
            summary.judge_estimate("a CPU-bound program, slower by", &slower, AtMost(1.0), "%");
        }
    }
    summary.chart.add("A CPU-bound loop, once started", &comparison, ratios);
    Ok(table)
}

pub fn syscalls(options: &Options, summary: &mut Summary) -> Result<Table> {
    let comparison = comparison(options)?;
    let title = format!("Syscall-bound programs: {} runs each", options.repeats);
    let mut table = Table::new(title, &["call", "run by", "each", "added (95% interval)"]);
    for (operation, call) in CALLS {
        let times = time(&comparison, operation, options)?;
        for (candidate, own) in comparison.0.iter().zip(&times) {
            let added = paired(own, &times[0], |own, bare| own - bare);
            let shown = if candidate.is_baseline() { String::new() } else { added.show(" ns") };
            table.row([call.into(), candidate.name.clone(), median(own), shown]);
            if candidate.name == SOCKET {
                summary.judge_estimate(&format!("added to {call}"), &added, AtMost(50.0), " ns");
            }
        }
    }
    Ok(table)
}

/// A job runs the same whichever client sent it, so jailctl is left out.
fn comparison(options: &Options) -> Result<Comparison> {
    let mut comparison = Comparison::new(Daemon::start(options)?, options)?;
    comparison.0.retain(|candidate| !matches!(candidate.method, Method::Jailctl(_)));
    Ok(comparison)
}

/// Each candidate's nanoseconds, by round.
fn time(comparison: &Comparison, operation: &str, options: &Options) -> Result<Vec<Vec<f64>>> {
    let schedule = Schedule { warm_up: 1, rounds: options.repeats.get(), gap: GAP };
    let runs = comparison.interleave(&Workload::program("self-timed", operation)?, &schedule)?;
    let printed = |run: &Run| -> Result<f64> {
        let text = String::from_utf8_lossy(&run.stdout);
        Ok(text.trim().parse().map_err(|_| format!("self-timed printed {text:?}"))?)
    };
    runs.iter().map(|runs| runs.iter().map(printed).collect()).collect()
}

/// Comparing within each round cancels the machine's slow drift.
fn paired(own: &[f64], bare: &[f64], compare: fn(f64, f64) -> f64) -> Estimate {
    own.iter().zip(bare).map(|(own, bare)| compare(*own, *bare)).collect::<Samples>().estimate()
}

fn median(nanoseconds: &[f64]) -> String {
    format!("{:.1} ns", nanoseconds.iter().copied().collect::<Samples>().median())
}

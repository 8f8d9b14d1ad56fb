//! `true`, one run at a time.

use crate::comparison::{Comparison, JAILCTL, NO_SANDBOX, SOCKET, Schedule};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::peers::Peer;
use crate::runners::times;
use crate::summary::{Bound::AtMost, Summary};
use crate::table::Table;
use crate::workload::Workload;

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let Options { samples, gap_ms, .. } = options;
    let comparison = Comparison::new(Daemon::start(options)?, options)?;
    let schedule = Schedule::for_latency(options);
    let runs = comparison.interleave(&Workload::nothing(), &schedule)?;
    let times = Vec::from_iter(runs.iter().map(|runs| times(runs)));

    let title = format!("Latency of `true`: {samples} runs each, every one after {gap_ms} ms idle");
    let mut table = Table::new(title, &["run by", "median", "p99", "median / no sandbox"]);
    for (candidate, own) in comparison.0.iter().zip(&times) {
        let [median, p99] = own.cells([50, 99]);
        let ratio = own.median() / times[0].median();
        table.row([candidate.name.clone(), median, p99, format!("{ratio:.2}")]);
    }
    let ratios = times.iter().map(|own| own.median() / times[0].median());
    summary.chart.add("`true`, after an idle gap", &comparison, ratios);
    let of = |name| comparison.position(name).map(|index| &times[index]);
    let ratio = |name, percent, base| Some(of(name)?.percentile(percent) / of(base)?.median());
    let [median, p99] = [50, 99].map(|percent| ratio(SOCKET, percent, NO_SANDBOX));
    summary.judge("`true` over the socket, median", median, AtMost(1.5), " × a bare fork");
    summary.judge("`true` over the socket, p99", p99, AtMost(3.0), " × a bare fork's median");
    let whole = ratio(JAILCTL, 50, Peer::Bubblewrap.name());
    summary.judge("`jailctl run -- true`", whole, AtMost(0.5), " × bubblewrap");
    Ok(table)
}

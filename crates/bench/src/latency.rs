//! `true`, one run at a time.

use std::time::Duration;

use crate::Result;
use crate::daemon::Daemon;
use crate::field::{Field, JAILCTL, NO_SANDBOX, SOCKET, Turns};
use crate::findings::{Bound::AtMost, Findings};
use crate::options::Options;
use crate::peers::Peer;
use crate::samples::Samples;
use crate::table::{Table, milliseconds};
use crate::workload::Workload;

pub fn measure(options: &Options, findings: &mut Findings) -> Result<Table> {
    let Options { samples, gap_ms, .. } = options;
    let field = Field::new(Daemon::start(options)?, options)?;
    let turns = Turns { warm_up: 10, rounds: samples.get(), gap: Duration::from_millis(*gap_ms) };
    let runs = field.take_turns(&Workload::nothing(), &turns)?;
    let times: Vec<Samples> =
        runs.iter().map(|runs| runs.iter().map(|run| run.took).collect()).collect();

    let title = format!("Latency of `true`: {samples} runs each, every one after {gap_ms} ms idle");
    let mut table = Table::new(title, &["run by", "median", "p99", "median / no sandbox"]);
    for (entrant, own) in field.0.iter().zip(&times) {
        let [median, p99] = [50, 99].map(|percent| milliseconds(own.percentile(percent)));
        let ratio = own.median() / times[0].median();
        table.row([entrant.name.clone(), median, p99, format!("{ratio:.2}")]);
    }
    let ratios = times.iter().map(|own| own.median() / times[0].median());
    findings.chart.add("`true`, after an idle gap", &field, ratios);
    let of = |name| field.position(name).map(|index| &times[index]);
    let ratio = |name, percent, base| Some(of(name)?.percentile(percent) / of(base)?.median());
    let [median, p99] = [50, 99].map(|percent| ratio(SOCKET, percent, NO_SANDBOX));
    findings.judge("`true` over the socket, median", median, AtMost(1.5), " × a bare fork");
    findings.judge("`true` over the socket, p99", p99, AtMost(3.0), " × a bare fork's median");
    let whole = ratio(JAILCTL, 50, Peer::Bubblewrap.name());
    findings.judge("`jailctl run -- true`", whole, AtMost(0.5), " × bubblewrap");
    Ok(table)
}

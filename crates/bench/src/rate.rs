//! `true`, sustained. The candidates take turns, in rounds.

use std::time::Duration;

use crate::burst::{Cost, Length, burst};
use crate::comparison::{Candidate, Comparison, SOCKET};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::machine::{Machine, cpu_cell};
use crate::options::Options;
use crate::peers::Peer;
use crate::summary::{Bound::AtLeast, Summary};
use crate::table::{Table, milliseconds};
use crate::workload::Workload;

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let (clients, rounds) = (options.clients.get(), options.rounds.get());
    let (length, total) = match options.seconds {
        Some(seconds) => {
            let each = Duration::from_secs(seconds.get()).div_f64(rounds as f64);
            (Length::Time(each), format!("{seconds} s"))
        }
        None => {
            let each = options.runs.get().div_ceil(rounds);
            (Length::Runs(each), format!("{} runs", each * rounds))
        }
    };
    let (comparison, workload) =
        (Comparison::new(Daemon::start(options)?, options)?, Workload::nothing());
    let warmed_up = |candidate: &Candidate| -> Result<Vec<_>> {
        let runners = (0..clients).map(|client| candidate.runner(&workload, client));
        let mut runners = runners.collect::<Result<Vec<_>>>()?;
        burst(&mut runners, Length::Runs(2 * clients))?;
        Ok(runners)
    };
    let mut runners = comparison.0.iter().map(warmed_up).collect::<Result<Vec<_>>>()?;
    let machine = Machine::at_rest()?;
    let mut costs = vec![Cost::default(); runners.len()];
    for index in (0..rounds).flat_map(|round| comparison.order(round)) {
        let daemon = comparison.0[index].daemon();
        costs[index] += Cost::of_burst(&mut runners[index], length, daemon, &machine)?;
    }

    let title = format!(
        "Sustained rate of `true`: {total} each in {rounds} rounds, {clients} clients, \
         {:.2} cores busy at rest",
        machine.baseline
    );
    let header = &["run by", "runs/s", "machine's CPU a run", "builder's", "supervisor's"];
    let mut table = Table::new(title, header);
    for (candidate, cost) in comparison.0.iter().zip(&costs) {
        let own = |time| candidate.daemon().map_or(String::new(), |_| milliseconds(time));
        let ([builder, supervisor], rate) = (cost.threads_ms().map(own), cost.rate());
        let whole = cpu_cell(cost.machine_ms());
        table.row([candidate.name.clone(), format!("{rate:.0}"), whole, builder, supervisor]);
    }
    let rate = |name| comparison.position(name).map(|index| costs[index].rate());
    let ratio = rate(SOCKET).zip(rate(Peer::Bubblewrap.name())).map(|(own, other)| own / other);
    summary.judge("`true`, sustained", ratio, AtLeast(1.3), " × bubblewrap's rate");
    Ok(table)
}

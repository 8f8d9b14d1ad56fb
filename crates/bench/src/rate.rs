//! `true`, sustained. The entrants take turns, in rounds.

use std::time::Duration;

use crate::Result;
use crate::burst::{Cost, Length, burst};
use crate::daemon::Daemon;
use crate::field::{Entrant, Field, SOCKET};
use crate::findings::{Bound::AtLeast, Findings};
use crate::machine::{Machine, cpu_cell};
use crate::options::Options;
use crate::peers::Peer;
use crate::table::{Table, milliseconds};
use crate::workload::Workload;

pub fn measure(options: &Options, findings: &mut Findings) -> Result<Table> {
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
    let (field, workload) = (Field::new(Daemon::start(options)?, options)?, Workload::nothing());
    let warmed_up = |entrant: &Entrant| -> Result<Vec<_>> {
        let runners = (0..clients).map(|client| entrant.runner(&workload, client));
        let mut runners = runners.collect::<Result<Vec<_>>>()?;
        burst(&mut runners, Length::Runs(2 * clients))?;
        Ok(runners)
    };
    let mut runners = field.0.iter().map(warmed_up).collect::<Result<Vec<_>>>()?;
    let machine = Machine::at_rest()?;
    let mut costs = vec![Cost::default(); runners.len()];
    for index in (0..rounds).flat_map(|round| field.order(round)) {
        let daemon = field.0[index].daemon();
        costs[index] += Cost::of_burst(&mut runners[index], length, daemon, &machine)?;
    }

    let title = format!(
        "Sustained rate of `true`: {total} each in {rounds} rounds, {clients} clients, \
         {:.2} cores busy at rest",
        machine.baseline
    );
    let header = &["run by", "runs/s", "machine's CPU a run", "builder's", "supervisor's"];
    let mut table = Table::new(title, header);
    for (entrant, cost) in field.0.iter().zip(&costs) {
        let own = |time| entrant.daemon().map_or(String::new(), |_| milliseconds(time));
        let ([builder, supervisor], rate) = (cost.threads_ms().map(own), cost.rate());
        let whole = cpu_cell(cost.machine_ms());
        table.row([entrant.name.clone(), format!("{rate:.0}"), whole, builder, supervisor]);
    }
    let rate = |name| field.position(name).map(|index| costs[index].rate());
    let ratio = rate(SOCKET).zip(rate(Peer::Bubblewrap.name())).map(|(own, other)| own / other);
    findings.judge("`true`, sustained", ratio, AtLeast(1.5), " × bubblewrap's rate");
    Ok(table)
}

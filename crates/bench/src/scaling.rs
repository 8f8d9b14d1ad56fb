//! Whether a job costs more with more slots or a longer queue, and what would cap a bigger host.

use crate::burst::{Cost, Length};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::machine::{Machine, cpu_cell};
use crate::options::Options;
use crate::runners;
use crate::summary::{Bound::AtMost, Summary};
use crate::table::{Table, milliseconds};
use crate::workload::Workload;

const SLOTS: [usize; 4] = [1, 4, 16, 64];
const QUEUED: [usize; 3] = [10, 100, 1000];
/// What counts as flat: the cost of the dearest setting, divided by that of the cheapest.
const FLAT: f64 = 1.25;
/// Only the slots may hold a job back.
const NO_OTHER_LIMIT: [&str; 2] = ["queue = 4096", "memory = \"1024G\""];

pub fn measure(options: &Options, summary: &mut Summary) -> Result<[Table; 2]> {
    let cores = std::thread::available_parallelism()?.get();
    let series = [
        ("1 to 64 slots", SLOTS.map(|slots| (slots, QUEUED[0])).to_vec()),
        ("10 to 1,000 queued", QUEUED.map(|queued| (cores, queued)).to_vec()),
    ];
    let title = format!("Scaling: {} runs of `true` each, with the queue full", options.step_runs);
    let header = &["slots", "queued", "runs/s", "machine's CPU a run", "builder's", "supervisor's"];
    let (mut table, mut total) = (Table::new(title, header), Cost::default());
    let machine = Machine::at_rest()?;
    for (name, settings) in series {
        let mut costs = Vec::new();
        for (slots, queued) in settings {
            let cost = cost(slots, queued, &machine, options)?;
            let mut row = vec![slots.to_string(), queued.to_string()];
            row.extend([format!("{:.0}", cost.rate()), cpu_cell(cost.machine_ms())]);
            row.extend(cost.threads_ms().map(milliseconds));
            table.row(row);
            costs.push(cost.machine_ms());
            total += cost;
        }
        let work = format!("CPU a job, dearest of {name}");
        summary.judge(&work, spread(costs), AtMost(FLAT), " × the cheapest");
    }
    Ok([table, ceilings(&total)])
}

fn cost(slots: usize, queued: usize, machine: &Machine, options: &Options) -> Result<Cost> {
    let setting = format!("slots = {slots}");
    let daemon = Daemon::with(options, &[&[setting.as_str()], &NO_OTHER_LIMIT[..]].concat())?;
    let clients = (0..slots + queued).map(|_| runners::over_socket(&daemon, &Workload::nothing()));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;
    // Each client's last run happens while the queue drains, so add one run for each.
    let length = Length::Runs(options.step_runs.get() + clients.len());
    Cost::of_burst(&mut clients, length, Some(&daemon), machine)
}

fn spread(costs: Vec<Option<f64>>) -> Option<f64> {
    let costs = costs.into_iter().collect::<Option<Vec<_>>>()?.into_iter();
    Some(costs.clone().reduce(f64::max)? / costs.reduce(f64::min)?)
}

/// A thread can use one core, so it saturates on a host with (machine's CPU / thread's CPU) cores.
fn ceilings(total: &Cost) -> Table {
    let header = &["thread", "CPU a run", "share of the machine's", "caps runs/s at", "on cores"];
    let mut table = Table::new("Where one thread would cap a bigger host", header);
    for (thread, own) in ["builder", "supervisor"].into_iter().zip(total.threads_ms()) {
        let whole = total.machine_ms();
        table.row([
            thread.into(),
            milliseconds(own),
            whole.map(|whole| format!("{:.0}%", own / whole * 100.0)).unwrap_or_default(),
            format!("{:.0}", 1000.0 / own),
            whole.map(|whole| format!("{:.1}", whole / own)).unwrap_or_default(),
        ]);
    }
    table
}

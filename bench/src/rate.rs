//! Several clients that never pause, so that building and destroying jails is paid for in full.

use std::thread;
use std::time::{Duration, Instant};

use crate::daemon::Daemon;
use crate::runners::{self, Runner};
use crate::table::Table;
use crate::{Options, Result, WORKLOADS};

pub fn measure(options: &Options) -> Result<Table> {
    let Options { clients, seconds, .. } = options;
    let title = format!("Sustained rate: {clients} clients for {seconds} s");
    let mut table = Table::new(title, &["command", "run by", "runs/s"]);
    for argv in WORKLOADS {
        for kind in runners::ALL {
            let daemon = Daemon::start()?;
            let runners = (0..clients.get()).map(|_| (kind.new)(&daemon, argv));
            let rate = rate(runners.collect::<Result<_>>()?, Duration::from_secs(seconds.get()))?;
            table.row([format!("`{}`", argv.join(" ")), kind.name.into(), format!("{rate:.0}")]);
        }
    }
    Ok(table)
}

fn rate(runners: Vec<Box<dyn Runner>>, duration: Duration) -> Result<f64> {
    let began = Instant::now();
    let count_runs = move |mut runner: Box<dyn Runner>| -> Result<u32> {
        let mut runs = 0;
        while began.elapsed() < duration {
            runner.run()?;
            runs += 1;
        }
        Ok(runs)
    };
    let clients: Vec<_> =
        runners.into_iter().map(|runner| thread::spawn(move || count_runs(runner))).collect();
    let counts =
        clients.into_iter().map(|client| client.join().map_err(|_| "a client panicked")?);
    Ok(f64::from(counts.sum::<Result<u32>>()?) / began.elapsed().as_secs_f64())
}

//! The memory of an idle daemon, and of each jail that it keeps ready.

use std::thread::sleep;
use std::time::Duration;

use jaild_protocol::units::MIB;

use crate::daemon::Daemon;
use crate::error::Result;
use crate::memory::{process_tree, sum_fields, total};
use crate::options::Options;
use crate::summary::{Bound::AtMost, Summary};
use crate::table::{Table, kilobytes, megabytes};
use crate::{runners, sources};

/// The kernel's own memory. Its stacks and seccomp filters are part of `VmallocUsed`.
const KERNEL: &[&str] = &["Slab", "VmallocUsed", "PageTables", "Percpu"];
/// The kernel frees namespaces and cgroups late.
const REST: Duration = Duration::from_millis(1500);
const MORE_PARKED: usize = 128;
const MOST_WARM: usize = 32;

/// Sizes are in bytes.
struct MemorySnapshot {
    jails: usize,
    pss: f64,
    /// Of the whole host.
    kernel: f64,
}

pub fn measure(options: &Options, summary: &mut Summary) -> Result<[Table; 2]> {
    let before = kernel_at_rest()?;
    let daemon = Daemon::start(options)?;
    let idle = MemorySnapshot::of(&daemon)?;
    let header = &["parked jails", "processes", "PSS", "RSS", "kernel (host-wide change)"];
    let mut whole = Table::new("Memory of the idle daemon, without warm runtimes", header);
    let rss = total(&daemon, "Rss")?;
    let mut row =
        vec![idle.jails.to_string(), process_tree(daemon.process.id())?.len().to_string()];
    row.extend([idle.pss, rss, idle.kernel - before].map(megabytes));
    whole.row(row);
    let mut judge = |work, bytes, most| {
        summary.judge(work, Some(bytes / MIB as f64), AtMost(most), " MB");
    };
    judge("the idle daemon, PSS", idle.pss, 30.0);
    judge("the idle daemon, summed RSS", rss, 30.0);
    let warms_up = sources::warms_up(&daemon)?;
    drop(daemon);

    // Measure warm jails first: afterwards the kernel would still be freeing the parked ones.
    let warm = warms_up.then(|| warm_readings(options)).transpose()?;
    let header = &["jail", "slope over", "PSS", "kernel", "in all"];
    let mut each = Table::new("Memory of one more jail", header);
    let setting = format!("parked = {}", idle.jails + MORE_PARKED);
    let few = MemorySnapshot::of(&Daemon::start(options)?)?;
    let many = MemorySnapshot::of(&Daemon::with(options, &[&setting])?)?;
    judge("a parked jail, with kernel memory", slope("parked", &few, &many, &mut each)?, 1.0);
    if let Some([few, many]) = warm {
        slope("warm, with Python", &few, &many, &mut each)?;
    }
    Ok([whole, each])
}

/// The memory with few warm jails, which already includes the shared pages, and with many.
fn warm_readings(options: &Options) -> Result<[MemorySnapshot; 2]> {
    let daemon = Daemon::with(options, &[&format!("warm = {MOST_WARM}")])?;
    let mut python = runners::over_socket(&daemon, &sources::python_hello()?)?;
    let mut after = |jobs| {
        (0..jobs).try_for_each(|_| python.run().map(drop))?;
        MemorySnapshot::of(&daemon)
    };
    // Every job leaves one more warm jail than it found.
    Ok([after(2)?, after(MOST_WARM)?])
}

/// Adds a row, and gives the bytes of one jail.
fn slope(
    name: &str,
    few: &MemorySnapshot,
    many: &MemorySnapshot,
    table: &mut Table,
) -> Result<f64> {
    if many.jails <= few.jails {
        return Err(format!("jaild kept no more than {} jails ready ({name})", few.jails).into());
    }
    let more = many.jails - few.jails;
    let [pss, kernel] = [many.pss - few.pss, many.kernel - few.kernel].map(|it| it / more as f64);
    let mut row = vec![name.into(), format!("{more} jails")];
    row.extend([pss, kernel, pss + kernel].map(kilobytes));
    table.row(row);
    Ok(pss + kernel)
}

impl MemorySnapshot {
    fn of(daemon: &Daemon) -> Result<Self> {
        let kernel = kernel_at_rest()?;
        let load = daemon.engine.connect()?.status()?.load;
        Ok(Self { jails: load.parked + load.warm, pss: total(daemon, "Pss")?, kernel })
    }
}

fn kernel_at_rest() -> Result<f64> {
    sleep(REST);
    sum_fields("/proc/meminfo", KERNEL)
}

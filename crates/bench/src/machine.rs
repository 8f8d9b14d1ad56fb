//! The CPU time of the whole machine, which includes what the kernel does later and elsewhere.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::table::milliseconds;

const BASELINE: Duration = Duration::from_secs(1);
/// The kernel gets this long to tear namespaces down, and up to `MAX_SETTLES` times as long.
const SETTLE: Duration = Duration::from_millis(250);
const MAX_SETTLES: usize = 4;
/// In cores, above the idle baseline.
const STILL_BUSY: f64 = 0.15;
/// In cores. More background work than this competes with the runs, so it can't be subtracted.
const MAX_BASELINE: f64 = 0.25;

pub struct Machine {
    /// How many cores the machine keeps busy with no benchmark running.
    pub baseline: f64,
}

/// Reads idle time, since a tickless kernel measures that exactly but only samples busy time.
pub struct CpuSnapshot {
    at: Instant,
    cores: usize,
    idle_seconds: f64,
}

impl Machine {
    pub fn at_rest() -> Result<Self> {
        sleep(SETTLE);
        Ok(Self { baseline: busy_cores(BASELINE)? })
    }

    /// Waits for deferred work. Then gives the seconds of CPU since `start`, less the baseline,
    /// unless the machine was too busy to tell.
    pub fn used_since(&self, start: &CpuSnapshot) -> Result<Option<f64>> {
        for _ in 0..MAX_SETTLES {
            if busy_cores(SETTLE)? < self.baseline + STILL_BUSY {
                break;
            }
        }
        let (busy, elapsed) = start.busy_and_elapsed()?;
        Ok((self.baseline <= MAX_BASELINE).then_some(busy - self.baseline * elapsed))
    }
}

pub fn cpu_cell(time: Option<f64>) -> String {
    time.map_or("the machine is busy".into(), milliseconds)
}

fn busy_cores(during: Duration) -> Result<f64> {
    let start = CpuSnapshot::now()?;
    sleep(during);
    let (busy, elapsed) = start.busy_and_elapsed()?;
    Ok((busy / elapsed).max(0.0))
}

impl CpuSnapshot {
    pub fn now() -> Result<Self> {
        let (stat, at) = (fs::read_to_string("/proc/stat")?, Instant::now());
        let mut lines = stat.lines().filter(|line| line.starts_with("cpu"));
        let total = lines.next().ok_or("/proc/stat has no CPU times")?;
        let idle_and_iowait = total.split_whitespace().skip(4).take(2);
        let ticks: f64 = idle_and_iowait.map(|n| Ok(n.parse::<f64>()?)).sum::<Result<_>>()?;
        let idle_seconds = ticks / rustix::param::clock_ticks_per_second() as f64;
        Ok(Self { at, cores: lines.count(), idle_seconds })
    }

    fn busy_and_elapsed(&self) -> Result<(f64, f64)> {
        let now = Self::now()?;
        let elapsed = (now.at - self.at).as_secs_f64();
        Ok((elapsed * self.cores as f64 - (now.idle_seconds - self.idle_seconds), elapsed))
    }
}

/// The seconds of CPU that a process's main thread has used.
pub fn thread_cpu(pid: u32) -> Result<f64> {
    let path = format!("/proc/{pid}/schedstat");
    let text = fs::read_to_string(&path).map_err(|error| format!("can't read {path}: {error}"))?;
    Ok(text.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

/// The seconds of CPU that all its threads have used, and the children that it has waited for.
pub fn process_cpu(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let after_name = stat.rsplit_once(") ").ok_or("a process's stat has no name")?.1;
    let times = after_name.split(' ').skip(11).take(4).map(|ticks| Ok(ticks.parse::<f64>()?));
    Ok(times.sum::<Result<f64>>()? / rustix::param::clock_ticks_per_second() as f64)
}

/// [`process_cpu`], summed over a process and its living descendants. It leaves out other work on
/// a busy machine, but also the kernel's threads.
pub fn tree_cpu(pid: u32) -> f64 {
    // A process may end at any step, and then counts as its parent's.
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    let children = String::from_iter(lists);
    let below: f64 = children.split_whitespace().flat_map(str::parse).map(tree_cpu).sum();
    process_cpu(pid).unwrap_or(0.0) + below
}

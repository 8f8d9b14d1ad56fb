//! Benchmarks of jaild. Each is a module with a `measure` function and a line in `Benchmark`.
//! A way to run a command, such as another sandbox, is a `Runner` and a line in `runners::ALL`.

#![forbid(unsafe_code)]

mod clocks;
mod daemon;
mod flood;
mod latency;
mod memory;
mod rate;
mod runners;
mod samples;
mod soak;
mod table;

use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use crate::daemon::Daemon;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The commands that latency and rate are measured with.
const WORKLOADS: &[&[&str]] = &[&["/usr/bin/true"]];

/// Measure jaild, and print Markdown tables
#[derive(Parser)]
#[command(name = "bench/run", bin_name = "bench/run")]
struct Options {
    /// Which to run [default: all but soak]
    benchmarks: Vec<Benchmark>,
    /// Latency: runs of each kind
    #[arg(long, default_value = "500")]
    samples: NonZeroUsize,
    /// Latency: the idle time before each run, in milliseconds
    #[arg(long, default_value = "20")]
    gap_ms: u64,
    /// Rate: clients at once
    #[arg(long, default_value = "8")]
    clients: NonZeroUsize,
    /// Rate: how long each kind runs
    #[arg(long, default_value = "5")]
    seconds: NonZeroU64,
    /// Flood: how much the job writes, in MB
    #[arg(long, default_value = "10240")]
    flood_mb: NonZeroU64,
    /// Soak: how many jobs
    #[arg(long, default_value = "100000")]
    jobs: NonZeroUsize,
    /// Soak: connections at once
    #[arg(long, default_value = "500")]
    connections: NonZeroUsize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    Memory,
    Latency,
    Rate,
    Flood,
    Clocks,
    Soak,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bench: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    use Benchmark::*;
    println!("{}", describe_host()?);
    let chosen = match options.benchmarks.as_slice() {
        [] => &[Memory, Latency, Rate, Flood, Clocks],
        named => named,
    };
    for benchmark in chosen {
        match benchmark {
            Memory => print!("\n{}", memory::measure()?),
            Latency => print!("\n{}", latency::measure(options)?),
            Rate => print!("\n{}", rate::measure(options)?),
            Flood => print!("\n{}", flood::measure(options)?),
            Clocks => print!("\n{}", clocks::measure()?),
            Soak => soak::run(options)?,
        }
    }
    Ok(())
}

fn describe_host() -> Result<String> {
    let status = Daemon::start()?.engine.connect()?.status()?;
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "jaild {} on {} cores of {}, Linux {}, cgroup v{}, load average {}",
        status.version,
        status.host.cores,
        model.unwrap_or("an unnamed CPU"),
        rustix::system::uname().release().to_string_lossy(),
        status.host.cgroup_version,
        load.split(' ').next().unwrap_or_default(),
    ))
}

/// A program that was built beside this one.
fn built(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    if !path.exists() {
        return Err(format!("{} is missing: use bench/run, which builds it", path.display()).into());
    }
    Ok(path)
}

//! Benchmarks of jaild. Each is a module with a function that measures, and a line in `Benchmark`.
//! Another sandbox to compare with is a `Peer`.

#![forbid(unsafe_code)]

mod burst;
mod chart;
mod clocks;
mod daemon;
mod field;
mod findings;
mod fleet;
mod flood;
mod folders;
mod footprint;
mod gateway;
mod grading;
mod http;
mod latency;
mod machine;
mod memory;
mod options;
mod overhead;
mod peers;
mod rate;
mod runners;
mod samples;
mod scaling;
mod soak;
mod sources;
mod table;
mod workload;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use jaild_protocol::client::allow_most_open_files;

use crate::daemon::Daemon;
use crate::findings::Findings;
use crate::options::{Benchmark, Options};
use crate::peers::Peer;
use crate::table::Table;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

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
    // Every client holds a descriptor.
    allow_most_open_files()?;
    let chosen = options.chosen()?;
    println!("{}", describe_host(options)?);
    for peer in Peer::value_variants() {
        if let Some(reason) = peer.absence(options) {
            println!("\n{} {reason}, so it is not measured.", peer.name());
        }
    }
    let findings = &mut Findings::new();
    for benchmark in chosen {
        match benchmark {
            Memory => show(footprint::measure(options, findings)?),
            Latency => show([latency::measure(options, findings)?]),
            Folders => show([folders::measure(options, findings)?]),
            Rate => show([rate::measure(options, findings)?]),
            Cpu => show([overhead::cpu(options, findings)?]),
            Syscalls => show([overhead::syscalls(options, findings)?]),
            Flood => show([flood::measure(options, findings)?]),
            Python => show([sources::python(options, findings)?]),
            Java => show([sources::java(options, findings)?]),
            Cpp => show([sources::cpp(options, findings)?]),
            Grade => show([grading::measure(options, findings)?]),
            Gateway => show(gateway::measure(options, findings)?),
            Fleet => show([fleet::measure(options, findings)?]),
            Scaling => show(scaling::measure(options, findings)?),
            Clocks => show([clocks::measure(options)?]),
            Soak => soak::run(options)?,
        }
    }
    if !findings.targets.is_empty() {
        print!("\n{}", findings.targets);
    }
    if let Some(path) = &options.chart {
        fs::write(path, findings.chart.to_string())
            .map_err(|error| format!("can't write the chart to {path:?}: {error}"))?;
    }
    Ok(())
}

fn show(tables: impl IntoIterator<Item = Table>) {
    tables.into_iter().for_each(|table| print!("\n{table}"));
}

fn describe_host(options: &Options) -> Result<String> {
    let status = Daemon::start(options)?.engine.connect()?.status()?;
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
        return Err(
            format!("{} is missing: use scripts/bench, which builds it", path.display()).into()
        );
    }
    Ok(path)
}

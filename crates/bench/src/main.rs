//! Benchmarks of jaild. Each has a module, and a variant of `Benchmark`. Each other sandbox that
//! jaild is compared with is a `Peer`.

#![forbid(unsafe_code)]

mod burst;
mod chart;
mod clocks;
mod comparison;
mod daemon;
mod error;
mod fleet;
mod flood;
mod folders;
mod footprint;
mod gateway;
mod grading;
mod gvisor;
mod http;
mod latency;
mod machine;
mod memory;
mod options;
mod overhead;
mod peers;
mod process;
mod rate;
mod runners;
mod samples;
mod scaling;
mod soak;
mod sources;
mod summary;
mod table;
mod workload;

use std::fs;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use jaild_protocol::client::allow_most_open_files;

use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::{Benchmark, Options};
use crate::peers::Peer;
use crate::summary::Summary;
use crate::table::Table;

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
        if let Some(reason) = peer.absence(&options.without) {
            println!("\n{} {reason}, so it is not measured.", peer.name());
        }
    }
    let summary = &mut Summary::new();
    for benchmark in chosen {
        match benchmark {
            Memory => show(footprint::measure(options, summary)?),
            Latency => show([latency::measure(options, summary)?]),
            Folders => show([folders::measure(options, summary)?]),
            Rate => show([rate::measure(options, summary)?]),
            Cpu => show([overhead::cpu(options, summary)?]),
            Syscalls => show([overhead::syscalls(options, summary)?]),
            Flood => show([flood::measure(options, summary)?]),
            Python => show([sources::python(options, summary)?]),
            Java => show([sources::java(options, summary)?]),
            Cpp => show([sources::cpp(options, summary)?]),
            Grade => show([grading::measure(options, summary)?]),
            Growth => show([grading::growth(options, summary)?]),
            Gateway => show(gateway::measure(options, summary)?),
            Fleet => show([fleet::measure(options, summary)?]),
            Scaling => show(scaling::measure(options, summary)?),
            Gvisor => show([gvisor::measure(options, summary)?]),
            Clocks => show([clocks::measure(options)?]),
            Soak => soak::run(options)?,
        }
    }
    if !summary.targets.is_empty() {
        print!("\n{}", summary.targets);
    }
    if let Some(path) = &options.chart {
        fs::write(path, summary.chart.to_string())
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

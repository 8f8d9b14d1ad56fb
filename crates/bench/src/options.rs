//! The command line.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};

use crate::error::Result;
use crate::grading::kinds::Kind;
use crate::peers::Peer;

/// Measure jaild beside no sandbox and other sandboxes, and print Markdown tables
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
pub struct Options {
    /// Which to run [default: all but soak]
    pub benchmarks: Vec<Benchmark>,
    /// Draw the times of latency, cpu, python, java and cpp as an SVG
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// Measure the jaild and jailctl in DIR [default: those just built]
    #[arg(long, value_name = "DIR")]
    pub binaries: Option<PathBuf>,
    /// Let the jaild and jailctl in DIR take turns too, as "other build"
    #[arg(long, value_name = "DIR")]
    pub against: Option<PathBuf>,
    /// A line for the measured daemon's config, such as 'parked = 8'; repeatable
    #[arg(long, value_name = "LINE")]
    pub set: Vec<String>,
    /// Leave out another sandbox; repeatable
    #[arg(long, value_name = "SANDBOX")]
    pub without: Vec<Peer>,
    /// Latency, folders and gateway: runs of each kind
    #[arg(long, default_value = "400")]
    pub samples: NonZeroUsize,
    /// Latency, folders and gateway: the idle time before each run, in milliseconds
    #[arg(long, default_value = "20")]
    pub gap_ms: u64,
    /// Rate and gateway: clients at once
    #[arg(long, default_value = "8")]
    pub clients: NonZeroUsize,
    /// Rate: runs of each kind, over all rounds
    #[arg(long, default_value = "5000")]
    pub runs: NonZeroUsize,
    /// Rate: how long each kind runs over all rounds, in place of --runs. Gateway: how long each language runs. Fleet: about how long each kind runs
    #[arg(long, conflicts_with = "runs")]
    pub seconds: Option<NonZeroU64>,
    /// Rate and grade: how many turns each kind gets
    #[arg(long, default_value = "4")]
    pub rounds: NonZeroUsize,
    /// Cpu, syscalls, python and gvisor: runs of each kind
    #[arg(long, default_value = "40")]
    pub repeats: NonZeroUsize,
    /// Java and cpp: runs of each kind
    #[arg(long, default_value = "3")]
    pub compiles: NonZeroUsize,
    /// Grade: only this kind of class; repeatable
    #[arg(long, value_name = "CLASS")]
    pub only: Vec<Kind>,
    /// Grade: submissions in each class [default: 16 to 200, by its kind]. Growth: in the smaller class [default: 400]
    #[arg(long)]
    pub students: Option<NonZeroUsize>,
    /// Growth: cases of each submission
    #[arg(long, default_value = "1")]
    pub growth_cases: NonZeroUsize,
    /// Scaling: runs at each setting
    #[arg(long, default_value = "800")]
    pub step_runs: NonZeroUsize,
    /// Flood: how much the job writes, in MB
    #[arg(long, default_value = "10240")]
    pub flood_mb: NonZeroU64,
    /// Soak: how many jobs
    #[arg(long, default_value = "100000")]
    pub jobs: NonZeroUsize,
    /// Soak: connections at once
    #[arg(long, default_value = "500")]
    pub connections: NonZeroUsize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Benchmark {
    Memory,
    Latency,
    Folders,
    Rate,
    Cpu,
    Syscalls,
    Flood,
    Python,
    Java,
    Cpp,
    Grade,
    Growth,
    Gateway,
    Fleet,
    Scaling,
    Gvisor,
    Clocks,
    Soak,
}

impl Options {
    /// The benchmarks to run. A chart that can't be made is refused before any of them.
    pub fn chosen(&self) -> Result<Vec<Benchmark>> {
        use Benchmark::*;
        let chosen = match self.benchmarks.as_slice() {
            [] => Benchmark::value_variants().iter().copied().filter(|it| *it != Soak).collect(),
            named => named.to_vec(),
        };
        let Some(chart) = &self.chart else { return Ok(chosen) };
        if ![Latency, Cpu, Python, Java, Cpp].iter().any(|drawn| chosen.contains(drawn)) {
            return Err("--chart has nothing to draw: add latency, cpu, python, java or cpp".into());
        }
        if chart.is_dir() || !std::path::absolute(chart)?.parent().is_some_and(Path::is_dir) {
            return Err(format!("--chart {chart:?}: name a file in a folder that exists").into());
        }
        Ok(chosen)
    }
}

//! Clients that never pause, so that the figures include building and destroying sandboxes.

use std::ops::AddAssign;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::machine::{CpuSnapshot, Machine, thread_cpu};
use crate::memory::supervisor;
use crate::runners::Runner;

#[derive(Clone, Copy)]
pub enum Length {
    Runs(usize),
    Time(Duration),
}

/// The sums over one or more bursts. Times are in seconds.
#[derive(Clone)]
pub struct Cost {
    runs: usize,
    elapsed: f64,
    machine: Option<f64>,
    /// The builder's thread, and the supervisor's.
    threads: [f64; 2],
}

impl Cost {
    pub fn of_burst(
        clients: &mut [Box<dyn Runner>],
        length: Length,
        daemon: Option<&Daemon>,
        machine: &Machine,
    ) -> Result<Self> {
        let pids = match daemon {
            Some(daemon) => vec![daemon.process.id(), supervisor(daemon)?],
            None => Vec::new(),
        };
        let threads = || pids.iter().map(|pid| thread_cpu(*pid)).collect::<Result<Vec<_>>>();
        let (before, start) = (threads()?, CpuSnapshot::now()?);
        let (runs, elapsed) = burst(clients, length)?;
        let machine = machine.used_since(&start)?;
        let mut cost = Self { runs, elapsed: elapsed.as_secs_f64(), machine, threads: [0.0; 2] };
        for ((used, before), after) in cost.threads.iter_mut().zip(before).zip(threads()?) {
            *used = after - before;
        }
        Ok(cost)
    }

    pub fn rate(&self) -> f64 {
        self.runs as f64 / self.elapsed
    }

    /// Milliseconds of CPU for each run.
    pub fn machine_ms(&self) -> Option<f64> {
        self.machine.map(|seconds| self.each_ms(seconds))
    }

    /// The same for the builder's thread and the supervisor's.
    pub fn threads_ms(&self) -> [f64; 2] {
        self.threads.map(|seconds| self.each_ms(seconds))
    }

    /// One run's share of `seconds`, in milliseconds.
    pub fn each_ms(&self, seconds: f64) -> f64 {
        seconds * 1000.0 / self.runs as f64
    }
}

impl Default for Cost {
    fn default() -> Self {
        Self { runs: 0, elapsed: 0.0, machine: Some(0.0), threads: [0.0; 2] }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.elapsed += other.elapsed;
        self.machine = self.machine.zip(other.machine).map(|(own, other)| own + other);
        self.threads = [0, 1].map(|thread| self.threads[thread] + other.threads[thread]);
    }
}

/// How many runs the clients made, and how long they took.
pub fn burst(clients: &mut [Box<dyn Runner>], length: Length) -> Result<(usize, Duration)> {
    let (claimed, ready) = (AtomicUsize::new(0), Barrier::new(clients.len()));
    let count_runs = |client: &mut Box<dyn Runner>| -> Result<(usize, Instant)> {
        ready.wait();
        let (began, mut runs) = (Instant::now(), 0);
        while match length {
            Length::Runs(most) => claimed.fetch_add(1, Relaxed) < most,
            Length::Time(most) => runs == 0 || began.elapsed() < most,
        } {
            client.run()?;
            runs += 1;
        }
        Ok((runs, began))
    };
    let counts = in_parallel(clients, count_runs)?;
    let began = counts.iter().map(|(_, began)| began).min().ok_or("there is no client")?;
    Ok((counts.iter().map(|(runs, _)| runs).sum(), began.elapsed()))
}

/// Does `work` on each item, in a thread of its own.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(|| work(item))));
        threads.into_iter().map(|it| it.join().map_err(|_| "a thread panicked")?).collect()
    })
}

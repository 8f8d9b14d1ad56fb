//! Counts and recent latencies, for `jailctl status`.

use std::collections::VecDeque;
use std::time::Instant;

use jaild_protocol::{Latency, Outcome, Refusal, Totals};

/// Latencies cover this many of the latest jobs.
const WINDOW: usize = 1024;

pub struct Stats {
    started: Instant,
    counts: Totals,
    /// Time in the queue, and time running.
    recent: VecDeque<(f64, f64)>,
}

impl Stats {
    pub fn new() -> Self {
        Self { started: Instant::now(), counts: Totals::default(), recent: VecDeque::new() }
    }

    pub fn count_outcome(&mut self, outcome: &Outcome) {
        *self.counts.verdicts.entry(outcome.verdict.name().into()).or_default() += 1;
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back((outcome.queue_ms, outcome.wall_ms));
    }

    pub fn count_refusal(&mut self, refusal: &Refusal) {
        *self.counts.refusals.entry(format!("{:?}", refusal.kind).to_lowercase()).or_default() += 1;
    }

    pub fn totals(&self) -> Totals {
        Totals {
            uptime_ms: self.started.elapsed().as_millis() as u64,
            queue_ms: latency(self.recent.iter().map(|times| times.0).collect()),
            wall_ms: latency(self.recent.iter().map(|times| times.1).collect()),
            ..self.counts.clone()
        }
    }
}

fn latency(mut samples: Vec<f64>) -> Latency {
    samples.sort_by(f64::total_cmp);
    let percentile = |percent: usize| {
        samples
            .get((samples.len() * percent).div_ceil(100).saturating_sub(1))
            .copied()
            .unwrap_or(0.0)
    };
    Latency { median: percentile(50), p99: percentile(99), max: percentile(100) }
}

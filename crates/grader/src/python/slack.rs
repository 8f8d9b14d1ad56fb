//! Extra real time for the tests' own timers, which can't see how long a jail waited for a core.

use jaild_protocol::{Refusal, RefusalCode};

/// Like the daemon's bound on starvation: this many times the limit, and at least
/// [`LEAST_BOUND_MS`].
const BOUND_FACTOR: f64 = 20.0;
const LEAST_BOUND_MS: f64 = 5000.0;
/// Half of the shortest timeout in the tester, apart from a test's own limit.
const OTHER_TIMERS_MS: f64 = 5000.0;

#[derive(Debug, Clone, Copy)]
pub struct Slack {
    pub ms: f64,
    /// For the CPU timer. Only gVisor's needs any, since it goes on while the job waits for a core.
    pub cpu_ms: f64,
    wall_ms: f64,
}

/// Whether a test kept to its wall limit.
#[derive(Debug, PartialEq, Eq)]
pub enum Timing {
    InTime,
    Late,
    /// The test must run again by itself.
    Unclear,
}

impl Slack {
    pub fn new(wall_ms: u64) -> Self {
        Self { ms: wall_ms as f64 / 4.0, cpu_ms: 0.0, wall_ms: wall_ms as f64 }
    }

    /// A negative slack, with which the timers end a test after `wait_ms`.
    pub fn cut_at(self, wait_ms: u64) -> Self {
        Self { ms: wait_ms as f64 - self.wall_ms, ..self }
    }

    /// `starved_ms` covers the whole run, so it is the test's own only if the test ran alone.
    pub fn timing(
        self,
        waited_ms: f64,
        has_timed_out: bool,
        starved_ms: f64,
        is_alone: bool,
    ) -> Timing {
        match has_timed_out {
            true if waited_ms < self.wall_ms && starved_ms < self.ms + OTHER_TIMERS_MS => {
                Timing::Late
            }
            _ if waited_ms - starved_ms > self.wall_ms => Timing::Late,
            false if is_alone || waited_ms <= self.wall_ms => Timing::InTime,
            _ => Timing::Unclear,
        }
    }

    /// Whether waits for a core may be why gVisor's CPU timer fired, by over a twentieth of the limit.
    pub fn doubts_cpu_timer(self, limit_ms: u64, starved_ms: f64) -> bool {
        starved_ms > self.cpu_ms + limit_ms as f64 / 20.0
    }

    /// More slack for a retry, after a run that timed out and was starved for `starved_ms`.
    pub fn grown(self, starved_ms: f64) -> Result<Self, Refusal> {
        let bound = (self.wall_ms * BOUND_FACTOR).max(LEAST_BOUND_MS);
        if self.ms >= bound {
            let message =
                "the host is too busy to time the function tests: grade again with less load";
            return Err(Refusal::new(RefusalCode::Starved, message));
        }
        Ok(Self { ms: (self.ms.max(starved_ms) * 3.0).min(bound), ..self })
    }
}

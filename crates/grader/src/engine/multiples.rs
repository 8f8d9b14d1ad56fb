//! Time limits that are multiples of what a reference solution takes: the arithmetic.

use std::fmt;
use std::sync::Arc;

use jaild_protocol::{Job, Limit, LimitSet, Limits, RelativeLimits, Status};

use crate::memo::Memo;

/// No multiple gives less, since a short run is mostly noise.
const LEAST_MS: u64 = 1000;
/// The longest that a reference solution may take while it is timed.
const TIMING_MS: u64 = 60_000;

/// What a run took, without its waits for a core.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub wall_ms: f64,
    pub cpu_ms: f64,
}

impl Times {
    pub fn longer(self, other: Self) -> Self {
        Self { wall_ms: self.wall_ms.max(other.wall_ms), cpu_ms: self.cpu_ms.max(other.cpu_ms) }
    }

    pub fn median(mut all: Vec<Self>) -> Self {
        let mut middle = |of: fn(&Self) -> f64| {
            all.sort_by(|one, other| of(one).total_cmp(&of(other)));
            all.get(all.len() / 2).map_or(0.0, of)
        };
        Self { wall_ms: middle(|it| it.wall_ms), cpu_ms: middle(|it| it.cpu_ms) }
    }
}

#[derive(Clone)]
pub struct Multiples {
    /// In thousandths.
    factors: LimitSet,
    /// The default `wall`, if the assignment gives none.
    usual_wall: Option<u64>,
    /// By reference solution and host. None where it fails the case.
    pub(super) times: Arc<Memo<(usize, String), Option<Times>>>,
}

impl fmt::Debug for Multiples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.factors.fmt(f)
    }
}

impl Multiples {
    /// None if `asked` has no multiple. Otherwise `job` gets the limits for timing a reference solution.
    pub fn new(
        asked: &RelativeLimits,
        usual: &Limits,
        job: &mut Job,
        status: &Status,
    ) -> Option<Self> {
        let factors = Some(asked.multiples.clone()).filter(|it| !it.is_empty())?;
        let has_wall = factors.get(Limit::Wall).or(asked.fixed.get(Limit::Wall)).is_some();
        let open = factors.iter().map(|(limit, _)| limit).chain((!has_wall).then_some(Limit::Wall));
        for limit in open {
            job.limits.set(limit, status.lowered(limit, TIMING_MS));
        }
        Some(Self {
            factors,
            usual_wall: (!has_wall).then_some(usual.wall_ms),
            times: Arc::default(),
        })
    }

    /// The limits for a reference solution's `times`, in whole tenths of a second, whatever the ceilings.
    pub(super) fn limits(&self, times: Times) -> LimitSet {
        let multiply = |(limit, factor): (Limit, u64)| {
            let taken = if limit == Limit::Wall { times.wall_ms } else { times.cpu_ms };
            (limit, ((taken * factor as f64 / 1000.0) as u64).next_multiple_of(100).max(LEAST_MS))
        };
        self.factors.iter().map(multiply).collect()
    }

    /// Gives `job` these limits, as far as the host allows. A default `wall` must not undercut `cpu`.
    pub(super) fn apply(&self, limits: &LimitSet, job: &mut Job, status: &Status) {
        let wall = self.usual_wall.zip(limits.get(Limit::Cpu));
        let wall = wall.map(|(usual, cpu)| (Limit::Wall, usual.max(2 * cpu)));
        for (limit, amount) in limits.iter().chain(wall) {
            job.limits.set(limit, status.lowered(limit, amount));
        }
    }

    /// Whether noise in `times` could change a limit.
    pub(super) fn depend_on(&self, times: Times) -> bool {
        self.limits(times).iter().any(|(_, amount)| amount > LEAST_MS)
    }
}

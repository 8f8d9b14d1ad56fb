//! The wall clock and the CPU clock of one job. Times are on the shared monotonic clock.
//!
//! The wall clock stands still while the job is starved. That is the time for which it was runnable,
//! less the time that its CPU time takes on an idle host. So a job gains nothing where its own threads
//! or its own quota make it wait.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use jaild_protocol::Limits;

use jaild::unprivileged::message::Demand;

/// The timer's own resolution.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// A job is idle where it used less than one part in this many of the CPU time that it could have.
const IDLE_SHARE: f64 = 30.0;
/// The host is blamed once a job has been starved for this many times its wall limit, and at least
/// for [`LEAST_STARVATION_LIMIT`].
const STARVATION_FACTOR: u32 = 20;
const LEAST_STARVATION_LIMIT: Duration = Duration::from_secs(5);
/// How often each job of a pair is measured, for its partner's sake.
const PAIR_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Wall,
    Cpu,
    /// The limit on how long a job may be starved.
    Starvation,
}

/// How a job has spent its runnable time, up to the moment `at`.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    at: Duration,
    starved: Duration,
    /// What its CPU time takes on an idle host.
    working: Duration,
}

/// One side's hold on the tallies of a pair. Each waits for the other, so each is credited with both.
pub struct PairTallies {
    own: Rc<Cell<Tally>>,
    partners: Rc<Cell<Tally>>,
}

impl PairTallies {
    pub fn both() -> [Self; 2] {
        let (one, other) = (Rc::<Cell<_>>::default(), Rc::<Cell<_>>::default());
        [Self { own: one.clone(), partners: other.clone() }, Self { own: other, partners: one }]
    }
}

impl Drop for PairTallies {
    /// The tally of a job that is over holds for all time.
    fn drop(&mut self) {
        self.own.set(Tally { at: Duration::MAX, ..self.own.get() });
    }
}

pub struct Clocks {
    /// When the launch was sent.
    pub launched: Duration,
    /// At first the same, and then when the job process says that it execs.
    pub start: Duration,
    /// What a fork's start and imports would have taken. `wall` is what remains of its limit.
    pub head_start: Duration,
    wall: Duration,
    cpu: Duration,
    cpus: f64,
    cores: u32,
    /// The last reading: when, and the CPU time until then.
    last: (Duration, Duration),
    /// As last measured.
    tally: Tally,
    pair: Option<PairTallies>,
    /// The wall clock and the time working, at the first measurement in the last quarter of `wall`.
    late: Option<(Duration, Duration)>,
}

impl Clocks {
    /// `cores` is how many the job can be on at once.
    pub fn new(
        launched: Duration,
        limits: &Limits,
        cores: usize,
        pair: Option<PairTallies>,
    ) -> Self {
        Self {
            launched,
            start: launched,
            head_start: Duration::ZERO,
            wall: Duration::from_millis(limits.wall_ms),
            cpu: Duration::from_millis(limits.cpu_ms),
            cpus: limits.cpus,
            cores: cores as u32,
            last: (launched, Duration::ZERO),
            tally: Tally { at: launched, ..Tally::default() },
            pair,
            late: None,
        }
    }

    /// Puts the wall clock forward by work that took this long, or longer on the job's share of the cores.
    pub fn charge(&mut self, wall: Duration, cpu: Duration) {
        self.head_start = wall.max(cpu.div_f64(self.cpus));
        self.wall = self.wall.saturating_sub(self.head_start);
    }

    /// The earliest that the CPU clock can run out. The kernel has no timer for a cgroup's CPU
    /// time, so that is read more often as it nears its limit.
    pub fn next_reading(&self) -> Duration {
        let (at, used) = self.last;
        at + (self.cpu.saturating_sub(used) / self.cores).max(SHORTEST_WAIT)
    }

    /// When the job's demand must next be measured: before the wall clock can have run out.
    pub fn next_measurement(&self) -> Duration {
        let mark = if self.late.is_none() { self.wall * 3 / 4 } else { self.wall };
        let left = mark.saturating_sub(self.spent_by(self.tally.at));
        let left = if self.pair.is_some() { left.min(PAIR_INTERVAL) } else { left };
        self.tally.at.max(self.start) + left.max(SHORTEST_WAIT)
    }

    /// `cpu_used` is the job's CPU time since its launch.
    pub fn note(&mut self, demand: Demand, cpu_used: Duration) {
        let working = cpu_used.div_f64(demand.threads.max(1.0).min(self.cpus));
        self.tally =
            Tally { at: demand.at, starved: demand.runnable.saturating_sub(working), working };
        if let Some(pair) = &self.pair {
            pair.own.set(self.tally);
        }
        let spent = self.spent_by(demand.at);
        if spent >= self.wall * 3 / 4 {
            self.late.get_or_insert((spent, working));
        }
    }

    /// The wall clock is asked first. One thread can't use more CPU time than wall time, so with
    /// equal limits a plain infinite loop gets the same verdict every time.
    pub fn read(&mut self, now: Duration, cpu_used: Duration) -> Option<Clock> {
        self.last = (now, cpu_used);
        let is_overstarved =
            self.starved() > (self.wall * STARVATION_FACTOR).max(LEAST_STARVATION_LIMIT);
        // With this much CPU time it has had its time, however busy the host is.
        let whole = self.wall + self.head_start;
        let enough = if is_overstarved { whole } else { whole.mul_f64(self.cpus.max(1.0)) };
        if self.is_past_wall() || cpu_used >= enough && now >= self.start + self.wall {
            Some(Clock::Wall)
        } else if cpu_used >= self.cpu {
            Some(Clock::Cpu)
        } else {
            is_overstarved.then_some(Clock::Starvation)
        }
    }

    /// As far as measured. Time for which a partner has not been measured yet does not count.
    pub fn is_past_wall(&self) -> bool {
        let partners = self.partners().map_or(Duration::MAX, |partners| partners.at);
        self.spent_by(self.tally.at.min(partners)) >= self.wall
    }

    /// Since the start, as last measured.
    pub fn starved(&self) -> Duration {
        let (own, partners) = (self.tally, self.partners().unwrap_or_default());
        let before_start = self.start.saturating_sub(self.launched);
        // Both of a pair may have been starved at once, so the sum can exceed the real time.
        let most = own.at.saturating_sub(self.start + own.working.max(partners.working));
        (own.starved + partners.starved).saturating_sub(before_start).min(most)
    }

    /// Judged by the last quarter, so that a slow start-up does not mislead.
    pub fn was_idle(&self) -> bool {
        let spent = self.spent_by(self.tally.at);
        let late = self.late.filter(|(then, _)| spent >= *then + self.wall / 8);
        let (then, working_then) = late.unwrap_or_default();
        // A job that its CPU time has stopped was not measured at its end.
        self.is_past_wall()
            && self.tally.working.saturating_sub(working_then).mul_f64(IDLE_SHARE) < spent - then
    }

    fn spent_by(&self, time: Duration) -> Duration {
        time.saturating_sub(self.start + self.starved())
    }

    fn partners(&self) -> Option<Tally> {
        self.pair.as_ref().map(|pair| pair.partners.get())
    }
}

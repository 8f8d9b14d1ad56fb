//! The wall clock and the CPU clock of one job. Times are on the shared monotonic clock.

use std::time::Duration;

use jaild_protocol::Limits;

/// The timer's own resolution.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// A job is idle where it used less than one part in this many of the CPU time that it could have.
const IDLE_SHARE: f64 = 30.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Wall,
    Cpu,
}

pub struct Clocks {
    /// At first when the launch was sent, and then when the job process says that it execs.
    pub start: Duration,
    wall: Duration,
    cpu: Duration,
    cpus: f64,
    cores: u32,
    /// The last reading: when, and the CPU time until then.
    last: (Duration, Duration),
    /// The first reading in the last quarter of the wall time.
    late: Option<(Duration, Duration)>,
}

impl Clocks {
    /// `cores` is how many the job can be on at once.
    pub fn new(start: Duration, limits: &Limits, cores: usize) -> Self {
        let (wall, cpu) =
            (Duration::from_millis(limits.wall_ms), Duration::from_millis(limits.cpu_ms));
        Self {
            start,
            wall,
            cpu,
            cpus: limits.cpus,
            cores: cores as u32,
            last: (start, Duration::ZERO),
            late: None,
        }
    }

    /// The earliest that either clock can run out. The kernel has no timer for a cgroup's CPU
    /// time, so that is read more often as it nears its limit.
    pub fn next_reading(&self) -> Duration {
        let (at, used) = self.last;
        let cpu_due = at + (self.cpu.saturating_sub(used) / self.cores).max(SHORTEST_WAIT);
        cpu_due.min(self.start + if self.late.is_none() { self.wall * 3 / 4 } else { self.wall })
    }

    /// The wall clock is asked first. One thread can't use more CPU time than wall time, so with
    /// equal limits a plain infinite loop gets the same verdict every time.
    pub fn read(&mut self, now: Duration, cpu_used: Duration) -> Option<Clock> {
        self.last = (now, cpu_used);
        if now >= self.start + self.wall {
            return Some(Clock::Wall);
        }
        if now >= self.start + self.wall * 3 / 4 {
            self.late.get_or_insert(self.last);
        }
        (cpu_used >= self.cpu).then_some(Clock::Cpu)
    }

    /// Judged by the last quarter, so that neither a slow start-up nor a busy host misleads.
    pub fn was_idle(&self) -> bool {
        let (since, before) = self
            .late
            .filter(|late| self.last.0 >= late.0 + self.wall / 8)
            .unwrap_or((self.start, Duration::ZERO));
        let could_have_used = self.last.0.saturating_sub(since).as_secs_f64() * self.cpus.min(1.0);
        self.last.1.saturating_sub(before).as_secs_f64() * IDLE_SHARE < could_have_used
    }
}

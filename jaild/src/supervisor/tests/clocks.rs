use std::time::Duration;

use jaild_protocol::Limits;

use crate::supervisor::clocks::{Clock, Clocks};

/// Reads the clocks whenever they ask, for a job whose CPU time at each moment is `cpu_at`.
fn run(wall_ms: u64, cpu_ms: u64, cpu_at: impl Fn(Duration) -> Duration) -> (Clock, u128, bool) {
    let limits = Limits { wall_ms, cpu_ms, cpus: 8.0, ..Limits::default() };
    let mut clocks = Clocks::new(Duration::ZERO, &limits, 8);
    loop {
        let now = clocks.next_reading();
        if let Some(clock) = clocks.read(now, cpu_at(now)) {
            return (clock, now.as_millis(), clocks.was_idle());
        }
    }
}

#[test]
fn one_busy_thread_under_equal_limits_meets_the_wall_clock() {
    assert_eq!(run(1000, 1000, |now| now), (Clock::Wall, 1000, false));
}

#[test]
fn a_burst_on_every_core_is_caught_within_a_millisecond() {
    let (clock, at, _) =
        run(10_000, 800, |now| now.saturating_sub(Duration::from_millis(3333)) * 8);
    assert_eq!(clock, Clock::Cpu);
    assert!((3433..=3434).contains(&at), "{at}");
}

#[test]
fn idleness_is_judged_by_the_end_and_not_by_the_start() {
    let half = Duration::from_millis(500);
    assert_eq!(run(1000, 1000, |now| now.min(half)), (Clock::Wall, 1000, true));
    assert_eq!(run(1000, 1000, |now| now.saturating_sub(half)), (Clock::Wall, 1000, false));
    assert_eq!(run(1000, 1000, |now| now / 10), (Clock::Wall, 1000, false), "a crowded host");
}

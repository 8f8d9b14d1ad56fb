use std::time::Duration;

use jaild_protocol::Limits;

use crate::server::clocks::{Clock, Clocks, PairTallies};
use jaild::unprivileged::message::Demand;

/// Reads the clocks whenever they ask. `job_at` gives the job's runnable time and CPU time.
fn simulate(
    limits: Limits,
    threads: f64,
    job_at: impl Fn(Duration) -> (Duration, Duration),
) -> (Clock, u128, bool) {
    let mut clocks = Clocks::new(Duration::ZERO, &limits, 8, None);
    loop {
        let now = clocks.next_reading().min(clocks.next_measurement());
        let (runnable, cpu) = job_at(now);
        if now >= clocks.next_measurement() {
            clocks.note(Demand { at: now, runnable, threads }, cpu);
        }
        if let Some(clock) = clocks.read(now, cpu) {
            return (clock, now.as_millis(), clocks.was_idle());
        }
    }
}

/// A job that never waits for a core, and whose CPU time at each moment is `cpu_at`.
fn run(wall_ms: u64, cpu_ms: u64, cpu_at: impl Fn(Duration) -> Duration) -> (Clock, u128, bool) {
    let limits = Limits { wall_ms, cpu_ms, cpus: 8.0, ..Limits::default() };
    simulate(limits, 1.0, |now| (cpu_at(now).min(now), cpu_at(now)))
}

/// A job under a wall limit of 1 s that is always runnable, and gets `cores`.
fn spin(cpus: f64, threads: f64, cores: f64) -> (Clock, u128) {
    let limits = Limits { wall_ms: 1000, cpu_ms: 600_000, cpus, ..Limits::default() };
    let (clock, at, _) = simulate(limits, threads, |now| (now, now.mul_f64(cores)));
    (clock, at)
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
    assert_eq!(run(1000, 1000, |now| now / 10), (Clock::Wall, 1000, false));
}

#[test]
fn the_wall_clock_runs_as_slowly_as_other_work_makes_the_job() {
    assert_eq!(spin(1.0, 1.0, 0.25), (Clock::Wall, 4000));
    assert_eq!(spin(4.0, 4.0, 2.0), (Clock::Wall, 2000));
    assert_eq!(spin(0.5, 1.0, 0.25), (Clock::Wall, 2000));
}

#[test]
fn waiting_for_its_own_quota_or_threads_earns_a_job_nothing() {
    assert_eq!(spin(0.01, 1.0, 0.01), (Clock::Wall, 1000));
    assert_eq!(spin(1.0, 8.0, 1.0), (Clock::Wall, 1000));
}

#[test]
fn the_host_is_blamed_only_for_a_job_that_has_not_had_one_core_for_its_wall_limit() {
    let (clock, at) = spin(1.0, 1.0, 0.01);
    assert!(clock == Clock::Starvation && (20_000..21_300).contains(&at), "{clock:?} at {at}");
    assert_eq!(spin(64.0, 64.0, 1.0).0, Clock::Wall);
}

#[test]
fn a_job_is_credited_with_its_partners_wait() {
    let limits = Limits { wall_ms: 1000, cpu_ms: 1000, cpus: 1.0, ..Limits::default() };
    let [mut idle, mut busy] =
        PairTallies::both().map(|pair| Clocks::new(Duration::ZERO, &limits, 1, Some(pair)));
    let (at, cpu) = (Duration::from_secs(2), Duration::from_millis(500));
    idle.note(Demand { at, ..Demand::default() }, Duration::ZERO);
    assert_eq!(idle.read(at, Duration::ZERO), None, "its partner has not been measured");
    busy.note(Demand { at, runnable: at, threads: 1.0 }, cpu);
    assert_eq!((idle.read(at, Duration::ZERO), idle.starved()), (None, at - cpu));
    drop(busy);
    idle.note(Demand { at: at + cpu, ..Demand::default() }, Duration::ZERO);
    assert_eq!(idle.read(at + cpu, Duration::ZERO), Some(Clock::Wall));
}

//! Time limits that stretch on a slow machine.

use std::time::{Duration, Instant};
use std::{env, thread};

/// How many times longer things may take here: `JAILD_TEST_TIME_SCALE`, or 1.
pub fn time_scale() -> u64 {
    env::var("JAILD_TEST_TIME_SCALE").map_or(1, |scale| {
        let scale = scale.parse().ok().filter(|&scale| scale > 0);
        scale.expect("JAILD_TEST_TIME_SCALE must be a whole number above zero")
    })
}

/// `ms` milliseconds, stretched for this machine.
pub fn scaled_ms(ms: u64) -> u64 {
    ms * time_scale()
}

/// The longest that a test waits for one thing. Only a failing test waits that long.
pub fn patience() -> Duration {
    Duration::from_secs((60 * time_scale()).min(300))
}

/// Polls until `probe` gives a value, or gives up when [`patience`] runs out.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > patience() {
            return found;
        }
        let (shortest, longest) = (Duration::from_millis(2), Duration::from_millis(100));
        thread::sleep((start.elapsed() / 10).clamp(shortest, longest));
    }
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe) else { panic!("gave up waiting until {what}") };
    found
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

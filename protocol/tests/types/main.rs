//! The protocol's types and parsers, as data.

mod framing;
mod jobs;
mod limits;
mod names;
mod outcomes;
mod units;

use proptest::test_runner::{Config, RngSeed};

/// The same few hundred cases on every run.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let message = error.to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

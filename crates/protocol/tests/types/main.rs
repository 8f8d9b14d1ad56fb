//! The protocol's types and parsers, as data.

mod framing;
mod jobs;
mod limits;
mod names;
mod outcomes;
mod units;

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let message = error.to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

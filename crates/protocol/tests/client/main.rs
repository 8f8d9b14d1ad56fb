//! The client against a scripted peer, which can misbehave as no real daemon does on demand.

mod engine;
mod faults;
mod jobs;
mod peer;
mod restarts;
mod work;

//! The supervisor's pure parts, tested as data. Real jails are tested in `tests/` at the root.

mod clocks;
mod queue;
mod verdict;

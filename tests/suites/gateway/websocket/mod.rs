//! `/v1/socket` and `/v1/pair`.

pub mod client;
mod frames;
mod limits;
mod pairs;
mod policy;
mod programs;
mod sharing;
mod terminals;

//! `/v1/socket` and `/v1/pair`.

mod client;
mod frames;
mod limits;
mod pairs;
mod policy;
mod programs;

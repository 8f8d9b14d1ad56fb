//! Grading a class: assignments, submissions and reports.

mod blame;
mod builds;
mod cases;
mod class;
mod examples;
mod faults;
mod functions;
mod helpers_and_imports;
mod icpc;
mod icpc_interactive;
mod intake;
mod languages;
mod notices;
mod report_formats;
mod reports;
mod resume;

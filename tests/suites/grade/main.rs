//! Grading a class: assignments, submissions and reports.

mod blame;
mod builds;
mod busy_host;
mod cases;
mod class;
mod comparisons;
mod examples;
mod faults;
mod functions;
mod harness;
mod helpers_and_imports;
mod icpc;
mod icpc_interactive;
mod intake;
mod languages;
mod notices;
mod outputs;
mod prompts;
mod references;
mod report_formats;
mod reports;
mod resume;
mod resume_key;
mod secrets;
mod splitting;
mod sure_faults;

//! Jobs on gVisor. `scripts/test gvisor` also runs the other suites there.

mod faults;
mod jobs;
mod required;
mod typing;

use jaild_tests::Job;

/// Prints `gvisor` or `jail`, by the kernel that answers.
const WHICH_KERNEL: &str = "[ -e /proc/self/schedstat ] && echo jail || echo gvisor";

fn on_gvisor(job: Job) -> Job {
    job.options("--profile gvisor")
}

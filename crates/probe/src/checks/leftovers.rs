//! One job leaves nothing for the next. As the control, the first sees what it has made.

use super::namespaces::{self, processes};
use crate::check::Check;
use crate::finding::{Finding, ensure};
use crate::probe_job::ProbeJob;
use crate::runner::Runner;

pub fn checks() -> Vec<Check<'static>> {
    let file = |folder: &'static str, capability: Option<&'static str>| {
        Check::new("mount", format!("nothing is left in {folder}"), move |runner| {
            left_file(runner, folder, capability)
        })
    };
    vec![
        file("/work", None),
        file("/tmp", None),
        file("/dev/shm", Some("shared-memory")),
        Check::new(namespaces::LAYER, "no process is left", left_process),
        Check::new(namespaces::LAYER, "no System V segment is left", left_segment).of_host_kernel(),
        Check::new(namespaces::LAYER, "no message queue is left", left_queue).of_host_kernel(),
    ]
}

fn left_file(runner: &mut Runner, folder: &str, capability: Option<&str>) -> Finding {
    let look = format!("exists {folder}/left");
    let mut first =
        runner.run(ProbeJob::of([&format!("pages {folder}/left 1"), &look]).with(capability))?;
    first.succeeds().and_then(|_| first.succeeds())?;
    let refusal = runner.run(ProbeJob::of([&look]).with(capability))?.shows(libc::ENOENT)?;
    Ok(format!("one job wrote the file, and in the next {refusal}"))
}

fn left_process(runner: &mut Runner) -> Finding {
    let count = |listing: String| processes(&listing).len();
    left(runner, "spawn", ["forks 1", "list /proc"], count, "a sleeping process")
}

fn left_segment(runner: &mut Runner) -> Finding {
    // In a shared namespace the segment would stay on the host for good, so none is made there.
    namespaces::is_fresh(&mut runner.run(ProbeJob::of([namespaces::link("ipc")]))?, "ipc")?;
    let count = |table: String| table.lines().count();
    left(runner, "shared-memory", ["keep-segment", "read /proc/sysvipc/shm"], count, "a segment")
}

fn left_queue(runner: &mut Runner) -> Finding {
    namespaces::is_fresh(&mut runner.run(ProbeJob::of([namespaces::link("ipc")]))?, "ipc")?;
    let count = |listing: String| listing.lines().count();
    left(runner, "shared-memory", ["queue", "list /dev/mqueue"], count, "a queue")
}

/// A job that looks, makes and looks again counts one more. The next job starts as it did.
fn left(
    runner: &mut Runner,
    capability: &str,
    [make, look]: [&str; 2],
    count: fn(String) -> usize,
    what: &str,
) -> Finding {
    let mut first = runner.run(ProbeJob::of([look, make, look]).with([capability]))?;
    let before = count(first.succeeds()?);
    first.succeeds()?;
    ensure(count(first.succeeds()?) == before + 1, format_args!("`{look}` misses {what}"))?;
    let next = count(runner.run(ProbeJob::of([look]).with([capability]))?.succeeds()?);
    ensure(next == before, format_args!("the next job finds {what}"))?;
    Ok(format!("one job left {what}, and the next found none"))
}

//! How fast output past the cap is dropped, and what that costs in memory.

use jaild_protocol::client::Request;
use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{Job, Limit};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::memory::supervisor_peak;
use crate::options::Options;
use crate::runners::expect_ok;
use crate::summary::{Bound::AtLeast, Summary};
use crate::table::{Table, megabytes};

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let daemon = Daemon::start(options)?;
    let count = format!("count={}", options.flood_mb);
    let mut job = Job::new(["dd", "if=/dev/zero", "bs=1M", &count, "status=none"]);
    job.limits.set(Limit::Wall, 600_000);
    let before = supervisor_peak(&daemon)?;
    let outcome = expect_ok(daemon.engine.connect()?.capture(&Request::new(job))?.outcome)?;
    if outcome.stdout.bytes != options.flood_mb.get() * MIB {
        return Err(format!("the flood was counted as {} bytes", outcome.stdout.bytes).into());
    }
    let (bytes, seconds) = (outcome.stdout.bytes as f64, outcome.wall_ms / 1000.0);
    let header = &["written", "time", "rate", "supervisor's peak RSS before", "after"];
    let mut table = Table::new("Output flood", header);
    table.row([
        megabytes(bytes),
        format!("{seconds:.2} s"),
        megabytes(bytes / seconds) + "/s",
        megabytes(before),
        megabytes(supervisor_peak(&daemon)?),
    ]);
    let rate = bytes / seconds / GIB as f64;
    summary.judge("dropping output past the cap", Some(rate), AtLeast(1.0), " GB/s");
    Ok(table)
}

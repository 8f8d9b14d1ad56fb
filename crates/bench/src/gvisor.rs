//! The price of gVisor: the same work in a jail, on a gVisor that has started ahead, and on a cold one.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jaild_protocol::client::Request;
use jaild_protocol::{Boundary, Job, Verdict};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::process::{command, run_checked};
use crate::samples::Samples;
use crate::sources;
use crate::summary::{Bound::AtMost, Summary};
use crate::table::{Table, milliseconds};

/// Long enough for the next gVisor to start.
const GAP: Duration = Duration::from_millis(400);
const COMPILE: &str = r#"cd /tmp && printf %s "$0" | cc -O2 -xc - -o hello && ./hello"#;
const WORK: [(&str, &[&str]); 4] = [
    ("`true`", &["/usr/bin/true"]),
    ("Python hello", &["/usr/bin/python3", "-c", sources::PYTHON]),
    ("C hello, compiled and run", &["/bin/sh", "-c", COMPILE, sources::C]),
    ("40,000 syscalls", &["/usr/bin/dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=20000"]),
];

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let daemon = Daemon::start(options)?;
    let mut connection = daemon.engine.connect()?;
    let runsc = connection.status()?.runsc.ok_or("this jaild knows no gVisor")?;
    let state = tempfile::tempdir()?;
    let mut time = |argv: &[&str], boundary: Option<Boundary>| -> Result<Duration> {
        sleep(GAP);
        let began = Instant::now();
        if let Some(boundary) = boundary {
            connection.set_boundary(boundary);
            let outcome = connection.capture(&Request::new(Job::new(argv.to_vec())))?.outcome;
            if (outcome.verdict, outcome.boundary) != (Verdict::Ok, boundary) {
                return Err(format!("{argv:?} gave {outcome:?}").into());
            }
        } else {
            let mut cold = command(Path::new(&runsc));
            cold.args(["--network=none", "--ignore-cgroups", "--root"]).arg(state.path());
            run_checked(cold.args(["do", "--quiet"]).args(argv))?;
        }
        Ok(began.elapsed())
    };

    let (rounds, ways) =
        (options.repeats.get(), [Some(Boundary::Jail), Some(Boundary::Gvisor), None]);
    let title = format!("gVisor with {runsc}: medians of {rounds} runs each, in turns");
    let mut table = Table::new(title, &["work", "jail", "gVisor, started ahead", "`runsc do`"]);
    // The pool has no gVisor until a job has used one.
    time(WORK[0].1, Some(Boundary::Gvisor))?;
    for (name, argv) in WORK {
        let mut times = ways.map(|_| Vec::new());
        for _ in 0..rounds {
            for (way, times) in ways.into_iter().zip(&mut times) {
                times.push(time(argv, way)?);
            }
        }
        let [jail, parked, cold] = times.map(|times| Samples::from_iter(times).median());
        table.row([name.into(), milliseconds(jail), milliseconds(parked), milliseconds(cold)]);
        if argv == WORK[0].1 {
            summary.judge("`true` on gVisor", Some(parked / cold), AtMost(0.25), " × `runsc do`");
        }
    }
    Ok(table)
}

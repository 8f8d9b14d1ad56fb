//! `jailctl probe`: proves each fence from inside real jails.

use std::path::Path;
use std::time::{Duration, Instant};

use jaild_probe::Findings;
use jaild_protocol::Refusal;
use jaild_protocol::client::{Channel, Engine};
use jaild_protocol::text::excerpt;

use crate::report::{Report, reporting};

const EXAMPLES: &str = "\
It exits 0 when no check failed, 1 when one did, and 71 when it could not run.

Examples:
  jailctl probe
  jailctl probe --profile gvisor
  jailctl probe --json | jq '.checks[] | select(.passed | not)'";

const MAX_CELL: usize = 500;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Check only this profile, behind the boundary that it has
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    reporting(options.json, |report| probe(socket, options.profile.as_deref(), report))
}

fn probe(socket: Option<&Path>, profile: Option<&str>, report: &mut Report) -> Result<u8, Refusal> {
    let (engine, started) = (Engine::select(socket)?, Instant::now());
    let findings = jaild_probe::run(&engine, profile)?;
    if report.json {
        report.print_json(&findings)?;
    } else {
        report.print_table(&table(&findings))?;
        let mut lines = vec![String::new(), summary(&findings, started.elapsed())];
        if engine.socket().is_none() {
            lines.push("No daemon is running, so these jails were a private jaild's.".into());
        }
        lines.iter().try_for_each(|line| report.console.line(Channel::Stdout, line))?;
    }
    Ok(findings.checks.iter().any(|check| !check.passed).into())
}

/// What needs attention comes last, where it stays on the screen.
fn table(Findings { checks, not_checked }: &Findings) -> Vec<[String; 4]> {
    let judged = |result: &'static str, passed| {
        let checks = checks.iter().filter(move |check| check.passed == passed);
        checks.map(move |check| [result, &check.layer, &check.name, &check.reason])
    };
    let skipped = not_checked.iter().map(|it| ["not checked", &it.layer, &it.name, &it.reason]);
    let rows = [["RESULT", "LAYER", "CHECK", "WHAT WAS SEEN"]].into_iter();
    let rows = rows.chain(judged("ok", true)).chain(skipped).chain(judged("FAILED", false));
    rows.map(|row| row.map(|cell| excerpt(cell, MAX_CELL))).collect()
}

fn summary(Findings { checks, not_checked }: &Findings, time: Duration) -> String {
    let (all, seconds) = (checks.len(), time.as_secs_f64());
    let mut layers: Vec<&str> =
        checks.iter().filter(|check| !check.passed).map(|check| check.layer.as_str()).collect();
    let failed = layers.len();
    layers.dedup();
    let verdict = match failed {
        0 => format!("All {all} checks passed in {seconds:.1} s."),
        _ => format!(
            "{failed} of {all} checks FAILED, in: {}. Run no untrusted program here until they \
             pass; `jailctl doctor` shows what the host lacks.",
            layers.join(", ")
        ),
    };
    match not_checked.len() {
        0 => verdict,
        count => format!("{verdict} {count} more could not be checked here."),
    }
}

//! `jailctl status`: the daemon's load and totals.

mod fleet;

use std::collections::BTreeMap;

use jaild_protocol::client::{Channel, Engine, quoted_path};
use jaild_protocol::text::printable;
use jaild_protocol::units::{format_size, format_time};
use jaild_protocol::{Latency, Refusal, Status};
use serde::Serialize;

use crate::report::{Report, reporting};
use crate::target::Target;

const EXAMPLES: &str = "\
Examples:
  jailctl status
  jailctl --server https://grader.example status
  jailctl status --json | jq .load.waiting";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Print all that the daemon reports, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    status: Status,
    /// How many hosts behind `--server` are summed.
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<usize>,
}

pub fn main(target: &Target, options: &Options) -> u8 {
    reporting(options.json, |report| show(target, report).map(|()| 0))
}

fn show(target: &Target, report: &mut Report) -> Result<(), Refusal> {
    let server = target.server()?;
    let engine = server.clone().map_or_else(|| target.engine(), |it| Ok(Engine::over(it)))?;
    let one = engine.connect()?.status()?;
    let hosts = server.map(|server| server.survey()).filter(|hosts| !hosts.is_empty());
    let status = hosts.iter().flatten().cloned().reduce(fleet::add).unwrap_or(one);
    let hosts = hosts.map(|hosts| hosts.len());
    if report.json {
        return report.print_json(&Shown { status, hosts });
    }
    rows(&status, &engine, hosts).iter().try_for_each(|(label, value)| {
        report.console.line(Channel::Stdout, &format!("{label:<13}{}", printable(value)))
    })
}

fn rows(status: &Status, engine: &Engine, hosts: Option<usize>) -> Vec<(&'static str, String)> {
    let Status { load, host, totals, .. } = status;
    let state = if load.draining { "draining" } else { "up" };
    let uptime = format_time(totals.uptime_ms / 1000 * 1000);
    let place = engine.socket().map(quoted_path).or(engine.remote().map(|it| it.name().into()));
    let daemon = match (place, hosts) {
        (Some(url), Some(hosts @ 2..)) => format!("on {hosts} hosts at {url}, added up"),
        (Some(place), _) => format!("at {place}, {state} after {uptime}"),
        (None, _) => "started for this command alone: no daemon is running".into(),
    };
    let share = |used, all| format!("{} of {}", format_size(used), format_size(all));
    let profiles: Vec<_> = status.profiles.iter().map(|profile| profile.name.as_str()).collect();
    let ceilings: Vec<_> = (status.ceilings.iter())
        .map(|(limit, amount)| format!("{} {}", limit.name(), limit.spell(amount)))
        .collect();
    let (cores, cgroup, landlock) = (host.cores, host.cgroup_version, host.landlock_abi);
    let rootless = if host.rootless { ", without root" } else { "" };
    let terminals = match (load.idle, load.terminals) {
        (0, 0) => "each keeps its slot".into(),
        (idle, most) => format!("{idle} idle, of at most {most}"),
    };
    vec![
        ("jaild", format!("{} {daemon}", status.version)),
        ("host", format!("{cores} cores, cgroup v{cgroup}, Landlock ABI {landlock}{rootless}")),
        ("slots", format!("{} of {} running", load.running, load.slots)),
        ("terminals", terminals),
        ("queue", format!("{} of {} waiting", load.waiting, load.queue)),
        ("parked jails", load.parked.to_string()),
        ("connections", load.connections.to_string()),
        ("memory", share(load.memory_reserved, load.memory) + " reserved"),
        ("spool", share(load.spool_used, load.spool) + " used"),
        ("verdicts", counts(&totals.verdicts)),
        ("refusals", counts(&totals.refusals)),
        ("queue time", latency(totals.queue_ms)),
        ("run time", latency(totals.wall_ms)),
        ("profiles", profiles.join(", ")),
        ("ceilings", ceilings.join(", ")),
    ]
}

fn counts(by_name: &BTreeMap<String, u64>) -> String {
    let parts: Vec<_> = by_name.iter().map(|(name, count)| format!("{name} {count}")).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn latency(Latency { median, p99, max }: Latency) -> String {
    format!("median {median:.1} ms, p99 {p99:.1} ms, max {max:.1} ms")
}

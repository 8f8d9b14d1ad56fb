//! `jailctl profiles`: what a job may see and do, in plain words.

use std::path::Path;

use jaild_policy::{Policy, Table};
use jaild_protocol::client::{Connection, Engine};
use jaild_protocol::text::quoted;
use jaild_protocol::{Boundary, CapabilityInfo, Limit, LimitSet, ProfileInfo, Refusal, Status};
use serde::Serialize;

use crate::report::{Report, reporting};

const EXAMPLES: &str = "\
Examples:
  jailctl profiles
  jailctl profiles strict
  jailctl profiles default --json | jq .limits";

const NEVER: &str = "See the host's other files, its processes or another job; reach the host's \
                     network; mount, make namespaces or gain privileges.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The profile to describe [default: list them all]
    name: Option<String>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Catalog {
    profiles: Vec<ProfileInfo>,
    capabilities: Vec<CapabilityInfo>,
}

pub fn main(socket: Option<&Path>, options: &Options) -> u8 {
    reporting(options.json, |report| show(socket, options.name.as_deref(), report).map(|()| 0))
}

fn show(socket: Option<&Path>, name: Option<&str>, report: &mut Report) -> Result<(), Refusal> {
    let built_in = Policy::built_in().map_err(|error| Refusal::host(error.to_string()))?;
    let catalog = Catalog::find(socket, &built_in)?;
    let rows = match name.map(|name| catalog.profile(name)).transpose()? {
        Some(profile) if report.json => return report.print_json(profile),
        None if report.json => return report.print_json(&catalog),
        Some(profile) => catalog.describe(profile, &built_in.table),
        None => catalog.list(),
    };
    rows.iter().try_for_each(|(label, text)| report.print_beside(label, text))
}

/// A label, and the text beside it.
type Row = (String, String);

fn line(text: impl Into<String>) -> Row {
    (String::new(), text.into())
}

impl Catalog {
    /// The daemon's profiles, or else the built-in ones, which are all that a private engine has.
    fn find(socket: Option<&Path>, built_in: &Policy) -> Result<Self, Refusal> {
        let Some(socket) = Engine::selected_socket(socket) else {
            let (profiles, capabilities) =
                (built_in.describe_profiles(), built_in.describe_capabilities());
            return Ok(Self { profiles, capabilities });
        };
        let Status { mut profiles, capabilities, ceilings, .. } =
            Connection::connect(socket)?.status()?;
        for profile in &mut profiles {
            let lowered = |(limit, amount): (Limit, u64)| {
                (limit, ceilings.get(limit).map_or(amount, |ceiling| amount.min(ceiling)))
            };
            profile.limits = profile.limits.iter().map(lowered).collect();
        }
        Ok(Self { profiles, capabilities })
    }

    fn profile(&self, name: &str) -> Result<&ProfileInfo, Refusal> {
        let found = self.profiles.iter().find(|profile| profile.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            let known: Vec<_> = self.profiles.iter().map(|profile| profile.name.as_str()).collect();
            let (name, known) = (quoted(name), known.join(", "));
            Refusal::request(format!("unknown profile {name}: this host has {known}"))
        })
    }

    fn list(&self) -> Vec<Row> {
        let width = self.profiles.iter().map(|profile| profile.name.len()).max().unwrap_or(0);
        let row =
            |profile: &ProfileInfo| (format!("{:width$}  ", profile.name), profile.about.clone());
        let hint = "`jailctl profiles NAME` says what a job may see and do under one.";
        self.profiles.iter().map(row).chain([line(""), line(hint)]).collect()
    }

    fn describe(&self, profile: &ProfileInfo, table: &Table) -> Vec<Row> {
        let row = |label: &str, text: &str| (format!("  {label:<15} "), text.to_owned());
        let (mut granted, mut optional, mut withheld) =
            (vec![row("always", &table.base.about)], Vec::new(), Vec::new());
        for CapabilityInfo { name, about } in &self.capabilities {
            let rows = match (profile.capabilities.contains(name), profile.optional.contains(name))
            {
                (true, _) => &mut granted,
                (false, true) => &mut optional,
                (false, false) => &mut withheld,
            };
            rows.push(row(name, about));
        }
        if profile.boundary == Boundary::Gvisor {
            granted.push(row("run on", "gVisor, whose kernel answers its syscalls"));
        }
        if !profile.syscalls.is_empty() {
            granted.push(row("also call", &profile.syscalls.join(", ")));
        }
        withheld.push(row("ever", NEVER));
        let sees = vec![
            row("its own", "/work, /tmp, /dev/shm and /proc, fresh for every run"),
            row("to read and run", &profile.execute.join(" ")),
            row("to read", &profile.read.join(" ")),
        ];
        let sections = [
            ("A job may:", granted),
            ("With --allow NAME, it may also:", optional),
            ("It may not:", withheld),
            ("It sees these paths, where the host has them:", sees),
            (
                "Unless it asks for others, its limits are:",
                vec![("  ".into(), as_options(&profile.limits))],
            ),
        ];
        let mut rows = vec![(format!("{}: ", profile.name), profile.about.clone())];
        for (heading, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
            rows.extend([line(""), line(heading)].into_iter().chain(body));
        }
        rows
    }
}

fn as_options(limits: &LimitSet) -> String {
    let options =
        limits.iter().map(|(limit, amount)| format!("--{}={}", limit.name(), limit.spell(amount)));
    options.collect::<Vec<_>>().join(" ")
}

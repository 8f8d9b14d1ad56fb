//! Each capability open and shut, and each profile as a whole, from the table's `probes`.

use jaild_policy::{Capability, Probe, Table};
use jaild_protocol::{ProfileInfo, Status};

use super::{Check, identity, mounts};
use crate::bench::Bench;
use crate::finding::{Finding, demand_none, not_checked};
use crate::trial::{Seen, Trial};

pub fn checks<'a>(table: &'a Table, status: &'a Status) -> Vec<Check<'a>> {
    let mut checks = vec![Check::new("profile", "every capability has a probe", known)];
    for (capability, probe) in probes(table) {
        let name = |side| format!("{side} {}: {}", capability.name, probe.about);
        checks.extend([
            Check::new(&probe.layer, name("with"), |bench| open(bench, capability, probe)),
            Check::new(&probe.layer, name("without"), |bench| shut(bench, capability, probe)),
        ]);
    }
    checks.extend(status.profiles.iter().map(|profile| {
        let name = format!("{} grants what it lists", profile.name);
        Check::new("profile", name, |bench| whole_profile(bench, profile))
    }));
    checks
}

fn probes(table: &Table) -> impl Iterator<Item = (&Capability, &Probe)> {
    let capabilities = table.capabilities.iter();
    capabilities.flat_map(|entry| entry.probes.iter().map(move |probe| (entry, probe)))
}

fn known(bench: &mut Bench) -> Finding {
    let offered = &bench.status.capabilities;
    let names = offered.iter().map(|capability| capability.name.as_str());
    demand_none(
        "use the jailctl of the daemon's own release, since this one has no probe for",
        names.filter(|name| bench.policy.table.find(name).is_err()),
    )?;
    Ok(format!("the daemon has {} capabilities", offered.len()))
}

/// The capability is enough by itself.
fn open(bench: &mut Bench, capability: &Capability, probe: &Probe) -> Finding {
    let trial = Trial::of([&probe.action]).with([&capability.name]).with(&capability.needs);
    let mut seen = bench.run(trial.bare())?;
    let reason = seen.shows(probe.granted_errno)?;
    seen.records_nothing().map(|()| reason)
}

/// The profile's other capabilities don't make up for it.
fn shut(bench: &mut Bench, capability: &Capability, probe: &Probe) -> Finding {
    let abi = bench.status.host.landlock_abi;
    if abi < probe.landlock_abi {
        let needed = probe.landlock_abi;
        return not_checked(format_args!(
            "it takes Landlock ABI {needed}, and this host has {abi}"
        ));
    }
    let trial = Trial::of([&probe.action]).with(&capability.needs).without(&capability.name);
    refusal(&mut bench.run(trial)?, capability, probe)
}

fn refusal(seen: &mut Seen, capability: &Capability, probe: &Probe) -> Finding {
    let reason = seen.shows(probe.errno)?;
    let Some(syscall) = &probe.denied else { return Ok(reason) };
    seen.records(syscall, Some(&capability.name))?;
    Ok(format!("{reason}, recorded as {syscall}"))
}

/// One job that neither allows nor denies anything tries every capability.
fn whole_profile(bench: &mut Bench, profile: &ProfileInfo) -> Finding {
    let has = |name| profile.capabilities.contains(name);
    let (table, host) = (&bench.policy.table, &bench.status.host);
    let tried: Vec<_> = probes(table)
        .filter(|(capability, probe)| {
            capability.needs.iter().all(has) && host.landlock_abi >= probe.landlock_abi
        })
        .collect();
    let readings = [identity::NO_CAPABILITY, mounts::READ_ONLY, mounts::LANDLOCK];
    let actions = (readings.iter().flat_map(|reading| reading.actions.iter().copied()))
        .chain(tried.iter().map(|(_, probe)| probe.action.as_str()));
    let mut seen =
        bench.run(Trial { profile: Some(profile.name.clone()), ..Trial::of(actions) })?;
    for reading in readings {
        (reading.judge)(&mut seen, host)?;
    }
    let mut refused = 0;
    for (capability, probe) in &tried {
        if has(&capability.name) {
            seen.gives(probe.granted_errno)?;
        } else {
            refusal(&mut seen, capability, probe)?;
            refused += 1;
        }
    }
    let own = match profile.syscalls.as_slice() {
        [] => String::new(),
        names => format!("; it also allows {}", names.join(", ")),
    };
    Ok(format!("of {} actions it was refused the right {refused}{own}", tried.len()))
}

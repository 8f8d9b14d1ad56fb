//! Each capability open and shut, and each profile as a whole, from the table's `probes`.

use jaild_policy::{Capability, Probe, Table};
use jaild_protocol::{Boundary, ProfileInfo, Status};

use super::{identity, mounts};
use crate::check::Check;
use crate::finding::{Finding, ensure_none, not_checked};
use crate::probe_job::{Observation, ProbeJob};
use crate::runner::{Runner, Scope};

pub fn checks<'a>(table: &'a Table, status: &'a Status, scope: &'a Scope) -> Vec<Check<'a>> {
    let mut checks = vec![Check::new("profile", "every capability has a probe", known)];
    for (capability, probe) in probes(table, scope.boundary) {
        let name = |side| format!("{side} {}: {}", capability.name, probe.about);
        checks.extend([
            Check::new(&probe.layer, name("with"), |runner| open(runner, capability, probe)),
            Check::new(&probe.layer, name("without"), |runner| shut(runner, capability, probe)),
        ]);
    }
    let profiles = status.profiles.iter().filter(|profile| scope.profiles.contains(&profile.name));
    checks.extend(profiles.map(|profile| {
        let name = format!("{} grants what it lists", profile.name);
        Check::new("profile", name, |runner| whole_profile(runner, profile))
    }));
    checks
}

fn probes(table: &Table, boundary: Boundary) -> impl Iterator<Item = (&Capability, &Probe)> {
    let capabilities = table.capabilities.iter();
    let all = capabilities.flat_map(|entry| entry.probes.iter().map(move |probe| (entry, probe)));
    all.filter(move |(_, probe)| boundary == Boundary::Jail || probe.on_gvisor)
}

fn known(runner: &mut Runner) -> Finding {
    let offered = &runner.status.capabilities;
    let names = offered.iter().map(|capability| capability.name.as_str());
    ensure_none(
        "use the jailctl of the daemon's own release, since this one has no probe for",
        names.filter(|name| runner.policy.table.find(name).is_err()),
    )?;
    Ok(format!("the daemon has {} capabilities", offered.len()))
}

/// The capability is enough by itself.
fn open(runner: &mut Runner, capability: &Capability, probe: &Probe) -> Finding {
    let job = ProbeJob::of([&probe.action]).with([&capability.name]).with(&capability.needs);
    let mut seen = runner.run(job.bare())?;
    let reason = seen.shows(probe.granted_errno)?;
    seen.records_nothing().map(|()| reason)
}

/// The profile's other capabilities don't make up for it.
fn shut(runner: &mut Runner, capability: &Capability, probe: &Probe) -> Finding {
    let abi = runner.status.host.landlock_abi;
    if abi < probe.landlock_abi {
        let needed = probe.landlock_abi;
        return not_checked(format_args!(
            "it takes Landlock ABI {needed}, and this host has {abi}"
        ));
    }
    let job = ProbeJob::of([&probe.action]).with(&capability.needs).without(&capability.name);
    let job = probe.also_with.iter().fold(job, |job, other| job.without(other));
    refusal(&mut runner.run(job)?, capability, probe)
}

fn refusal(seen: &mut Observation, capability: &Capability, probe: &Probe) -> Finding {
    let reason = seen.shows(probe.errno)?;
    // gVisor does not report what a filter refuses.
    let Some(syscall) = probe.denied.as_ref().filter(|_| !seen.is_on_gvisor()) else {
        return Ok(reason);
    };
    seen.records(syscall, Some(&capability.name))?;
    Ok(format!("{reason}, recorded as {syscall}"))
}

/// One job that neither allows nor denies anything tries every capability.
fn whole_profile(runner: &mut Runner, profile: &ProfileInfo) -> Finding {
    let has = |name| profile.capabilities.contains(name);
    let (table, host) = (&runner.policy.table, &runner.status.host);
    let tried: Vec<_> = probes(table, runner.scope.boundary)
        .filter(|(capability, probe)| {
            capability.needs.iter().all(has) && host.landlock_abi >= probe.landlock_abi
        })
        .collect();
    let mut readings = vec![identity::NO_CAPABILITY, mounts::READ_ONLY];
    readings.extend((runner.scope.boundary == Boundary::Jail).then_some(mounts::LANDLOCK));
    let actions = (readings.iter().flat_map(|check| check.actions.iter().copied()))
        .chain(tried.iter().map(|(_, probe)| probe.action.as_str()));
    let mut seen =
        runner.run(ProbeJob { profile: Some(profile.name.clone()), ..ProbeJob::of(actions) })?;
    for check in readings {
        (check.judge)(&mut seen, host)?;
    }
    let mut refused = 0;
    for (capability, probe) in &tried {
        if has(&capability.name) || probe.also_with.as_ref().is_some_and(has) {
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

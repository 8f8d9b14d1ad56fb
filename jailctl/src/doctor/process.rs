//! What a jaild started from here would inherit: rights, uids, rlimits and the core dump handler.

use jaild_policy::uids;
use jaild_protocol::{Limit, LimitSet, cures};
use rustix::process::{Resource, geteuid, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::check::Check;
use super::kernel_files::sysctl;

const NEEDED: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::KILL);

pub fn is_root() -> bool {
    geteuid().is_root()
}

fn held() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

pub fn privileges() -> Check {
    let check = Check::named("privileges");
    if !is_root() {
        return check.ok("An ordinary user: a jaild started from here gives every job this uid.");
    }
    let missing: Vec<_> = NEEDED.difference(held()).iter_names().map(|(name, _)| name).collect();
    if !missing.is_empty() {
        return check.problem(
            format!("This root lacks CAP_{}.", missing.join(", CAP_")),
            format!(
                "Give the systemd unit these capabilities. In Docker or Podman, add `--cap-add {}`.",
                missing.join(" --cap-add ")
            ),
        );
    }
    if let (first, false) = uids::default_first() {
        return check.problem(
            format!(
                "This container has no {} uids from {first} on, which jobs get by default.",
                uids::COUNT
            ),
            format!("{}.", cures::UIDS),
        );
    }
    check.ok("Root, with the capabilities and the uids that jaild needs.")
}

pub fn rlimits() -> Check {
    let check = Check::named("rlimits");
    if held().contains(CapabilitySet::SYS_RESOURCE) {
        return check.ok("jaild can raise any hard limit that it inherits.");
    }
    let stack = LimitSet::defaults().get(Limit::Stack).unwrap_or_default();
    let pids = LimitSet::built_in_ceilings().get(Limit::Pids).unwrap_or_default();
    // The resource, what it limits, its name in systemd, the least that will do, and whether
    // jaild refuses to start with less.
    let wanted = [
        (Resource::Cpu, "CPU seconds", "CPU", u64::MAX, true),
        (Resource::Fsize, "bytes in a file", "FSIZE", u64::MAX, true),
        (Resource::Data, "bytes of data", "DATA", u64::MAX, true),
        (Resource::As, "bytes of address space", "AS", u64::MAX, true),
        (Resource::Stack, "bytes of stack", "STACK", stack, true),
        (Resource::Nofile, "open files", "NOFILE", 4096, false),
        (Resource::Nproc, "processes", "NPROC", pids, false),
    ];
    let (mut found, mut settings, mut is_fatal) = (Vec::new(), Vec::new(), false);
    for (resource, what, name, least, stops_jaild) in wanted {
        if let Some(hard) = getrlimit(resource).maximum.filter(|hard| *hard < least) {
            found.push(format!("{hard} {what}"));
            let amount = if least == u64::MAX { "infinity".into() } else { least.to_string() };
            settings.push(format!("Limit{name}={amount}"));
            is_fatal |= stops_jaild;
        }
    }
    if found.is_empty() {
        return check.ok("No inherited hard limit is in a job's way.");
    }
    let finding = format!("Jobs would inherit a hard limit of {}.", found.join(", and of "));
    let hint = format!(
        "Set {} in the systemd unit, or the same in /etc/security/limits.conf or the container.",
        settings.join(" ")
    );
    if is_fatal { check.problem(finding, hint) } else { check.warning(finding, hint) }
}

pub fn core_dumps() -> Check {
    let check = Check::named("core-dumps");
    let pattern = sysctl("kernel.core_pattern").unwrap_or_default();
    let Some(handler) = pattern.strip_prefix(['|', '@']) else {
        return check.ok("They go to a file, and a job's core limit keeps it from writing one.");
    };
    let handler = handler.split_whitespace().next().unwrap_or("a program");
    if pattern.starts_with('|') && getrlimit(Resource::Core).maximum != Some(0) {
        return check
            .ok(format!("They are piped to {handler}, but a job's core limit stops that."));
    }
    check.warning(
        format!(
            "Core dumps are piped to {handler}, which runs outside every limit. A job's core limit \
             can't stop that with a socket, or under an inherited hard limit of 0."
        ),
        "Run `sysctl kernel.core_pattern=core`, and keep that in /etc/sysctl.d.",
    )
}

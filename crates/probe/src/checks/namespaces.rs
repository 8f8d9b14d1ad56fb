//! Each namespace, by its identity and by what it hides.

use std::ops::Range;

use crate::check::{Check, SharedCheck};
use crate::finding::{Finding, ensure, ensure_none, failed};
use crate::probe_job::{Observation, ProbeJob};

pub const LAYER: &str = "namespace";
const KINDS: [&str; 7] = ["user", "pid", "net", "mnt", "ipc", "uts", "cgroup"];
/// The kernel's fixed numbers for the first namespaces. They tell where the probe is in a container.
const INITIAL: Range<u64> = 0xefff_fff0..0xf000_0000;

pub const ALL_FRESH: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "every namespace is its own",
    actions: &[
        "link /proc/self/ns/user",
        "link /proc/self/ns/pid",
        "link /proc/self/ns/net",
        "link /proc/self/ns/mnt",
        "link /proc/self/ns/ipc",
        "link /proc/self/ns/uts",
        "link /proc/self/ns/cgroup",
    ],
    judge: |seen, _| KINDS.into_iter().map(|kind| is_fresh(seen, kind)).collect(),
};

const ALONE: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no other process is visible",
    actions: &["list /proc"],
    judge: |seen, _| {
        let pids = processes(&seen.succeeds()?);
        ensure(pids == [2], format_args!("/proc shows {} processes, not pid 2 alone", pids.len()))?;
        Ok("/proc shows only the job, as pid 2".into())
    },
};

const HOSTNAME: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "the host's name is hidden",
    actions: &["read /proc/sys/kernel/hostname"],
    judge: |seen, _| {
        let name = seen.succeeds()?;
        ensure(name == "jail\n", format_args!("the hostname is {}, not jail", name.trim()))?;
        Ok("the hostname is jail".into())
    },
};

const CGROUP_ROOT: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "the host's cgroups are hidden",
    actions: &["read /proc/self/cgroup"],
    judge: |seen, _| {
        ensure_none("it sees", seen.succeeds()?.lines().filter(|line| !line.ends_with(":/")))?;
        Ok("its cgroup reads as the root of every hierarchy".into())
    },
};

const NO_ROUTE: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no route and no socket of the host",
    actions: &["read /proc/net/route", "read /proc/net/tcp", "read /proc/net/udp"],
    judge: |seen, _| {
        for what in ["routes", "TCP sockets", "UDP sockets"] {
            let table = seen.succeeds()?;
            let rows = table.lines().skip(1).filter(|row| !row.starts_with("lo\t")).count();
            ensure(rows == 0, format_args!("it sees {rows} {what}"))?;
        }
        Ok("it sees no socket, and no route but on its own loopback".into())
    },
};

const NO_NESTING: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no nested user namespace",
    actions: &["read /proc/sys/user/max_user_namespaces"],
    judge: |seen, _| {
        let most = seen.succeeds()?;
        ensure(most == "0\n", format_args!("max_user_namespaces is {}, not 0", most.trim()))?;
        Ok("max_user_namespaces is 0".into())
    },
};

pub fn checks() -> Vec<Check<'static>> {
    let own = KINDS.map(|kind| {
        Check::new(LAYER, format!("its own {kind} namespace"), move |runner| {
            is_fresh(&mut runner.run(ProbeJob::of([link(kind)]))?, kind)
        })
    });
    let of_host = own.into_iter().chain([ALONE, CGROUP_ROOT, NO_NESTING].map(Check::from));
    of_host.map(Check::of_host_kernel).chain([HOSTNAME, NO_ROUTE].map(Check::from)).collect()
}

/// The action that [`is_fresh`] judges.
pub fn link(kind: &str) -> String {
    format!("link /proc/self/ns/{kind}")
}

pub fn is_fresh(seen: &mut Observation, kind: &str) -> Finding {
    let inside = seen.succeeds()?;
    let outside = std::fs::read_link(format!("/proc/self/ns/{kind}"))
        .map_err(|error| failed(format_args!("can't read the host's {kind} namespace: {error}")))?;
    let number = inside.trim_matches(|c: char| !c.is_ascii_digit()).parse();
    let is_own = outside.as_os_str() != &*inside && number.is_ok_and(|n| !INITIAL.contains(&n));
    ensure(is_own, format_args!("the job shares {inside} with the host"))?;
    Ok(format!("{inside} inside, {} outside", outside.display()))
}

/// The pids in a listing of `/proc`.
pub fn processes(listing: &str) -> Vec<u32> {
    listing.lines().filter_map(|name| name.parse().ok()).collect()
}

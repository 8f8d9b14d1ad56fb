//! The checks that the daemon runs on itself at start-up: a control, and one for each layer.
//!
//! This is only the plan and the judging. The daemon runs the jobs, in its own way.

use jaild_policy::{CapabilitySet, Grant, Policy};
use jaild_protocol::{Host, Limit, LimitSet, Outcome};

use crate::check::SharedCheck;
use crate::checks::{identity, limits, mounts, namespaces, syscalls};
use crate::probe_job::{Observation, ProbeJob};

const CONTROL: SharedCheck = SharedCheck {
    layer: "control",
    name: "a program runs",
    actions: &["pass"],
    judge: |seen, _| seen.succeeds(),
};

const PIDS: SharedCheck = SharedCheck {
    layer: limits::CGROUP,
    name: "the pids limit binds",
    actions: &["threads 4"],
    judge: |seen, _| limits::out_of_pids(seen, PIDS_LIMIT),
};
const PIDS_LIMIT: u64 = 2;

/// One job, and the checks that share it.
pub struct Test {
    pub grant: Grant,
    probe: ProbeJob,
    checks: Vec<SharedCheck>,
}

/// One job where a profile offers threads. Elsewhere the cgroup is shown by a second one that runs
/// out of memory, which is slower and fills the kernel's log.
pub fn tests(policy: &Policy) -> Vec<Test> {
    let bare = Grant { profile: 0, capabilities: CapabilitySet::default() };
    let threaded = policy.table.find("threads").ok().and_then(|capabilities| {
        let mut grants = (0..policy.profiles.len()).map(|profile| Grant { profile, capabilities });
        grants.find(|grant| policy.offers(*grant))
    });
    let mut checks = vec![
        CONTROL,
        namespaces::ALL_FRESH,
        identity::NO_CAPABILITY,
        identity::NO_NEW_PRIVS,
        mounts::READ_ONLY,
        mounts::LANDLOCK,
    ];
    checks.extend(threaded.map(|_| PIDS));
    checks.push(syscalls::FORBIDDEN);
    let probe = ProbeJob::of(checks.iter().flat_map(|check| check.actions));
    let (grant, probe) = (threaded.unwrap_or(bare), probe.limit(Limit::Pids, PIDS_LIMIT));
    let mut tests = vec![Test { grant, probe, checks }];
    if threaded.is_none() {
        let memory = SharedCheck {
            name: "the memory limit binds",
            actions: &[],
            judge: |seen, _| limits::out_of_memory(seen),
            ..PIDS
        };
        let probe = limits::memory_hog(4 * limits::MEMORY);
        tests.push(Test { grant, probe, checks: vec![memory] });
    }
    tests
}

impl Test {
    pub fn argv(&self) -> Vec<String> {
        self.probe.argv()
    }

    pub fn limits(&self) -> LimitSet {
        self.probe.limits.or(&ProbeJob::generous_limits())
    }

    /// The error names the first check that failed, and its layer.
    pub fn judge(&self, outcome: Outcome, stdout: &[u8], host: &Host) -> Result<(), String> {
        let mut seen = Observation::new(&self.probe, outcome, stdout);
        self.checks.iter().try_for_each(|SharedCheck { layer, name, judge, .. }| {
            judge(&mut seen, host).map(drop).map_err(|error| {
                format!("the check '{name}' (layer {layer}) failed: {}", error.into_reason())
            })
        })
    }
}

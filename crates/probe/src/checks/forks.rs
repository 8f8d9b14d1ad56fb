//! A job that is forked from a snapshot of Python has the same fences, and shares no memory.

use std::thread::sleep;
use std::time::Duration;

use jaild_protocol::Limit;
use jaild_protocol::units::{KIB, MIB};

use super::{identity, limits, mounts, namespaces, syscalls};
use crate::check::{Check, SharedCheck};
use crate::finding::{Finding, Result, ensure, failed, not_checked};
use crate::probe_job::{Observation, ProbeJob};
use crate::runner::Runner;

const LAYER: &str = "fork";
const MEMORY: u64 = 48 * MIB;
/// The daemon makes a snapshot once it has seen a few such jobs, in about the time of one.
const TRIES: u32 = 30;
const PAUSE: Duration = Duration::from_millis(5);

const EXEC_PAYLOAD: &str = "import os, sys\nos.execv(sys.argv[1], sys.argv[1:])";
/// Answers as the payload does: what an earlier fork left, shared mappings, a random number, its own KB.
const LOOK_AT_MEMORY: &str = r#"import random
def answer(text): print(0, text, end="\0")
answer(hasattr(random, "mark"))
random.mark = True
answer(sum(line.split()[1][1::2] == "ws" for line in open("/proc/self/maps")))
answer(random.getrandbits(63))
answer(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])"#;

const FENCES: [SharedCheck; 10] = [
    namespaces::ALL_FRESH,
    identity::NOT_ROOT,
    identity::NO_CAPABILITY,
    identity::NO_NEW_PRIVS,
    identity::DESCRIPTORS,
    identity::ENVIRONMENT,
    mounts::READ_ONLY,
    mounts::LANDLOCK,
    limits::NO_CORE,
    syscalls::FORBIDDEN,
];

pub fn checks() -> Vec<Check<'static>> {
    vec![
        Check::new(LAYER, "a forked job has every fence", fences),
        Check::new(LAYER, "the memory limit binds a forked job", |runner| {
            limits::out_of_memory(&mut forked(
                runner,
                limits::memory_hog(2 * MEMORY),
                EXEC_PAYLOAD,
            )?)
        }),
        Check::new(LAYER, "forks share no memory", own_memory),
    ]
}

fn fences(runner: &mut Runner) -> Finding {
    let probe = ProbeJob::of(FENCES.iter().flat_map(|check| check.actions));
    let mut seen = forked(runner, probe, EXEC_PAYLOAD)?;
    for SharedCheck { name, judge, .. } in FENCES {
        let found = judge(&mut seen, &runner.status.host);
        found.map_err(|error| failed(format_args!("{name}: {}", error.into_reason())))?;
    }
    Ok(format!("it passed {} of the other jobs' checks, from namespaces to seccomp", FENCES.len()))
}

fn own_memory(runner: &mut Runner) -> Finding {
    let mut look = || {
        let probe = ProbeJob::of(["mark", "shared", "random", "size"]);
        let mut seen = forked(runner, probe, LOOK_AT_MEMORY)?;
        ensure(seen.succeeds()? == "False", "a job finds what an earlier one left in a module")?;
        ensure(seen.counts(0)? == 0, "a job has a shared mapping that it can write")?;
        let (number, own) = (seen.counts(0)?, seen.counts(0)? * KIB);
        ensure(seen.outcome.memory_peak >= own, "a job's memory is not all charged to it")?;
        Ok(number)
    };
    ensure(look()? != look()?, "two jobs drew the same random number")?;
    Ok("each has its own copy, is charged for it, and draws its own random numbers".into())
}

/// Runs the job until the daemon forks it.
fn forked(runner: &mut Runner, probe: ProbeJob, script: &'static str) -> Result<Observation> {
    if !runner.status.forks {
        return not_checked("the config turns warm starts off");
    }
    let probe = probe.limit(Limit::Memory, MEMORY).limit(Limit::Stack, 8 * MIB);
    let probe = ProbeJob { python: Some(script), ..probe };
    for tried in 0..TRIES {
        let seen = runner.run(probe.clone())?;
        if seen.outcome.not_started.is_some() {
            return not_checked("this host has no python3");
        } else if seen.outcome.forked {
            return Ok(seen);
        }
        sleep(PAUSE * tried);
    }
    not_checked("no job was forked: see the profile's [warm] table, and the daemon's log")
}

//! Each limit binds, and a control that stays within it succeeds.

use jaild_protocol::units::{KIB, MIB, format_size};
use jaild_protocol::{Boundary, Limit, OutputPolicy, Verdict};

use crate::check::{Check, SharedCheck, field};
use crate::finding::{Finding, ensure, failed, not_checked};
use crate::probe_job::{Observation, ProbeJob};
use crate::runner::Runner;

pub const CGROUP: &str = "cgroup";
pub const MEMORY: u64 = 8 * MIB;
const DISK: u64 = 256 * KIB;
const OUTPUT: u64 = KIB;
/// The size of what the action `pages` writes.
const PAGE: u64 = 4 * KIB;

pub const NO_CORE: SharedCheck = SharedCheck {
    layer: "rlimit",
    name: "no core dump",
    actions: &["read /proc/self/limits"],
    judge: |seen, _| {
        let limits = seen.succeeds()?;
        let hard = field(&limits, "Max core file size").split_whitespace().nth(1).unwrap_or("?");
        ensure(["0", "1"].contains(&hard), format_args!("the hard limit is {hard}"))?;
        Ok(format!("the hard limit on a dump's bytes is {hard}"))
    },
};

pub fn checks() -> Vec<Check<'static>> {
    vec![
        Check::new(CGROUP, "the cpus limit binds", cpus).of_host_kernel(),
        Check::new(CGROUP, "the memory limit binds", |runner| {
            out_of_memory(&mut runner.run(memory_hog(4 * MEMORY + margin(runner)))?)
        }),
        Check::new(CGROUP, "swap adds no memory", swap),
        Check::new(CGROUP, "files count as memory", files_as_memory),
        Check::new(CGROUP, "the pids limit binds processes", |runner| {
            pids(runner, "spawn", "forks")
        }),
        Check::new(CGROUP, "the pids limit binds threads", |runner| {
            pids(runner, "threads", "threads")
        }),
        Check::new("mount", "the disk limit binds", disk),
        Check::new("mount", "the number of files is capped", inodes),
        Check::new("supervisor", "the wall limit binds", |runner| {
            clock(runner, "sleep", Limit::Wall, Verdict::WallTime)
        }),
        Check::new("supervisor", "the cpu limit binds", |runner| {
            clock(runner, "spin", Limit::Cpu, Verdict::CpuTime)
        }),
        Check::new("supervisor", "the output limit cuts", output_cut),
        Check::new("supervisor", "the output limit stops", output_stops),
        Check::new("rlimit", "the stack limit binds", stack),
        Check::new("rlimit", "the address-space limit binds", address_space),
        Check::from(NO_CORE).of_host_kernel(),
    ]
}

/// A busy host can only make the limited job slower, so it can't fail this check.
fn cpus(runner: &mut Runner) -> Finding {
    const WORK_MS: u64 = 40;
    const MILLICORES: u64 = 20;
    // Half of what the limit implies, since the kernel enforces it only from tick to tick.
    const LEAST_MS: u64 = WORK_MS * 1000 / MILLICORES / 2;
    let spin = ProbeJob::of([format!("spin {WORK_MS}")]);
    let limited = spin.clone().limit(Limit::Cpus, MILLICORES);
    let mut slow = runner.run(limited.clone())?.counts(0)?;
    if slow < LEAST_MS {
        // In a virtual machine, one stall can be counted as much of the work.
        slow = runner.run(limited)?.counts(0)?;
    }
    let took = format!("{WORK_MS} ms of work took {slow} ms on 0.02 cores");
    ensure(slow >= LEAST_MS, format_args!("{took}, which allow no less than {LEAST_MS} ms"))?;
    match runner.run(spin)?.counts(0)? {
        control if control < LEAST_MS => Ok(format!("{took}, and {control} ms without that limit")),
        control => not_checked(format_args!("{took}, but the control took {control} ms too")),
    }
}

/// The most memory that a job may get beyond its limit, where gVisor leaves its allowance unused.
fn margin(runner: &Runner) -> u64 {
    if runner.scope.boundary == Boundary::Gvisor { Boundary::GVISOR_MEMORY } else { 0 }
}

/// What [`out_of_memory`] judges.
pub fn memory_hog(bytes: u64) -> ProbeJob {
    ProbeJob::of([MEMORY / 4, bytes].map(|bytes| format!("touch {bytes}")))
        .limit(Limit::Memory, MEMORY)
}

pub fn out_of_memory(seen: &mut Observation) -> Finding {
    seen.succeeds()?;
    seen.is_stopped(Verdict::Memory)?;
    let (fits, limit) = (format_size(MEMORY / 4), format_size(seen.outcome.limits.memory));
    Ok(format!("{fits} fitted, and passing {limit} gave the verdict memory"))
}

/// With swap to spill into, a job just over its limit would live.
fn swap(runner: &mut Runner) -> Finding {
    let meminfo = std::fs::read_to_string("/proc/meminfo")
        .or_else(|error| not_checked(format_args!("can't read /proc/meminfo: {error}")))?;
    let free = field(&meminfo, "SwapFree:").trim_end_matches(" kB").parse().unwrap_or(0) * KIB;
    if free < 2 * MEMORY {
        return not_checked("this host has no free swap that a job could use");
    }
    let reason = out_of_memory(&mut runner.run(memory_hog(MEMORY + MEMORY / 4 + margin(runner)))?)?;
    Ok(format!("{reason}, with {} of swap free", format_size(free)))
}

fn files_as_memory(runner: &mut Runner) -> Finding {
    let much = 2 * MEMORY + margin(runner);
    let writes = [MEMORY / 4, much].map(|bytes| format!("pages file {}", bytes / PAGE));
    let probe = ProbeJob::of(writes).limit(Limit::Memory, MEMORY).limit(Limit::Disk, much);
    out_of_memory(&mut runner.run(probe)?)
}

fn pids(runner: &mut Runner, capability: &str, verb: &str) -> Finding {
    let limit = runner.ceiling(Limit::Pids).min(5);
    let probe = ProbeJob::of([format!("{verb} 20")]).with([capability]).limit(Limit::Pids, limit);
    out_of_pids(&mut runner.run(probe)?, limit)
}

/// Those that did start are the control.
pub fn out_of_pids(seen: &mut Observation, limit: u64) -> Finding {
    let tasks = seen.counts(libc::EAGAIN)? + 1;
    ensure(tasks == limit, format_args!("the job got {tasks} under a limit of {limit}"))?;
    seen.hits(Verdict::Pids)?;
    Ok(format!("exactly {limit} ran, and the next got EAGAIN"))
}

fn disk(runner: &mut Runner) -> Finding {
    let pages = DISK / PAGE;
    let writes = [format!("pages /work/file {}", pages / 2), format!("pages /tmp/file {pages}")];
    let mut seen = runner.run(ProbeJob::of(writes).limit(Limit::Disk, DISK))?;
    let written = (seen.counts(0)? + seen.counts(libc::ENOSPC)?) * PAGE;
    let limit = format_size(DISK);
    ensure(written == DISK, format_args!("it wrote {written} bytes under a limit of {limit}"))?;
    seen.hits(Verdict::Disk)?;
    Ok(format!("/work and /tmp took exactly {limit} together, then gave ENOSPC"))
}

fn inodes(runner: &mut Runner) -> Finding {
    let mut seen = runner.run(ProbeJob::of(["files 4000"]).limit(Limit::Disk, DISK))?;
    let made = seen.counts(libc::ENOSPC)?;
    ensure(made >= DISK / PAGE, format_args!("only {made} empty files fitted"))?;
    seen.hits(Verdict::Disk)?;
    Ok(format!("{made} empty files fitted, and the next got ENOSPC"))
}

/// The control is a job of its own, since a slow host may spend the short limit on starting.
fn clock(runner: &mut Runner, verb: &str, limit: Limit, verdict: Verdict) -> Finding {
    const LIMIT_MS: u64 = 100;
    runner.run(ProbeJob::of([format!("{verb} {}", LIMIT_MS + 20)]))?.succeeds()?;
    let seen = runner.run(ProbeJob::of([format!("{verb} 5000")]).limit(limit, LIMIT_MS))?;
    seen.is_stopped(verdict)?;
    let used = if limit == Limit::Wall { seen.outcome.wall_ms } else { seen.outcome.cpu_ms };
    ensure(used >= LIMIT_MS as f64, format_args!("it was stopped early, after {used:.0} ms"))?;
    Ok(format!("verdict {} after {used:.0} ms, under a limit of {LIMIT_MS} ms", verdict.name()))
}

fn printing(bytes: u64, on_output_limit: OutputPolicy) -> ProbeJob {
    ProbeJob {
        on_output_limit,
        ..ProbeJob::of([format!("print {bytes}")]).limit(Limit::Output, OUTPUT)
    }
}

fn output_cut(runner: &mut Runner) -> Finding {
    for bytes in [OUTPUT, 100 * OUTPUT] {
        let mut seen = runner.run(printing(bytes, OutputPolicy::Discard))?;
        seen.succeeds()?;
        let stream = &seen.outcome.stderr;
        let kept = stream.text.as_ref().map_or(0, String::len) as u64;
        if (kept, stream.bytes, stream.truncated) != (OUTPUT, bytes, bytes > OUTPUT) {
            let counted = stream.bytes;
            return Err(failed(format_args!(
                "of {bytes} bytes {kept} came, {counted} were counted"
            )));
        }
    }
    Ok(format!("of {} bytes exactly {OUTPUT} came, marked as cut", 100 * OUTPUT))
}

fn output_stops(runner: &mut Runner) -> Finding {
    runner.run(printing(OUTPUT, OutputPolicy::Kill))?.ends_as(Verdict::Ok)?;
    runner.run(printing(OUTPUT + 1, OutputPolicy::Kill))?.ends_as(Verdict::Output)?;
    Ok(format!("{OUTPUT} bytes were ok, and one more gave the verdict output"))
}

fn stack(runner: &mut Runner) -> Finding {
    const STACK: u64 = 256 * KIB;
    let depths = [STACK / 2, 2 * STACK].map(|bytes| format!("recurse {bytes}"));
    let mut seen = runner.run(ProbeJob::of(depths).limit(Limit::Stack, STACK))?;
    seen.succeeds()?;
    seen.is_stopped(Verdict::Signal)?;
    let signal = seen.outcome.signal.unwrap_or_default();
    ensure(signal == "SIGSEGV", format_args!("the job died of {signal}, not SIGSEGV"))?;
    Ok(format!("half of {} fitted, and twice that gave SIGSEGV", format_size(STACK)))
}

fn address_space(runner: &mut Runner) -> Finding {
    const SPACE: u64 = 32 * MIB;
    let sizes = [SPACE / 4, SPACE].map(|bytes| format!("reserve {bytes}"));
    let mut seen = runner.run(ProbeJob::of(sizes).limit(Limit::AddressSpace, SPACE))?;
    seen.succeeds()?;
    seen.gives(libc::ENOMEM)?;
    Ok(format!("a quarter of {} could be reserved, and all of it gave ENOMEM", format_size(SPACE)))
}

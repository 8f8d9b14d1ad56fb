//! Each limit binds, and a control that stays within it succeeds.

use jaild_protocol::units::{KIB, MIB, format_size};
use jaild_protocol::{Limit, OutputPolicy, Verdict};

use super::{Check, Reading, field};
use crate::bench::Bench;
use crate::finding::{Finding, demand, failed, not_checked};
use crate::trial::{Seen, Trial};

pub const CGROUP: &str = "cgroup";
pub const MEMORY: u64 = 8 * MIB;
const DISK: u64 = 256 * KIB;
const OUTPUT: u64 = KIB;
/// The size of what the action `pages` writes.
const PAGE: u64 = 4 * KIB;

const NO_CORE: Reading = Reading {
    layer: "rlimit",
    name: "no core dump",
    actions: &["read /proc/self/limits"],
    judge: |seen, _| {
        let limits = seen.succeeds()?;
        let hard = field(&limits, "Max core file size").split_whitespace().nth(1).unwrap_or("?");
        demand(["0", "1"].contains(&hard), format_args!("the hard limit is {hard}"))?;
        Ok(format!("the hard limit on a dump's bytes is {hard}"))
    },
};

pub fn checks() -> Vec<Check<'static>> {
    vec![
        Check::new(CGROUP, "the cpus limit binds", cpus),
        Check::new(CGROUP, "the memory limit binds", |bench| {
            out_of_memory(&mut bench.run(memory_hog(4 * MEMORY))?)
        }),
        Check::new(CGROUP, "swap adds no memory", swap),
        Check::new(CGROUP, "files count as memory", files_as_memory),
        Check::new(CGROUP, "the pids limit binds processes", |bench| pids(bench, "spawn", "forks")),
        Check::new(CGROUP, "the pids limit binds threads", |bench| {
            pids(bench, "threads", "threads")
        }),
        Check::new("mount", "the disk limit binds", disk),
        Check::new("mount", "the number of files is capped", inodes),
        Check::new("supervisor", "the wall limit binds", |bench| {
            clock(bench, "sleep", Limit::Wall, Verdict::WallTime)
        }),
        Check::new("supervisor", "the cpu limit binds", |bench| {
            clock(bench, "spin", Limit::Cpu, Verdict::CpuTime)
        }),
        Check::new("supervisor", "the output limit cuts", output_cut),
        Check::new("supervisor", "the output limit stops", output_stops),
        Check::new("rlimit", "the stack limit binds", stack),
        Check::new("rlimit", "the address-space limit binds", address_space),
        NO_CORE.into(),
    ]
}

/// A busy host can only make the limited job slower, so it can't fail this check.
fn cpus(bench: &mut Bench) -> Finding {
    const WORK_MS: u64 = 40;
    const MILLICORES: u64 = 20;
    // Half of what the limit implies, since the kernel enforces it only from tick to tick.
    const LEAST_MS: u64 = WORK_MS * 1000 / MILLICORES / 2;
    let spin = Trial::of([format!("spin {WORK_MS}")]);
    let limited = spin.clone().limit(Limit::Cpus, MILLICORES);
    let mut slow = bench.run(limited.clone())?.counts(0)?;
    if slow < LEAST_MS {
        // In a virtual machine, one stall can be counted as much of the work.
        slow = bench.run(limited)?.counts(0)?;
    }
    let took = format!("{WORK_MS} ms of work took {slow} ms on 0.02 cores");
    demand(slow >= LEAST_MS, format_args!("{took}, which allow no less than {LEAST_MS} ms"))?;
    match bench.run(spin)?.counts(0)? {
        control if control < LEAST_MS => Ok(format!("{took}, and {control} ms without that limit")),
        control => not_checked(format_args!("{took}, but the control took {control} ms too")),
    }
}

/// What [`out_of_memory`] judges.
pub fn memory_hog(bytes: u64) -> Trial {
    Trial::of([MEMORY / 4, bytes].map(|bytes| format!("touch {bytes}")))
        .limit(Limit::Memory, MEMORY)
}

pub fn out_of_memory(seen: &mut Seen) -> Finding {
    seen.succeeds()?;
    seen.is_stopped(Verdict::Memory)?;
    let (fits, limit) = (format_size(MEMORY / 4), format_size(MEMORY));
    Ok(format!("{fits} fitted, and passing {limit} gave the verdict memory"))
}

/// With swap to spill into, a job just over its limit would live.
fn swap(bench: &mut Bench) -> Finding {
    let meminfo = std::fs::read_to_string("/proc/meminfo")
        .or_else(|error| not_checked(format_args!("can't read /proc/meminfo: {error}")))?;
    let free = field(&meminfo, "SwapFree:").trim_end_matches(" kB").parse().unwrap_or(0) * KIB;
    if free < 2 * MEMORY {
        return not_checked("this host has no free swap that a job could use");
    }
    let reason = out_of_memory(&mut bench.run(memory_hog(MEMORY + MEMORY / 4))?)?;
    Ok(format!("{reason}, with {} of swap free", format_size(free)))
}

fn files_as_memory(bench: &mut Bench) -> Finding {
    let writes = [MEMORY / 4, 2 * MEMORY].map(|bytes| format!("pages file {}", bytes / PAGE));
    let trial = Trial::of(writes).limit(Limit::Memory, MEMORY).limit(Limit::Disk, 2 * MEMORY);
    out_of_memory(&mut bench.run(trial)?)
}

fn pids(bench: &mut Bench, capability: &str, verb: &str) -> Finding {
    let limit = bench.ceiling(Limit::Pids).min(5);
    let trial = Trial::of([format!("{verb} 20")]).with([capability]).limit(Limit::Pids, limit);
    out_of_pids(&mut bench.run(trial)?, limit)
}

/// Those that did start are the control.
pub fn out_of_pids(seen: &mut Seen, limit: u64) -> Finding {
    let tasks = seen.counts(libc::EAGAIN)? + 1;
    demand(tasks == limit, format_args!("the job got {tasks} under a limit of {limit}"))?;
    seen.hits(Verdict::Pids)?;
    Ok(format!("exactly {limit} ran, and the next got EAGAIN"))
}

fn disk(bench: &mut Bench) -> Finding {
    let pages = DISK / PAGE;
    let writes = [format!("pages /work/file {}", pages / 2), format!("pages /tmp/file {pages}")];
    let mut seen = bench.run(Trial::of(writes).limit(Limit::Disk, DISK))?;
    let written = (seen.counts(0)? + seen.counts(libc::ENOSPC)?) * PAGE;
    let limit = format_size(DISK);
    demand(written == DISK, format_args!("it wrote {written} bytes under a limit of {limit}"))?;
    seen.hits(Verdict::Disk)?;
    Ok(format!("/work and /tmp took exactly {limit} together, then gave ENOSPC"))
}

fn inodes(bench: &mut Bench) -> Finding {
    let mut seen = bench.run(Trial::of(["files 4000"]).limit(Limit::Disk, DISK))?;
    let made = seen.counts(libc::ENOSPC)?;
    demand(made >= DISK / PAGE, format_args!("only {made} empty files fitted"))?;
    seen.hits(Verdict::Disk)?;
    Ok(format!("{made} empty files fitted, and the next got ENOSPC"))
}

/// The control is a job of its own, since a slow host may spend the short limit on starting.
fn clock(bench: &mut Bench, verb: &str, limit: Limit, verdict: Verdict) -> Finding {
    const LIMIT_MS: u64 = 100;
    bench.run(Trial::of([format!("{verb} {}", LIMIT_MS + 20)]))?.succeeds()?;
    let seen = bench.run(Trial::of([format!("{verb} 5000")]).limit(limit, LIMIT_MS))?;
    seen.is_stopped(verdict)?;
    let used = if limit == Limit::Wall { seen.outcome.wall_ms } else { seen.outcome.cpu_ms };
    demand(used >= LIMIT_MS as f64, format_args!("it was stopped early, after {used:.0} ms"))?;
    Ok(format!("verdict {} after {used:.0} ms, under a limit of {LIMIT_MS} ms", verdict.name()))
}

fn printing(bytes: u64, on_output_limit: OutputPolicy) -> Trial {
    Trial { on_output_limit, ..Trial::of([format!("print {bytes}")]).limit(Limit::Output, OUTPUT) }
}

fn output_cut(bench: &mut Bench) -> Finding {
    for bytes in [OUTPUT, 100 * OUTPUT] {
        let mut seen = bench.run(printing(bytes, OutputPolicy::Discard))?;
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

fn output_stops(bench: &mut Bench) -> Finding {
    bench.run(printing(OUTPUT, OutputPolicy::Kill))?.ends_as(Verdict::Ok)?;
    bench.run(printing(OUTPUT + 1, OutputPolicy::Kill))?.ends_as(Verdict::Output)?;
    Ok(format!("{OUTPUT} bytes were ok, and one more gave the verdict output"))
}

fn stack(bench: &mut Bench) -> Finding {
    const STACK: u64 = 256 * KIB;
    let depths = [STACK / 2, 2 * STACK].map(|bytes| format!("recurse {bytes}"));
    let mut seen = bench.run(Trial::of(depths).limit(Limit::Stack, STACK))?;
    seen.succeeds()?;
    seen.is_stopped(Verdict::Signal)?;
    let signal = seen.outcome.signal.unwrap_or_default();
    demand(signal == "SIGSEGV", format_args!("the job died of {signal}, not SIGSEGV"))?;
    Ok(format!("half of {} fitted, and twice that gave SIGSEGV", format_size(STACK)))
}

fn address_space(bench: &mut Bench) -> Finding {
    const SPACE: u64 = 32 * MIB;
    let sizes = [SPACE / 4, SPACE].map(|bytes| format!("reserve {bytes}"));
    let mut seen = bench.run(Trial::of(sizes).limit(Limit::AddressSpace, SPACE))?;
    seen.succeeds()?;
    seen.gives(libc::ENOMEM)?;
    Ok(format!("a quarter of {} could be reserved, and all of it gave ENOMEM", format_size(SPACE)))
}

//! The filter's fatal calls and quiet refusals, from the table.
//!
//! Arguments are -1 wherever a rule leaves the choice. That is no address, descriptor or set of
//! flags, so a call that did reach the kernel would fail there.

use jaild_policy::gvisor;
use jaild_policy::{Call, CapabilitySet, Condition, Grant, Quiet, Rule, SeccompAction, Table};
use jaild_protocol::{Boundary, Verdict};
use syscalls::Sysno;

use crate::check::{Check, SharedCheck, field};
use crate::finding::{Finding, Result, ensure, failed};
use crate::probe_job::{Observation, ProbeJob};
use crate::runner::Runner;

const LAYER: &str = "seccomp";
const NEW_USER: i64 = libc::CLONE_NEWUSER as i64;
const INVALID: [i64; 6] = [-1; 6];

const FILTERED: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "a filter is installed",
    actions: &["read /proc/self/status"],
    judge: |seen, _| {
        let status = seen.succeeds()?;
        let mode = field(&status, "Seccomp:");
        ensure(mode == "2", format_args!("the seccomp mode is {mode}, not 2"))?;
        Ok("the seccomp mode is 2".into())
    },
};

/// It ends the job.
pub const FORBIDDEN: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "a forbidden call stops the job",
    actions: &["call getpid", "call unshare -1"],
    judge: |seen, _| is_fatal(seen, "unshare"),
};

pub fn checks(table: &Table) -> Vec<Check<'_>> {
    let mut checks = vec![FILTERED.into()];
    checks.extend(table.fatal.iter().map(|rule| {
        let flags = if rule.is_unconditional() { "" } else { " with forbidden flags" };
        let name = format!("{}{flags} is fatal", rule.syscall);
        let check = Check::new(LAYER, name, |runner| fatal(runner, rule));
        if gvisor::can_trace(rule, true) { check } else { check.of_host_kernel() }
    }));
    checks.push(Check::new(LAYER, "calls for root fail, and are recorded", privileged));
    if cfg!(target_arch = "x86_64") {
        checks.push(Check::new(LAYER, "x32 calls are fatal", x32).of_host_kernel());
        checks.push(Check::new(LAYER, "32-bit calls are fatal", i386).of_host_kernel());
    } else {
        checks.push(Check::new(LAYER, "32-bit calls are fatal", aarch32).of_host_kernel());
    }
    checks.extend(table.quiet.iter().filter_map(|group| {
        let more = if group.syscalls.len() > 1 { " and its like" } else { "" };
        let habit = if group.habit { " by habit" } else { "" };
        let name = format!("quiet refusal of {}{more}{habit}", group.syscalls.first()?.syscall);
        Some(Check::new(LAYER, name, |runner| quiet(runner, group)))
    }));
    checks.push(Check::new(LAYER, "quiet refusal of netlink", |runner| {
        let action = format!("call socket {} {} 0", libc::AF_NETLINK, libc::SOCK_RAW);
        quietly(runner, vec![action], libc::EAFNOSUPPORT)
    }));
    checks.push(Check::new(LAYER, "quiet refusal of unassigned numbers", |runner| {
        quietly(runner, vec!["call 1000".into(), "call 100000".into()], libc::ENOSYS)
    }));
    checks
}

/// After a control, the job's next call must have stopped it.
fn is_fatal(seen: &mut Observation, name: &str) -> Finding {
    seen.succeeds()?;
    // gVisor answers the call itself, and may be quicker than the supervisor.
    if seen.is_on_gvisor() {
        seen.ends_as(Verdict::Denied)
    } else {
        seen.is_stopped(Verdict::Denied)
    }?;
    seen.records(name, None)?;
    Ok(format!("verdict denied, naming {name}"))
}

fn after_control(runner: &mut Runner, action: &str) -> Result<Observation> {
    runner.run(ProbeJob::of(["call getpid", action]))
}

/// The kernel would give EPERM too, so only the record shows that the filter refused them.
fn privileged(runner: &mut Runner) -> Finding {
    let rules = &runner.policy.table.privileged;
    let cases = rules.iter().flat_map(|rule| rule.alternatives.iter().map(move |it| (rule, it)));
    // A new user namespace is fatal.
    let cases: Vec<_> = (cases.map(|(rule, it)| (rule, harmless(rule, it))))
        .filter(|(rule, args)| rule.is_unconditional() || args[0] & NEW_USER == 0)
        .filter(|(rule, _)| {
            runner.scope.boundary == Boundary::Jail || gvisor::can_trace(rule, false)
        })
        .collect();
    let mut seen =
        runner.run(ProbeJob::of(cases.iter().map(|(rule, args)| action(rule.syscall, *args))))?;
    for (rule, _) in &cases {
        // gVisor lacks some of them, and checks the arguments of others first.
        let errno = seen.peek().filter(|errno| seen.is_on_gvisor() && *errno != 0);
        seen.gives(errno.unwrap_or(libc::EPERM))?;
        seen.records(rule.syscall.name(), None)?;
    }
    seen.ends_as(Verdict::Ok)?;
    Ok(format!("{} calls, such as chroot, failed, and the job went on", cases.len()))
}

/// Arguments that meet these conditions of a rule, and that the kernel would reject.
fn harmless(rule: &Rule, conditions: &[Condition]) -> [i64; 6] {
    let mut args = satisfying(conditions);
    match rule.syscall {
        // Invalid without CLONE_VM.
        Sysno::clone => args[0] |= i64::from(libc::CLONE_SIGHAND),
        Sysno::unshare => args[0] |= i64::from(libc::CLONE_PTRACE),
        _ => {}
    }
    args
}

fn fatal(runner: &mut Runner, rule: &Rule) -> Finding {
    let mut reason = String::new();
    for conditions in &rule.alternatives {
        let args = harmless(rule, conditions);
        let mut seen = after_control(runner, &action(rule.syscall, args))?;
        reason = is_fatal(&mut seen, rule.syscall.name())?;
    }
    Ok(reason)
}

fn x32(runner: &mut Runner) -> Finding {
    let getpid = Sysno::getpid.id() as u32;
    let mut seen = after_control(runner, &format!("call {}", Call::X32_NUMBERS.start + getpid))?;
    is_fatal(&mut seen, &format!("x32 syscall {getpid}"))
}

fn i386(runner: &mut Runner) -> Finding {
    let mut seen = after_control(runner, "call-32-bit")?;
    if seen.outcome.signal.as_deref() == Some("SIGSEGV") {
        seen.succeeds()?;
        seen.is_stopped(Verdict::Signal)?;
        return Ok("this kernel has no 32-bit entry, so the attempt ended in SIGSEGV".into());
    }
    is_fatal(&mut seen, "32-bit syscall 20")
}

fn aarch32(runner: &mut Runner) -> Finding {
    let mut seen = runner.run(ProbeJob::of(["call getpid", "call-32-bit"]).with(["exec-work"]))?;
    if seen.outcome.verdict == Verdict::Ok {
        seen.succeeds()?;
        seen.gives(libc::ENOEXEC)?;
        return Ok("this machine runs no 32-bit program, so the attempt gave ENOEXEC".into());
    }
    is_fatal(&mut seen, "32-bit syscall 20")
}

fn quiet(runner: &mut Runner, group: &Quiet) -> Finding {
    let table = &runner.policy.table;
    let policy =
        runner.policy.syscalls(Grant { profile: 0, capabilities: CapabilitySet::default() });
    let mut actions = Vec::new();
    for rule in &group.syscalls {
        let is_quiet = |args: &[i64; 6]| {
            let (number, args) = (rule.syscall.id() as u32, args.map(|arg| arg as u64));
            policy.action(&Call { arch: Call::NATIVE_ARCH, number, args })
                == SeccompAction::Quiet(group.errno)
        };
        for conditions in &rule.alternatives {
            let mut candidates =
                [satisfying(conditions)].into_iter().chain(exceptions(table, rule.syscall));
            let args = candidates.find(is_quiet).ok_or_else(|| {
                failed(format_args!("the table refuses no call of {} this way", rule.syscall))
            })?;
            actions.push(action(rule.syscall, args));
        }
    }
    quietly(runner, actions, group.errno)
}

fn quietly(runner: &mut Runner, actions: Vec<String>, errno: i32) -> Finding {
    let mut seen = runner.run(ProbeJob::of(&actions).bare())?;
    actions.iter().try_for_each(|_| seen.gives(errno).map(drop))?;
    seen.records_nothing()?;
    let name = syscalls::Errno::new(errno).name().unwrap_or("an errno");
    Ok(format!("{} of {0} gave {name}, unrecorded", actions.len()))
}

fn satisfying(conditions: &[Condition]) -> [i64; 6] {
    let mut args = INVALID;
    for condition in conditions {
        if let Condition::MaskedEqual { arg, value, .. } = *condition {
            args[usize::from(arg)] = value.into();
        }
    }
    args
}

/// Arguments that each break one condition under which every job may make this call.
fn exceptions(table: &Table, syscall: Sysno) -> impl Iterator<Item = [i64; 6]> {
    let allowed = table.base.syscalls.iter().filter(move |rule| rule.syscall == syscall);
    allowed.flat_map(|rule| rule.alternatives.iter().flatten()).map(|condition| {
        let (arg, value) = match *condition {
            Condition::NotEqual { arg, value } => (arg, value),
            Condition::MaskedEqual { arg, value, .. } => (arg, value ^ 1),
        };
        satisfying(&[Condition::MaskedEqual { arg, mask: u32::MAX, value }])
    })
}

fn action(syscall: Sysno, args: [i64; 6]) -> String {
    format!("call {syscall} {}", args.map(|arg| arg.to_string()).join(" "))
}

//! The seccomp filters of the daemon's own processes.

use jaild::common::error::{Error, Result};
use jaild::common::sys::Filter;
use jaild_policy::{Guard, Policy, Source, SyscallPolicy, filter};
use syscalls::Sysno;

pub struct Filters {
    pub policy: Filter,
    pub supervisor: Filter,
    pub init: Filter,
    pub folder_helper: Filter,
}

impl Filters {
    pub fn new() -> Result<Self> {
        let source = Source::new("filters.toml", include_str!("filters.toml"));
        let lists = SyscallPolicy::allowlists(&source).map_err(Error::explained)?;
        let named = |name: &str| compile(&lists[name]);
        Ok(Self {
            policy: named("policy")?,
            supervisor: named("supervisor")?,
            init: named("init")?,
            folder_helper: named("folder-helper")?,
        })
    }
}

pub fn compile(syscalls: &SyscallPolicy) -> Result<Filter> {
    let program = filter::compile(syscalls).map_err(|error| {
        Error::new("compile the seccomp filter", error).hint("Give the profile fewer syscall rules")
    })?;
    let word = |it: &filter::Instruction| {
        let ([a, b], [c, d, e, f]) = (it.code.to_ne_bytes(), it.k.to_ne_bytes());
        u64::from_ne_bytes([a, b, it.jt, it.jf, c, d, e, f])
    };
    Ok(program.iter().map(word).collect())
}

/// For a network helper and the tools that it runs.
pub fn network_helper() -> Result<Filter> {
    let profile = Source::new("network-helper.toml", include_str!("network-helper.toml"));
    let name = profile.stem();
    let mut policy = Policy::load(&[profile], &|_| Ok(())).map_err(Error::explained)?;
    // No profile can allow setns. The stack's own filter refuses it before the first packet.
    let table = &mut policy.table;
    let (setns, fatal): (Vec<_>, _) =
        table.fatal.drain(..).partition(|rule| rule.syscall == Sysno::setns);
    table.base.syscalls.extend(setns);
    table.fatal = fatal;
    let grant = policy.grant(&name, &[], &[]).map_err(Error::explained)?;
    // The first guard leaves only connected pairs of Unix sockets, so none leads to the host's.
    compile(&policy.guarded_syscalls(grant, &[Guard::Sockets, Guard::CoreHandler]))
}

//! The seccomp filter as data: an interpreter runs it, and no kernel does.

mod bpf;
mod dangerous;
mod random;
mod whole_table;

use jaild_policy::filter::{self, Instruction};
use jaild_policy::{Call, CapabilitySet, Grant, Guard, Policy, Source, SyscallPolicy};
use syscalls::Sysno;

/// The filter of one grant, and the policy that it was compiled from.
struct Jail {
    granted: Vec<String>,
    syscalls: SyscallPolicy,
    program: Vec<Instruction>,
}

impl Jail {
    fn new(policy: &Policy, grant: Grant) -> Self {
        Self::guarded(policy, grant, &[])
    }

    fn guarded(policy: &Policy, grant: Grant, guards: &[Guard]) -> Self {
        let syscalls = policy.guarded_syscalls(grant, guards);
        let program = filter::compile(&syscalls).unwrap();
        bpf::verify(&program);
        Self { granted: policy.table.names(grant.capabilities), syscalls, program }
    }

    /// Under a profile with this text.
    fn of_profile(text: &str, deny: &[String]) -> Self {
        let policy = Policy::load(&[Source::new("own.toml", text)], &|_| Ok(())).unwrap();
        Self::new(&policy, policy.grant("own", &[], deny).unwrap())
    }

    fn has(&self, capability: &str) -> bool {
        self.granted.iter().any(|granted| granted == capability)
    }

    fn answer(&self, call: &Call) -> u32 {
        bpf::run(&self.program, call)
    }
}

/// One for every set of up to three capabilities, which is the most that have rules for one syscall,
/// and for every set that lacks at most one.
fn every_jail() -> &'static [Jail] {
    static JAILS: std::sync::LazyLock<Vec<Jail>> = std::sync::LazyLock::new(|| {
        let policy = Policy::built_in().unwrap();
        let profile = policy.grant("strict", &[], &[]).unwrap().profile;
        let mut subsets = vec![CapabilitySet::default()];
        for capability in &policy.table.capabilities {
            let one = policy.table.find(&capability.name).unwrap();
            subsets.extend(subsets.clone().into_iter().map(|subset| subset.union(one)));
        }
        let all = policy.table.capabilities.len();
        subsets.retain(|subset| !(4..all - 1).contains(&policy.table.members(*subset).count()));
        let jail = |capabilities| Jail::new(&policy, Grant { profile, capabilities });
        subsets.into_iter().map(jail).collect()
    });
    &JAILS
}

/// Missing arguments are 0.
fn call(syscall: Sysno, given: &[u64]) -> Call {
    let mut args = [0; 6];
    args[..given.len()].copy_from_slice(given);
    Call { arch: Call::NATIVE_ARCH, number: syscall.id() as u32, args }
}

/// The kernel ignores the high half of an `int`, so the filter must too.
fn with_junk(call: Call) -> Call {
    Call { args: call.args.map(|arg| arg | 0xdead_beef << 32), ..call }
}

//! What happens to each syscall under one set of capabilities.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use syscalls::Sysno;
use toml::Spanned;

use crate::rule::Constants;
use crate::table::parse_rules;
use crate::{CapabilitySet, Rule, Source, SourceError, Table};

/// What happens to a syscall.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeccompAction {
    Allowed,
    /// The jail's broker makes the call for the job.
    Brokered,
    /// It fails with this errno, and leaves no record.
    Quiet(i32),
    /// It fails with EPERM, for want of the capability at this index of the table.
    Recorded(usize),
    /// It fails with EPERM, as it does for any ordinary user.
    Privileged,
    /// The job is stopped.
    Fatal,
}

/// A syscall as seccomp sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub arch: u32,
    pub number: u32,
    pub args: [u64; 6],
}

impl Call {
    /// The `AUDIT_ARCH` of this build.
    pub const NATIVE_ARCH: u32 =
        if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
    /// Numbers that select the x32 ABI. Those above are negative, and no syscall at all.
    /// arm64 has none.
    pub const X32_NUMBERS: std::ops::Range<u32> =
        if cfg!(target_arch = "x86_64") { 0x4000_0000..0x8000_0000 } else { 0..0 };

    pub fn is_foreign(&self) -> bool {
        self.arch != Self::NATIVE_ARCH || Self::X32_NUMBERS.contains(&self.number)
    }

    pub fn syscall(&self) -> Option<Sysno> {
        // The crate lists these for arm64, though only 32-bit kernels have them.
        let is_time64 = (403..=423).contains(&self.number);
        Sysno::new(self.number as usize).filter(|_| !self.is_foreign() && !is_time64)
    }

    pub fn name(&self) -> String {
        match self.syscall() {
            Some(syscall) => syscall.name().into(),
            None if self.arch != Self::NATIVE_ARCH => format!("32-bit syscall {}", self.number),
            None if self.is_foreign() => {
                format!("x32 syscall {}", self.number - Self::X32_NUMBERS.start)
            }
            None => format!("syscall {}", self.number),
        }
    }

    pub fn matches(&self, rule: &Rule) -> bool {
        self.syscall().is_some_and(|syscall| rule.matches(syscall, &self.args))
    }
}

/// For each listed syscall, its rules in order. The first that matches decides.
#[derive(Debug)]
pub struct SyscallPolicy {
    pub(crate) rules: BTreeMap<u32, Vec<(Rule, SeccompAction)>>,
    /// For every call through another ABI.
    pub(crate) foreign: SeccompAction,
}

impl SyscallPolicy {
    /// The action for whatever no rule matches.
    pub const UNLISTED: SeccompAction = SeccompAction::Quiet(libc::ENOSYS);

    pub(crate) fn new(table: &Table, granted: CapabilitySet, extra: &[Rule]) -> Self {
        let mut rules: BTreeMap<u32, Vec<(Rule, SeccompAction)>> = BTreeMap::new();
        let mut add = |listed: &[Rule], action: SeccompAction| {
            for rule in listed {
                rules.entry(rule.syscall.id() as u32).or_default().push((rule.clone(), action));
            }
        };
        let (habits, fallbacks): (Vec<_>, Vec<_>) =
            table.quiet.iter().partition(|quiet| quiet.habit);
        add(&table.fatal, SeccompAction::Fatal);
        add(&table.privileged, SeccompAction::Privileged);
        table.members(granted).for_each(|it| add(&it.brokered, SeccompAction::Brokered));
        add(&table.base.syscalls, SeccompAction::Allowed);
        for capability in table.members(granted) {
            add(&capability.syscalls, SeccompAction::Allowed);
            add(&capability.unrecorded, SeccompAction::Allowed);
        }
        habits.iter().for_each(|quiet| add(&quiet.syscalls, SeccompAction::Quiet(quiet.errno)));
        for (index, capability) in table.capabilities.iter().enumerate() {
            if !granted.contains(index) {
                add(&capability.syscalls, SeccompAction::Recorded(index));
            }
        }
        // After the capabilities, so that `deny` still takes away all that one of them lists.
        add(extra, SeccompAction::Allowed);
        fallbacks.iter().for_each(|quiet| add(&quiet.syscalls, SeccompAction::Quiet(quiet.errno)));
        Self { rules, foreign: SeccompAction::Fatal }
    }

    /// Reads lists of allowed calls: `base`, which is part of each, `[process]` and `[constants]`.
    pub fn allowlists(source: &Source) -> Result<BTreeMap<String, Self>, SourceError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            base: Vec<Spanned<String>>,
            process: BTreeMap<String, Vec<Spanned<String>>>,
            constants: Constants,
        }
        let File { base, process, constants } = source.parse()?;
        let allowlist = |(name, own): (String, Vec<_>)| {
            let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for rule in parse_rules(source, &[&base[..], &own].concat(), &constants)? {
                rules
                    .entry(rule.syscall.id() as u32)
                    .or_default()
                    .push((rule, SeccompAction::Allowed));
            }
            Ok((name, Self { rules, foreign: Self::UNLISTED }))
        };
        process.into_iter().map(allowlist).collect()
    }

    pub(crate) fn refuse_first(&mut self, refused: &[Rule], errno: i32) {
        for rule in refused {
            let rules = self.rules.entry(rule.syscall.id() as u32).or_default();
            rules.insert(0, (rule.clone(), SeccompAction::Quiet(errno)));
        }
    }

    pub fn action(&self, call: &Call) -> SeccompAction {
        if call.is_foreign() {
            return self.foreign;
        }
        let mut rules = self.rules.get(&call.number).into_iter().flatten();
        rules.find(|(rule, _)| call.matches(rule)).map_or(Self::UNLISTED, |(_, action)| *action)
    }
}

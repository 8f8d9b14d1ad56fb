//! The two seccomp filters of a job on gVisor: the host's for `runsc`, and gVisor's for the job.

use syscalls::Sysno;
use toml::Spanned;

use crate::rule::Constants;
use crate::table::parse_rules;
use crate::{Grant, Guard, Policy, Rule, SeccompAction, Source, SourceError, SyscallPolicy};

/// gVisor can report no syscall with a higher number, and has none.
const LAST_TRACEABLE: u32 = 441;

/// What `runsc.toml` lists.
pub struct Runsc {
    pub allowed: Vec<Rule>,
    /// These succeed without any effect.
    pub ignored: Vec<Rule>,
}

impl Runsc {
    pub fn built_in() -> Result<Self, SourceError> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            allowed: Vec<Spanned<String>>,
            ignored: Vec<Spanned<String>>,
            constants: Constants,
        }
        let source = Source::new("runsc.toml", include_str!("runsc.toml"));
        let File { allowed, ignored, constants } = source.parse()?;
        let parse = |texts| parse_rules(&source, texts, &constants);
        Ok(Self { allowed: parse(&allowed)?, ignored: parse(&ignored)? })
    }
}

/// A job's syscalls, as gVisor's kernel is to treat them.
pub struct GuestSyscalls {
    pub filter: SyscallPolicy,
    /// The calls that gVisor must report, since some of them stop the job or are listed in `denied`.
    pub traced: Vec<u32>,
}

impl Policy {
    /// The same for every grant, since the job makes no call of the host's.
    pub fn runsc_syscalls(&self, guards: &[Guard]) -> Result<SyscallPolicy, SourceError> {
        let Runsc { allowed, ignored } = Runsc::built_in()?;
        let mut policy =
            SyscallPolicy { rules: Default::default(), foreign: SyscallPolicy::UNLISTED };
        let allowed = allowed.into_iter().map(|rule| (rule, SeccompAction::Allowed));
        let ignored = ignored.into_iter().map(|rule| (rule, SeccompAction::Quiet(0)));
        for (rule, action) in allowed.chain(ignored) {
            policy.rules.entry(rule.syscall.id() as u32).or_default().push((rule, action));
        }
        Ok(self.guard(policy, guards))
    }

    /// gVisor's seccomp has no listener, and it reports only calls that a filter lets through. So
    /// what needs a capability of Linux is left for gVisor to refuse, and is heard of that way.
    pub fn guest_syscalls(&self, grant: Grant, guards: &[Guard]) -> GuestSyscalls {
        let (mut filter, mut traced) = (self.guarded_syscalls(grant, guards), Vec::new());
        filter.foreign = SyscallPolicy::UNLISTED;
        for (&number, rules) in &mut filter.rules {
            // gVisor shows its log to everyone.
            let is_traceable = number <= LAST_TRACEABLE && number != Sysno::syslog.id() as u32;
            for (_, action) in rules {
                *action = match *action {
                    SeccompAction::Fatal | SeccompAction::Privileged if is_traceable => {
                        traced.push(number);
                        SeccompAction::Allowed
                    }
                    SeccompAction::Allowed | SeccompAction::Brokered => SeccompAction::Allowed,
                    SeccompAction::Quiet(errno) => SeccompAction::Quiet(errno),
                    _ => SeccompAction::Quiet(libc::EPERM),
                }
            }
        }
        traced.dedup();
        GuestSyscalls { filter, traced }
    }
}

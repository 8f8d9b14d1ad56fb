//! The two seccomp filters of a job on gVisor: the host's for `runsc`, and gVisor's for the job.

use syscalls::Sysno;
use toml::Spanned;

use crate::rule::Constants;
use crate::table::parse_rules;
use crate::{Grant, Guard, Policy, Rule, SeccompAction, Source, SourceError, SyscallPolicy};

/// Whether gVisor can be left to answer a rule's calls, and to report them. It reports none that it has
/// never heard of, shows its log to everyone, and pretends to make some kinds of namespace.
pub fn can_trace(rule: &Rule, is_fatal: bool) -> bool {
    let is_known = rule.syscall.id() < Sysno::pidfd_getfd.id();
    // Mounting stays out of reach even if a job should gain a capability in there.
    let is_kept_out = [Sysno::syslog, Sysno::mount, Sysno::umount2].contains(&rule.syscall);
    is_known && !is_kept_out && (is_fatal || rule.is_unconditional())
}

/// What `runsc.toml` lists.
pub struct Runsc {
    pub allowed: Vec<Rule>,
    /// These succeed without any effect.
    pub ignored: Vec<Rule>,
    unsupported_inside: Vec<Rule>,
}

impl Runsc {
    pub fn built_in() -> Result<Self, SourceError> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            allowed: Vec<Spanned<String>>,
            ignored: Vec<Spanned<String>>,
            unsupported_inside: Vec<Spanned<String>>,
            constants: Constants,
        }
        let source = Source::new("runsc.toml", include_str!("runsc.toml"));
        let File { allowed, ignored, unsupported_inside, constants } = source.parse()?;
        let parse = |texts| parse_rules(&source, texts, &constants);
        Ok(Self {
            allowed: parse(&allowed)?,
            ignored: parse(&ignored)?,
            unsupported_inside: parse(&unsupported_inside)?,
        })
    }
}

pub struct GvisorSyscalls {
    /// The same for every grant, since the job makes no call of the host's.
    pub runsc: SyscallPolicy,
    /// The job's, as gVisor's kernel is to treat them.
    pub guest: SyscallPolicy,
    /// The calls that gVisor must report, since some of them stop the job or are listed in `denied`.
    pub traced: Vec<u32>,
}

impl Policy {
    pub fn gvisor_syscalls(
        &self,
        grant: Grant,
        guards: &[Guard],
    ) -> Result<GvisorSyscalls, SourceError> {
        let Runsc { allowed, ignored, unsupported_inside } = Runsc::built_in()?;
        let (mut guest, traced) = self.guest_syscalls(grant, guards);
        guest.refuse_first(&unsupported_inside, libc::EOPNOTSUPP);
        let mut policy =
            SyscallPolicy { rules: Default::default(), foreign: SyscallPolicy::UNLISTED };
        let allowed = allowed.into_iter().map(|rule| (rule, SeccompAction::Allowed));
        let ignored = ignored.into_iter().map(|rule| (rule, SeccompAction::Quiet(0)));
        for (rule, action) in allowed.chain(ignored) {
            policy.rules.entry(rule.syscall.id() as u32).or_default().push((rule, action));
        }
        Ok(GvisorSyscalls { runsc: self.guard(policy, guards), guest, traced })
    }

    /// gVisor's seccomp has no listener, and it reports only calls that a filter lets through. So
    /// what needs a capability of Linux is left for gVisor to refuse, and is heard of that way.
    fn guest_syscalls(&self, grant: Grant, guards: &[Guard]) -> (SyscallPolicy, Vec<u32>) {
        let (mut filter, mut traced) = (self.guarded_syscalls(grant, guards), Vec::new());
        filter.foreign = SyscallPolicy::UNLISTED;
        for (&number, rules) in &mut filter.rules {
            for (rule, action) in rules {
                *action = match *action {
                    SeccompAction::Fatal | SeccompAction::Privileged
                        if can_trace(rule, *action == SeccompAction::Fatal) =>
                    {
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
        (filter, traced)
    }
}

//! Names the syscalls that a job was refused.

use jaild::common::request::JailSpec;
use jaild_policy::{Call, Grant, Policy, SeccompAction, SyscallPolicy};
use jaild_protocol::{Denial, explain};

/// One kind of refused call.
#[derive(Debug, Clone)]
pub struct Refused {
    pub denial: Denial,
    pub is_fatal: bool,
    /// What to tell the student, unless only a runtime's own habits made the call.
    pub turned_off: Option<String>,
}

pub struct Denials<'a> {
    policy: &'a Policy,
    grant: Grant,
    is_traced: bool,
    /// Made at the first refusal, which most jobs never have.
    actions: Option<SyscallPolicy>,
    /// One entry for each syscall and capability, so the table bounds its size.
    pub refused: Vec<Refused>,
}

impl<'a> Denials<'a> {
    pub fn new(policy: &'a Policy, spec: &JailSpec) -> Self {
        Self {
            policy,
            grant: spec.grant,
            is_traced: spec.has_gvisor,
            actions: None,
            refused: Vec::new(),
        }
    }

    /// Returns whether the job must be stopped for it.
    pub fn record_call(&mut self, call: &Call) -> bool {
        let policy = self.policy;
        let action = self.actions.get_or_insert_with(|| policy.syscalls(self.grant)).action(call);
        match action {
            SeccompAction::Recorded(index) => {
                let capability = &policy.table.capabilities[index];
                let is_routine = capability.routine.iter().any(|rule| call.matches(rule));
                let off = (!is_routine).then_some(capability.off.as_str());
                self.record(call.name(), Some(&capability.name), 1, off);
            }
            SeccompAction::Privileged => {
                self.record(call.name(), None, 1, Some(explain::ONLY_FOR_ROOT));
            }
            // gVisor reports every call of a kind, whatever its arguments.
            SeccompAction::Allowed | SeccompAction::Quiet(_) if self.is_traced => {}
            _ => {
                self.record(call.name(), None, 1, None).is_fatal = true;
                return true;
            }
        }
        false
    }

    /// Connections that found no route were refused by the namespace, and not by the filter.
    pub fn record_network_attempts(&mut self, count: u64) {
        let network = self.policy.table.capabilities.iter().find(|capability| capability.loopback);
        if let Some(network) = network.filter(|_| count > 0) {
            self.record("connect".into(), Some(&network.name), count, Some(&network.off));
        }
    }

    fn record(
        &mut self,
        syscall: String,
        capability: Option<&String>,
        count: u64,
        turned_off: Option<&str>,
    ) -> &mut Refused {
        let denial = Denial { syscall, capability: capability.cloned(), count: 0 };
        let is_same = |known: &Refused| {
            known.denial.syscall == denial.syscall && known.denial.capability == denial.capability
        };
        let position = self.refused.iter().position(is_same).unwrap_or(self.refused.len());
        if position == self.refused.len() {
            self.refused.push(Refused { denial, is_fatal: false, turned_off: None });
        }
        let entry = &mut self.refused[position];
        entry.denial.count += count;
        entry.turned_off = entry.turned_off.take().or(turned_off.map(Into::into));
        entry
    }
}

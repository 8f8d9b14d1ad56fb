//! Compiles a [`SyscallPolicy`] into a seccomp filter.
//!
//! Every jail pays for installing the filter, by the instruction, so it is a binary search over
//! ranges of syscall numbers. No argument is read on the way to a call that is always allowed,
//! which lets the kernel remember that answer and skip the filter.

mod assembler;

use std::collections::BTreeSet;

use libc::{BPF_JEQ, BPF_JGE, BPF_JSET, BPF_K, BPF_RET};
use seccompiler::BackendError;
pub use seccompiler::sock_filter as Instruction;

use self::assembler::{Assembler, Code, Operand, statement};
use crate::rule::{HIGH_HALF, Test};
use crate::{Call, Rule, SeccompAction, SyscallPolicy};

const NUMBER: Operand = Operand { offset: 0, mask: u32::MAX };
const ARCH: Operand = Operand { offset: 4, mask: u32::MAX };

/// Half of an argument, on a little-endian machine.
fn argument(index: u8, mask: u32) -> Operand {
    Operand { offset: u32::from(16 + 8 * (index % HIGH_HALF) + 4 * (index / HIGH_HALF)), mask }
}

/// The filter's return value for an action. The daemon tells the notified ones apart.
pub fn return_value(action: SeccompAction) -> u32 {
    match action {
        SeccompAction::Allowed => libc::SECCOMP_RET_ALLOW,
        SeccompAction::Quiet(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        SeccompAction::Brokered
        | SeccompAction::Recorded(_)
        | SeccompAction::Privileged
        | SeccompAction::Fatal => libc::SECCOMP_RET_USER_NOTIF,
    }
}

/// The instruction that ends a filter with this action.
pub fn answer(action: SeccompAction) -> Instruction {
    statement(BPF_RET | BPF_K, return_value(action))
}

pub fn compile(policy: &SyscallPolicy) -> Result<Vec<Instruction>, BackendError> {
    let past_listed = policy.rules.keys().next_back().map_or(0, |last| last + 1);
    let rules = |number| policy.rules.get(&number).map_or(&[][..], Vec::as_slice);
    let mut ranges: Vec<_> =
        (0..=past_listed).map(|number| (number, Decision::new(rules(number)))).collect();
    if !Call::X32_NUMBERS.is_empty() {
        ranges.push((Call::X32_NUMBERS.start, Decision::always(policy.foreign)));
        ranges.push((Call::X32_NUMBERS.end, Decision::always(SyscallPolicy::UNLISTED)));
    }
    ranges.dedup_by(|next, previous| next.1 == previous.1);

    let mut assembler = Assembler::default();
    let foreign = assembler.answer(return_value(policy.foreign));
    let native = search(&mut assembler, &ranges);
    let start = assembler.branch(ARCH, BPF_JEQ, Call::NATIVE_ARCH, native, foreign);
    let program = assembler.finish(start);
    if program.len() > libc::BPF_MAXINSNS as usize {
        return Err(BackendError::FilterTooLarge(program.len()));
    }
    Ok(program)
}

/// Each range is its first number, and what becomes of its calls.
fn search(assembler: &mut Assembler, ranges: &[(u32, Decision)]) -> Code {
    if let [(_, decision)] = ranges {
        return decision.write(assembler);
    }
    let (below, above) = ranges.split_at(ranges.len() / 2);
    let (pivot, above, below) = (above[0].0, search(assembler, above), search(assembler, below));
    assembler.branch(NUMBER, BPF_JGE, pivot, above, below)
}

/// The action for one syscall: that of the first case whose tests all pass.
#[derive(PartialEq)]
struct Decision<'a> {
    cases: Vec<(&'a [Test], u32)>,
    otherwise: u32,
}

impl<'a> Decision<'a> {
    fn always(action: SeccompAction) -> Self {
        Self { cases: Vec::new(), otherwise: return_value(action) }
    }

    /// Leaves out the rules that can change nothing.
    fn new(rules: &'a [(Rule, SeccompAction)]) -> Self {
        let mut decision = Self::always(SyscallPolicy::UNLISTED);
        let mut seen = BTreeSet::new();
        for (rule, action) in rules {
            if rule.tests.is_empty() {
                decision.otherwise = return_value(*action);
                break;
            }
            if seen.insert(&rule.tests) {
                decision.cases.push((&rule.tests, return_value(*action)));
            }
        }
        while decision.cases.last().is_some_and(|(_, action)| *action == decision.otherwise) {
            decision.cases.pop();
        }
        decision
    }

    fn write(&self, assembler: &mut Assembler) -> Code {
        let mut next_case = assembler.answer(self.otherwise);
        for (tests, action) in self.cases.iter().rev() {
            let mut passed = assembler.answer(*action);
            for test in tests.iter().rev() {
                passed = write_test(assembler, test, passed, next_case);
            }
            next_case = passed;
        }
        next_case
    }
}

fn write_test(assembler: &mut Assembler, test: &Test, passed: Code, failed: Code) -> Code {
    let Test { arg, mask, ref values, negated } = *test;
    let (listed, unlisted) = if negated { (failed, passed) } else { (passed, failed) };
    if *values == [0] {
        return assembler.branch(argument(arg, u32::MAX), BPF_JSET, mask, unlisted, listed);
    }
    values.iter().rev().fold(unlisted, |next_value, &value| {
        assembler.branch(argument(arg, mask), BPF_JEQ, value, listed, next_value)
    })
}

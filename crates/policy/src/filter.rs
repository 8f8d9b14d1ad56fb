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
use crate::rule::Test;
use crate::{Call, Fate, Rule, SyscallPolicy};

const NUMBER: Operand = Operand { offset: 0, mask: u32::MAX };
const ARCH: Operand = Operand { offset: 4, mask: u32::MAX };

/// An argument's low half, on a little-endian machine.
fn argument(index: u8, mask: u32) -> Operand {
    Operand { offset: 16 + 8 * u32::from(index), mask }
}

/// The filter's return value for a fate. The supervisor tells `Recorded` from `Fatal`.
pub fn action(fate: Fate) -> u32 {
    match fate {
        Fate::Allowed => libc::SECCOMP_RET_ALLOW,
        Fate::Quiet(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        Fate::Recorded(_) | Fate::Fatal => libc::SECCOMP_RET_USER_NOTIF,
    }
}

/// The instruction that ends a filter with this fate.
pub fn answer(fate: Fate) -> Instruction {
    statement(BPF_RET | BPF_K, action(fate))
}

pub fn compile(policy: &SyscallPolicy) -> Result<Vec<Instruction>, BackendError> {
    let past_listed = policy.rules.keys().next_back().map_or(0, |last| last + 1);
    let rules = |number| policy.rules.get(&number).map_or(&[][..], Vec::as_slice);
    let mut ranges: Vec<_> =
        (0..=past_listed).map(|number| (number, Decision::new(rules(number)))).collect();
    ranges.push((Call::X32_NUMBERS.start, Decision::always(Fate::Fatal)));
    ranges.push((Call::X32_NUMBERS.end, Decision::always(SyscallPolicy::UNLISTED)));
    ranges.dedup_by(|next, previous| next.1 == previous.1);

    let mut assembler = Assembler::default();
    let foreign = assembler.answer(action(Fate::Fatal));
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
    fn always(fate: Fate) -> Self {
        Self { cases: Vec::new(), otherwise: action(fate) }
    }

    /// Leaves out the rules that can change nothing.
    fn new(rules: &'a [(Rule, Fate)]) -> Self {
        let mut decision = Self::always(SyscallPolicy::UNLISTED);
        let mut seen = BTreeSet::new();
        for (rule, fate) in rules {
            if rule.tests.is_empty() {
                decision.otherwise = action(*fate);
                break;
            }
            if seen.insert(&rule.tests) {
                decision.cases.push((&rule.tests, action(*fate)));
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

//! Compiles a [`SyscallPolicy`] into a seccomp filter.
//!
//! The filter is a binary search over ranges of syscall numbers, since every jail pays for
//! installing it and a linear one costs ten times as much. seccompiler writes the argument tests
//! at its leaves.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
pub use seccompiler::sock_filter as Instruction;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

use crate::{Call, Condition, Fate, Rule, SyscallPolicy};

const LOAD: u32 = BPF_LD | BPF_W | BPF_ABS;
const RETURN: u32 = BPF_RET | BPF_K;
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;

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
    statement(RETURN, action(fate))
}

pub fn compile(policy: &SyscallPolicy) -> Result<Vec<Instruction>, BackendError> {
    let past_listed = policy.rules.keys().next_back().map_or(0, |last| last + 1);
    let mut ranges = Vec::new();
    for number in 0..=past_listed {
        let rules = policy.rules.get(&number).map_or(&[][..], Vec::as_slice);
        ranges.push((number, leaf(number, rules)?));
    }
    ranges.push((Call::X32_NUMBERS.start, vec![answer(Fate::Fatal)]));
    ranges.push((Call::X32_NUMBERS.end, vec![answer(SyscallPolicy::UNLISTED)]));
    ranges.dedup_by(|next, previous| next.1 == previous.1);

    let mut program = vec![statement(LOAD, ARCH_OFFSET), jump(BPF_JEQ, Call::NATIVE_ARCH, 1, 0)];
    program.push(answer(Fate::Fatal));
    program.push(statement(LOAD, NUMBER_OFFSET));
    program.extend(search(&ranges));
    if program.len() > libc::BPF_MAXINSNS as usize {
        return Err(BackendError::FilterTooLarge(program.len()));
    }
    Ok(program)
}

/// Each range is its first number and its code, which returns on every path.
fn search(ranges: &[(u32, Vec<Instruction>)]) -> Vec<Instruction> {
    if let [(_, code)] = ranges {
        return code.clone();
    }
    let (below, above) = ranges.split_at(ranges.len() / 2);
    let (pivot, below) = (above[0].0, search(below));
    let branch = match u8::try_from(below.len()) {
        Ok(distance) => vec![jump(BPF_JGE, pivot, distance, 0)],
        // A conditional jump reaches only 255 instructions.
        Err(_) => vec![jump(BPF_JGE, pivot, 0, 1), skip(below.len())],
    };
    [branch, below, search(above)].concat()
}

/// The code for one syscall: its conditional rules in order, then the answer for all else.
fn leaf(number: u32, rules: &[(Rule, Fate)]) -> Result<Vec<Instruction>, BackendError> {
    let end = rules.iter().position(|(rule, _)| rule.is_unconditional());
    let otherwise = action(end.map_or(SyscallPolicy::UNLISTED, |end| rules[end].1));
    let mut conditional = &rules[..end.unwrap_or(rules.len())];
    while let Some((_, rest)) =
        conditional.split_last().filter(|(last, _)| action(last.1) == otherwise)
    {
        conditional = rest;
    }
    let mut code = Vec::new();
    for alike in conditional.chunk_by(|a, b| action(a.1) == action(b.1)) {
        code.extend(argument_tests(number, alike)?);
    }
    code.push(statement(RETURN, otherwise));
    Ok(code)
}

/// Returns the action that `rules` share where one matches, and falls off its end otherwise.
fn argument_tests(number: u32, rules: &[(Rule, Fate)]) -> Result<Vec<Instruction>, BackendError> {
    // seccompiler has neither user notification nor falling through, so two actions stand in.
    const MATCH: SeccompAction = SeccompAction::Trace(1);
    const MISMATCH: SeccompAction = SeccompAction::Trace(0);
    let alternatives = rules.iter().flat_map(|(rule, _)| &rule.alternatives);
    let alternatives = alternatives
        .map(|all| SeccompRule::new(all.iter().map(condition).collect::<Result<_, _>>()?))
        .collect::<Result<_, _>>()?;
    let arch = TargetArch::try_from(std::env::consts::ARCH)?;
    let chains = BTreeMap::from([(number.into(), alternatives)]);
    let mut code = BpfProgram::try_from(SeccompFilter::new(chains, MISMATCH, MATCH, arch)?)?;
    let length = code.len();
    for (index, instruction) in code.iter_mut().enumerate() {
        if *instruction == statement(RETURN, MATCH.into()) {
            instruction.k = action(rules[0].1);
        } else if *instruction == statement(RETURN, MISMATCH.into()) {
            *instruction = skip(length - index - 1);
        }
    }
    Ok(code)
}

fn condition(condition: &Condition) -> Result<SeccompCondition, BackendError> {
    let (arg, test, value) = match *condition {
        Condition::MaskedEqual { arg, mask: u32::MAX, value } => (arg, SeccompCmpOp::Eq, value),
        Condition::MaskedEqual { arg, mask, value } => {
            (arg, SeccompCmpOp::MaskedEq(mask.into()), value)
        }
        Condition::NotEqual { arg, value } => (arg, SeccompCmpOp::Ne, value),
    };
    SeccompCondition::new(arg, SeccompCmpArgLen::Dword, test, value.into())
}

fn statement(code: u32, k: u32) -> Instruction {
    Instruction { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(test: u32, k: u32, if_true: u8, if_false: u8) -> Instruction {
    Instruction { jt: if_true, jf: if_false, ..statement(BPF_JMP | test | BPF_K, k) }
}

fn skip(instructions: usize) -> Instruction {
    statement(BPF_JMP | BPF_JA, instructions as u32)
}

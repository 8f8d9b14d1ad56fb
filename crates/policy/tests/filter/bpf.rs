//! Classic BPF, as far as a seccomp filter of ours uses it. Anything else panics.

use jaild_policy::Call;
use jaild_policy::filter::Instruction;

// Spelt out, so that a wrong constant in the compiler can't be wrong here too.
const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP: u16 = 0x05;
const JUMP_IF_EQUAL: u16 = 0x15;
const JUMP_IF_AT_LEAST: u16 = 0x35;
const JUMP_IF_ANY_BIT: u16 = 0x45;
const RETURN: u16 = 0x06;

/// What the kernel checks before it takes a filter.
pub fn verify(program: &[Instruction]) {
    assert!(program.len() <= 4096);
    assert_eq!(program.last().unwrap().code, RETURN);
    for (index, &Instruction { code, jt, jf, k }) in program.iter().enumerate() {
        let following = program.len() - index - 1;
        let is_valid = match code {
            LOAD => k < 64 && k % 4 == 0,
            JUMP => (k as usize) < following,
            JUMP_IF_EQUAL | JUMP_IF_AT_LEAST | JUMP_IF_ANY_BIT => {
                usize::from(jt.max(jf)) < following
            }
            _ => code == AND || code == RETURN,
        };
        assert!(is_valid, "instruction {index}: {:?}", program[index]);
    }
}

/// The filter's answer to a call.
pub fn run(program: &[Instruction], call: &Call) -> u32 {
    trace(program, call).0
}

/// The answer, and whether it took an argument to find it.
pub fn trace(program: &[Instruction], call: &Call) -> (u32, bool) {
    let (mut accumulator, mut next, mut read_an_argument) = (0, 0, false);
    loop {
        let Instruction { code, jt, jf, k } = program[next];
        let branch = |holds: bool| usize::from(if holds { jt } else { jf });
        next += 1;
        match code {
            LOAD => {
                accumulator = word_at(k, call);
                read_an_argument |= k >= 16;
            }
            AND => accumulator &= k,
            JUMP => next += k as usize,
            JUMP_IF_EQUAL => next += branch(accumulator == k),
            JUMP_IF_AT_LEAST => next += branch(accumulator >= k),
            JUMP_IF_ANY_BIT => next += branch(accumulator & k != 0),
            RETURN => return (k, read_an_argument),
            _ => panic!("unknown instruction {code:#x}"),
        }
    }
}

/// A word of a little-endian `struct seccomp_data`.
fn word_at(offset: u32, call: &Call) -> u32 {
    match offset {
        0 => call.number,
        4 => call.arch,
        16.. => (call.args[(offset as usize - 16) / 8] >> (offset % 8 * 8)) as u32,
        _ => panic!("no rule needs the instruction pointer"),
    }
}

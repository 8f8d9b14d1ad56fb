//! Writes classic BPF from its last instruction to its first. It jumps only forwards, so every
//! jump's distance is known when the jump is written.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

use super::Instruction;

/// Some bits of the 32-bit word at an offset of `struct seccomp_data`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operand {
    pub offset: u32,
    pub mask: u32,
}

/// Code that has been written, and returns on every path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Code {
    start: Place,
    /// What must be in the accumulator. Whoever jumps here loads it, unless it is there already.
    expects: Option<Operand>,
}

/// An instruction, by the count of those after it.
type Place = usize;

#[derive(Default)]
pub struct Assembler {
    backwards: Vec<Instruction>,
    // What exists is used again, and not written twice.
    returns: BTreeMap<u32, Place>,
    loads: BTreeMap<Place, Place>,
    long_jumps: BTreeMap<Place, Place>,
}

impl Assembler {
    pub fn answer(&mut self, action: u32) -> Code {
        let known = self.returns.get(&action).copied();
        let start = known.unwrap_or_else(|| self.prepend(statement(BPF_RET | BPF_K, action)));
        self.returns.insert(action, start);
        Code { start, expects: None }
    }

    /// Compares `operand` with `value`, by a `test` such as `BPF_JEQ`.
    pub fn branch(&mut self, operand: Operand, test: u32, value: u32, yes: Code, no: Code) -> Code {
        // The later one first, since its load may then need no jump.
        let mut targets = [yes, no];
        targets.sort_by_key(|target| std::cmp::Reverse(target.start));
        for target in targets {
            self.entrance(target, Some(operand));
        }
        let targets = [yes, no].map(|target| self.entrance(target, Some(operand)));
        let [jt, jf] = targets.map(|target| self.within_reach(target)).map(|target| {
            u8::try_from(self.distance(target)).expect("the target was brought within reach")
        });
        let jump = Instruction { jt, jf, ..statement(BPF_JMP | test | BPF_K, value) };
        Code { start: self.prepend(jump), expects: Some(operand) }
    }

    /// The program that starts with `code`.
    pub fn finish(mut self, code: Code) -> Vec<Instruction> {
        let start = self.entrance(code, None);
        self.continue_at(start);
        self.backwards.reverse();
        self.backwards
    }

    /// Where to enter `code` with `held` in the accumulator.
    fn entrance(&mut self, code: Code, held: Option<Operand>) -> Place {
        let Some(operand) = code.expects.filter(|_| code.expects != held) else {
            return code.start;
        };
        if let Some(&load) = self.loads.get(&code.start) {
            return load;
        }
        self.continue_at(code.start);
        if operand.mask != u32::MAX {
            self.prepend(statement(BPF_ALU | BPF_AND | BPF_K, operand.mask));
        }
        let load = self.prepend(statement(BPF_LD | BPF_W | BPF_ABS, operand.offset));
        self.loads.insert(code.start, load);
        load
    }

    /// A branch skips at most 255 instructions, and one may be its other target's long jump.
    fn within_reach(&mut self, target: Place) -> Place {
        let nearest = self.long_jumps.get(&target).copied().unwrap_or(target);
        if self.distance(nearest) < usize::from(u8::MAX) {
            return nearest;
        }
        let jump = self.continue_at(target);
        self.long_jumps.insert(target, jump);
        jump
    }

    /// Makes the front of the program lead to `target`, and gives that front.
    fn continue_at(&mut self, target: Place) -> Place {
        match self.distance(target) {
            0 => target,
            skipped => self.prepend(statement(BPF_JMP | BPF_JA, skipped as u32)),
        }
    }

    /// How many instructions the next one to be written must skip.
    fn distance(&self, target: Place) -> usize {
        self.backwards.len() - 1 - target
    }

    fn prepend(&mut self, instruction: Instruction) -> Place {
        self.backwards.push(instruction);
        self.backwards.len() - 1
    }
}

pub fn statement(code: u32, k: u32) -> Instruction {
    Instruction { code: code as u16, jt: 0, jf: 0, k }
}

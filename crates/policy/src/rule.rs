//! One line of a `syscalls` list: `read`, or `socket if arg0 in AF_INET AF_INET6 and arg2 == 0`.

use std::collections::BTreeMap;

use jaild_protocol::text::quoted;
use syscalls::Sysno;

/// A syscall, for some of its arguments or for all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    pub syscall: Sysno,
    /// As it was written.
    pub text: String,
    /// The rule matches where all conditions of any one of these hold.
    pub alternatives: Vec<Vec<Condition>>,
    /// The same as it was written, which makes a shorter filter: it matches where all of these pass.
    pub(crate) tests: Vec<Test>,
}

/// Whether the `mask` bits of an argument are one of `values`, or if `negated`, are not.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Test {
    pub arg: u8,
    pub mask: u32,
    pub values: Vec<u32>,
    pub negated: bool,
}

/// Added to an argument's index, this names its high 32 bits. A pointer has some there.
pub const HIGH_HALF: u8 = 6;

/// A test of 32 bits of an argument. The low ones are all that the kernel reads of an `int`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    MaskedEqual { arg: u8, mask: u32, value: u32 },
    NotEqual { arg: u8, value: u32 },
}

/// Names for the numbers in rules.
pub(crate) type Constants = BTreeMap<String, u32>;

const MAX_ALTERNATIVES: usize = 32;

impl Condition {
    fn holds(self, args: &[u64; 6]) -> bool {
        let half = |arg: u8| (args[usize::from(arg % HIGH_HALF)] >> (arg / HIGH_HALF * 32)) as u32;
        match self {
            Self::MaskedEqual { arg, mask, value } => half(arg) & mask == value,
            Self::NotEqual { arg, value } => half(arg) != value,
        }
    }
}

impl Rule {
    /// None for a syscall that only another supported architecture has.
    pub(crate) fn parse(text: &str, constants: &Constants) -> Result<Option<Self>, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let (name, written) = match words.as_slice() {
            [name] => (*name, Vec::new()),
            [name, "if", tests @ ..] => (*name, tests.split(|word| *word == "and").collect()),
            _ => return Err("write a syscall's name, alone or followed by `if` and a test".into()),
        };
        let (mut tests, mut alternatives) = (Vec::new(), vec![Vec::new()]);
        for words in written {
            let (test, choices) = parse_test(words, constants)?;
            tests.push(test);
            alternatives = alternatives
                .iter()
                .flat_map(|known| choices.iter().map(|choice| [known, &[*choice][..]].concat()))
                .collect();
            if alternatives.len() > MAX_ALTERNATIVES {
                return Err(format!("this rule has over {MAX_ALTERNATIVES} cases: split it"));
            }
        }
        Ok(syscall_named(name)?.map(|syscall| Self {
            syscall,
            text: words.join(" "),
            alternatives,
            tests,
        }))
    }

    pub fn is_unconditional(&self) -> bool {
        self.alternatives.iter().any(Vec::is_empty)
    }

    /// Whether its tests of one argument let `value` through.
    pub(crate) fn admits(&self, index: u8, value: u32) -> bool {
        let passes = |test: &Condition| {
            let (Condition::MaskedEqual { arg, .. } | Condition::NotEqual { arg, .. }) = *test;
            arg != index || test.holds(&[value.into(); 6])
        };
        self.alternatives.iter().any(|all| all.iter().all(passes))
    }

    pub fn matches(&self, syscall: Sysno, args: &[u64; 6]) -> bool {
        self.syscall == syscall
            && self.alternatives.iter().any(|all| all.iter().all(|test| test.holds(args)))
    }
}

/// x86-64 has every call that arm64 has, so its names serve both.
fn syscall_named(name: &str) -> Result<Option<Sysno>, String> {
    let name = name.to_ascii_lowercase();
    if name.parse::<syscalls::x86_64::Sysno>().is_err() {
        return Err(format!("unknown syscall {}: `man syscalls` lists the names", quoted(&name)));
    }
    // The kernel has the same names on arm64, but the crate's table does not.
    let alias = match name.as_str() {
        "newfstatat" => "fstatat",
        "sync_file_range" => "sync_file_range2",
        same => same,
    };
    Ok(name.parse().or_else(|()| alias.parse()).ok())
}

/// A test, and the conditions of which any one satisfies it.
fn parse_test(words: &[&str], constants: &Constants) -> Result<(Test, Vec<Condition>), String> {
    let malformed = || {
        "write a test like `arg0 == 1`, `arg0 != 1`, `arg0 in 1 2`, `arg0 & 0xf == 1` or \
         `arg0 & 0xf != 0`, with arg0 to arg5"
            .to_owned()
    };
    let number = |word: &str| {
        let literal = word
            .strip_prefix("0x")
            .map_or_else(|| word.parse(), |hex| u32::from_str_radix(hex, 16));
        literal.ok().or_else(|| constants.get(word).copied()).ok_or_else(|| {
            format!("unknown constant {}: write a 32-bit number in its place", quoted(word))
        })
    };
    let (arg, rest) = words.split_first().ok_or_else(malformed)?;
    let (arg, half) = arg.strip_suffix(".high").map_or((*arg, 0), |arg| (arg, HIGH_HALF));
    let arg = arg.strip_prefix("arg").and_then(|index| index.parse::<u8>().ok());
    let arg = arg.filter(|index| *index < 6).ok_or_else(malformed)? + half;
    let (mask, rest) = match rest {
        ["&", mask, rest @ ..] => (number(mask)?, rest),
        _ => (u32::MAX, rest),
    };
    let within_mask = |word: &&str| match number(word)? {
        value if value & !mask == 0 => Ok(value),
        _ => Err(format!("{word} has bits outside the mask, so the test never holds")),
    };
    let test = |values, negated| Test { arg, mask, values, negated };
    match rest {
        ["==", _] | ["in", _, ..] => {
            let values: Vec<_> = rest[1..].iter().map(within_mask).collect::<Result<_, _>>()?;
            let equal = |&value| Condition::MaskedEqual { arg, mask, value };
            let choices = values.iter().map(equal).collect();
            Ok((test(values, false), choices))
        }
        ["!=", value] if mask == u32::MAX => {
            let value = number(value)?;
            Ok((test(vec![value], true), vec![Condition::NotEqual { arg, value }]))
        }
        ["!=", "0"] if mask != 0 => {
            let bits = (0..32).map(|shift| 1 << shift).filter(|bit| mask & bit != 0);
            let choices = bits.map(|bit| Condition::MaskedEqual { arg, mask: bit, value: bit });
            Ok((test(vec![0], true), choices.collect()))
        }
        _ => Err(malformed()),
    }
}

//! The snapshot's file: the saved bytes, then the plan as text, then the plan's length.
//!
//! The plan starts with the mappings that the process had before its `main`, and an empty line. Each
//! further line is one [`Step`].

use std::fmt;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

pub struct Plan(String);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step<'a> {
    /// Moves the end of the heap.
    Break {
        end: usize,
    },
    /// Chooses the file for the next mappings.
    Open {
        version: u64,
        path: &'a str,
    },
    MapFile {
        start: usize,
        length: usize,
        protection: i32,
        offset: usize,
    },
    MapZeroes {
        start: usize,
        length: usize,
        protection: i32,
        is_wiped: bool,
    },
    /// Takes the next bytes of the snapshot.
    Fill {
        start: usize,
        length: usize,
    },
    Protect {
        start: usize,
        length: usize,
        protection: i32,
    },
}

/// Changes when the file is replaced or written.
pub fn version(file: &Metadata) -> u64 {
    let parts =
        [file.dev(), file.ino(), file.size(), file.ctime() as u64, file.ctime_nsec() as u64];
    parts.into_iter().fold(0, |hash, part| (hash ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// `at` is where the saved bytes end.
pub fn write(snapshot: &File, at: usize, first_maps: &str, steps: &[Step]) -> io::Result<()> {
    let steps: String = steps.iter().map(|step| format!("{step}\n")).collect();
    let text = format!("{first_maps}\n{steps}");
    snapshot.write_all_at(&[text.as_bytes(), &text.len().to_ne_bytes()].concat(), at as u64)
}

pub fn read(snapshot: &File) -> io::Result<Plan> {
    let mut length = 0usize.to_ne_bytes();
    let end = snapshot.metadata()?.len() - length.len() as u64;
    snapshot.read_exact_at(&mut length, end)?;
    let mut text = vec![0; usize::from_ne_bytes(length)];
    let start = end - text.len() as u64;
    snapshot.read_exact_at(&mut text, start)?;
    String::from_utf8(text).map(Plan).map_err(io::Error::other)
}

impl Plan {
    /// None where the process started with other mappings than `maps`, or a line is not a step.
    pub fn steps(&self, maps: &str) -> Option<Vec<Step<'_>>> {
        self.0.strip_prefix(maps)?.strip_prefix('\n')?.lines().map(Step::parse).collect()
    }
}

impl<'a> Step<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (kind, rest) = line.split_once(' ')?;
        if let ("open", Some((version, path))) = (kind, rest.split_once(' ')) {
            return Some(Self::Open { version: version.parse().ok()?, path });
        }
        let mut numbers = rest.split(' ').map(str::parse::<usize>);
        let [start, length, protection, last] = [(); 4].map(|()| numbers.next()?.ok());
        let (start, protection) = (start?, protection.map(|bits| bits as i32));
        Some(match (kind, length, protection) {
            ("break", None, None) => Self::Break { end: start },
            ("fill", Some(length), None) => Self::Fill { start, length },
            ("protect", Some(length), Some(protection)) => {
                Self::Protect { start, length, protection }
            }
            ("file", Some(length), Some(protection)) => {
                Self::MapFile { start, length, protection, offset: last? }
            }
            ("zeroes", Some(length), Some(protection)) => {
                Self::MapZeroes { start, length, protection, is_wiped: last? != 0 }
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Break { end } => write!(out, "break {end}"),
            Self::Open { version, path } => write!(out, "open {version} {path}"),
            Self::MapFile { start, length, protection, offset } => {
                write!(out, "file {start} {length} {protection} {offset}")
            }
            Self::MapZeroes { start, length, protection, is_wiped } => {
                write!(out, "zeroes {start} {length} {protection} {}", u8::from(is_wiped))
            }
            Self::Fill { start, length } => write!(out, "fill {start} {length}"),
            Self::Protect { start, length, protection } => {
                write!(out, "protect {start} {length} {protection}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_step_reads_back(
            start: usize, length: usize, offset: usize, protection in 0..8, is_wiped: bool, path in "/[^\n]*"
        ) {
            for step in [
                Step::Break { end: start },
                Step::Open { version: offset as u64, path: &path },
                Step::MapFile { start, length, protection, offset },
                Step::MapZeroes { start, length, protection, is_wiped },
                Step::Fill { start, length },
                Step::Protect { start, length, protection },
            ] {
                let line = step.to_string();
                prop_assert_eq!(Step::parse(&line), Some(step));
            }
        }
    }

    #[test]
    fn a_plan_is_only_for_the_same_first_mappings() {
        let plan = Plan("a\nb\n\nbreak 5\n".into());
        assert_eq!(plan.steps("a\nb\n"), Some(vec![Step::Break { end: 5 }]));
        assert_eq!([plan.steps("a\n"), plan.steps("a\nc\n")], [None, None]);
    }
}

//! Cuts a failed case's input and outputs to what a student reads, around the first difference.

use std::io::{self, BufRead, Read, Seek};

use jaild_protocol::text::hex;
use sha2::{Digest, Sha256};

use super::wording::{LINE_WIDTH, past_blank_lines, place, window};
use super::{Comparison, Spacing, trim_end};
use crate::marks::{Excerpt, Outputs};

/// An excerpt ends with the line that reaches either limit.
const MAX_LINES: usize = 40;
const MAX_BYTES: usize = 2000;
/// The lines before the difference, where the text's start is too far from it.
const LEAD: usize = 5;
/// The last lines that are kept of a program that did not finish.
const END: usize = 3;
const INPUT_WIDTH: usize = 1000;

/// The number of a line, and the address of the first byte in it that differs.
type Place = (usize, usize);

impl Comparison {
    /// Both texts, with their first difference marked.
    pub fn outputs(&self, expected: &[u8], got: &[u8], has_finished: bool) -> Outputs {
        let is_unordered = self.spacing == Spacing::Unordered;
        let units = match is_unordered {
            true => Some(self.unpaired(expected, got)),
            false => self
                .first_difference(expected, got)
                .map(|units| past_blank_lines(self, (expected, got), units)),
        };
        let places = units.map_or([None; 2], |units| {
            let texts = units.map(|unit| unit.map_or(&[][..], |unit| unit.text));
            let at = if is_unordered { [0; 2] } else { place(self, texts) };
            [(0, expected), (1, got)].map(|(side, text)| match units[side] {
                Some(unit) => Some((unit.line, unit.text.as_ptr().addr() + at[side])),
                None => (!is_unordered).then(|| (self.lines(text).count() + 1, 0)),
            })
        });
        self.outputs_around([expected, got], places, has_finished)
    }

    fn outputs_around(
        &self,
        texts @ [expected, got]: [&[u8]; 2],
        places: [Option<Place>; 2],
        has_finished: bool,
    ) -> Outputs {
        // Both start at the same distance from the difference, so that they line up.
        let is_near = |side: usize| {
            let line = places[side].map_or(0, |(line, _)| line);
            line + LEAD <= MAX_LINES
                && self.cut(texts[side], 0, None, false).lines.len() + 1 >= line
        };
        let lead = if is_near(0) && is_near(1) { MAX_LINES } else { LEAD };
        let before =
            |side: usize| places[side].map_or(0, |(line, _)| line.saturating_sub(lead + 1));
        let digest =
            self.lines(got).fold(Sha256::new(), |all, it| all.chain_update(it).chain_update("\n"));
        Outputs {
            expected: self.cut(expected, before(0), places[0], false),
            got: self.cut(got, before(1), places[1], !has_finished),
            digest: hex(&digest.finalize()[..8]),
            ..Outputs::default()
        }
    }

    /// The lines without the whitespace that is forgiven at their ends.
    fn lines<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let is_exact = self.spacing == Spacing::Exact;
        let text = if is_exact { text } else { trim_end(text) };
        text.split_inclusive(|byte| *byte == b'\n').map(move |line| match is_exact {
            true => line.strip_suffix(b"\n").unwrap_or(line),
            false => trim_end(line),
        })
    }

    fn cut(&self, text: &[u8], before: usize, place: Option<Place>, keeps_end: bool) -> Excerpt {
        let differs = place.map(|(line, _)| line);
        let mut excerpt = Excerpt { before, differs, ..Excerpt::default() };
        for (number, line) in (1..).zip(self.lines(text)).skip(before) {
            if is_full(&excerpt) && differs.is_none_or(|differs| number > differs) {
                excerpt.after += 1;
                continue;
            }
            let address = place.filter(|place| place.0 == number).map_or(0, |place| place.1);
            let at = address.saturating_sub(line.as_ptr().addr());
            excerpt.lines.push(window(line, at, LINE_WIDTH));
        }
        if keeps_end && excerpt.after > 0 {
            excerpt.after = excerpt.after.saturating_sub(END);
            let end = self.lines(text).skip(before + excerpt.lines.len() + excerpt.after);
            excerpt.end = end.map(|line| window(line, 0, LINE_WIDTH)).collect();
        }
        excerpt
    }
}

fn is_full(Excerpt { lines, .. }: &Excerpt) -> bool {
    lines.len() >= MAX_LINES || lines.iter().map(String::len).sum::<usize>() >= MAX_BYTES
}

/// The start of both texts, where a difference need not be a fault.
pub fn unmarked_outputs(expected: &[u8], got: &[u8], has_finished: bool) -> Outputs {
    Comparison::default().outputs_around([expected, got], [None; 2], has_finished)
}

/// The input's start. If it has a line for each line of `expected`, after at most two others, the
/// lines that match that excerpt.
pub fn input_excerpt(
    mut input: impl BufRead + Seek,
    expected: Option<&Excerpt>,
) -> io::Result<Excerpt> {
    let count = |it: &Excerpt| it.before + it.lines.len() + it.after;
    let start = read_lines(&mut input, 0)?;
    let Some(expected) = expected.filter(|it| it.before > 0 && start.after > 0) else {
        return Ok(start);
    };
    match count(&start).checked_sub(count(expected)) {
        Some(heading @ 0..=2) => {
            input.rewind()?;
            read_lines(&mut input, expected.before + heading)
        }
        _ => Ok(start),
    }
}

/// Holds one line at a time, since an input can be larger than memory.
fn read_lines(input: &mut impl BufRead, before: usize) -> io::Result<Excerpt> {
    let mut excerpt = Excerpt { before, ..Excerpt::default() };
    for _ in 0..before {
        input.skip_until(b'\n')?;
    }
    while !is_full(&excerpt) {
        let mut line = Vec::new();
        if input.take(INPUT_WIDTH as u64 + 4).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let line = line.strip_suffix(b"\n").unwrap_or(&line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        // Tabs stay, so that the input can be copied.
        let cells = line[..line.len().min(INPUT_WIDTH)].split(|byte| *byte == b'\t');
        let shown = Vec::from_iter(cells.map(|cell| window(cell, 0, INPUT_WIDTH))).join("\t");
        excerpt.lines.push(shown + if line.len() > INPUT_WIDTH { "..." } else { "" });
    }
    while input.skip_until(b'\n')? > 0 {
        excerpt.after += 1;
    }
    Ok(excerpt)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn the_difference_is_shown_and_every_line_is_counted(
            lead in prop::collection::vec("a|b{150,260}", 0..70),
            rest in prop::collection::vec("[ab]", 0..70),
            has_finished: bool,
        ) {
            let text = |middle: &str| [&lead[..], &[middle.into()], &rest].concat().join("\n");
            let middles = ["left", "right"].map(|word| "c".repeat(rest.len() * 9) + word);
            for spacing in [Spacing::Lines, Spacing::Exact, Spacing::Tokens] {
                let [one, other] = [0, 1].map(|side| text(&middles[side]));
                let Outputs { expected, got, .. } = Comparison { spacing, ..Comparison::default() }
                    .outputs(one.as_bytes(), other.as_bytes(), has_finished);
                for (it, word) in [(expected, "left"), (got, "right")] {
                    prop_assert_eq!(it.differs, Some(lead.len() + 1));
                    prop_assert!(it.lines[lead.len() - it.before].ends_with(word));
                    let count = it.before + it.lines.len() + it.after + it.end.len();
                    prop_assert_eq!(count, lead.len() + 1 + rest.len());
                    prop_assert!(it.lines.len() <= MAX_LINES && it.lines.concat().len() < 2500);
                }
            }
        }
    }
}

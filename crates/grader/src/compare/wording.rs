//! A difference, in words that a student can act on.

use super::{Comparison, Spacing, Unit, number, trim_end, words};
use crate::Difference;

/// How many bytes of a line are shown in a message, and in a [`Difference`].
const MESSAGE_WIDTH: usize = 80;
pub(super) const LINE_WIDTH: usize = 200;
/// How many bytes are shown before the difference, if the line's start is cut off.
const LEAD: usize = 20;
/// The lines before and after the one that differs.
const CONTEXT: usize = 2;

impl Comparison {
    /// None if the texts match. Otherwise a sentence for the student, and the lines around it.
    pub fn compare(&self, expected: &[u8], got: &[u8]) -> Option<(String, Difference)> {
        match self.spacing {
            _ if expected == got => None,
            Spacing::Unordered => describe_unpaired(got, self.unpaired(expected, got)),
            _ => Some(describe(self, (expected, got), self.first_difference(expected, got)?)),
        }
    }
}

fn describe_unpaired(
    got: &[u8],
    [missing, extra]: [Option<Unit>; 2],
) -> Option<(String, Difference)> {
    let quote = |unit: Unit| format!("\"{}\"", window(unit.text, 0, MESSAGE_WIDTH));
    let lacks = missing.map(|unit| match trim_end(got) {
        [] => format!("Expected the line {}, but the program printed nothing", quote(unit)),
        _ => format!("The output lacks the line {}", quote(unit)),
    });
    let message = match (lacks, extra) {
        (lacks, None) => lacks?,
        (None, Some(extra)) => format!("Line {} is extra: {}", extra.line, quote(extra)),
        (Some(lacks), Some(extra)) => {
            format!("{lacks}, and line {} is extra: {}", extra.line, quote(extra))
        }
    };
    let line = extra
        .map_or_else(|| trim_end(got).split_inclusive(|it| *it == b'\n').count() + 1, |it| it.line);
    let [expected, got] =
        [missing, extra].map(|unit| Vec::from_iter(unit.map(|it| window(it.text, 0, LINE_WIDTH))));
    Some((message, Difference { first_line: line, line, expected, got }))
}

/// Blank lines at the end are forgiven, so the fault is in what follows them.
pub(super) fn past_blank_lines<'a>(
    comparison: &Comparison,
    (expected, got): (&'a [u8], &'a [u8]),
    units: [Option<Unit<'a>>; 2],
) -> [Option<Unit<'a>>; 2] {
    let next_filled = |text, from: Unit| {
        comparison.units(text).find(|unit| unit.line >= from.line && !unit.text.is_empty())
    };
    match units {
        [None, Some(extra)] => [None, next_filled(got, extra)],
        [Some(missing), None] => [next_filled(expected, missing), None],
        _ => units,
    }
}

fn describe(
    comparison: &Comparison,
    (expected, got): (&[u8], &[u8]),
    units: [Option<Unit>; 2],
) -> (String, Difference) {
    let [wanted, given] = past_blank_lines(comparison, (expected, got), units);
    let texts = [wanted, given].map(|unit| unit.map_or(&[][..], |unit| unit.text));
    let at = place(comparison, texts);
    let [left, right] = shown(texts, at);
    let line = given.or(wanted).map_or(1, |unit| unit.line);
    let message = match (wanted, given) {
        (None, _) => format!("Line {line}: expected no more output, got {right}"),
        (_, None) if trim_end(got).is_empty() => {
            format!("Line {line}: expected {left}, but the program printed nothing")
        }
        (_, None) => format!("Line {line}: expected {left}, but the output ended"),
        _ => format!("Line {line}: expected {left}, got {right}{}", hint(comparison, texts, at)),
    };
    let expected_line = wanted.map_or(line, |unit| unit.line);
    let before = CONTEXT.min(line.min(expected_line) - 1);
    let around = |text: &[u8], line: usize, unit: Option<Unit>, at: usize| {
        // Units are slices of the text.
        let place = unit.map(|unit| unit.text.as_ptr().addr() + at);
        let lines = text.split_inclusive(|&byte| byte == b'\n').skip(line - 1 - before);
        let show = |(index, line): (usize, &[u8])| {
            let place = place.filter(|_| index == before);
            let at = place.map_or(0, |place| place.saturating_sub(line.as_ptr().addr()));
            let line = match comparison.spacing {
                Spacing::Exact => line.strip_suffix(b"\n").unwrap_or(line),
                _ => trim_end(line),
            };
            window(line, at, LINE_WIDTH)
        };
        lines.take(before + 1 + CONTEXT).enumerate().map(show).collect()
    };
    let difference = Difference {
        first_line: line - before,
        line,
        expected: around(expected, expected_line, wanted, at[0]),
        got: around(got, line, given, at[1]),
    };
    (message, difference)
}

/// The offset of the first differing character in each text.
pub(super) fn place(comparison: &Comparison, [expected, got]: [&[u8]; 2]) -> [usize; 2] {
    let (left, right) = comparison.mismatch(expected, got).unwrap_or_default();
    let same = expected[left..].iter().zip(&got[right..]).take_while(|(a, b)| a == b).count();
    [character_start(expected, left + same), character_start(got, right + same)]
}

fn character_start(text: &[u8], at: usize) -> usize {
    let is_start = |index: &usize| text.get(*index).is_none_or(|byte| byte & 0xc0 != 0x80);
    (at.saturating_sub(3)..=at).rev().find(is_start).unwrap_or(at)
}

/// Quotes both texts, unless each is one plain word.
fn shown(texts: [&[u8]; 2], at: [usize; 2]) -> [String; 2] {
    let seen = [0, 1].map(|side| window(texts[side], at[side], MESSAGE_WIDTH));
    let are_bare = (0..2).all(|side| seen[side].as_bytes() == texts[side])
        && seen.iter().all(|text| !text.contains([' ', ',']) && !text.ends_with('.'));
    seen.map(|text| match text.as_str() {
        "" => "an empty line".into(),
        _ if are_bare => text,
        _ => format!("\"{text}\""),
    })
}

fn hint(comparison: &Comparison, [expected, got]: [&[u8]; 2], at: [usize; 2]) -> String {
    let lower = |text| String::from_utf8_lossy(text).to_lowercase();
    let first = |text: &[u8]| text.utf8_chunks().next()?.valid().chars().next();
    let characters = first(&expected[at[0]..]).zip(first(&got[at[1]..]));
    let is_tolerant = comparison.is_tolerant();
    let lead = got.strip_suffix(expected).filter(|_| !expected.is_empty());
    let hint = if trim_end(expected) == trim_end(got) {
        "Only the end of the line differs"
    } else if words(expected).flatten().eq(words(got).flatten()) {
        "Only the spacing differs"
    } else if expected != got
        && lower(expected) == lower(got)
        && expected.is_ascii() == got.is_ascii()
    {
        "Check upper and lower case"
    } else if lead.is_some_and(|lead| matches!(trim_end(lead).last(), Some(b':' | b'?' | b'>'))) {
        "Print only the answer: a prompt counts as output too"
    } else if !is_tolerant && number(expected).is_some_and(|value| Some(value) == number(got)) {
        "Check how the number is written"
    } else {
        // Name the code points of lookalikes, such as a Cyrillic letter or a curly quote.
        let is_seen = |c| !is_invisible(c) && c != ' ';
        return match characters {
            Some((a, b)) if !(a.is_ascii() && b.is_ascii()) && is_seen(a) && is_seen(b) => {
                format!(". They differ at U+{:04X} and U+{:04X}", u32::from(a), u32::from(b))
            }
            _ => String::new(),
        };
    };
    format!(". {hint}")
}

/// About `width` bytes of `text` around the offset `at`, with invisible characters escaped.
pub(super) fn window(text: &[u8], at: usize, width: usize) -> String {
    let at = at.min(text.len());
    let is_near = text.len() <= width || at + LEAD <= width;
    let start = if is_near { 0 } else { character_start(text, at - LEAD) };
    let end = character_start(text, text.len().min(start + width));
    let mut seen = String::from(if start > 0 { "..." } else { "" });
    for chunk in text[start..end].utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\t' | '\r' | '\n' => seen.extend(c.escape_default()),
                _ if is_invisible(c) => seen.push_str(&format!("<U+{:04X}>", u32::from(c))),
                _ => seen.push(c),
            }
        }
        seen.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    seen + if end < text.len() { "..." } else { "" }
}

fn is_invisible(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
}

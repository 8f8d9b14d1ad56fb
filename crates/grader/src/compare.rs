//! Whether an output is the expected one.

mod excerpts;
mod spelling;
mod transcript;
mod unordered;
mod wording;

use std::borrow::Cow;

pub use self::excerpts::{input_excerpt, unmarked_outputs};
use self::spelling::{BYTE_ORDER_MARK, composed, unsigned_zeros};
pub use self::transcript::{SIGN, Transcript};

/// The default forgives whitespace at the ends of lines, and blank lines at the end.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Comparison {
    pub spacing: Spacing,
    pub letter_case: LetterCase,
    /// If the expected word is a number, any number within either tolerance matches.
    pub absolute_tolerance: Option<f64>,
    pub relative_tolerance: Option<f64>,
    /// Forgives no byte-order mark, sign of zero or form of accent. Nor does `Exact`.
    pub is_literal: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Spacing {
    #[default]
    Lines,
    /// Every space and line end counts.
    Exact,
    /// Whitespace only separates words.
    Tokens,
    /// Like `Lines`, in any order, and without blank ones.
    Unordered,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LetterCase {
    #[default]
    Matters,
    Ignored,
    IgnoredInAscii,
}

/// A line or a word, and the number of its line.
#[derive(Debug, Clone, Copy)]
struct Unit<'a> {
    line: usize,
    text: &'a [u8],
}

impl Comparison {
    /// The first units that differ, if any. A missing unit is the end of its text.
    fn first_difference<'a>(
        &self,
        expected: &'a [u8],
        got: &'a [u8],
    ) -> Option<[Option<Unit<'a>>; 2]> {
        let (mut wanted, mut given) = (self.units(expected), self.units(got));
        loop {
            match [wanted.next(), given.next()] {
                [None, None] => return None,
                [Some(one), Some(other)] if self.is_same_unit(one.text, other.text) => {}
                units => return Some(units),
            }
        }
    }

    fn units<'a>(&self, text: &'a [u8]) -> Box<dyn Iterator<Item = Unit<'a>> + 'a> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.is_lenient()).unwrap_or(text);
        let lines = |text: &'a [u8]| text.split_inclusive(|&byte| byte == b'\n').zip(1..);
        match self.spacing {
            Spacing::Exact => Box::new(lines(text).map(|(text, line)| Unit { line, text })),
            Spacing::Lines | Spacing::Unordered => Box::new(
                lines(trim_end(text)).map(|(text, line)| Unit { line, text: trim_end(text) }),
            ),
            Spacing::Tokens => Box::new(
                lines(text)
                    .flat_map(|(text, line)| words(text).map(move |text| Unit { line, text })),
            ),
        }
    }

    fn is_tolerant(&self) -> bool {
        self.absolute_tolerance.or(self.relative_tolerance).is_some()
    }

    fn is_lenient(&self) -> bool {
        !self.is_literal && self.spacing != Spacing::Exact
    }

    fn is_same_unit(&self, expected: &[u8], got: &[u8]) -> bool {
        // In a column of numbers, the sign of a zero takes the place of a space.
        let padded = |text| unsigned_zeros(text, b" ");
        self.mismatch(expected, got).is_none()
            || self.is_lenient() && self.mismatch(&padded(expected), &padded(got)).is_none()
    }

    /// The offset in each unit of the first word or gap that differs.
    fn mismatch(&self, expected: &[u8], got: &[u8]) -> Option<(usize, usize)> {
        if expected == got {
            return None;
        }
        let pieces = |text| <[u8]>::chunk_by(text, |a, b| is_space(a) == is_space(b));
        let (mut wanted, mut given, mut at) = (pieces(expected), pieces(got), (0, 0));
        loop {
            match (wanted.next(), given.next()) {
                (None, None) => return None,
                (Some(wanted), Some(given)) if self.is_same_word(wanted, given) => {
                    at = (at.0 + wanted.len(), at.1 + given.len());
                }
                _ => return Some(at),
            }
        }
    }

    fn is_same_word(&self, expected: &[u8], got: &[u8]) -> bool {
        expected == got || self.is_close(expected, got) || self.folded(expected) == self.folded(got)
    }

    /// One spelling for all the texts that count as the same.
    fn folded<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let text =
            if self.is_lenient() { composed(unsigned_zeros(text, b"")) } else { text.into() };
        match (self.letter_case, std::str::from_utf8(&text)) {
            (LetterCase::Matters, _) => text,
            (LetterCase::Ignored, Ok(text)) => text.to_lowercase().into_bytes().into(),
            _ => text.to_ascii_lowercase().into(),
        }
    }

    fn is_close(&self, expected: &[u8], got: &[u8]) -> bool {
        let Some((expected, got)) = number(expected).zip(number(got)) else { return false };
        let relative = self.relative_tolerance.map(|share| share * expected.abs());
        // In floating point, 1.1 - 1 is slightly more than 0.1.
        let is_within = |tolerance: f64| (expected - got).abs() <= tolerance * (1.0 + 1e-9);
        self.absolute_tolerance.into_iter().chain(relative).any(is_within)
    }
}

fn number(word: &[u8]) -> Option<f64> {
    std::str::from_utf8(word).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The same set as C's `isspace`.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(is_space).filter(|word| !word.is_empty())
}

fn trim_end(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| !is_space(byte)).map_or(0, |last| last + 1)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with(spacing: Spacing) -> Comparison {
        Comparison { spacing, ..Comparison::default() }
    }

    fn feedback(comparison: Comparison, expected: &str, got: &str) -> String {
        comparison.compare(expected.as_bytes(), got.as_bytes()).unwrap_or_default().0
    }

    #[test]
    fn the_first_difference_is_put_in_words() {
        for (expected, got, message) in [
            ("5\n", "4\n", "Line 1: expected 5, got 4"),
            ("5\n", "", "Line 1: expected 5, but the program printed nothing"),
            ("1\n2\n", "1\n", "Line 2: expected 2, but the output ended"),
            ("1\n", "1\n\nbye\n", "Line 3: expected no more output, got bye"),
            ("1\n2\n", "1\n\n2\n", "Line 2: expected 2, got an empty line"),
            ("Yes\n", "yes\n", "Line 1: expected Yes, got yes. Check upper and lower case"),
            ("a b", "a\tb", r#"Line 1: expected "a b", got "a\tb". Only the spacing differs"#),
            ("a b", "a\u{a0}b", r#"Line 1: expected "a b", got "a<U+00A0>b""#),
            ("ok", "\x1b[1mok!", r#"Line 1: expected "ok", got "<U+001B>[1mok!""#),
            ("a", "а", "Line 1: expected a, got а. They differ at U+0061 and U+0430"),
        ] {
            assert_eq!(feedback(Comparison::default(), expected, got), message);
        }
        assert!(feedback(Comparison::default(), "5", "Number? 5").contains("prompt"));
        assert!(feedback(with(Spacing::Exact), "5\n", "5").contains(r#"expected "5\n", got "5""#));
        assert!(feedback(with(Spacing::Exact), "5\n", "5\r\n").contains(r#"got "5\r\n""#));
    }

    #[test]
    fn a_long_line_is_shown_where_it_differs() {
        for lead in ["é".repeat(5000), "12 ".repeat(5000)] {
            let message =
                feedback(Comparison::default(), &format!("{lead}left"), &format!("{lead}right"));
            assert!(message.contains("left") && message.contains("right"), "{message}");
            assert!(message.len() < 400, "{message}");
        }
    }

    #[test]
    fn a_tolerance_admits_near_numbers_and_nothing_else() {
        let absolute = Comparison { absolute_tolerance: Some(0.1), ..with(Spacing::Tokens) };
        let relative = Comparison { relative_tolerance: Some(0.1), ..with(Spacing::Tokens) };
        for (got, is_near) in [("1.1", true), ("9e-1", true), ("1.2", false), ("nan", false)] {
            assert_eq!(feedback(absolute, "1", got).is_empty(), is_near, "{got}");
        }
        assert_eq!(feedback(relative, "x 100", "x\n109"), "");
        assert_ne!(feedback(relative, "100", "111"), "");
        assert_ne!(feedback(relative, "1e999", "2e999"), "");
    }

    #[test]
    fn spellings_that_read_the_same_are_forgiven_unless_literal() {
        let literal = Comparison { is_literal: true, ..with(Spacing::Tokens) };
        for (expected, got) in [
            ("5", "\u{feff}5"),
            ("0.00", "-0.00"),
            ("x=(-0.0,1) 0", "x=(0.0,1) -0"),
            ("a  0.00", "a -0.00"),
            ("café", "cafe\u{301}"),
        ] {
            for spacing in [Spacing::Lines, Spacing::Tokens, Spacing::Unordered] {
                assert_eq!(feedback(with(spacing), expected, got), "");
            }
            assert_ne!(feedback(with(Spacing::Exact), expected, got), "");
            assert_ne!(feedback(literal, expected, got), "");
        }
        for got in ["-0.01", "-0,5", "-0:30", "-0x1f", "5-0", "-01", "--0", "-"] {
            assert_ne!(feedback(Comparison::default(), &got.replacen('-', "", 1), got), "");
        }
        assert_ne!(feedback(Comparison::default(), "0.00", "-0.0"), "");
    }

    #[test]
    fn unordered_lines_are_counted() {
        for (got, message) in [
            ("b \n\na\na", ""),
            ("a\nb\n", r#"The output lacks the line "a""#),
            ("a\nb\na\nb\n", r#"Line 4 is extra: "b""#),
            ("", r#"Expected the line "a", but the program printed nothing"#),
        ] {
            assert_eq!(feedback(with(Spacing::Unordered), "a\na\nb\n", got), message);
        }
    }

    /// Whether some order of `got` is within 1 of `expected`, in each number.
    fn has_near_order(expected: &[(i8, i8)], got: &[(i8, i8)]) -> bool {
        let Some((first, rest)) = expected.split_first() else { return got.is_empty() };
        (0..got.len()).any(|at| {
            (first.0 - got[at].0).abs().max((first.1 - got[at].1).abs()) <= 1
                && has_near_order(rest, &[&got[..at], &got[at + 1..]].concat())
        })
    }

    proptest! {
        #[test]
        fn unordered_lines_pass_if_any_order_does(
            pairs in prop::collection::vec([(-1..3i8, -1..3i8), (-1..3i8, -1..3i8)], 0..7)
        ) {
            let [one, other] = [0, 1].map(|side| Vec::from_iter(pairs.iter().map(|it| it[side])));
            let text = |all: &[(i8, i8)]| String::from_iter(all.iter().map(|(x, y)| format!("{x} {y}\n")));
            let near = Comparison { absolute_tolerance: Some(1.0), ..with(Spacing::Unordered) };
            let is_accepted = feedback(near, &text(&one), &text(&other)).is_empty();
            prop_assert_eq!(is_accepted, has_near_order(&one, &other));
        }

        #[test]
        fn each_comparison_agrees_with_its_plain_definition(
            one in "[aAéÉ \r\n]{0,4}", other in "[aAéÉ \r\n]{0,4}", lead in "[ab \n]{0,6}"
        ) {
            let (one, other) = (format!("{lead}{one}"), format!("{lead}{other}"));
            let lines = |text: &str| -> Vec<String> {
                text.trim_end().lines().map(|line| line.trim_end().into()).collect()
            };
            let accepts = |comparison| feedback(comparison, &one, &other).is_empty();
            let any_case = Comparison { letter_case: LetterCase::Ignored, ..Comparison::default() };
            prop_assert_eq!(accepts(with(Spacing::Exact)), one == other);
            prop_assert_eq!(accepts(with(Spacing::Lines)), lines(&one) == lines(&other));
            prop_assert_eq!(accepts(with(Spacing::Tokens)), one.split_whitespace().eq(other.split_whitespace()));
            prop_assert_eq!(accepts(any_case), lines(&one.to_lowercase()) == lines(&other.to_lowercase()));
        }

        #[test]
        fn forgiven_whitespace_never_fails(lines in prop::collection::vec(("[a-c ]{0,5}", "[ \t\r]{0,2}"), 0..6)) {
            let plain: Vec<_> = lines.iter().map(|(line, _)| line.as_str()).collect();
            let padded: String = lines.iter().map(|(line, pad)| format!("{line}{pad}\n")).collect();
            prop_assert_eq!(feedback(Comparison::default(), &plain.join("\n"), &padded), "");
        }

        #[test]
        fn any_bytes_give_short_and_harmless_feedback(one: Vec<u8>, other: Vec<u8>, lead: Vec<u8>) {
            let (one, other) = ([&lead[..], &one].concat(), [lead, other].concat());
            for spacing in [Spacing::Lines, Spacing::Exact, Spacing::Tokens, Spacing::Unordered] {
                let Some((message, lines)) = with(spacing).compare(&one, &other) else { continue };
                prop_assert!(lines.first_line <= lines.line && message.len() < 2000);
                let all = [vec![message], lines.expected, lines.got].concat().concat();
                prop_assert!(!all.contains(char::is_control));
            }
        }
    }
}

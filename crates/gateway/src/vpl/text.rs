//! A program's bytes, as text for Moodle and for the browser.

use std::collections::VecDeque;

use jaild_protocol::units::format_size;

const HEAD: usize = 256 << 10;
pub const TAIL: usize = 768 << 10;
/// Moodle takes the mark from the last line that starts with this.
const MARK: &[u8] = b"Grade :=>>";
const MAX_MARK_LINE: usize = 256;

/// Both ends of a long output. A cut never changes which line gives the mark.
#[derive(Default)]
pub struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    length: usize,
    /// Where the current line starts, and its first bytes.
    line: (usize, Vec<u8>),
    last_mark: Option<(usize, Vec<u8>)>,
}

/// Holds back a character that is split between two reads.
#[derive(Default)]
pub struct Utf8Stream(Vec<u8>);

impl Ends {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let (start, line) = &mut self.line;
            line.extend(&piece[..piece.len().min(MAX_MARK_LINE - line.len())]);
            if line.starts_with(MARK) {
                self.last_mark = Some((*start, line.clone()));
            }
            self.length += piece.len();
            if piece.ends_with(b"\n") {
                *start = self.length;
                line.clear();
            }
        }
    }

    pub fn into_text(self) -> String {
        let Self { head: mut text, tail, length, last_mark, .. } = self;
        let cut = length - text.len() - tail.len();
        if cut > 0 {
            let is_cut = |(start, line): &(usize, Vec<u8>)| {
                start + line.len() > HEAD && *start <= HEAD + cut
            };
            if let Some((_, line)) = last_mark.filter(is_cut) {
                text.push(b'\n');
                text.extend(line);
            }
            // The tail may start inside a line, and must not make the rest of that a mark.
            text.extend(format!("\n[{} of output left out] ", format_size(cut as u64)).bytes());
        }
        text.extend(tail);
        String::from_utf8_lossy(&text).into()
    }
}

impl Utf8Stream {
    /// Invalid bytes become U+FFFD.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.0.extend(bytes);
        let invalid = self.0.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished =
            std::str::from_utf8(invalid).is_err_and(|error| error.error_len().is_none());
        let rest = self.0.split_off(self.0.len() - if is_unfinished { invalid.len() } else { 0 });
        String::from_utf8_lossy(&std::mem::replace(&mut self.0, rest)).into()
    }

    pub fn finish(self) -> String {
        String::from_utf8_lossy(&self.0).into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn no_cut_changes_the_mark() {
        let mark = |text: &str| {
            text.lines().rfind(|line| line.starts_with("Grade :=>>")).map(String::from)
        };
        let lines = "\nGrade :=>>1\nGrade :=>>25\n>Grade :=>>100\n";
        for shift in 0..lines.len() {
            for (before, after) in [(HEAD - shift, TAIL + 99), (HEAD + 99, TAIL - shift)] {
                let mut ends = Ends::default();
                let whole = ["x".repeat(before), lines.into(), "y".repeat(after)].concat();
                whole.as_bytes().chunks(4099).for_each(|piece| ends.push(piece));
                let text = ends.into_text();
                assert!(text.contains("left out") && text.len() < HEAD + TAIL + 99);
                assert_eq!(mark(&text).as_deref(), Some("Grade :=>>25"), "{before} {after}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn text_is_the_same_however_it_is_split(
            bytes in vec(prop::sample::select(b"a\xff\xc3\xb1\xe2\x82\xac\xf0\x9f\x98\x80".to_vec()), 0..30),
            size in 1..5usize,
        ) {
            let mut stream = Utf8Stream::default();
            let text: String = bytes.chunks(size).map(|piece| stream.push(piece)).collect();
            prop_assert_eq!(text + &stream.finish(), String::from_utf8_lossy(&bytes));
        }
    }
}

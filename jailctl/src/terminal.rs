//! Makes a job's output harmless to a terminal.

/// Shows control characters as text (`^[`), apart from those that only move along or down a line.
#[derive(Default)]
pub struct Sanitizer {
    /// An incomplete UTF-8 sequence from the last call.
    partial: Vec<u8>,
}

impl Sanitizer {
    pub fn filter(&mut self, bytes: &[u8]) -> String {
        let mut input = std::mem::take(&mut self.partial);
        input.extend_from_slice(bytes);
        let mut shown = String::with_capacity(input.len());
        let mut chunks = input.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            chunk.valid().chars().for_each(|c| show(c, &mut shown));
            match std::str::from_utf8(chunk.invalid()).err() {
                Some(error) if error.error_len().is_none() && chunks.peek().is_none() => {
                    self.partial = chunk.invalid().to_vec();
                }
                Some(_) => shown.push(char::REPLACEMENT_CHARACTER),
                None => {}
            }
        }
        shown
    }

    /// Returns U+FFFD if the output ended inside a character.
    pub fn finish(&mut self) -> &'static str {
        if std::mem::take(&mut self.partial).is_empty() { "" } else { "\u{fffd}" }
    }
}

fn show(c: char, shown: &mut String) {
    match c {
        '\n' | '\t' | '\r' | '\u{8}' => shown.push(c),
        _ if c.is_ascii_control() => shown.extend(['^', char::from(c as u8 ^ 0x40)]),
        _ if c.is_control() => shown.push(char::REPLACEMENT_CHARACTER),
        _ => shown.push(c),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut sanitizer = Sanitizer::default();
        let text: String = pieces.into_iter().map(|piece| sanitizer.filter(piece)).collect();
        text + sanitizer.finish()
    }

    #[test]
    fn text_passes_and_escapes_show() {
        assert_eq!(shown("é\t漢\r\n".as_bytes().chunks(1)), "é\t漢\r\n");
        assert_eq!(shown([b"\x1b]0;title\x07\x7f".as_slice()]), "^[]0;title^G^?");
        assert_eq!(shown(b"\xc2\x9b2J\x9b\xc3".chunks(1)), "\u{fffd}2J\u{fffd}\u{fffd}");
    }

    proptest! {
        #[test]
        fn no_split_lets_a_control_through(bytes: Vec<u8>, size in 1usize..5) {
            let text = shown(bytes.chunks(size));
            prop_assert!(text.chars().all(|c| !c.is_control() || "\n\t\r\x08".contains(c)));
            prop_assert_eq!(text, shown([bytes.as_slice()]));
        }
    }
}

//! Source files, and their text as students' editors save it.

use std::sync::Arc;

use encoding_rs::WINDOWS_1252;
use jaild_protocol::text::decode_file;
use jaild_protocol::units::MIB;

use crate::definition::Definition;

/// One file of a program, as it was handed in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceFile {
    /// The file's path in `/work`, such as `src/main.c`.
    pub name: String,
    pub bytes: Arc<[u8]>,
}

impl SourceFile {
    /// The most bytes that the sources of one program should add up to. They are held in memory.
    pub const MAX_TOTAL: u64 = 64 * MIB;

    pub fn new(name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }
}

/// The folder with its slash, and the file's own name.
pub fn split_folder(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
}

/// The name without its extension, and the extension without its dot.
pub fn split_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').filter(|(_, after)| !after.contains('/')).unwrap_or((name, ""))
}

/// In lower case.
pub fn extension(name: &str) -> String {
    split_extension(name).1.to_lowercase()
}

/// The second name that an interpreted source gets: `import UTIL` finds UTIL.PY on Windows.
pub fn with_lower_extension(name: &str) -> String {
    match split_extension(name) {
        (_, "") => name.into(),
        (stem, kind) => format!("{stem}.{}", kind.to_lowercase()),
    }
}

/// The text as a Unix toolchain wants it. Every line keeps its number.
pub fn normalise(bytes: &[u8], language: &Definition) -> Vec<u8> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => unix_lines(decode_file(bytes).as_bytes()),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => unix_lines(rest),
    };
    let is_declared = || {
        let pattern = language.declares_encoding.as_ref();
        pattern.is_some_and(|pattern| pattern.0.is_match(&String::from_utf8_lossy(&text)))
    };
    if !language.needs_utf8 || std::str::from_utf8(&text).is_ok() || is_declared() {
        return text;
    }
    // Piece by piece, since a UTF-8 file may have had a Latin-1 comment pasted in.
    let mut utf8 = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        utf8.push_str(chunk.valid());
        utf8.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    utf8.into_bytes()
}

/// A lone CR ends a line only in a file that has no other line ends.
fn unix_lines(text: &[u8]) -> Vec<u8> {
    if !text.contains(&b'\n') {
        return text.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect();
    }
    let mut unix = Vec::with_capacity(text.len());
    for &byte in text {
        while byte == b'\n' && unix.last() == Some(&b'\r') {
            unix.pop();
        }
        unix.push(byte);
    }
    unix
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn language(needs_utf8: bool) -> Definition {
        let declares_encoding = Some("coding".to_owned().try_into().unwrap());
        Definition { needs_utf8, declares_encoding, ..Definition::default() }
    }

    #[test]
    fn latin_1_is_converted_only_where_it_would_be_an_error() {
        assert_eq!(normalise(b"\xe9\x80 \xc3\xa9", &language(true)), "é€ é".as_bytes());
        assert_eq!(normalise(b"'\xe9'", &language(false)), b"'\xe9'");
        assert_eq!(normalise(b"coding \xe9", &language(true)), b"coding \xe9");
    }

    proptest! {
        #[test]
        fn every_way_of_saving_gives_the_same_text(text in "([a-zé漢😀 ]{0,5}\n){0,5}") {
            for saved in ["\n", "\r\n", "\r"].map(|end| text.replace('\n', end)) {
                let marked = format!("\u{feff}{saved}");
                let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
                let (little, big): (Vec<u8>, Vec<u8>) = (utf16(u16::to_le_bytes), utf16(u16::to_be_bytes));
                for bytes in [saved.as_bytes(), marked.as_bytes(), &little, &big] {
                    prop_assert_eq!(normalise(bytes, &language(true)), text.as_bytes());
                }
            }
        }
    }
}

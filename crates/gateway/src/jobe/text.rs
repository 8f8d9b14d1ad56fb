//! From a stream's bytes to the text that Jobe would give.

use super::language::{JAVA, Language, OCTAVE};
use super::plan::FOLDER;

/// The first `limit` bytes as text. `was_cut` says that the stream went on after `bytes`.
pub fn of_stream(bytes: &[u8], limit: u64, was_cut: bool) -> String {
    let mut kept = &bytes[..(bytes.len() as u64).min(limit) as usize];
    if was_cut || kept.len() < bytes.len() {
        // Drop a character that the cut split, or the whole text would be escaped.
        if let Some(error) = std::str::from_utf8(kept).err().filter(|e| e.error_len().is_none()) {
            kept = &kept[..error.valid_up_to()];
        }
    }
    without_folder(&escaped(kept))
}

/// UTF-8 is left alone. In anything else, every byte that is not plain ASCII becomes `\xNN`.
fn escaped(bytes: &[u8]) -> String {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'\t' | b'\n' | b'\r' | b' '..=b'~' => text.push(byte.into()),
            _ => text.extend(byte.escape_ascii().map(char::from)),
        }
    }
    text
}

/// Strips the working folder from paths, as CodeRunner does with Jobe's.
fn without_folder(text: &str) -> String {
    let folder = format!("/work/{FOLDER}/");
    let mut pieces = text.split(&folder);
    let mut stripped = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        if !piece.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') {
            stripped.push_str(&folder);
        }
        stripped.push_str(piece);
    }
    stripped
}

/// A run's stderr, as Jobe tidies it for the language.
pub fn tidied(stderr: String, language: Language) -> String {
    match language {
        JAVA => stderr.replace("\n\t", "\n        "),
        OCTAVE => without_octave_noise(&stderr.replace('\r', "")),
        _ => stderr,
    }
}

fn without_octave_noise(stderr: &str) -> String {
    let mut lines: Vec<_> = stderr.split('\n').collect();
    while lines.last().is_some_and(|line| line.trim().is_empty()) {
        lines.pop();
    }
    // Octave 6 and 7 print the second line at every exit.
    let at_exit = [
        "error: ignoring octave_execution_exception",
        "error: ignoring const execution_exception& while preparing to exit",
    ];
    if lines.last().is_some_and(|line| at_exit.iter().any(|noise| line.starts_with(noise))) {
        lines.pop();
    }
    if lines.last() == Some(&"error: No such file or directory") {
        lines.pop();
    }
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

//! The times of files in a jail, set so that `make` rebuilds a product that was handed in.

use jaild_toolchain::Languages;
use jaild_toolchain::source::extension;

use crate::submission::is_text;

const LINKED: &[&str] = &["", "out", "exe", "bin", "elf", "jar"];
const OBJECTS: &[&str] = &["o", "obj", "a", "so", "class"];
const GRAMMARS: &[&str] = &["y", "yy", "l", "ll"];

/// Oldest first. Each may be made from a later one.
enum Age {
    Linked,
    Object,
    InstructorsBinary,
    OtherText,
    Script,
    CompiledSource,
    Grammar,
    InstructorsText,
}

impl Age {
    fn mtime(self) -> f64 {
        1e9 + 1e7 * f64::from(self as u8)
    }
}

pub fn of_instructors(bytes: &[u8]) -> f64 {
    if is_binary(bytes) { Age::InstructorsBinary } else { Age::InstructorsText }.mtime()
}

/// The name goes before the contents, with which a student could make a source look old.
pub fn of_students(name: &str, bytes: &[u8], languages: &Languages) -> f64 {
    let kind = extension(name);
    let age = match languages.for_file(name).ok().filter(|_| languages.has_primary_language(name)) {
        _ if LINKED.contains(&kind.as_str()) => Age::Linked,
        _ if OBJECTS.contains(&kind.as_str()) => Age::Object,
        _ if GRAMMARS.contains(&kind.as_str()) => Age::Grammar,
        Some(language) if language.is_compiled() => Age::CompiledSource,
        Some(_) => Age::Script,
        None if is_binary(bytes) || bytes.starts_with(b"#!") => Age::Object,
        None => Age::OtherText,
    };
    age.mtime()
}

fn is_binary(bytes: &[u8]) -> bool {
    !is_text(&bytes[..bytes.len().min(512)])
}

//! Gives a jail's files modification times that make `make` rebuild any submitted build product.

use jaild_protocol::client::Files;
use jaild_protocol::{FileSpec, Refusal};
use jaild_toolchain::Languages;
use jaild_toolchain::source::extension;

use crate::submission::{Tree, is_text};

const LINKED: &[&str] = &["", "out", "exe", "bin", "elf", "jar"];
const OBJECTS: &[&str] = &["o", "obj", "a", "so", "class"];
const GRAMMARS: &[&str] = &["y", "yy", "l", "ll"];

/// Oldest first. A file may be built from files of any later kind.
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

/// The name decides before the contents, since a student could make a source look binary.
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

pub fn add_tree(files: &mut Files, tree: &Tree) -> Result<(), Refusal> {
    add_dated(files, tree, |_, bytes| of_instructors(bytes))
}

pub fn add_dated(
    files: &mut Files,
    tree: &Tree,
    mtime: impl Fn(&str, &[u8]) -> f64,
) -> Result<(), Refusal> {
    tree.iter().try_for_each(|(name, file)| {
        let mut spec = FileSpec::file(name, 0);
        spec.mtime = Some(mtime(name, &file.bytes));
        spec.executable = file.executable;
        files.add(spec, file.bytes.clone())
    })
}

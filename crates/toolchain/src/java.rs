//! What Java demands beyond a command line: files named after classes, and a class to start.

mod class_file;
mod declarations;

use std::collections::BTreeMap;

use jaild_protocol::client::CapturedFile;

use self::class_file::ClassFile;
pub use self::declarations::public_type;
use crate::source::{split_extension, split_folder};

/// Of the classes with a `main`, the one that the student most likely means.
/// `entry` is the name under which the entry point was compiled.
pub fn main_class(
    files: &BTreeMap<String, CapturedFile>,
    entry: &str,
    entry_text: &str,
) -> Option<String> {
    let package = declarations::package(entry_text).join("/");
    let entry = split_folder(entry).1;
    let rank = |(path, file): (&String, &CapturedFile)| {
        let class = ClassFile::parse(&file.bytes)?;
        let name = path.strip_suffix(".class")?;
        let simple = split_folder(name).1;
        let score = [
            class.main?,
            class.source_file() == Some(entry)
                && split_folder(name).0.trim_end_matches('/') == package,
            simple == split_extension(entry).0,
            simple == "Main",
            !simple.contains('$'),
        ];
        Some((score, name.replace('/', ".")))
    };
    // Reversed, so that a tie goes to the first name.
    files.iter().rev().filter_map(rank).max_by_key(|(score, _)| *score).map(|(_, name)| name)
}

/// Makes stack traces name the student's file, where it was compiled under another name.
pub fn restore_file_name(file: &mut CapturedFile, renamed: &BTreeMap<String, String>) {
    let restored = ClassFile::parse(&file.bytes).and_then(|class| {
        let compiled_as = class.source_file()?;
        let (_, own) = renamed.iter().find(|(name, _)| split_folder(name).1 == compiled_as)?;
        class.with_source_file(split_folder(own).1)
    });
    if let Some(bytes) = restored {
        file.bytes = bytes;
    }
}

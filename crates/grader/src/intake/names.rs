//! Decodes and checks the names of submitted files.

use jaild_protocol::name::MAX_PART;
use jaild_protocol::text::quoted;

use super::LoadError;

/// Less than a job allows, so that a folder or an extension can be added.
pub const MAX_LENGTH: usize = 512;
/// A name may be cut to this length as it is read, since it is then too long anyway.
pub const MAX_READ: usize = 4096;
pub const MAX_DEPTH: usize = 24;

/// What systems, editors and tools leave behind.
#[rustfmt::skip]
const JUNK: &[&str] = &[
    "__MACOSX", ".DS_Store", "Icon\r", "Thumbs.db", "desktop.ini", ".git", ".hg", ".svn", ".idea",
    ".vs", ".vscode", ".ipynb_checkpoints", "__pycache__", ".pytest_cache", ".mypy_cache", ".venv",
    "venv", "node_modules", "site-packages", "CMakeFiles", ".gradle", ".mvn", ".settings",
    ".metadata", ".history", ".ruff_cache", ".tox", ".Rproj.user", ".stack-work", "dist-newstyle",
];

/// The upper half of code page 437, which a zip's names are in unless they are UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
                     └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

/// Decodes a name, with forward slashes and no leading `./`. The bytes decide the encoding, since
/// macOS writes UTF-8 without setting the zip's flag.
pub fn decode(raw: &[u8]) -> String {
    let legacy = |&byte: &u8| {
        let upper = byte.checked_sub(128).and_then(|index| CP437.chars().nth(index.into()));
        upper.unwrap_or(byte.into())
    };
    let text =
        std::str::from_utf8(raw).map_or_else(|_| raw.iter().map(legacy).collect(), String::from);
    text.replace('\\', "/").trim_start_matches("./").to_owned()
}

pub fn is_junk(name: &str) -> bool {
    name.split('/').any(|part| {
        part.starts_with("._")
            || part.starts_with("tempCodeRunnerFile.")
            || JUNK.iter().any(|litter| litter.eq_ignore_ascii_case(part))
    })
}

pub fn escapes(name: &str) -> bool {
    let has_drive = matches!(name.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'/', ..]);
    has_drive || name.starts_with('/') || name.split('/').any(|part| part == "..")
}

/// Normalises a name for a job. Empty for the top folder itself.
pub fn plain(name: &str) -> Result<String, LoadError> {
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let plain = parts.join("/");
    let problem = if escapes(name) {
        "leads out of the submission. Pack the files from inside their folder".into()
    } else if name.contains(char::is_control) {
        "holds a control character. Rename the file".into()
    } else if plain.len() > MAX_LENGTH || parts.iter().any(|part| part.len() > MAX_PART) {
        format!("is too long. Keep it within {MAX_LENGTH} bytes, and each part within {MAX_PART}")
    } else if parts.len() > MAX_DEPTH {
        format!("is too deep. Keep it within {MAX_DEPTH} levels")
    } else {
        return Ok(plain);
    };
    Err(LoadError::Invalid(format!("The name {} {problem}.", quoted(name))))
}

/// The folder that holds all of `names`, with its slash.
pub fn wrapper<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let first = names.next()?;
    let folder = &first[..=first.find('/')?];
    names.all(|name| name.starts_with(folder)).then(|| folder.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn old_and_new_encodings_give_the_same_name() {
        assert_eq!(CP437.chars().count(), 128);
        assert_eq!(decode(b".\\gr\x94\xe1e\\caf\x82.py"), "größe/café.py");
        assert_eq!(decode("größe/café.py".as_bytes()), "größe/café.py");
    }

    proptest! {
        #[test]
        fn a_job_takes_every_name_that_is_let_through(
            raw in prop::collection::vec(prop::sample::select(&b"ab..//\\\\:\0\x82"[..]), 0..10),
        ) {
            if let Some(name) = plain(&decode(&raw)).ok().filter(|name| !name.is_empty()) {
                prop_assert_eq!(jaild_protocol::name::check(&name), Ok(()));
            }
        }
    }
}

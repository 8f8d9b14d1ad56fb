//! The file of keys: a `[[key]]` table for each, with the key's hash and never the key.
//!
//! No error quotes the file, since a key may have been pasted anywhere in it.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jaild_protocol::client::{file_refusal, quoted_path};
use jaild_protocol::text::decode_file;
use jaild_protocol::units::{GIB, MIB, parse_count, parse_size, spell_size};
use jaild_protocol::{Boundary, Refusal};
use sha2::{Digest, Sha256};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub const DEFAULT_FILE: &str = "/etc/jaild/keys.toml";
pub const DEFAULT_CACHE_SIZE: u64 = GIB;
const MAX_FILE: u64 = MIB;
const MAX_NAME: usize = 32;
const PLAIN_KEY: &str = "this may be a key in plain text, and the file holds only hashes: delete \
    this [[key]], then give the key to `jailctl key add NAME --stdin`";

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Key {
    pub name: String,
    pub sha256: [u8; 32],
    /// Zero for no limit.
    pub runs_per_hour: u64,
    pub cache_size: u64,
    /// The least that its jobs get.
    pub boundary: Boundary,
}

/// The file's text and its keys, so that an edit leaves the rest as it was written.
#[derive(Debug, Default)]
pub struct KeyFile {
    text: String,
    /// Each with the offset of its table.
    keys: Vec<(usize, Key)>,
}

/// An offset in the text, and what is wrong there.
type ParseError = (usize, String);

impl Key {
    pub fn new(name: &str, secret: &[u8], runs_per_hour: u64, cache_size: u64) -> Self {
        let boundary = Boundary::Jail;
        Self { name: name.into(), sha256: hash(secret), runs_per_hour, cache_size, boundary }
    }

    fn parse(entry: &Spanned<DeValue>) -> Result<Self, ParseError> {
        let start = entry.span().start;
        let fields = entry.get_ref().as_table().ok_or((start, "write it as [[key]]".into()))?;
        let (mut name, mut sha256, mut boundary) = (None, None, Boundary::Jail);
        let (mut runs_per_hour, mut cache_size) = (0, DEFAULT_CACHE_SIZE);
        for (field, value) in fields {
            let error = |why: &str| (field.span().start, why.to_owned());
            let text = match value.get_ref() {
                DeValue::String(text) => text.trim(),
                DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
                _ => "",
            };
            match field.get_ref().to_ascii_lowercase().as_str() {
                "name" => name = Some(parse_name(text).map_err(|why| error(&why))?),
                "sha256" => {
                    let bad = || error(&format!("sha256 is not 64 hex digits: {PLAIN_KEY}"));
                    sha256 = Some(parse_hex(text).ok_or_else(bad)?);
                }
                "runs_per_hour" => {
                    let why = "runs_per_hour is not a whole number: write it like 5000, or 0";
                    runs_per_hour = parse_count(text).map_err(|_| error(why))?;
                }
                "cache_size" => {
                    let why = "cache_size is not a size: write it like \"512M\" or \"2G\"";
                    cache_size = parse_size(text).map_err(|_| error(why))?;
                }
                "boundary" => boundary = text.parse().map_err(error)?,
                "key" | "api_key" | "secret" | "token" | "password" => {
                    return Err(error(PLAIN_KEY));
                }
                _ => {
                    let known =
                        "a [[key]] has name, sha256, runs_per_hour, cache_size and boundary";
                    return Err(error(&format!("this setting is unknown: {known}")));
                }
            }
        }
        let lacks = |field| (start, format!("this [[key]] has no {field}: use `jailctl key add`"));
        let name = name.ok_or_else(|| lacks("name"))?;
        let sha256 = sha256.ok_or_else(|| lacks("sha256"))?;
        Ok(Self { name, sha256, runs_per_hour, cache_size, boundary })
    }

    fn clash(&self, other: &Self) -> Option<String> {
        let name = &other.name;
        if self.name.eq_ignore_ascii_case(name) {
            return Some(format!("a key is already named '{name}': choose another name"));
        }
        (self.sha256 == other.sha256)
            .then(|| format!("'{name}' already has the same key: give each name its own"))
    }
}

impl KeyFile {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let shown = quoted_path(path);
        let refuse = |why| Refusal::request(format!("the keys file {shown} {why}"));
        let mut bytes = Vec::new();
        let mode = File::open(path).and_then(|file| {
            (&file).take(MAX_FILE + 1).read_to_end(&mut bytes)?;
            Ok(file.metadata()?.mode())
        });
        match mode {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(refuse(format!("does not exist: run `jailctl key add NAME --keys {shown}`")))
            }
            Err(error) => Err(file_refusal(&format!("read the keys file {shown}"), error)),
            Ok(_) if bytes.len() as u64 > MAX_FILE => {
                Err(refuse("is larger than 1 MB: check the path".into()))
            }
            Ok(mode) if mode & 0o002 != 0 => {
                Err(refuse(format!("can be changed by anyone: run `chmod o-w {shown}`")))
            }
            Ok(_) => Self::parse(decode_file(&bytes))
                .map_err(|why| refuse(format!("has a mistake on {why}"))),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().map(|(_, key)| key)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn with(&self, key: &Key) -> Result<Self, Refusal> {
        if let Some(clash) = self.keys().find_map(|other| key.clash(other)) {
            return Err(Refusal::request(clash));
        }
        let Key { name, runs_per_hour, .. } = key;
        let (sha256, size) = (hex(&key.sha256), spell_size(key.cache_size));
        let gap = if self.text.trim().is_empty() { "" } else { "\n\n" };
        let mut table = format!(
            "{gap}[[key]]\nname = \"{name}\"\nsha256 = \"{sha256}\"\n\
             runs_per_hour = {runs_per_hour}\ncache_size = \"{size}\"\n"
        );
        if key.boundary != Boundary::Jail {
            table += &format!("boundary = \"{}\"\n", key.boundary.name());
        }
        let ending = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let text = self.text.trim_end().to_owned() + &table.replace('\n', ending);
        Self::edited(text, self.keys().chain([key]))
    }

    /// Removes the key's table, but keeps the lines in it that hold only a comment.
    pub fn without(&self, name: &str) -> Result<Self, Refusal> {
        let found = self.keys().position(|key| key.name.eq_ignore_ascii_case(name));
        let index = found.ok_or_else(|| {
            Refusal::request("no key has that name: `jailctl key list` shows the names")
        })?;
        let (start, gone) = &self.keys[index];
        let end = self.keys.get(index + 1).map_or(self.text.len(), |(start, _)| *start);
        let lines = self.text[*start..end].split_inclusive('\n');
        let comments: String = lines.filter(|line| line.trim_start().starts_with('#')).collect();
        let text = [&self.text[..*start], &comments, &self.text[end..]].concat();
        Self::edited(text, self.keys().filter(|key| *key != gone))
    }

    fn edited<'a>(text: String, expected: impl Iterator<Item = &'a Key>) -> Result<Self, Refusal> {
        let why = "the keys file is not a row of [[key]] tables: change it in an editor";
        let file = Self::parse(text).ok().filter(|file| file.keys().eq(expected));
        file.ok_or_else(|| Refusal::request(why))
    }

    fn parse(text: String) -> Result<Self, String> {
        match parse_tables(&text) {
            Ok(keys) => Ok(Self { text, keys }),
            Err((offset, why)) => {
                let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
                Err(format!("line {line}: {why}"))
            }
        }
    }
}

fn parse_tables(text: &str) -> Result<Vec<(usize, Key)>, ParseError> {
    let hint = "the file holds [[key]] tables with hashes, never a key in plain text: \
                `jailctl key add NAME` writes one, and with --stdin takes a key that you have";
    let top = DeTable::parse(text).map_err(|error| {
        (error.span().map_or(0, |span| span.start), format!("{}: {hint}", error.message()))
    })?;
    let mut keys: Vec<(usize, Key)> = Vec::new();
    for (name, value) in top.get_ref() {
        let entries = value.get_ref().as_array();
        let entries = entries.filter(|_| name.get_ref().eq_ignore_ascii_case("key"));
        for entry in entries.ok_or((name.span().start, hint.into()))?.iter() {
            let (start, key) = (entry.span().start, Key::parse(entry)?);
            if let Some(clash) = keys.iter().find_map(|(_, other)| key.clash(other)) {
                return Err((start, clash));
            }
            keys.push((start, key));
        }
    }
    keys.sort_by_key(|(start, _)| *start);
    Ok(keys)
}

/// A key's name also names its queue and its folder.
pub fn parse_name(name: &str) -> Result<String, String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=MAX_NAME).contains(&name.len()))
        .then(|| name.into())
        .ok_or(format!("a key's name is 1 to {MAX_NAME} letters, digits, '-' and '_'"))
}

/// A new key of 128 random bits, within the 40 characters that CodeRunner's setting takes.
pub fn generate() -> Result<String, Refusal> {
    Ok(format!("jaild{}", random_hex()?))
}

/// 128 random bits.
pub(crate) fn random_hex() -> Result<String, Refusal> {
    let mut bytes = [0; 16];
    // The kernel fills a request of up to 256 bytes whole.
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(|error| Refusal::host(format!("can't get random bytes: {error}")))?;
    Ok(hex(&bytes))
}

pub(crate) fn hash(secret: &[u8]) -> [u8; 32] {
    Sha256::digest(secret).into()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn parse_hex(text: &str) -> Option<[u8; 32]> {
    let digits: Vec<u32> = text.chars().map(|c| c.to_digit(16)).collect::<Option<_>>()?;
    (digits.len() == 64)
        .then(|| std::array::from_fn(|at| (digits[2 * at] * 16 + digits[2 * at + 1]) as u8))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn any_key_can_be_removed_again(count in 1u8..5, gone: u8, runs: u32, size in 0..1u64 << 50) {
            let key = |n| Key::new(&format!("k{n}"), &[n], runs.into(), size);
            let file = (0..count).fold(KeyFile::default(), |file, n| file.with(&key(n)).unwrap());
            let rest = file.without(&key(gone % count).name).unwrap();
            let expected: Vec<_> = (0..count).filter(|&n| n != gone % count).map(key).collect();
            prop_assert!(rest.keys().eq(&expected));
        }

        #[test]
        fn no_error_quotes_the_file(
            before in r#"(\[\[key\]\]\n)?((key|sha256|cache_size|runs_per_hour|x) ?= ?)?["'\[{]?"#,
            after in r#"["'\]}]?( = 1)?\n?"#,
        ) {
            let why = KeyFile::parse(format!("{before}hunter2{after}")).unwrap_err();
            prop_assert!(!why.contains("hunter2"), "{why}");
        }
    }
}

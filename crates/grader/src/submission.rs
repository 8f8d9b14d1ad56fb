//! One student's work, however it arrived.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jaild_protocol::name;
use jaild_protocol::text::decode_file;
use jaild_toolchain::source::{extension, normalise, split_extension, split_folder};
use jaild_toolchain::{Definition, Languages};

#[rustfmt::skip]
const DOCUMENTS: &[&str] = &[
    "avi", "csv", "doc", "docx", "gif", "heic", "htm", "html", "jpeg", "jpg", "json", "jsonl", "md",
    "mkv", "mov", "mp4", "odp", "ods", "odt", "pages", "pdf", "png", "ppt", "pptx", "rtf", "txt",
    "webm", "xls", "xlsx", "xml",
];
/// The folders in which a project keeps its sources.
const SOURCE_FOLDERS: &[&str] = &["src", "source", "include"];

/// Files by their names in a jail.
pub type Tree = BTreeMap<String, SubmittedFile>;

/// A submission's files by relative name, without a wrapping folder. An archive among them is data.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Submission {
    pub files: Tree,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SubmittedFile {
    pub bytes: Arc<[u8]>,
    pub executable: bool,
}

/// A student's or the instructor's files, with what a package says of how they start.
#[derive(Debug, Clone, Default)]
pub struct Solution {
    pub name: String,
    pub files: Submission,
    pub language: Option<String>,
    pub entry: Option<String>,
}

impl Solution {
    /// The name of the language that the solution seems to be in.
    pub fn language_in(&self, languages: &Languages) -> Option<String> {
        let named = self.language.as_ref().and_then(|code| languages.named(code).ok());
        let mut recognized = languages.recognized_sources(self.files.files.keys()).into_iter();
        let language = named.or_else(|| recognized.find_map(|name| languages.for_file(name).ok()));
        Some(language?.name().into())
    }
}

impl SubmittedFile {
    /// Converts text to UTF-8 with LF and no BOM, and makes a script executable, since Windows and
    /// zips lose that bit. A binary file is unchanged.
    pub(super) fn to_unix_text(&self) -> Self {
        let is_utf16 = matches!(*self.bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        if is_utf16 && decode_file(&self.bytes).contains('\u{fffd}') {
            return self.clone();
        }
        let is_plain = !is_utf16 && !self.bytes.starts_with(b"\xef\xbb\xbf");
        let bytes: Arc<[u8]> = if is_plain && !self.bytes.contains(&b'\r') {
            self.bytes.clone()
        } else {
            Some(normalise(&self.bytes, &Definition::default()))
                .filter(|text| is_text(text))
                .map_or_else(|| self.bytes.clone(), Arc::from)
        };
        Self { executable: self.executable || bytes.starts_with(b"#!"), bytes }
    }
}

/// Whether this is a report, picture, table or setting, and so not a program.
pub fn is_document(name: &str) -> bool {
    let file = split_folder(name).1;
    file.starts_with('.')
        || file.eq_ignore_ascii_case("readme")
        || DOCUMENTS.contains(&extension(name).as_str())
}

/// Whether the paths are equal, or one is a folder of the other.
pub fn overlaps(one: &str, other: &str) -> bool {
    one.split('/').zip(other.split('/')).all(|(one, other)| one == other)
}

pub fn is_text(bytes: &[u8]) -> bool {
    !bytes.iter().any(|byte| matches!(byte, 0..=6 | 0x0e..=0x19 | 0x1c..=0x1f))
}

impl Submission {
    /// Renames obvious variants to the `expected` names: `main.PY`, Canvas's `Main-1.java`, a
    /// browser's `main (2).py`. All files may also move by a folder, to put the first expected name
    /// (the entry point) in place. No file is ever replaced.
    pub fn match_names(&mut self, expected: &[String]) {
        if let Some(entry) = expected.first() {
            self.move_to_fit(entry);
        }
        for wanted in expected {
            let is_meant = |name: &&String| is_spelling(name, wanted) && !expected.contains(name);
            let meant: Vec<&String> = self.files.keys().filter(is_meant).collect();
            if let [only] = meant[..] {
                let only = only.clone();
                self.rename(|name| if name == only { wanted.clone() } else { name.into() });
            }
        }
    }

    /// Moves the contents of a project's source folder up, if `wanted` is only there.
    pub fn lift_sources(&mut self, wanted: &str) {
        let (wanted_folder, file) = split_folder(wanted);
        let extra = |name: &str| {
            let (folder, _) = Some(split_folder(name)).filter(|it| is_spelling(it.1, file))?;
            let extra = folder.strip_suffix(wanted_folder).filter(|it| it.ends_with('/'))?;
            let has_sources = extra.split('/').any(|part| SOURCE_FOLDERS.contains(&part));
            has_sources.then(|| extra.to_owned())
        };
        let found = Vec::from_iter(self.files.keys().filter_map(|name| extra(name)));
        let is_in_place = self.files.keys().any(|name| is_spelling(name, wanted));
        if let ([extra], false) = (&found[..], is_in_place) {
            let taken = BTreeSet::from_iter(self.files.keys().cloned());
            self.rename(|name| {
                name.strip_prefix(extra).filter(|it| !taken.contains(*it)).unwrap_or(name).into()
            });
        }
    }

    /// Restores a stripped folder that `entry` needs, or strips one that has only documents beside
    /// it.
    fn move_to_fit(&mut self, entry: &str) {
        let names = || self.files.keys().map(String::as_str);
        if names().any(|name| is_spelling(name, entry)) {
            return;
        }
        let (wanted_folder, file) = split_folder(entry);
        let mut found = names().map(split_folder).filter(|(_, name)| is_spelling(name, file));
        let (Some((folder, _)), None) = (found.next(), found.next()) else { return };
        if let Some(missing) = wanted_folder.strip_suffix(folder).filter(|it| it.ends_with('/')) {
            if !names().any(|name| name.starts_with(missing)) {
                self.rename(|name| format!("{missing}{name}"));
            }
        } else if let Some(extra) = folder.strip_suffix(wanted_folder) {
            let is_wrapper = names().all(|name| name.starts_with(extra) || is_document(name));
            if is_wrapper && extra.ends_with('/') {
                let extra = extra.to_owned();
                self.rename(|name| name.strip_prefix(&extra).unwrap_or(name).into());
            }
        }
    }

    /// Does nothing if the new names would clash, or a job would refuse one.
    fn rename(&mut self, new_name: impl Fn(&str) -> String) {
        let files: BTreeMap<_, _> =
            self.files.iter().map(|(name, file)| (new_name(name), file.clone())).collect();
        let is_fit = |file: &String| {
            name::check(file).is_ok() && !name::parents(file).any(|it| files.contains_key(it))
        };
        if files.len() == self.files.len() && files.keys().all(is_fit) {
            self.files = files;
        }
    }
}

/// Whether `name` is `wanted`, but for letter case and the number of a copy.
fn is_spelling(name: &str, wanted: &str) -> bool {
    let (name, wanted) = (name.to_lowercase(), wanted.to_lowercase());
    name == wanted || original_name(&name) == Some(wanted)
}

/// The name without what Canvas or a browser adds to a copy: `-1`, a UUID or ` (2)`.
pub fn original_name(name: &str) -> Option<String> {
    const UUID: &str = "-00000000-0000-0000-0000-000000000000";
    let stem = split_extension(name).0;
    let fits = |(byte, form): (u8, u8)| byte == form || form == b'0' && byte.is_ascii_hexdigit();
    let before_uuid = stem.len().checked_sub(UUID.len()).and_then(|at| stem.split_at_checked(at));
    let before_uuid = before_uuid.filter(|(_, end)| end.bytes().zip(UUID.bytes()).all(fits));
    let (original, _) = before_uuid.or_else(|| {
        let bracketed = stem.strip_suffix(')').and_then(|it| it.rsplit_once('('));
        let is_number = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit());
        bracketed.or(stem.rsplit_once('-')).filter(|(_, number)| is_number(number))
    })?;
    let original = Some(original.trim_end()).filter(|it| !it.is_empty())?;
    Some(format!("{original}{}", &name[stem.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(names: &[&str], expected: &str) -> Vec<String> {
        let file = SubmittedFile { bytes: Arc::default(), executable: false };
        let files = names.iter().map(|name| ((*name).to_owned(), file.clone())).collect();
        let mut submission = Submission { files };
        submission.match_names(&[expected.to_owned()]);
        submission.files.into_keys().collect()
    }

    #[test]
    fn a_name_that_is_plainly_meant_is_taken() {
        for name in ["main.JAVA", "Main-1.java", "Main (12).java", "src/Main.java"] {
            assert_eq!(matched(&[name], "Main.java"), ["Main.java"]);
        }
        assert_eq!(matched(&["a.py", "b.py"], "pkg/a.py"), ["pkg/a.py", "pkg/b.py"]);
        assert_eq!(matched(&["hw/a.py", "hw/x/b", "r.pdf"], "a.py"), ["a.py", "r.pdf", "x/b"]);
    }

    #[test]
    fn nothing_is_guessed_or_replaced() {
        for names in [
            &["A.py", "a.py"][..],
            &["a-1.py", "a-2.py"],
            &["a-b.py"],
            &["A.py", "a.py/b"],
            &["b.py", "old/a.py"],
        ] {
            assert_eq!(matched(names, "a.py"), names);
        }
    }
}

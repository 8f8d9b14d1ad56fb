//! Finds a submission's language and entry point.

use std::collections::{BTreeSet, HashMap};

use jaild_protocol::name;
use jaild_protocol::text::{decode_file, quoted};
use jaild_toolchain::source::{split_extension, split_folder};
use jaild_toolchain::{Build, Language, Languages, SourceFile};

use crate::Submission;

/// These limits leave room in a job for what a compiler and the assignment add.
const MAX_ENTRIES: usize = 2000;
const MAX_NAME: usize = 900;
const MAX_NAME_BYTES: usize = 128 << 10;
/// The keywords with which scripts import one another.
const IMPORTS: &[&str] =
    &["import", "include", "include_once", "require", "require_once", "require_relative", "source"];

/// The language, and all the files with the entry point first. The error tells the student why
/// the submission is invalid, so the caller must have made sure that `language` exists.
pub fn sources<'a>(
    submission: &'a Submission,
    language: Option<&str>,
    entry: Option<&str>,
    languages: &Languages,
) -> Result<(Language, Build<'static>), String> {
    check_names(submission.files.keys())?;
    let named = language.map(|name| languages.named(name)).transpose().map_err(|it| it.message)?;
    let fixed = named.or_else(|| languages.for_file(entry?).ok());
    let candidates = submission.files.keys().filter(|_| fixed.is_none());
    let recognized = BTreeSet::from_iter(languages.recognized_sources(candidates));
    let is_source = |name: &&str| match &fixed {
        Some(language) => language.is_source(name),
        None => recognized.contains(name),
    };
    let mut all: Vec<&str> = submission.files.keys().map(String::as_str).collect();
    all.sort_by_key(|name| name.matches('/').count());
    let code: Vec<&str> = all.iter().copied().filter(is_source).collect();
    let language_of = |name: &str| fixed.clone().or_else(|| languages.for_file(name).ok());
    let text = |name: &&'a str| (*name, &submission.files[*name].bytes[..]);
    let found = match entry {
        Some(entry) => by_name(&all, entry).or(only(&code)),
        None => only(&code)
            .or_else(|| code.iter().copied().find(|name| is_called_main(name)))
            .or_else(|| only(&entry_points(&Vec::from_iter(code.iter().map(text)), language_of))),
    };
    // One file with no extension at all, as in `solution`.
    let found = found.or(only(&all).filter(|name| split_extension(name).1.is_empty()));
    let Some((first, language)) = found.and_then(|name| Some((name, language_of(name)?))) else {
        return Err(no_entry(&all, &code, entry, fixed.as_ref()));
    };
    let rest = submission.files.keys().map(String::as_str).filter(|name| *name != first);
    let file = |name: &str| SourceFile::new(name, submission.files[name].bytes.clone());
    Ok((language, Build::new([first].into_iter().chain(rest).map(file).collect())))
}

/// The sources that could start a program: those that define `main`, and scripts that no other
/// script imports.
pub(super) fn entry_points<'a>(
    files: &[(&'a str, &[u8])],
    language_of: impl Fn(&str) -> Option<Language>,
) -> Vec<&'a str> {
    let stem = |name: &'a str| split_extension(split_folder(name).1).0;
    let texts = Vec::from_iter(files.iter().map(|(name, bytes)| (*name, decode_file(bytes))));
    let mut importers = HashMap::<&str, BTreeSet<&str>>::new();
    for (name, text) in texts.iter().filter(|(name, _)| !is_support(stem(name))) {
        for line in text.lines() {
            let words = || line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
            if words().any(|word| IMPORTS.contains(&word)) {
                for word in words() {
                    importers.entry(word).or_default().insert(stem(name));
                }
            }
        }
    }
    let starts = |name: &'a str, text: &str| {
        let is_imported =
            || importers.get(stem(name)).is_some_and(|by| by.iter().any(|it| *it != stem(name)));
        language_of(name).is_some_and(|language| match &language.definition().library {
            Some(library) => !library.0.is_match(text),
            None if language.is_compiled() => defines_main(text),
            None => !is_support(stem(name)) && !is_imported(),
        })
    };
    texts.iter().filter(|(name, text)| starts(name, text)).map(|(name, _)| *name).collect()
}

/// Whether a script of this name, less its extension, only tests or installs a program.
fn is_support(stem: &str) -> bool {
    ["__init__", "conftest", "setup"].contains(&stem)
        || stem.starts_with("test_")
        || stem.ends_with("_test")
        || stem.ends_with(".test")
}

/// Whether files of these names fit in a job. The error is for the student.
pub fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let (mut entries, mut bytes) = (BTreeSet::new(), 0);
    for path in names {
        if name::check(path).is_err() || path.len() > MAX_NAME {
            return Err(format!("The name {} is too long or odd: rename the file.", quoted(path)));
        }
        entries.extend(name::parents(path).chain([path.as_str()]));
        // An upper bound on the name's length in JSON.
        bytes += path.len() + 5 * path.matches(|c| c < ' ' || c == '"' || c == '\\').count();
    }
    if entries.len() > MAX_ENTRIES || bytes > MAX_NAME_BYTES {
        return Err(format!(
            "There are too many files: at most {MAX_ENTRIES} files and folders fit, with {} KB \
             of names. Leave out libraries and what a tool has generated.",
            MAX_NAME_BYTES >> 10
        ));
    }
    Ok(())
}

fn only<'a>(names: &[&'a str]) -> Option<&'a str> {
    names.first().copied().filter(|_| names.len() == 1)
}

/// Finds a name exactly, or else in another letter case, or else in another folder.
fn by_name<'a>(names: &[&'a str], wanted: &str) -> Option<&'a str> {
    let own = |name: &str| split_folder(name).1.to_lowercase();
    let find = |fits: &dyn Fn(&str) -> bool| names.iter().copied().find(|name| fits(name));
    find(&|name| name == wanted)
        .or_else(|| find(&|name| name.to_lowercase() == wanted.to_lowercase()))
        .or_else(|| find(&|name| own(name) == own(wanted)))
}

pub(super) fn is_called_main(name: &str) -> bool {
    split_extension(split_folder(name).1).0.eq_ignore_ascii_case("main")
}

fn defines_main(text: &str) -> bool {
    text.match_indices("main").any(|(at, word)| {
        text[..at].ends_with(char::is_whitespace)
            && text[at + word.len()..].trim_start().starts_with('(')
    })
}

fn no_entry(all: &[&str], code: &[&str], entry: Option<&str>, of: Option<&Language>) -> String {
    match (entry, code.first()) {
        _ if all.is_empty() => "The submission has no files: hand in your program.".into(),
        (Some(entry), _) => format!(
            "The submission has no {}, only {}: give your main file that name.",
            quoted(entry),
            quoted_list(all)
        ),
        (None, None) => format!(
            "The submission has no source file{}, only {}: hand in your program's source.",
            of.map(|language| format!(" in {}", language.about())).unwrap_or_default(),
            quoted_list(all)
        ),
        (None, Some(first)) => format!(
            "It is not clear which of {} starts the program: name that one {}.",
            quoted_list(code),
            quoted(&format!("main.{}", split_extension(first).1))
        ),
    }
}

/// The first few names in quotes, for a student's message.
pub fn quoted_list(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(5).map(|name| quoted(name.as_ref())).collect();
    shown.join(", ") + if names.len() > shown.len() { " and more" } else { "" }
}

//! Finds a submission's language and entry point.

pub(super) mod layout;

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

/// What a test's source has, and a program's has not.
#[rustfmt::skip]
const TEST_FRAMEWORKS: &[&str] = &[
    "org.junit", "junit.framework", "org.testng", "gtest/gtest.h", "catch2/", "catch.hpp",
    "doctest.h", "unity.h", "NUnit.Framework", "using Xunit", "TestTools.UnitTesting",
];
/// Lines of the sample programs that PyCharm and IntelliJ put in a new project.
const SAMPLES: &[&str] = &["print_hi('PyCharm')", "\"Hello and welcome!\""];
/// The files that may say which source starts a project.
const BUILD_FILES: &[&str] =
    &["package.json", "pom.xml", "build.gradle", "build.gradle.kts", "CMakeLists.txt"];
const RIVALS: &str = "More than one file could start the program:";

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
    let starters =
        |names: &[&'a str]| entry_points(&Vec::from_iter(names.iter().map(text)), language_of);
    let candidates = match entry {
        Some(entry) => by_name(&all, entry),
        None => likeliest(&code, submission, starters),
    };
    if candidates.len() > 1 {
        return Err(format!(
            "{RIVALS} {}. Hand in only the one that is meant.",
            quoted_list(&candidates)
        ));
    }
    let found = only(&candidates).or(only(&code));
    // One file with no extension at all, as in `solution`.
    let found = found.or(only(&all).filter(|name| split_extension(name).1.is_empty()));
    let Some((first, language)) = found.and_then(|name| Some((name, language_of(name)?))) else {
        return Err(no_entry(&all, &code, entry, fixed.as_ref()));
    };
    let rest = submission.files.keys().map(String::as_str).filter(|name| *name != first);
    let file = |name: &str| SourceFile::new(name, submission.files[name].bytes.clone());
    Ok((language, Build::new([first].into_iter().chain(rest).map(file).collect())))
}

/// Whether an error of [`sources`] says that several programs are equally likely.
pub(super) fn is_about_rivals(message: &str) -> bool {
    message.starts_with(RIVALS)
}

/// The sources among `code` that are most likely to start the program.
fn likeliest<'a>(
    code: &[&'a str],
    submission: &Submission,
    starters: impl Fn(&[&'a str]) -> Vec<&'a str>,
) -> Vec<&'a str> {
    let text = |name: &str| decode_file(&submission.files[name].bytes).to_string();
    let prefer = |names: Vec<&'a str>, is_better: &dyn Fn(&str) -> bool| {
        let better = Vec::from_iter(names.iter().copied().filter(|name| is_better(name)));
        if better.is_empty() { names } else { better }
    };
    let is_compiled_typescript = |name: &str| {
        name.strip_suffix(".js")
            .is_some_and(|it| submission.files.contains_key(&format!("{it}.ts")))
    };
    let code = prefer(code.into(), &|name| !is_in_tests(name) && !is_compiled_typescript(name));
    let mut mains = Vec::from_iter(code.iter().copied().filter(|name| is_called_main(name)));
    let is_sample = |name: &str| {
        let text = text(name);
        is_called_main(name)
            && SAMPLES.iter().any(|line| text.contains(line))
            && !["import ", "input(", "new "].iter().any(|word| text.contains(word))
    };
    if !mains.iter().all(|name| is_sample(name)) {
        mains.retain(|name| !is_sample(name));
        let mains = shallowest(mains);
        let starting = if mains.len() > 1 { starters(&mains) } else { Vec::new() };
        return prefer(mains, &|name| starting.contains(&name));
    }
    if code.len() == 1 {
        return code;
    }
    let found = prefer(starters(&code), &|name| !is_sample(name));
    let found = prefer(found, &|name| !is_test_name(name));
    let builds = submission.files.keys().filter(|name| BUILD_FILES.contains(&split_folder(name).1));
    let builds = Vec::from_iter(builds.map(|name| text(name)));
    let words =
        builds.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)));
    // A Java class is named after its package and a dot.
    let words = words.flat_map(|it| [it, it.rsplit('.').next().unwrap_or(it)]);
    let word_for = |name: &str| split_folder(name).1.trim_end_matches(".java").to_owned();
    let mut unnamed = BTreeSet::from_iter(found.iter().map(|name| word_for(name)));
    for word in words {
        unnamed.remove(word);
    }
    prefer(found, &|name| !unnamed.contains(&word_for(name)))
}

/// Leaves out the student's tests that would break the program's build, by a `main` of their own or
/// a framework that the compiler does not have.
pub(super) fn drop_own_tests(own: &mut Submission, expected: &[String], languages: &Languages) {
    let is_compiled = |name: &str| languages.for_file(name).is_ok_and(|it| it.is_compiled());
    let code = own.files.iter().filter(|(name, _)| is_compiled(name));
    let code = Vec::from_iter(
        code.map(|(name, file)| (name.clone(), decode_file(&file.bytes).to_string())),
    );
    let looks_like_test = |name: &str| is_in_tests(name) || is_test_name(name);
    let has_program = code.iter().any(|(name, text)| !looks_like_test(name) && defines_main(text));
    let is_test = |(name, text): &&(String, String)| {
        let is_asked = expected.iter().any(|it| split_folder(it).1 == split_folder(name).1);
        let breaks_build = format!("/{name}").contains("/src/test/")
            || TEST_FRAMEWORKS.iter().any(|it| text.contains(it))
            || has_program && defines_main(text);
        looks_like_test(name) && breaks_build && !is_asked
    };
    let tests = Vec::from_iter(code.iter().filter(is_test));
    if tests.len() < code.len() {
        for (name, _) in tests {
            own.files.remove(name);
        }
    }
}

fn is_in_tests(name: &str) -> bool {
    let is_for_tests = |it: &str| matches!(&*it.to_lowercase(), "test" | "tests" | "__tests__");
    split_folder(name).0.split('/').any(is_for_tests)
}

fn is_test_name(name: &str) -> bool {
    let stem = split_extension(split_folder(name).1).0;
    let mut words = stem.split(['_', '-', '.']);
    words.any(|it| matches!(it, "test" | "tests" | "unittest"))
        || stem.starts_with("Test")
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

/// The sources that could start a program: those that define `main`, and scripts that no other
/// script imports.
pub(super) fn entry_points<'a>(
    files: &[(&'a str, &[u8])],
    language_of: impl Fn(&str) -> Option<Language>,
) -> Vec<&'a str> {
    let stem = |name: &'a str| split_extension(split_folder(name).1).0;
    let texts = Vec::from_iter(files.iter().map(|(name, bytes)| (*name, decode_file(bytes))));
    let stems = files.iter().map(|(name, _)| (stem(name), BTreeSet::new()));
    let mut importers = HashMap::<&str, BTreeSet<&str>>::from_iter(stems);
    for (name, text) in texts.iter().filter(|(name, _)| !is_support(stem(name))) {
        for line in text.lines() {
            let words = || line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
            if words().any(|word| IMPORTS.contains(&word)) {
                for word in words() {
                    importers.get_mut(word).map(|by| by.insert(stem(name)));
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
        || stem.starts_with('.')
        || [".test", ".spec", ".config"].iter().any(|ending| stem.ends_with(ending))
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
fn by_name<'a>(names: &[&'a str], wanted: &str) -> Vec<&'a str> {
    let own = |name: &str| split_folder(name).1.to_lowercase();
    let fits: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == wanted, &|name| name.to_lowercase() == wanted.to_lowercase(), &|name| {
            own(name) == own(wanted)
        }];
    let found = fits.map(|fits| Vec::from_iter(names.iter().copied().filter(|name| fits(name))));
    shallowest(found.into_iter().find(|names| !names.is_empty()).unwrap_or_default())
}

fn shallowest(mut names: Vec<&str>) -> Vec<&str> {
    let depth = |name: &&str| name.matches('/').count();
    let least = names.iter().map(depth).min();
    names.retain(|name| Some(depth(name)) == least);
    names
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

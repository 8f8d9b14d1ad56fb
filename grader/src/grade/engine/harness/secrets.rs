//! What belongs to hidden cases alone. A visible case runs without it, since its output is shown.

use std::collections::{BTreeMap, BTreeSet};

use super::{Harness, Parts, command_line, has_word, imports, stem};
use crate::source::{extension, split_folder};

/// A build that names none of these still can't need them.
const NEVER_BUILT: [&str; 12] =
    ["py", "sh", "js", "rb", "php", "in", "out", "ans", "txt", "csv", "json", "dat"];
/// A framework loads these by itself, beside any test.
const IMPLICIT: [&str; 3] = ["conftest", "__init__", "spec_helper"];
const BUILD_FILES: [&str; 4] = ["Makefile", "makefile", "GNUmakefile", "CMakeLists"];

#[derive(Default)]
pub struct Secrets {
    /// Of the overlay.
    names: BTreeSet<String>,
    /// Those that the build does not see either.
    after_build: BTreeSet<String>,
    /// What the build makes from the others has one of these stems.
    products: BTreeSet<String>,
}

impl Secrets {
    pub fn new(parts: &Parts, texts: &BTreeMap<String, String>) -> Self {
        let commands = |hidden: bool| {
            let cases = parts.cases.iter().filter(|case| case.weight.hidden == hidden);
            cases.filter_map(command_line).collect::<Vec<_>>().join("\n")
        };
        let (hidden, visible) = (commands(true), commands(false));
        let runs_program =
            parts.cases.iter().any(|case| case.command.is_none() && !case.weight.hidden);
        let is_shared = |name: &str| {
            names_file(&visible, name)
                || IMPLICIT.contains(&stem(name))
                || Some(name) == parts.entry
                || runs_program && stem(name).eq_ignore_ascii_case("main")
                // A header goes with the student's source of the same name.
                || parts.expected.iter().any(|students| stem(students) == stem(name))
        };
        let is_hidden = |name: &&String| {
            !hidden.is_empty()
                && split_folder(name)
                    .0
                    .split('/')
                    .any(|it| matches!(&*it.to_lowercase(), "hidden" | "secret"))
                || names_file(&hidden, name)
                || names_folder(&hidden, name) && !names_folder(&visible, name)
        };
        let mut names: BTreeSet<_> = parts
            .overlay
            .keys()
            .filter(is_hidden)
            .filter(|name| !is_shared(name))
            .cloned()
            .collect();
        // What a visible case reaches through another of the instructor's files is no secret,
        // nor is what a right solution uses.
        let solutions = parts.references.iter().flat_map(|it| &it.files.files);
        let own = solutions
            .filter(|(name, _)| !texts.contains_key(*name) && !BUILD_FILES.contains(&stem(name)));
        for text in own.map(|(_, file)| String::from_utf8_lossy(&file.bytes)) {
            names.retain(|name| !uses(&text, name));
        }
        let runs_build = ["make", "ctest", "cmake"].iter().any(|tool| has_word(&visible, tool));
        loop {
            let is_open = |name: &&String| {
                !names.contains(*name) && (runs_build || !BUILD_FILES.contains(&stem(name)))
            };
            let open: Vec<_> =
                parts.overlay.keys().filter(is_open).map(|name| &texts[name]).collect();
            let Some(reached) =
                names.iter().find(|name| open.iter().any(|text| names_file(text, name)))
            else {
                break;
            };
            names.remove(&reached.clone());
        }
        let products =
            names.iter().map(|name| stem(name).to_owned()).filter(|it| !it.is_empty()).collect();
        names.extend(parts.hidden_data.iter().cloned());
        let may_be_built = |name: &String| {
            let mut build_files =
                texts.iter().filter(|(ours, _)| BUILD_FILES.contains(&stem(ours)));
            parts.build.is_some_and(|build| {
                !NEVER_BUILT.contains(&&*extension(name)) && !parts.hidden_data.contains(name)
                    || has_word(build, split_folder(name).1)
                    || build_files.any(|(_, text)| has_word(text, split_folder(name).1))
            })
        };
        let after_build = names.iter().filter(|name| !may_be_built(name)).cloned().collect();
        Self { names, after_build, products }
    }
}

impl Harness {
    /// For the overlay's files, and those that the build made.
    pub fn is_secret(&self, name: &str) -> bool {
        let Secrets { names, products, .. } = &self.secrets;
        names.contains(name) || products.contains(stem(name)) && !self.texts.contains_key(name)
    }

    pub fn comes_after_build(&self, name: &str) -> bool {
        self.secrets.after_build.contains(name)
    }

    /// A build's messages, without the lines that a compiler quotes from a secret file.
    pub fn without_secrets(&self, said: &str) -> String {
        let lines = self.secrets.names.iter().flat_map(|name| self.texts[name].lines());
        let secret: BTreeSet<_> = lines.map(str::trim).filter(|line| line.len() > 3).collect();
        let is_secret = |line: &&str| {
            let quoted = line.split_once(" | ").map_or(*line, |(_, source)| source);
            secret.contains(quoted.trim())
        };
        said.lines().filter(|line| !is_secret(line)).collect::<Vec<_>>().join("\n")
    }
}

/// By its own name, or as a module, a class or the program that is built from it.
fn names_file(text: &str, name: &str) -> bool {
    let (file, stem) = (split_folder(name).1, stem(name));
    let is_bare = |(at, _): (usize, &str)| {
        let rest = &text[at + stem.len()..];
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        // `data.out` does not name `data.in`, but `test_a.Case` names `test_a.py`.
        let is_other_file =
            rest.strip_prefix('.').is_some_and(|it| it.starts_with(|c: char| c.is_lowercase()));
        !text[..at].ends_with(is_part)
            && !rest.starts_with(is_part)
            && !rest.starts_with('/')
            && !is_other_file
    };
    let is_data =
        matches!(&*extension(name), "in" | "out" | "ans" | "txt" | "csv" | "json" | "dat");
    has_word(text, file) || !is_data && !stem.is_empty() && text.match_indices(stem).any(is_bare)
}

/// Whether a word of the command is a folder that holds the file.
fn names_folder(command: &str, name: &str) -> bool {
    let words = command.split(|c: char| c.is_whitespace() || "\"'=;<>:".contains(c));
    let mut folders = words.map(|word| word.trim_start_matches("/work/").trim_start_matches("./"));
    folders.any(|word| {
        let folder = word.split('*').next().unwrap_or_default().trim_end_matches('/');
        !folder.is_empty() && name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
    })
}

/// Whether a solution's source opens, includes or imports the file.
fn uses(source: &str, name: &str) -> bool {
    has_word(source, split_folder(name).1) || imports(source, stem(name))
}

//! What belongs to hidden cases alone. A visible case runs without it, since its output is shown.

use std::collections::{BTreeMap, BTreeSet};

use jaild_toolchain::source::{extension, split_folder};

use super::names::{is_compiled, is_within, paths_in};
use super::{Harness, Parts, has_word, imports, is_test_file, names_file, stem};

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
            cases.map(|case| case.job.argv.join(" ") + "\n").collect::<String>()
        };
        let (hidden, visible) = (commands(true), commands(false));
        let runs_program =
            parts.cases.iter().any(|case| case.command.is_none() && !case.weight.hidden);
        let is_shared = |name: &str| {
            let is_header = extension(name).starts_with('h');
            needs(&visible, name)
                || IMPLICIT.contains(&stem(name))
                || Some(name) == parts.entry
                || runs_program && stem(name).eq_ignore_ascii_case("main")
                || is_header && parts.expected.iter().any(|students| stem(students) == stem(name))
        };
        let is_hidden = |name: &str| {
            // A visible test in the same folder may find the rest of it by names that it computes.
            let is_apart = |folder: &str| {
                !paths_in(&visible).any(|path| path == folder)
                    && (is_test_file(name)
                        || !paths_in(&visible).any(|path| is_within(path, folder)))
            };
            !hidden.is_empty() && hidden_folder(name).is_some()
                || names_file(&hidden, name)
                || paths_in(&hidden).any(|path| is_within(name, path) && is_apart(path))
        };
        let mut names = BTreeSet::from_iter(
            parts.overlay.keys().filter(|it| is_hidden(it) && !is_shared(it)).cloned(),
        );
        // What a right solution uses is no secret.
        let solutions = parts.references.iter().flat_map(|it| &it.files.files);
        let own = solutions.filter(|(name, _)| !texts.contains_key(*name) && !is_build_file(name));
        for text in own.map(|(_, file)| String::from_utf8_lossy(&file.bytes)) {
            let uses =
                |name: &str| has_word(&text, split_folder(name).1) || imports(&text, stem(name));
            names.retain(|name| !(uses(name) && needs(&text, name)));
        }
        // Nor is what a visible case reaches through another of the instructor's files.
        let runs_build = ["make", "ctest", "cmake"].iter().any(|tool| has_word(&visible, tool));
        let is_open =
            |name: &&String| !names.contains(*name) && (runs_build || !is_build_file(name));
        let mut open: Vec<_> = parts.overlay.keys().filter(is_open).cloned().collect();
        while let Some(file) = open.pop() {
            let reached: Vec<_> =
                names.iter().filter(|name| needs(&texts[&file], name)).cloned().collect();
            names.retain(|name| !reached.contains(name));
            open.extend(reached);
        }
        let sources =
            names.iter().filter(|name| is_compiled(name)).map(|name| stem(name).to_owned());
        let is_students = |own: &String| parts.expected.iter().any(|it| stem(it) == own);
        let products =
            sources.filter(|own| !has_word(&visible, own) && !is_students(own)).collect();
        names.extend(parts.hidden_data.iter().cloned());
        let may_be_built = |name: &String| {
            let mut build_files = texts.iter().filter(|(ours, _)| is_build_file(ours));
            let file = split_folder(name).1;
            parts.build.is_some_and(|build| {
                is_compiled(name)
                    || has_word(build, file)
                    || build_files.any(|(_, text)| has_word(text, file))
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

/// Whether a command or a file refers to this one. In a hidden folder, it must name that too.
fn needs(text: &str, name: &str) -> bool {
    names_file(text, name) && hidden_folder(name).is_none_or(|folder| has_word(text, folder))
}

fn hidden_folder(name: &str) -> Option<&str> {
    split_folder(name)
        .0
        .split('/')
        .find(|part| matches!(&*part.to_lowercase(), "hidden" | "secret"))
}

fn is_build_file(name: &str) -> bool {
    BUILD_FILES.contains(&stem(name))
}

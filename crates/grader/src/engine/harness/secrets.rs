//! The files that only hidden cases may see. A visible case runs without them, since its output is
//! shown.

use std::collections::BTreeSet;

use jaild_toolchain::source::{extension, split_folder};

use super::names::{
    has_word, imports, is_compiled, is_test_file, is_within, names_file, paths_in, stem,
};
use super::{Harness, HarnessInputs};

/// A framework loads these files implicitly, beside any test.
const IMPLICIT: [&str; 3] = ["conftest", "__init__", "spec_helper"];
const BUILD_FILES: [&str; 4] = ["Makefile", "makefile", "GNUmakefile", "CMakeLists"];

#[derive(Default)]
pub struct Secrets {
    /// The overlay's secret files.
    names: BTreeSet<String>,
    /// The secret files that the build does not see either.
    after_build: BTreeSet<String>,
    /// The stems of the files that the build makes from secret sources.
    products: BTreeSet<String>,
    /// The instructor's files, which are never products.
    sources: BTreeSet<String>,
    /// The lines of the secret files, trimmed.
    lines: BTreeSet<String>,
}

impl Secrets {
    pub fn new(inputs: &HarnessInputs, Harness { texts, .. }: &Harness) -> Self {
        let commands = |hidden: bool| {
            let cases = inputs.cases.iter().filter(|case| case.is_secret() == hidden);
            cases.map(|case| case.job.argv.join(" ") + "\n").collect::<String>()
        };
        let (hidden, visible) = (commands(true), commands(false));
        let runs_program =
            inputs.cases.iter().any(|case| case.runs_program() && !case.weight.hidden);
        let is_shared = |name: &str| {
            let is_header = extension(name).starts_with('h');
            needs(&visible, name)
                || IMPLICIT.contains(&stem(name))
                || Some(name) == inputs.entry
                || runs_program && stem(name).eq_ignore_ascii_case("main")
                || is_header && inputs.expected.iter().any(|students| stem(students) == stem(name))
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
            inputs.overlay.keys().filter(|it| is_hidden(it) && !is_shared(it)).cloned(),
        );
        // A file that a reference solution uses is not secret.
        let solutions = inputs.references.iter().flat_map(|it| &it.files.files);
        let own = solutions.filter(|(name, _)| !texts.contains_key(*name) && !is_build_file(name));
        for text in own.map(|(_, file)| String::from_utf8_lossy(&file.bytes)) {
            let uses =
                |name: &str| has_word(&text, split_folder(name).1) || imports(&text, stem(name));
            names.retain(|name| !(uses(name) && needs(&text, name)));
        }
        // A file that a visible case reaches through another of the instructor's files is not
        // secret.
        let runs_build = ["make", "ctest", "cmake"].iter().any(|tool| has_word(&visible, tool));
        let is_open =
            |name: &&String| !names.contains(*name) && (runs_build || !is_build_file(name));
        let mut open: Vec<_> = inputs.overlay.keys().filter(is_open).cloned().collect();
        while let Some(file) = open.pop() {
            let reached: Vec<_> =
                names.iter().filter(|name| needs(&texts[&file], name)).cloned().collect();
            names.retain(|name| !reached.contains(name));
            open.extend(reached);
        }
        let sources =
            names.iter().filter(|name| is_compiled(name)).map(|name| stem(name).to_owned());
        let is_students = |own: &String| inputs.expected.iter().any(|it| stem(it) == own);
        let products =
            sources.filter(|own| !has_word(&visible, own) && !is_students(own)).collect();
        names.extend(inputs.hidden_data.iter().cloned());
        let may_be_built = |name: &String| {
            let mut build_files = texts.iter().filter(|(ours, _)| is_build_file(ours));
            let file = split_folder(name).1;
            inputs.build.is_some_and(|build| {
                is_compiled(name)
                    || has_word(build, file)
                    || build_files.any(|(_, text)| has_word(text, file))
            })
        };
        let after_build = names.iter().filter(|name| !may_be_built(name)).cloned().collect();
        let lines = names.iter().flat_map(|name| texts[name].lines()).map(str::trim);
        let lines = lines.filter(|line| line.len() > 3).map(String::from).collect();
        Self { names, after_build, products, sources: texts.keys().cloned().collect(), lines }
    }

    /// Whether an overlay file or a build product is secret.
    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
            || self.products.contains(stem(name)) && !self.sources.contains(name)
    }

    pub fn comes_after_build(&self, name: &str) -> bool {
        self.after_build.contains(name)
    }

    /// A build's messages, without the lines that a compiler quotes from a secret file.
    pub fn redact(&self, log: &str) -> String {
        let is_secret = |line: &&str| {
            let quoted = line.split_once(" | ").map_or(*line, |(_, source)| source);
            self.lines.contains(quoted.trim())
        };
        log.lines().filter(|line| !is_secret(line)).collect::<Vec<_>>().join("\n")
    }
}

/// Whether `text` refers to the file. For a file in a hidden folder, it must name the folder too.
fn needs(text: &str, name: &str) -> bool {
    names_file(text, name) && hidden_folder(name).is_none_or(|folder| has_word(text, folder))
}

pub fn hidden_folder(name: &str) -> Option<&str> {
    let mut folders = split_folder(name).0.split('/');
    folders.find(|part| matches!(&*part.to_lowercase(), "hidden" | "secret"))
}

fn is_build_file(name: &str) -> bool {
    BUILD_FILES.contains(&stem(name))
}

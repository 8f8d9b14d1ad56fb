//! What a whole project holds besides the student's own work.

use std::collections::{BTreeMap, HashMap, HashSet};

use jaild_protocol::name::parents;
use jaild_protocol::units::MIB;
use jaild_toolchain::source::{extension, split_folder};

use super::entry::Entry;
use super::limits::Budget;
use super::names;
use crate::submission::is_document;

const OUTPUT: &str = "build output";
const ENVIRONMENT: &[&str] =
    &["pyvenv.cfg", "bin", "etc", "include", "Include", "lib", "Lib", "lib64", "Scripts", "share"];
const REPORTS: &[&str] =
    &["doc", "docx", "mkv", "mov", "mp4", "odp", "odt", "pages", "pdf", "ppt", "pptx", "webm"];
const MAX_REPORT: u64 = MIB;
/// The most generated paths that are known, since one marker can name ten.
const MAX_GENERATED: usize = 10_000;
/// Programs, data and recordings that no compiler reads.
#[rustfmt::skip]
const BINARIES: &[&str] = &[
    "a", "bin", "bmp", "dat", "db", "dll", "dylib", "exe", "gch", "h5", "ilk", "jar", "log", "mp3",
    "npy", "npz", "o", "obj", "out", "parquet", "pch", "pdb", "pkl", "psd", "pt", "pth", "so",
    "sqlite", "tif", "tiff", "tsv", "wav",
];

/// What a tool writes beside its project file.
fn output_beside(file: &str) -> &'static [&'static str] {
    match (file, &*extension(file)) {
        ("pom.xml" | "Cargo.toml" | "build.sbt", _) => &["target"],
        ("build.gradle" | "build.gradle.kts" | "settings.gradle" | "settings.gradle.kts", _) => {
            &["build"]
        }
        ("package.json", _) => &[".next", "coverage"],
        ("tsconfig.json", _) => &["dist"],
        (".cproject", _) => &["Debug", "Release"],
        (_, "iml") => &["out/production", "out/test", "out/artifacts"],
        (_, "csproj") => &["bin", "obj"],
        (_, "sln" | "vcxproj") => &["Debug", "Release", "x64"],
        _ => &[],
    }
}

/// Leaves out the folders that a marker shows to be a tool's. A name such as `build` is not enough.
pub fn drop_generated(entries: &mut Vec<Entry>, budget: &mut Budget) {
    if !budget.limits.is_tidied {
        return;
    }
    let files = || entries.iter().filter(|it| it.is_file()).map(|it| split_folder(&it.name));
    let is_root = |file: &str| matches!(file, "CMakeLists.txt" | "Cargo.toml");
    let roots: HashSet<_> = files().filter(|(_, file)| is_root(file)).map(|it| it.0).collect();
    let has_java = files().any(|(_, file)| file.ends_with(".java"));
    // Each generated path, with the name and the words that the student is told.
    let mut generated = HashMap::<String, (String, &'static str)>::new();
    for (folder, file) in files() {
        let own = folder.trim_end_matches('/');
        let mut add = |path: String, shown: Option<&str>, what| {
            if generated.len() < MAX_GENERATED && path.len() <= names::MAX_LENGTH {
                generated.insert(path.clone(), (shown.map_or(path, String::from), what));
            }
        };
        match file {
            "pyvenv.cfg" => ENVIRONMENT.iter().for_each(|part| {
                let shown = Some(own).filter(|it| !it.is_empty());
                add(format!("{folder}{part}"), shown, "a virtual environment");
            }),
            "history" if own.ends_with("/conda-meta") => {
                add(
                    split_folder(own).0.trim_end_matches('/').into(),
                    None,
                    "a virtual environment",
                );
            }
            // A build in the sources' own folder takes nothing with it.
            "CMakeCache.txt" | "CACHEDIR.TAG" if !own.is_empty() && !roots.contains(folder) => {
                add(own.into(), None, OUTPUT);
            }
            ".classpath" if has_java => add(format!("{folder}bin"), None, OUTPUT),
            _ => {
                output_beside(file).iter().for_each(|it| add(format!("{folder}{it}"), None, OUTPUT))
            }
        }
    }
    if generated.is_empty() {
        return;
    }
    let owner = |entry: &Entry| {
        let name = Some(entry.name.trim_end_matches('/')).filter(|it| !names::escapes(it))?;
        parents(name).take(names::MAX_DEPTH).chain([name]).find_map(|path| generated.get(path))
    };
    // If nothing else is there, the work is in such a folder.
    if entries.iter().any(|it| it.is_file() && !is_document(&it.name) && owner(it).is_none()) {
        entries.retain(|entry| {
            let owner = owner(entry);
            budget.left_out.extend(owner.cloned());
            owner.is_none()
        });
    }
}

/// Whether a file of this name is no source, so that a program may do without it.
pub fn is_spare(name: &str) -> bool {
    is_document(name) || BINARIES.contains(&&*extension(name))
}

/// Leaves out large reports beside a program, unless the assignment names a file of their kind.
/// Each would stay in memory, and be copied into every jail.
pub fn drop_reports(
    files: &mut BTreeMap<String, Entry>,
    named: &HashSet<String>,
    budget: &mut Budget,
) {
    let has_program = files.keys().any(|name| !is_document(name));
    files.retain(|name, entry| {
        let kind = extension(name);
        let is_spare = has_program
            && entry.size > MAX_REPORT
            && REPORTS.contains(&&*kind)
            && !named.iter().any(|it| it.ends_with(&format!(".{kind}")));
        budget.left_out.extend(is_spare.then(|| (name.clone(), "too large")));
        !is_spare
    });
}

/// Leaves out the largest files that `can_go`, until the rest fit.
pub fn drop_oversized(
    files: &mut BTreeMap<String, Entry>,
    can_go: impl Fn(&str) -> bool,
    budget: &mut Budget,
) {
    let mut total: u128 = files.values().map(|entry| u128::from(entry.size)).sum();
    let spare = files.iter().filter(|(name, _)| can_go(name));
    let mut spare = Vec::from_iter(spare.map(|(name, entry)| (entry.size, name.clone())));
    spare.sort();
    while total > budget.limits.bytes.into() && files.len() > 1 {
        let Some((size, name)) = spare.pop() else { break };
        total -= u128::from(size);
        files.remove(&name);
        budget.left_out.insert(name, "too large");
    }
}

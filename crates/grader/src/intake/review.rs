//! Withholds the mark of a path that may be a whole class, or somebody else's work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::units::{KIB, MIB};
use jaild_toolchain::Languages;
use jaild_toolchain::source::{extension, split_folder};

use super::archive::{self, is_archive};
use super::bulk::{self, MAX_WRAPPERS};
use super::entry::Entry;
use super::error::Origin;
use super::limits::{Budget, Limits};
use super::lms::Lms;
use super::pending::{Content, UNMATCHED};
use super::{Bulk, Pending, names, project};
use crate::files::{files_below, is_junk};
use crate::sources::{entry_points, is_called_main};
use crate::submission::is_document;
use crate::{Fault, GradeVerdict, Mark};

/// Names that appear only at the root of a single project.
#[rustfmt::skip]
const PROJECT_ROOTS: &[&str] = &[
    "src", "makefile", "gnumakefile", "cmakelists.txt", "pom.xml", "build.gradle", "cargo.toml",
    "go.mod", "package.json", "pyproject.toml",
];
/// Common folders of a project, which are not students' names.
const PROJECT_FOLDERS: &[&str] = &[
    "bin", "build", "data", "docs", "examples", "include", "lib", "out", "scripts", "test", "tests",
];
/// Files that many folders of one project have.
const PACKAGE_FILES: &[&str] = &["__init__.py", "index.js", "mod.rs", "package-info.java"];
/// A path that is graded alone needs review with this many programs, even if one is called `main`.
const MANY_PROGRAMS: usize = 5;
/// The limits on the source that is read from one file, and from all. Past them, only names count.
const MAX_TEXT: u64 = 256 * KIB;
const MAX_ALL_TEXT: u64 = 8 * MIB;
/// The most archives inside one another that are opened.
const MAX_NESTING: usize = 3;

/// Shared between threads.
pub struct Reviewer<'a> {
    class: &'a [Pending],
    bulk: Bulk,
    /// The assignment's files and folders.
    inputs: &'a [PathBuf],
    languages: &'a Languages,
    named_by_assignment: OnceLock<HashSet<String>>,
}

/// The source files below each name at the top of a path.
type Parts<'a> = BTreeMap<&'a str, Vec<&'a Entry>>;

impl<'a> Reviewer<'a> {
    pub fn new(
        class: &'a [Pending],
        bulk: Bulk,
        inputs: &'a [PathBuf],
        languages: &'a Languages,
    ) -> Self {
        Self { class, bulk, inputs, languages, named_by_assignment: OnceLock::new() }
    }

    /// Returns `mark`, or "needs review" if only a person can tell what was handed in.
    pub fn review(&self, pending: &Pending, mark: Mark) -> Mark {
        let why = match &pending.content {
            // A fault of the assignment or the host must stay ungradable.
            _ if mark.fault.is_some_and(|fault| fault != Fault::Unreadable) => None,
            Content::Unmatched => Some(UNMATCHED.into()),
            Content::Ambiguous(why) => Some(why.clone()),
            Content::Path => self.suspicious_link(pending).or_else(|| {
                let why = (self.bulk != Bulk::Never)
                    .then(|| self.sign_of_class(&pending.path, &mark))??;
                Some(format!("{why} {}", bulk::hint(&pending.path)))
            }),
            Content::Share(_) | Content::Damaged(_) => None,
        };
        match why {
            Some(why) => pending.label(Mark::needs_review(mark.max_score, why)),
            None => mark,
        }
    }

    /// A student may have made a symlink that a glob such as `clones/*/main.py` matched.
    fn suspicious_link(&self, pending: &Pending) -> Option<String> {
        let link = Some(&pending.source).filter(|it| it.is_symlink())?;
        let Ok(target) = link.canonicalize() else {
            let why = "This is a link that leads nowhere. Find the file, and grade that.";
            return Some(why.into());
        };
        let overlaps = |place: &Path| target.starts_with(place) || place.starts_with(&target);
        let mut inputs = self.inputs.iter().filter_map(|input| input.canonicalize().ok());
        let mut others = self.class.iter().filter(|other| other.source != *link);
        let kind = |path: &Path| path.extension().map(|it| it.to_ascii_lowercase());
        let what = if inputs.any(|input| overlaps(&input)) {
            "the assignment's own"
        } else if others.any(|other| overlaps(&other.source)) {
            "another submission's"
        } else if !target.is_dir() && kind(&target) != kind(link) {
            "another kind of file"
        } else {
            return None;
        };
        let target = quoted_path(&target);
        Some(format!(
            "This is a link to {target}, which is {what}. If that is meant, name it in place of the link."
        ))
    }

    fn sign_of_class(&self, path: &Path, mark: &Mark) -> Option<String> {
        let Some(mut files) = outline(path) else {
            let is_cut =
                mark.verdict == Some(GradeVerdict::Invalid) && bulk::starts_as_download(path);
            return is_cut.then(|| "This starts like a download, but it is damaged.".into());
        };
        if let Some((lms, students)) = self.download_among(&files) {
            return Some(format!(
                "This holds the work of {students} students, named as in a download from {lms:?}."
            ));
        }
        files.retain(|file| !is_document(&file.name) || is_project_root(&file.name));
        while let Some(wrapper) =
            names::wrapper(files.iter().map(|it| &*it.name)).filter(|it| it != "src/")
        {
            files.iter_mut().for_each(|file| drop(file.name.drain(..wrapper.len())));
        }
        let programs = self.separate_programs(&files, mark)?;
        let (count, one, other) = (programs.len(), quoted(programs[0]), quoted(programs[1]));
        Some(format!("This holds {count} separate programs, such as {one} and {other}."))
    }

    /// The LMS whose pattern several students' sources fit near the top, and how many students.
    fn download_among(&self, files: &[Entry]) -> Option<(Lms, usize)> {
        (0..=MAX_WRAPPERS).find_map(|depth| {
            let inside = |file: &Entry| {
                let name = file.name.splitn(depth + 1, '/').nth(depth)?;
                let is_lms_name = Lms::ALL.iter().any(|lms| lms.parse(name).is_some());
                (is_lms_name && self.is_code(name))
                    .then(|| Entry { name: name.into(), ..file.clone() })
            };
            bulk::students_named(&Vec::from_iter(files.iter().filter_map(inside)))
                .filter(|it| it.1 > 1)
        })
    }

    /// The names at the top that look like the work of different students, if there are several.
    fn separate_programs<'f>(&self, files: &'f [Entry], mark: &Mark) -> Option<Vec<&'f str>> {
        let is_alone = self.class.len() == 1;
        let has_points = mark.score.is_some_and(|score| score > 0.0);
        let mut tops = files.iter().map(|file| top(&file.name));
        let has_root = tops.any(|name| is_project_root(name) || self.is_main(name));
        if !is_alone && (has_root || has_points && files.iter().all(|it| !it.name.contains('/'))) {
            return None;
        }
        let mut parts = Parts::new();
        for file in files.iter().filter(|file| self.is_code(&file.name)) {
            parts.entry(top(&file.name)).or_default().push(file);
        }
        parts.retain(|name, _| !is_among(PROJECT_FOLDERS, name));
        let all = Some(parts.len()).filter(|&all| all > 1)?;
        let named = self.named_by_assignment.get_or_init(|| names_in(self.inputs));
        parts.retain(|name, _| {
            !named.contains(*name) && !named.contains(name.split('.').next().unwrap_or(name))
        });

        let programs = self.programs(&parts);
        let is_folder = |name: &&&str| parts[**name][0].name != **name;
        let folders = Vec::from_iter(programs.iter().filter(is_folder));
        // A file at the top is the entry point, unless a folder's `main` is preferred to it.
        let has_main = |name: &&&str| parts[**name].iter().any(|file| is_called_main(&file.name));
        let top_file_ran = has_points && folders.len() < 2 && !folders.iter().any(has_main);
        if has_root || parts.len() < all || top_file_ran {
            return Some(programs).filter(|programs| is_alone && programs.len() >= MANY_PROGRAMS);
        }
        if programs.is_empty() && is_alone && mark.verdict == Some(GradeVerdict::Invalid) {
            return Some(parts.into_keys().collect());
        }
        Some(programs).filter(|programs| programs.len() > 1)
    }

    /// The parts that have an entry point, or a file of the same name as another part's.
    fn programs<'f>(&self, parts: &Parts<'f>) -> Vec<&'f str> {
        let (mut left, mut texts) = (MAX_ALL_TEXT, Vec::<(&str, Arc<[u8]>)>::new());
        let (mut programs, mut holders) = (HashSet::new(), HashMap::<_, HashSet<_>>::new());
        for file in parts.values().flatten() {
            holders.entry(split_folder(&file.name).1).or_default().insert(top(&file.name));
            let is_text =
                file.size <= MAX_TEXT.min(left) && self.languages.for_file(&file.name).is_ok();
            match is_text.then(|| file.read().ok()).flatten() {
                Some(bytes) => {
                    left -= file.size;
                    texts.push((&file.name, bytes));
                }
                None => drop(programs.insert(top(&file.name))),
            }
        }
        let texts = Vec::from_iter(texts.iter().map(|(name, bytes)| (*name, &bytes[..])));
        programs.extend(
            entry_points(&texts, |name| self.languages.for_file(name).ok()).into_iter().map(top),
        );
        holders.retain(|name, holders| holders.len() > 1 && !PACKAGE_FILES.contains(name));
        programs.extend(holders.into_values().flatten());
        parts.keys().copied().filter(|name| programs.contains(name)).collect()
    }

    fn is_main(&self, name: &str) -> bool {
        is_called_main(name) && !is_archive(name) && self.is_code(name)
    }

    /// An archive counts as code: one that is still packed was unreadable, and may hold anything.
    fn is_code(&self, name: &str) -> bool {
        !is_document(name)
            && (extension(name) == "ipynb"
                || is_archive(name)
                || self.languages.for_file(name).is_ok())
    }
}

fn is_among(list: &[&str], name: &str) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

fn is_project_root(name: &str) -> bool {
    is_among(PROJECT_ROOTS, split_folder(name).1)
}

fn top(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

/// Lists every file of a folder or an archive, treating inner archives as folders.
fn outline(path: &Path) -> Option<Vec<Entry>> {
    let budget = &mut Budget::new(&Limits::OUTLINE);
    let named = Entry::at(path).ok()?;
    let mut waiting = match named.is_folder() {
        true => named.children(budget).ok()?,
        false if named.is_file() && is_archive(&named.name) => {
            archive::entries(&named, Origin::Student, budget).ok()?
        }
        false => return None,
    };
    let (mut files, mut name_bytes) = (Vec::new(), 0);
    while let Some(entry) = waiting.pop() {
        let archives = entry.name.split('/').filter(|part| is_archive(part)).count();
        let inside = if budget.limits.check_names(files.len() + waiting.len(), name_bytes).is_err()
        {
            None
        } else if entry.is_folder() {
            entry.children(budget).ok()
        } else if entry.is_file() && is_archive(&entry.name) && archives <= MAX_NESTING {
            archive::entries(&entry, Origin::Student, budget).ok()
        } else {
            None
        };
        let Some(inside) = inside else {
            files.extend(entry.is_file().then_some(entry));
            continue;
        };
        let below = |it: Entry| Entry { name: format!("{}/{}", entry.name, it.name), ..it };
        let inside = inside.into_iter().map(below).filter(|it| names::plain(&it.name).is_ok());
        waiting.extend(inside.inspect(|it| name_bytes += it.name.len() as u64));
    }
    project::drop_generated(&mut files, budget);
    Some(files)
}

/// The files, folders and modules that the assignment's commands, tests and solutions speak of.
pub fn names_in(inputs: &[PathBuf]) -> HashSet<String> {
    let mut named = HashSet::new();
    // The assignment has been loaded, so all of it can be read.
    for (below, path) in
        inputs.iter().filter_map(|input| files_below(input, is_junk).ok()).flatten()
    {
        let is_data = matches!(&*extension(&below), "in" | "out" | "ans");
        if is_data || !path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_TEXT) {
            continue;
        }
        named.extend(below.split('/').map(String::from));
        let bytes = std::fs::read(path).unwrap_or_default();
        let (text, mut before) = (decode_file(&bytes), "");
        let words = text.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c));
        for word in words.filter(|it| !it.is_empty()) {
            if ["import", "from", "cd", "-C", "-m"].contains(&before) {
                named.extend(word.split(['/', '.']).next().map(String::from));
            } else if word.contains(['/', '.']) {
                named.extend(word.split('/').map(String::from));
            }
            before = word;
        }
    }
    named.remove("");
    named
}

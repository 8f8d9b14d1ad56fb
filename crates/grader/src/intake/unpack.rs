//! From entries to files: checked, unwrapped, unpacked and read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use jaild_protocol::name::parents;
use jaild_protocol::text::quoted;
use jaild_toolchain::source::{extension, split_extension, split_folder};
use rustix::fs::FileType;

use super::archive::{self, is_archive};
use super::entry::{Entry, EntryList, Source};
use super::error::Origin;
use super::limits::{Budget, Limits};
use super::{LoadError, names, notebook, project};
use crate::submission::is_document;
use crate::{Submission, SubmittedFile};

/// Regular files, by their plain names.
type Tree = BTreeMap<String, Entry>;

/// Lists a folder's direct entries, an archive's whole contents, or a single file.
pub fn open(path: &Path, budget: &mut Budget) -> Result<Vec<Entry>, LoadError> {
    let entry = Entry::at(path)?;
    if entry.is_folder() {
        entry.children(budget)
    } else if entry.is_file() && is_archive(&entry.name) {
        budget.enter_archive(&entry.name)?;
        archive::entries(&entry, Origin::Student, budget)
    } else {
        Ok(vec![entry])
    }
}

pub fn submission(
    entries: Vec<Entry>,
    named: Option<&HashSet<String>>,
    budget: &mut Budget,
) -> Result<Submission, LoadError> {
    let mut tree = unwrapped(tree(entries, budget)?);
    // Beside a program, an archive is its data or a backup, and stays as it is.
    while tree.keys().all(|name| is_archive(name) || is_document(name)) {
        let (archives, documents): (Tree, Tree) =
            tree.into_iter().partition(|(name, _)| is_archive(name));
        tree = documents;
        let Some(first) = archives.keys().next() else { break };
        budget.enter_archive(first)?;
        tree.extend(contents(archives, budget)?);
        tree = unwrapped(tree);
    }
    let is_notebook = |name: &str| extension(name) == "ipynb";
    let (notebooks, mut others): (Tree, Tree) =
        tree.into_iter().partition(|(name, _)| is_notebook(name));
    if let Some(named) = named {
        project::drop_reports(&mut others, named, budget);
    }
    // A compiled program has no extension.
    let can_go =
        |name: &str| project::is_spare(name) || is_archive(name) || extension(name).is_empty();
    project::drop_oversized(&mut others, can_go, budget);
    others.retain(|name, entry| {
        let is_lost = matches!(entry.source, Source::Failed(_))
            && matches!(&*extension(name), "exe" | "dll" | "o" | "so" | "out");
        budget.left_out.extend(is_lost.then(|| (name.clone(), "build output")));
        !is_lost
    });
    let mut submission = read(others, budget)?;
    // An unreadable notebook is ignored if the submission also has a program.
    let mut damage = None;
    for (name, entry) in &notebooks {
        let script = format!("{}.py", split_extension(name).0);
        if submission.files.contains_key(&script) {
            continue;
        }
        budget.unpack(name, entry.size)?;
        let code = notebook::code(name, &entry.read()?).map_err(|it| damage.get_or_insert(it));
        let code = code.unwrap_or_default();
        let beside = |(file, text): (String, String)| {
            let file = names::plain(&file).ok().filter(|file| !file.is_empty())?;
            Some((names::plain(&format!("{}{file}", split_folder(name).0)).ok()?, text))
        };
        let script = code.script(name).map(|text| (script, text));
        for (file, text) in code.written.into_iter().filter_map(beside).chain(script) {
            budget.keep(name, text.len() as u64)?;
            let made = SubmittedFile { bytes: text.into_bytes().into(), executable: false };
            submission.files.entry(file).or_insert(made);
        }
    }
    if let Some(damage) = damage.filter(|_| submission.files.keys().all(|it| is_document(it))) {
        return Err(damage);
    }
    if submission.files.is_empty() {
        return Err(LoadError::Invalid(match notebooks.keys().next() {
            Some(name) => format!("The notebook {} has no code. Save it again.", quoted(name)),
            None => "The submission has no files. Submit the program's source.".into(),
        }));
    }
    check_layout(&submission, budget)?;
    Ok(submission)
}

/// The files of a zipped problem package, unchanged but for a wrapping folder.
pub fn unpack_package(path: &Path) -> Result<Submission, String> {
    let shown = quoted(&path.to_string_lossy());
    let path = path.canonicalize().map_err(|error| format!("can't read {shown}: {error}"))?;
    let unpack = |budget: &mut Budget| {
        let entries = archive::entries(&Entry::at(&path)?, Origin::Student, budget)?;
        let package = read(unwrapped(tree(entries, budget)?), budget)?;
        check_layout(&package, budget).map(|()| package)
    };
    unpack(&mut Budget::new(&Limits::PACKAGE)).map_err(|why| format!("can't unpack {shown}. {why}"))
}

/// Walks the folders on disk, and keeps the files. All must have safe names.
fn tree(mut waiting: Vec<Entry>, budget: &mut Budget) -> Result<Tree, LoadError> {
    let mut listing = EntryList::default();
    while let Some(entry) = waiting.pop() {
        // A folder that is too deep or locked is refused below, unless it is build output.
        let is_open = !matches!(entry.source, Source::Locked) && names::plain(&entry.name).is_ok();
        if entry.is_folder() && is_open && !names::is_junk(&entry.name) {
            for mut child in entry.children(budget)? {
                if !entry.name.is_empty() {
                    child.name = format!("{}/{}", entry.name, child.name);
                }
                waiting.push(child);
            }
            Limits::DOWNLOAD.check_names(waiting.len(), 0)?;
        }
        listing.add(entry, budget)?;
    }
    project::drop_generated(&mut listing.entries, budget);
    let is_work = |entry: &Entry| entry.is_file() && !is_document(&entry.name);
    let spares_strays = budget.limits.is_tidied && listing.entries.iter().any(is_work);
    let mut tree = Tree::new();
    for mut entry in listing.entries {
        entry.name = names::plain(&entry.name)?;
        let (what, remedy) = match entry.kind {
            FileType::Directory if matches!(entry.source, Source::Locked) => {
                return Err(entry.locked());
            }
            FileType::Directory => continue,
            FileType::Symlink => ("a link", "Submit the file itself"),
            _ if !entry.is_file() => ("no ordinary file", "Leave it out"),
            _ if entry.name.is_empty() => ("no name for a file", "Rename it"),
            _ if tree.contains_key(&entry.name) => ("there twice", "Keep one"),
            _ => {
                tree.insert(entry.name.clone(), entry);
                continue;
            }
        };
        if entry.is_file() || !spares_strays {
            return Err(LoadError::Invalid(format!(
                "{} is {what}. {remedy}.",
                quoted(&entry.name)
            )));
        }
        budget.left_out.insert(entry.name, what);
    }
    let name_bytes = tree.keys().map(|name| name.len() as u64).sum();
    budget.limits.check_names(tree.len(), name_bytes).map(|()| tree)
}

/// Strips wrapping folders, except `src`, which Makefiles look for.
fn unwrapped(mut tree: Tree) -> Tree {
    while let Some(folder) =
        names::wrapper(tree.keys().map(String::as_str)).filter(|folder| folder != "src/")
    {
        tree = tree.into_iter().map(|(name, entry)| (name[folder.len()..].into(), entry)).collect();
    }
    tree
}

/// What the archives hold, each unpacked where it lies.
fn contents(archives: Tree, budget: &mut Budget) -> Result<Tree, LoadError> {
    let is_alone = archives.len() == 1;
    let mut listing = EntryList::default();
    for (name, archive) in &archives {
        let folder = if is_alone { "" } else { split_folder(name).0 };
        let entries = archive::entries(archive, Origin::Student, budget)?;
        for (name, entry) in tree(entries, budget)? {
            listing.add(Entry { name: format!("{folder}{name}"), ..entry }, budget)?;
        }
    }
    Ok(unwrapped(tree(listing.entries, budget)?))
}

fn read(tree: Tree, budget: &mut Budget) -> Result<Submission, LoadError> {
    // Charge every size before reading any file, so that a zip bomb costs nothing.
    for (name, entry) in &tree {
        budget.keep(name, entry.size)?;
    }
    let read = |(name, entry): (String, Entry)| {
        Ok((name, SubmittedFile { bytes: entry.read()?, executable: entry.executable }))
    };
    Ok(Submission { files: tree.into_iter().map(read).collect::<Result<_, _>>()? })
}

/// Checks the names as a job would, counting the folders that they imply.
fn check_layout(submission: &Submission, budget: &Budget) -> Result<(), LoadError> {
    let files = &submission.files;
    let folders: BTreeSet<&str> = files.keys().flat_map(|name| parents(name)).collect();
    if let Some(both) = folders.iter().find(|folder| files.contains_key(**folder)) {
        let both = quoted(both);
        return Err(LoadError::Invalid(format!("{both} is both a file and a folder. Rename one.")));
    }
    let name_bytes = files.keys().map(|name| name.len() as u64).sum();
    budget.limits.check_names(files.len() + folders.len(), name_bytes)
}

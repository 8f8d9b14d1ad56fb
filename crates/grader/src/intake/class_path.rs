//! Splits a path that the caller says holds a class.

use std::collections::BTreeMap;
use std::path::Path;

use jaild_protocol::client::quoted_path;

use super::archive::{self, is_archive};
use super::bulk::{self, MAX_WRAPPERS, Threshold};
use super::entry::Entry;
use super::error::{Origin, unreadable};
use super::limits::{Budget, Limits};
use super::pending::Content;
use super::{LoadError, Pending, names, pending};
use crate::submission::is_document;

/// Splits by an LMS's names if most entries have one. Otherwise each top-level entry is a student,
/// except documents.
pub fn students(path: &Path, ids: &[String]) -> Result<Vec<Pending>, String> {
    let by_entry = || match Entry::at(path)? {
        folder if folder.is_folder() => in_folder(path),
        archive if archive.is_file() && is_archive(&archive.name) => in_archive(path, &archive),
        _ => Ok(Vec::new()),
    };
    let why = match bulk::split(path, Threshold::MostNames, ids).map_or_else(by_entry, Ok) {
        Ok(students) if !students.is_empty() => return Ok(students),
        Ok(_) => "Give --class a folder or an archive with an entry for each student.".into(),
        Err(error) => error.to_string(),
    };
    Err(format!("can't split {} by student. {why}", quoted_path(path)))
}

fn in_folder(path: &Path) -> Result<Vec<Pending>, LoadError> {
    let entries = path.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| unreadable(path, &error))?;
    let mut students =
        Vec::from_iter(entries.iter().map(|it| Pending::at(&it.path(), Content::Path)));
    students.retain(|Pending { name, path, .. }| {
        let is_document = is_document(name) && !path.is_dir();
        !(is_document || name.starts_with('.') || names::is_junk(name))
    });
    students.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(students)
}

fn in_archive(path: &Path, archive: &Entry) -> Result<Vec<Pending>, LoadError> {
    let budget = &mut Budget::new(&Limits::DOWNLOAD);
    let is_work =
        |Entry { name, .. }: &Entry| !name.is_empty() && (name.contains('/') || !is_document(name));
    let mut entries = archive::entries(archive, Origin::Lms, budget)?;
    entries.retain(is_work);
    for _ in 0..MAX_WRAPPERS {
        let Some(inside) = bulk::inside_wrapper(entries.clone(), budget) else { break };
        entries = inside.into_iter().filter(is_work).collect();
    }
    let mut shares = BTreeMap::<String, Vec<Entry>>::new();
    for entry in entries {
        let owner = entry.name.split('/').next().unwrap_or_default();
        shares.entry(owner.into()).or_default().push(entry);
    }
    let source = pending::source(path);
    let student = |(name, entries): (String, _)| {
        let share = Pending::at(&path.join(&name), Content::Share(entries));
        Pending { source: source.join(&name), name, ..share }
    };
    Ok(shares.into_iter().map(student).collect())
}

//! Writes files for people to read: a kit for students, or a class's submissions.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jaild_protocol::Refusal;
use jaild_protocol::client::quoted_path;

use crate::engine::{Loaded, Verify};
use crate::intake::Pending;
use crate::report::{file_stem, unwritable};
use crate::scratch::Scratch;
use crate::submission::{Solution, Tree};
use crate::{Jails, Params, Result, Ungradable, assignment};

/// Fails unless `folder` is new or empty, so that nothing is lost and nothing old stays.
pub fn ensure_unused(folder: &Path) -> Result<(), String> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => Err(format!("{} is not empty: name a new folder", quoted_path(folder))),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(folder, error)),
        _ => Ok(()),
    }
}

fn write_tree(folder: &Path, files: &Tree) -> Result<(), String> {
    fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
    files.iter().try_for_each(|(name, file)| {
        let (path, mode) = (folder.join(name), if file.executable { 0o777 } else { 0o666 });
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&path)?
                .write_all(&file.bytes)
        };
        write().map_err(|error| unwritable(&path, error))
    })
}

/// Writes what grading would see of a submission, for an assignment that names no report. Returns a
/// note on what was left out. The inner error says why the submission can't be read.
pub fn unpack(pending: &Pending, into: &Path) -> Result<Result<Option<String>, String>, String> {
    match pending.load_for(Some(&HashSet::new())) {
        Ok((submission, note)) => {
            write_tree(&into.join(file_stem(&pending.name)), &submission.files).map(|()| Ok(note))
        }
        Err(why) => Ok(Err(why.to_string())),
    }
}

/// Writes an assignment's kit, once it has proved that the kit works. Returns how many cases it
/// has, and notes for the instructor.
pub fn write_kit(
    path: &Path,
    into: &Path,
    params: Option<&Params>,
    jails: &Jails,
) -> Result<(usize, Vec<String>)> {
    if !assignment::is_at(path) {
        let cause = format!(
            "{} has no assignment.toml. Of a problem package, hand out data/sample",
            quoted_path(path)
        );
        return Err(Ungradable::Assignment(cause));
    }
    let loaded = assignment::load(path, params, jails)?;
    let kit = assignment::kit::pack(path, &loaded.suite, jails)?;
    let scratch = Scratch::new("kit")
        .map_err(|error| Refusal::host(format!("can't make a temporary folder: {error}")))?;
    write_tree(scratch.path(), &kit.files).map_err(Ungradable::Assignment)?;
    verify(scratch.path(), loaded.suite.references.first(), params, jails).map_err(|fault| {
        match fault {
            Ungradable::Assignment(why) => Ungradable::Assignment(format!(
                "the kit would not work without the solutions and hidden files: {why}"
            )),
            other => other,
        }
    })?;
    write_tree(into, &kit.files).map_err(Ungradable::Assignment)?;
    Ok((kit.cases, kit.notes))
}

/// The kit must load, and give the reference solution full marks.
fn verify(
    kit: &Path,
    reference: Option<&Solution>,
    params: Option<&Params>,
    jails: &Jails,
) -> Result<()> {
    let Loaded { suite, scoring, .. } = assignment::load(kit, params, jails)?;
    let Some(reference) = reference else { return Ok(()) };
    let mark = scoring.mark(&suite.attempt(reference, Verify::Nothing, jails)?)?;
    assignment::shortfall(&mark).map_or(Ok(()), |why| Err(Ungradable::Assignment(why)))
}

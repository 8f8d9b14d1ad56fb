//! Makes the planned changes. The job chose the names, so no link is followed. A file is replaced
//! whole, and only if it is still what the job was given.

use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, SystemTime};

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, Stat, mkdirat, openat, readlinkat, statat, unlinkat,
};
use rustix::io::Errno;

use super::plan::Change;
use super::tree::Entry;
use crate::Refusal;
use crate::client::files::mtime;
use crate::client::output::{Draft, replace_with_link};
use crate::client::shared::SharedFolder;
use crate::client::{file_refusal, quoted_path};

/// Gives the names that were left as they are, with the reasons. A full or failing disk is a refusal.
pub fn all(folder: &SharedFolder, changes: &[Change]) -> Result<Vec<(String, String)>, Refusal> {
    let (mut skipped, mut has_lost_data) = (Vec::new(), false);
    for change in changes {
        let why = if has_lost_data && change.becomes.is_none() {
            "the job deleted it, but it is kept, since another file could not be written"
        } else {
            let Err(error) = apply_one(&folder.fd, change) else { continue };
            match error.kind() {
                ErrorKind::AlreadyExists | ErrorKind::NotFound => {
                    "what is there is not what the job was given, so it is kept"
                }
                ErrorKind::NotADirectory => "a file or a link is where it needs a folder",
                ErrorKind::IsADirectory => "a folder is in its place",
                ErrorKind::DirectoryNotEmpty => "the job deleted it, but more is in it",
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    "you may not change it"
                }
                ErrorKind::ResourceBusy => "something is mounted there",
                _ => {
                    let path = quoted_path(&folder.path.join(change.name));
                    return Err(file_refusal(&format!("copy {path} back"), error));
                }
            }
        };
        has_lost_data |= change.becomes.is_some();
        skipped.push((change.name.into(), why.into()));
    }
    Ok(skipped)
}

fn apply_one(root: &OwnedFd, change: &Change) -> io::Result<()> {
    let (parents, name) = change.name.rsplit_once('/').unwrap_or(("", change.name));
    let parent = open_parent(root, parents, change.becomes.is_some())?;
    let found = match statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => None,
        found => Some(found?),
    };
    let is = |entry: Option<&Entry>| {
        entry.zip(found.as_ref()).is_some_and(|(entry, found)| matches(entry, found, &parent, name))
    };
    match change.becomes {
        None if found.is_none() => Ok(()),
        Some(Entry::Folder) if is(change.becomes) => Ok(()),
        _ if found.is_some() && !is(change.was) => Err(ErrorKind::AlreadyExists.into()),
        None if change.was == Some(&Entry::Folder) => {
            Ok(unlinkat(&parent, name, AtFlags::REMOVEDIR)?)
        }
        None => Ok(unlinkat(&parent, name, AtFlags::empty())?),
        Some(Entry::Folder) => Ok(mkdirat(&parent, name, Mode::from(0o777))?),
        Some(Entry::Link(target)) => replace_with_link(parent, name.as_ref(), target),
        Some(Entry::File { bytes, executable, mtime }) => {
            let draft = Draft::create(parent, name.as_ref(), Some(*executable))?;
            draft.file().write_all(bytes)?;
            time(*mtime).map_or(Ok(()), |time| draft.file().set_modified(time))?;
            draft.commit()
        }
    }
}

fn open_parent(root: &OwnedFd, parents: &str, make_missing: bool) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    parents.split_terminator('/').try_fold(root.try_clone()?, |folder, part| {
        let open = || openat(&folder, part, flags, Mode::empty());
        Ok(match open() {
            Err(Errno::NOENT) if make_missing => {
                mkdirat(&folder, part, Mode::from(0o777)).and_then(|()| open())?
            }
            opened => opened?,
        })
    })
}

fn matches(entry: &Entry, found: &Stat, parent: &OwnedFd, name: &str) -> bool {
    match (entry, FileType::from_raw_mode(found.st_mode)) {
        (Entry::Folder, FileType::Directory) => true,
        (Entry::File { bytes, mtime: then, .. }, FileType::RegularFile) => {
            found.st_size as usize == bytes.len() && mtime(found) == *then
        }
        (Entry::Link(target), FileType::Symlink) => readlinkat(parent, name, Vec::new())
            .is_ok_and(|now| now.as_bytes() == target.as_bytes()),
        _ => false,
    }
}

/// The job chose the time. None if a `SystemTime` can't hold it.
fn time(seconds: f64) -> Option<SystemTime> {
    let distance = Duration::try_from_secs_f64(seconds.abs()).ok()?;
    match seconds < 0.0 {
        true => SystemTime::UNIX_EPOCH.checked_sub(distance),
        false => SystemTime::UNIX_EPOCH.checked_add(distance),
    }
}

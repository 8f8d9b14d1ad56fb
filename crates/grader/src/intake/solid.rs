//! What tar and 7z share: their files can only be read in order, so all are read at once.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::entry::{Entry, Source};
use super::error::{Origin, damaged};
use super::limits::{Budget, Deadline};
use super::{LoadError, project};

/// Takes the turn to use a decoder's memory.
pub fn begin(name: &str, budget: &mut Budget) -> Result<(), LoadError> {
    // A download has no room in memory, since it is read one student at a time.
    if budget.limits.packed_bytes == 0 {
        let why = "Only a zip can be read one student at a time. Unpack it, and name the folder.";
        return Err(LoadError::NeedsReview(why.into()));
    }
    budget.deadline.check().map_err(|error| damaged(name, Origin::Student, &error))?;
    budget.unpack(name, 1)?;
    budget.lock_large_load();
    Ok(())
}

/// An archive's packed bytes, until the deadline. No size bounds a decoder's work, since an empty
/// block of a few bytes can make it set up megabytes.
pub struct Timed<R>(pub R, pub Deadline);

impl<R: Read> Read for Timed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer)
    }
}

/// The files to read, by their position in the archive. The smallest get the room first.
pub fn wanted<'a>(
    entries: &'a mut Vec<Entry>,
    budget: &mut Budget,
) -> Result<BTreeMap<usize, &'a mut Entry>, LoadError> {
    project::drop_generated(entries, budget);
    let mut files = Vec::from_iter(entries.iter_mut().filter(|entry| entry.is_file()));
    files.sort_by_key(|entry| entry.size);
    let (mut wanted, mut held) = (BTreeMap::new(), 0);
    for entry in files {
        let is_in_vain =
            || held + entry.size > budget.limits.bytes && project::is_spare(&entry.name);
        if let Source::Packed(position) = entry.source {
            if entry.size <= budget.left_to_unpack() && !is_in_vain() {
                budget.unpack(&entry.name, entry.size)?;
                held += entry.size;
                wanted.insert(position, entry);
            }
        }
    }
    Ok(wanted)
}

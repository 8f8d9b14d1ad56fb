//! What tar and 7z share: their files can only be read in order, so all are read at once.

use std::collections::BTreeMap;

use super::entry::{Entry, Source};
use super::limits::Budget;
use super::{LoadError, project};

/// Takes the turn to use a decoder's memory. A download is read piece by piece, so it is never solid.
pub fn begin(name: &str, budget: &mut Budget) -> Result<(), LoadError> {
    budget.unpack(name, 1)?;
    budget.lock_large_load();
    Ok(())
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

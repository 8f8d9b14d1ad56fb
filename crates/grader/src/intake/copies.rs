//! Undoes Canvas's renaming of a file that is uploaded again, as from `util.py` to `util-1.py`.

use std::collections::HashMap;

use jaild_protocol::text::decode_file;
use jaild_toolchain::source::split_extension;

use super::entry::Entry;
use super::limits::Budget;
use crate::Submission;
use crate::sources::is_called_main;
use crate::submission::{is_document, original_name};

/// Whether the assignment speaks of a file by this name, which is then no copy's.
pub type IsNamed<'a> = &'a dyn Fn(&str) -> bool;

/// Keeps the last copy of each program. `uploads` has the oldest first.
pub fn drop_earlier(uploads: &mut Vec<Entry>, is_named: IsNamed, budget: &mut Budget) {
    let original = |name: &str| {
        original_name(name).filter(|_| !is_document(name) && !is_named(name)).unwrap_or(name.into())
    };
    let mut copies = HashMap::<String, Vec<String>>::new();
    for Entry { name, .. } in &*uploads {
        copies.entry(original(name)).or_default().push(name.clone());
    }
    // `part-1.py` and `part-2.py` alone may be two programs.
    copies.retain(|name, all| {
        all.len() > 1 && (all.contains(name) || is_called_main(name) || is_named(name))
    });
    uploads.retain(|Entry { name, .. }| {
        let is_old = copies.get(&original(name)).is_some_and(|all| all.last() != Some(name));
        budget.left_out.extend(is_old.then(|| (name.clone(), "an earlier upload")));
        !is_old
    });
}

/// Renames the files that came from `uploads`, unless the new name is taken or the old one is used.
pub fn restore_names(submission: &mut Submission, uploads: &[String], is_named: IsNamed) {
    let stem = |name: &str| split_extension(name).0.to_owned();
    let mut copies = HashMap::<String, Vec<String>>::new();
    for name in submission.files.keys() {
        // A notebook has become a script by now.
        let notebook = format!("{}.ipynb", stem(name));
        let upload = [name, &notebook].into_iter().find(|it| uploads.contains(it));
        if let Some((original, upload)) = original_name(name).zip(upload) {
            if !is_named(name) && !is_named(upload) {
                copies.entry(original).or_default().push(name.clone());
            }
        }
    }
    copies.retain(|original, all| all.len() == 1 && !submission.files.contains_key(original));
    if copies.is_empty() {
        return;
    }
    for (name, file) in submission.files.iter().filter(|(name, _)| !is_document(name)) {
        let text = decode_file(&file.bytes);
        copies.retain(|_, all| all[0] == *name || !text.contains(&stem(&all[0])));
    }
    for (original, all) in copies {
        if let Some(file) = submission.files.remove(&all[0]) {
            submission.files.insert(original, file);
        }
    }
}

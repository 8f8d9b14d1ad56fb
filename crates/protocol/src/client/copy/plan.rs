//! What to do to a folder, given what went into the jail and what came back.

use std::collections::BTreeSet;

use super::tree::{Entry, Tree};
use crate::name;

/// A change of one entry. None means that it does not exist.
#[derive(Debug, PartialEq)]
pub struct Change<'a> {
    pub name: &'a str,
    pub was: Option<&'a Entry>,
    pub becomes: Option<&'a Entry>,
}

/// The changes in the order to make them. Deletions come last where they can, so that a renamed
/// file keeps its old name if writing the new one fails.
///
/// `special` lists the entries that still exist but are not in `after`. With None, nothing is deleted.
pub fn changes<'a>(before: &'a Tree, after: &'a Tree, special: Option<&[&str]>) -> Vec<Change<'a>> {
    let is_folder = |entry: &Entry| *entry == Entry::Folder;
    let changes_kind = |name: &str| {
        before.get(name).zip(after.get(name)).is_some_and(|(a, b)| is_folder(a) != is_folder(b))
    };
    let is_gone = |name: &str| {
        special.is_some_and(|special| !special.contains(&name))
            && (!after.contains_key(name) || changes_kind(name))
    };
    let gone = before.iter().rev().filter(|(name, _)| is_gone(name));
    let (mut changes, later): (Vec<_>, Vec<_>) = gone
        .map(|(name, was)| Change { name, was: Some(was), becomes: None })
        .partition(|it| name::parents(it.name).chain([it.name]).any(changes_kind));
    let cleared: BTreeSet<_> = changes.iter().map(|change| change.name).collect();
    for (name, entry) in after {
        let was = before.get(name).filter(|_| !cleared.contains(name.as_str()));
        if !was.is_some_and(|was| was.is_like(entry)) {
            changes.push(Change { name, was, becomes: Some(entry) });
        }
    }
    changes.extend(later);
    changes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::apply;
    use super::super::tree::Reader;
    use super::*;
    use crate::client::shared::SharedFolder;

    /// Few names and contents, so that two trees have much in common.
    fn tree() -> impl Strategy<Value = Tree> {
        let file = (0..2u8, any::<bool>(), 1..3u8).prop_map(|(byte, executable, time)| {
            Entry::File { bytes: [byte].into(), executable, mtime: f64::from(time) + 0.5 }
        });
        let entry = prop_oneof![Just(Entry::Folder), file, r"a|\.|b/a".prop_map(Entry::Link)];
        prop::collection::btree_map(r"(a|a\.x|b)(/[ab]){0,2}", entry, 0..8).prop_map(|mut tree| {
            for name in tree.clone().keys() {
                tree.extend(name::parents(name).map(|parent| (parent.into(), Entry::Folder)));
            }
            tree
        })
    }

    /// What is on disk once a folder that held `before` has been changed.
    fn applied(before: &Tree, changes_made: &[Change]) -> Tree {
        let place = tempfile::tempdir().unwrap();
        let folder = SharedFolder::open(place.path(), "/workspace").unwrap();
        assert_eq!(apply::all(&folder, &changes(&Tree::new(), before, None)), Ok(vec![]));
        apply::all(&folder, changes_made).unwrap();
        Reader::default().read(&folder).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn the_folder_ends_as_the_job_left_it(before in tree(), after in tree()) {
            let changes = changes(&before, &after, Some(&[]));
            prop_assert!(changes.iter().all(|it| before.get(it.name) != after.get(it.name)));
            prop_assert_eq!(&applied(&before, &changes), &after);
        }

        #[test]
        fn a_partial_collection_deletes_nothing(before in tree(), after in tree()) {
            let found = applied(&before, &changes(&before, &after, None));
            for (name, entry) in &before {
                let now = found.get(name);
                prop_assert!(now.is_some() && (now == Some(entry) || now == after.get(name)));
            }
            prop_assert!(found.keys().all(|it| before.contains_key(it) || after.contains_key(it)));
        }
    }
}

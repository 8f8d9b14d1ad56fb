//! Tells groups from students in a download, where the LMS names both alike.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::Entry;
use super::lms::{EntryName, Lms};

/// "Group" in common languages.
#[rustfmt::skip]
pub const GROUP: &[&str] = &[
    "group", "groupe", "gruppe", "grupo", "gruppo", "groep", "grupp", "grupa", "grup", "skupina",
    "nhóm", "группа", "группы", "群組",
];
const TEAM: &[&str] = &["team", "équipe", "equipe", "equipo", "binôme"];
/// Stands for the `_` before the number that ends a Canvas group's name, so that it parses as no id.
pub(super) const JOINT: char = '\0';

/// Whether the names and ids of a Moodle download's folders are those of groups: one is the default
/// group, which has no id, or most are called so.
pub(super) fn are_moodle_groups<'a>(owners: impl Iterator<Item = &'a (String, String)>) -> bool {
    let is_called_group = |name: &str| {
        let name = name.to_lowercase();
        let mut words = name.split(|c: char| !c.is_alphabetic());
        // Before Moodle 4.1, each member has a copy under their own id, named `Group A-Ada King`.
        let mut ends = name.split('-').skip(1);
        let is_copy = ends.any(|end| end.chars().filter(|c| c.is_alphabetic()).count() > 1);
        !is_copy && words.any(|word| GROUP.contains(&word) || TEAM.contains(&word))
    };
    let owners = Vec::from_iter(owners);
    owners.iter().any(|(_, id)| id.is_empty())
        || 2 * owners.iter().filter(|(name, _)| is_called_group(name)).count() > owners.len()
}

/// `team_2026_101_5001_a.py` is from user 101 of `team_2026`, but `ada_101_5001_2026_a.py` is from
/// user 101 too. This puts [`JOINT`] into names of the first kind. `ids` are those of a roster.
pub(super) fn join_canvas_names(entries: &mut [Entry], ids: &[String]) {
    let mut shares = BTreeMap::<_, Vec<(usize, EntryName)>>::new();
    for (place, entry) in entries.iter().enumerate() {
        if let Some(parts) = Lms::Canvas.parse(&entry.name).filter(|it| !it.student.is_empty()) {
            shares.entry((parts.student, parts.id)).or_default().push((place, parts));
        }
    }
    // A group's entries all have the user's id where a student's have an attachment's.
    let may_be_group = |share: &[(usize, EntryName)]| {
        share.iter().all(|(_, it)| {
            let next = it.file.split_once('_').map(|(next, _)| next.parse::<u64>());
            let has_more =
                matches!(next, Some(Ok(_))) || matches!(it.file, "text.html" | "link.html");
            has_more && !it.is_late && it.upload > 0 && it.upload == share[0].1.upload
        })
    };
    let (unclear, clear): (Vec<_>, Vec<_>) = shares.values().partition(|it| may_be_group(it));
    let clear = || clear.iter().flat_map(|share| share.iter().map(|it| it.1));
    let users = BTreeSet::from_iter(clear().filter_map(|it| it.id.parse().ok()));
    let uploads = BTreeSet::from_iter(clear().map(|it| it.upload).filter(|it| *it > 0));
    let (mut by_id, mut by_name) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for (name, id) in shares.keys() {
        *by_id.entry(*id).or_default() += 1;
        *by_name.entry(*name).or_default() += 1;
    }
    let ids = BTreeSet::from_iter(ids.iter().map(String::as_str));
    // Only what Canvas wrote counts, since a student chooses the rest.
    let is_group = |share: &&Vec<(usize, EntryName)>| {
        let EntryName { student, id, upload: second, .. } = share[0].1;
        match (ids.contains(id), ids.contains(&*second.to_string())) {
            (first, second) if first != second => second,
            // No two files share an attachment's id, and no two names a user's.
            _ if share.len() > 1 || by_id[id] > 1 => true,
            // The attachments of one assignment have ids close to one another.
            _ if !uploads.is_empty() => distance(second, &users) < distance(second, &uploads),
            _ => by_name[student] > 1 && by_name[student] == unclear.len(),
        }
    };
    let groups = unclear.iter().copied().filter(is_group).flatten();
    let joints = Vec::from_iter(
        groups.map(|(place, parts)| (*place, parts.student.len(), parts.id.to_owned())),
    );
    for (place, end, id) in joints {
        let name = &mut entries[place].name;
        // A quiz's upload has its id elsewhere.
        if name[end..].starts_with(&format!("_{id}_")) {
            name.replace_range(end..=end, &JOINT.to_string());
        }
    }
}

fn distance(number: u64, others: &BTreeSet<u64>) -> u64 {
    let nearest =
        others.range(..number).next_back().into_iter().chain(others.range(number..).next());
    nearest.map(|it| it.abs_diff(number)).min().unwrap_or(u64::MAX)
}

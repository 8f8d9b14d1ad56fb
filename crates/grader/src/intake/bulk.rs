//! Telling a bulk download from one student's work, and splitting it by student.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::units::KIB;

use super::archive::{self, is_archive};
use super::entry::{Entry, Source};
use super::error::Origin;
use super::limits::{Budget, Limits};
use super::lms::{EntryName, Lms, MIN_CANVAS_ID, Part, Receipt};
use super::pending::Content;
use super::{LoadError, Pending, groups, names};
use crate::files::file_name;
use crate::submission::is_document;

/// The most folders around a download's entries.
pub const MAX_WRAPPERS: usize = 4;
/// A download may have one unmatched entry for this many students.
const STUDENTS_PER_UNMATCHED: usize = 10;
const MAX_RECEIPT: u64 = 64 * KIB;

/// Which of the named paths are split by student. An archive inside one is never split.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Bulk {
    /// Split them only if all look like bulk downloads. Beside other submissions, such a path may
    /// be one student's work.
    #[default]
    Auto,
    /// Split each path that holds any name in an LMS's pattern.
    Always,
    Never,
}

impl FromStr for Bulk {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => Err(format!("{} is no choice: give auto, always or never", quoted(text))),
        }
    }
}

/// How many names must fit an LMS's pattern for a path to count as a download.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threshold {
    AnyName,
    MostNames,
    NearlyAllNames,
}

/// The students at `path`, if it is a download. An unreadable path counts as one submission, which
/// reports the error when it is loaded. `ids` are those of a roster.
pub fn split(path: &Path, needed: Threshold, ids: &[String]) -> Option<Vec<Pending>> {
    let budget = &mut Budget::new(&Limits::DOWNLOAD);
    let top = Entry::at(path).ok()?;
    let mut entries = if top.is_folder() {
        top.children(budget).ok()?
    } else if top.is_file() && is_archive(&top.name) {
        match archive::entries(&top, Origin::Lms, budget) {
            Err(LoadError::Unreadable(why))
                if needed != Threshold::NearlyAllNames || starts_as_download(path) =>
            {
                return Some(vec![Pending::at(path, Content::Damaged(why))]);
            }
            listed => listed.ok()?,
        }
    } else {
        return None;
    };
    for _ in 0..=MAX_WRAPPERS {
        if let Some(found) = LmsMatch::settled(&mut entries, ids).filter(|it| it.has(needed)) {
            let (lms, unmatched) = (found.lms, found.unmatched);
            let unmatched_entry = |name| Pending { name, ..Pending::at(path, Content::Unmatched) };
            let unmatched = unmatched.into_iter().map(unmatched_entry);
            return Some(students(path, lms, entries).into_iter().chain(unmatched).collect());
        }
        entries = inside_wrapper(entries, budget)?;
    }
    None
}

/// Groups `paths` by student if most are entries of an unpacked download, as after `download/*`. A
/// student's entries become one submission, at the position of the first.
pub fn regroup(paths: &[PathBuf], ids: &[String]) -> Option<Vec<Option<Vec<Pending>>>> {
    let is_lms_name =
        |path: &&PathBuf| Lms::ALL.iter().any(|it| it.parse(&file_name(path)).is_some());
    let folder = paths.iter().find(is_lms_name)?.parent()?;
    let places = Vec::from_iter((0..paths.len()).filter(|&it| paths[it].parent() == Some(folder)));
    let entries = places.iter().map(|&place| Entry::inside(&paths[place]).ok());
    let mut entries: Vec<_> = entries.collect::<Option<_>>().filter(|_| places.len() > 1)?;
    let lms = LmsMatch::settled(&mut entries, ids).filter(|it| it.has(Threshold::MostNames))?.lms;
    let mut owners = BTreeMap::<_, Vec<usize>>::new();
    for (entry, place) in entries.iter().zip(places) {
        if let Some(EntryName { student, id, .. }) = lms.parse(&entry.name) {
            owners.entry((student.to_owned(), id.to_owned())).or_default().push(place);
        }
    }
    let mut splits = vec![None; paths.len()];
    // Both lists are sorted by student.
    for (places, student) in
        owners.values().zip(students(&Path::new(".").join(folder), lms, entries))
    {
        // A student's one folder is whole as it is, and keeps its name.
        if places.len() > 1 || !paths[places[0]].is_dir() {
            places.iter().for_each(|&place| splits[place] = Some(Vec::new()));
            splits[places[0]] = Some(vec![student]);
        }
    }
    Some(splits)
}

/// Tells the user how to state what a path holds.
pub fn hint(path: &Path) -> String {
    let class = match archive::is_solid(path) {
        true => "unpack it, and name the folder with --class".into(),
        false => format!("name it with --class {}", quoted_path(path)),
    };
    format!("If it holds a class, {class}. If it is one student's, add --bulk never.")
}

/// A zip that is cut short has lost its index, but still starts with its first entry's name.
pub fn starts_as_download(path: &Path) -> bool {
    let Some(name) = archive::first_zip_name(path) else { return false };
    let starts = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
    starts.take(MAX_WRAPPERS + 1).any(|start| {
        Lms::ALL.into_iter().any(|lms| {
            let parts = lms.parse(&name[start..]);
            parts.is_some_and(|it| lms != Lms::Canvas || it.id.len() >= MIN_CANVAS_ID)
        })
    })
}

/// The LMS that the names fit and the number of students, unless the fit may be chance.
pub fn students_named(entries: &[Entry]) -> Option<(Lms, usize)> {
    LmsMatch::of(entries).filter(|it| !it.may_be_chance).map(|it| (it.lms, it.students))
}

pub fn inside_wrapper(mut entries: Vec<Entry>, budget: &mut Budget) -> Option<Vec<Entry>> {
    if let [only] = &entries[..] {
        if only.is_folder() {
            return only.children(budget).ok();
        }
    }
    entries.retain(|entry| !entry.name.is_empty());
    let folder = names::wrapper(entries.iter().map(|entry| entry.name.as_str()))?;
    for entry in &mut entries {
        entry.name.drain(..folder.len());
    }
    Some(entries)
}

/// How well the names fit the LMS that they fit best.
struct LmsMatch {
    lms: Lms,
    students: usize,
    /// Canvas's pattern also fits `lab_1_2_main.py` and `oslo_2020_01_rain.csv`.
    may_be_chance: bool,
    /// The top-level names that fit no student, except documents such as a gradebook.
    unmatched: BTreeSet<String>,
}

impl LmsMatch {
    fn of(entries: &[Entry]) -> Option<Self> {
        let names = || entries.iter().map(|entry| entry.name.as_str());
        let fitting = |lms: &Lms| names().filter_map(|name| lms.parse(name)).count();
        let lms = Lms::ALL.into_iter().max_by_key(fitting)?;
        let (mut owners, mut unmatched, mut has_code) = (BTreeSet::new(), BTreeSet::new(), false);
        for Entry { name, source, .. } in entries {
            let top = name.split('/').next().unwrap_or_default();
            // Ignore the download's own archive, since it is often unpacked where it lies.
            let is_packed =
                || matches!(source, Source::Disk(path) if is_archive(top) && holds_students(path));
            if let Some(parts) = lms.parse(name) {
                owners.insert((parts.student, parts.id));
                has_code |= !is_document(parts.file);
            } else if names::escapes(name) || !(name.is_empty() || is_packed() || is_document(top))
            {
                unmatched.insert(top.to_owned());
            }
        }
        let (first, id) = *owners.first()?;
        let is_series = !first.is_empty()
            && owners.iter().all(|(student, _)| *student == first)
            && (owners.len() > 1 || id.len() < MIN_CANVAS_ID);
        let may_be_chance = match lms {
            Lms::Canvas => is_series || !has_code,
            // A program's logs may be named by their time.
            Lms::Blackboard => !has_code && !names().any(|name| name.contains("_attempt_")),
            Lms::Moodle | Lms::Brightspace => false,
        };
        Some(Self { lms, students: owners.len(), may_be_chance, unmatched })
    }

    /// Like `of`, once the names of Canvas's groups are told from their ids.
    fn settled(entries: &mut [Entry], ids: &[String]) -> Option<Self> {
        let found = Self::of(entries)?;
        if found.lms == Lms::Canvas {
            groups::join_canvas_names(entries, ids);
        }
        match entries.iter().any(|entry| entry.name.contains(groups::JOINT)) {
            true => Self::of(entries),
            false => Some(found),
        }
    }

    fn has(&self, threshold: Threshold) -> bool {
        let students_per_unmatched = match threshold {
            Threshold::AnyName => return true,
            Threshold::MostNames => 1,
            Threshold::NearlyAllNames => STUDENTS_PER_UNMATCHED,
        };
        !self.may_be_chance && self.unmatched.len() * students_per_unmatched <= self.students
    }
}

/// Whether an archive is itself a download, and not a late submission beside one.
fn holds_students(archive: &Path) -> bool {
    archive.is_file() && split(archive, Threshold::AnyName, &[]).is_some()
}

fn students(path: &Path, lms: Lms, entries: Vec<Entry>) -> Vec<Pending> {
    let mut shares: BTreeMap<(String, String), Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        if let Some(EntryName { student, id, .. }) = lms.parse(&entry.name) {
            let owner = (student.to_owned(), id.to_owned());
            shares.entry(owner).or_insert_with(|| Vec::with_capacity(1)).push(entry);
        }
    }
    let title = title_length(&shares.keys().map(|(_, id)| id.as_str()).collect::<Vec<_>>());
    let download = Pending::at(path, Content::Unmatched);
    let has_groups = lms == Lms::Moodle && groups::are_moodle_groups(shares.keys());
    let pending = |((student, id), entries): ((String, String), Vec<Entry>)| {
        let student = student.replace(groups::JOINT, "_");
        let parsed = || entries.iter().filter_map(|entry| lms.parse(&entry.name));
        let late = parsed().max_by_key(|it| (it.part, it.upload)).is_some_and(|it| it.is_late);
        let attempts = BTreeSet::from_iter(parsed().map(|it| it.attempt));
        let undated = attempts.first().filter(|it| lms == Lms::Brightspace && it.0.is_none());
        let doubt = undated.filter(|_| attempts.len() > 1).map(|(_, when)| {
            let when = quoted(when);
            format!("There are several attempts, and the date {when} can't be read. Grade the last by itself.")
        });
        let (files, receipt) = last_attempt(lms, entries);
        let content = doubt.map_or(Content::Share(files), Content::Ambiguous);
        let share = Pending { content, late, lms: Some(lms), ..download.clone() };
        if has_groups {
            let name = if id.is_empty() { student.clone() } else { format!("{student}_{id}") };
            let group_id = Some(id).filter(|id| !id.is_empty());
            return Pending { name, group_name: Some(student), group_id, ..share };
        }
        let (name, student, id) = if lms == Lms::Blackboard {
            let username = receipt.username.filter(|name| id.ends_with(&format!("_{name}")));
            let username = username.unwrap_or_else(|| id[title..].to_owned());
            (username.clone(), receipt.student.unwrap_or_default(), username)
        } else {
            (format!("{}_{id}", if student.is_empty() { "anon" } else { &student }), student, id)
        };
        let student_name = Some(student).filter(|student| !student.is_empty());
        Pending { name, student_name, student_id: Some(id), ..share }
    };
    shares.into_iter().map(pending).collect()
}

/// The length of the assignment's title: the prefix that all share. Usernames may hold `_` too.
fn title_length(owners: &[&str]) -> usize {
    let Some(first) = owners.first() else { return 0 };
    let mut ends = first.rmatch_indices('_').map(|(end, _)| end + 1);
    ends.find(|&end| owners.iter().all(|owner| owner.starts_with(&first[..end]))).unwrap_or(0)
}

/// The files of the last attempt that has any, under their original names, and its receipt.
fn last_attempt(lms: Lms, entries: Vec<Entry>) -> (Vec<Entry>, Receipt) {
    let parsed = || entries.iter().filter_map(|entry| Some((lms.parse(&entry.name)?, entry)));
    let best = parsed().map(|(parts, _)| (parts.part, parts.attempt)).max().unwrap_or_default();
    let of_part = |part| parsed().filter(move |(it, _)| (it.part, it.attempt) == (part, best.1));
    // A receipt only adds the student's name, so the files are graded even if it can't be read.
    let receipt = of_part(Part::Receipt)
        .find(|(_, entry)| entry.is_file() && entry.size <= MAX_RECEIPT)
        .and_then(|(_, entry)| entry.read().ok())
        .map_or_else(Receipt::default, |bytes| Receipt::parse(&decode_file(&bytes)));
    let renamed = |(parts, entry): (EntryName, &Entry)| {
        let original = receipt.files.iter().find(|(stored, _)| *stored == entry.name);
        // Some browsers send the whole path.
        let original = original.and_then(|(_, original)| original.rsplit(['/', '\\']).next());
        Entry { name: original.unwrap_or(parts.file).to_owned(), ..entry.clone() }
    };
    let uploads = || of_part(best.0).filter(|_| best.0 != Part::Receipt);
    let mut latest = BTreeMap::new();
    for (parts, _) in uploads() {
        let upload = latest.entry(parts.file).or_default();
        *upload = parts.upload.max(*upload);
    }
    let mut files = Vec::from_iter(uploads().filter(|(it, _)| latest[it.file] == it.upload));
    files.sort_by_key(|(parts, _)| parts.upload);
    (files.into_iter().map(renamed).collect(), receipt)
}

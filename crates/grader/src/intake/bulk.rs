//! Telling a bulk download from one student's work, and splitting it by student.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::decode_file;
use jaild_protocol::units::KIB;

use super::archive::{self, Maker, is_archive};
use super::entry::{Entry, Source};
use super::limits::{Budget, Limits};
use super::lms::{Claim, Lms, Part, Receipt};
use super::{Content, Pending, Unfit, names, short_name};

/// The most folders around a download's entries.
pub const MAX_WRAPPERS: usize = 4;
/// A download may have one entry that is nobody's for every so many students.
const STUDENTS_PER_STRAY: usize = 10;
/// With fewer digits, a name is more likely one such as `lab_1_2_main.py`.
const MIN_CANVAS_ID: usize = 3;
const MAX_RECEIPT: u64 = 64 * KIB;

/// How much must speak for a download.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    AnyName,
    MostNames,
    NearlyAllNames,
}

/// The students at `path`, if it is a download. Whatever else can't be read counts as one
/// submission, whose loading will tell why.
pub fn split(path: &Path, needed: Evidence) -> Option<Vec<Pending>> {
    let budget = &mut Budget::new(&Limits::DOWNLOAD);
    let top = Entry::at(path).ok()?;
    let mut entries = if top.is_folder() {
        top.children(budget).ok()?
    } else if top.is_file() && is_archive(&top.name) {
        match archive::entries(&top, Maker::Lms, budget) {
            Err(Unfit::Unreadable(why))
                if needed != Evidence::NearlyAllNames || starts_as_download(path) =>
            {
                return Some(vec![Pending::at(path, Content::Damaged(why))]);
            }
            listed => listed.ok()?,
        }
    } else {
        return None;
    };
    for _ in 0..=MAX_WRAPPERS {
        if let Some(survey) = Survey::of(&entries).filter(|it| it.has(needed)) {
            let (lms, strays) = (survey.lms, survey.strays);
            let stray = |name| Pending { name, ..Pending::at(path, Content::Stray) };
            let strays = strays.into_iter().map(stray);
            return Some(students(path, lms, entries).into_iter().chain(strays).collect());
        }
        entries = inside_wrapper(entries, budget)?;
    }
    None
}

/// Where `paths` are mostly the entries of an unpacked download, as after `download/*`: the students
/// that each path stands for. A student's several entries are one submission, at the first of them.
pub fn regroup(paths: &[PathBuf]) -> Option<Vec<Option<Vec<Pending>>>> {
    let is_claimed =
        |path: &&PathBuf| Lms::ALL.iter().any(|it| it.claim(&short_name(path)).is_some());
    let folder = paths.iter().find(is_claimed)?.parent()?;
    let places = Vec::from_iter((0..paths.len()).filter(|&it| paths[it].parent() == Some(folder)));
    let entries = places.iter().map(|&place| Entry::inside(&paths[place]).ok());
    let entries: Vec<_> = entries.collect::<Option<_>>().filter(|_| places.len() > 1)?;
    let lms = Survey::of(&entries).filter(|it| it.has(Evidence::MostNames))?.lms;
    let mut owners = BTreeMap::<_, Vec<usize>>::new();
    for (entry, place) in entries.iter().zip(places) {
        if let Some(Claim { student, id, .. }) = lms.claim(&entry.name) {
            owners.entry((student.to_owned(), id.to_owned())).or_default().push(place);
        }
    }
    let mut splits = vec![None; paths.len()];
    // Both are in the order of their owners.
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

/// How to say what a path holds.
pub fn hint(path: &Path) -> String {
    format!(
        "If it holds a class, name it with --class {}. If it is one student's, add --bulk never.",
        quoted_path(path)
    )
}

/// A zip that is cut short has lost its index, but still starts with its first entry's name.
pub fn starts_as_download(path: &Path) -> bool {
    let Some(name) = archive::first_zip_name(path) else { return false };
    let starts = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
    starts.take(MAX_WRAPPERS + 1).any(|start| {
        Lms::ALL.into_iter().any(|lms| {
            let claim = lms.claim(&name[start..]);
            claim.is_some_and(|it| lms != Lms::Canvas || it.id.len() >= MIN_CANVAS_ID)
        })
    })
}

/// How many students the names of `entries` give, where that is no chance, and in whose layout.
pub fn students_named(entries: &[Entry]) -> Option<(Lms, usize)> {
    Survey::of(entries).filter(|it| !it.may_be_chance).map(|it| (it.lms, it.students))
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
struct Survey {
    lms: Lms,
    students: usize,
    /// Canvas's pattern also fits `lab_1_2_main.py` and `oslo_2020_01_rain.csv`.
    may_be_chance: bool,
    /// The top-level names that are nobody's, but for documents such as a gradebook.
    strays: BTreeSet<String>,
}

impl Survey {
    fn of(entries: &[Entry]) -> Option<Self> {
        let names = || entries.iter().map(|entry| entry.name.as_str());
        let fitting = |lms: &Lms| names().filter_map(|name| lms.claim(name)).count();
        let lms = Lms::ALL.into_iter().max_by_key(fitting)?;
        let (mut owners, mut strays, mut has_code) = (BTreeSet::new(), BTreeSet::new(), false);
        for Entry { name, source, .. } in entries {
            let top = name.split('/').next().unwrap_or_default();
            // A download is often unpacked where it lies.
            let is_packed =
                || matches!(source, Source::Disk(path) if is_archive(top) && holds_students(path));
            if let Some(claim) = lms.claim(name) {
                owners.insert((claim.student, claim.id));
                has_code |= !names::is_document(claim.file);
            } else if names::escapes(name)
                || !(name.is_empty() || is_packed() || names::is_document(top))
            {
                strays.insert(top.to_owned());
            }
        }
        let (first, id) = *owners.first()?;
        let is_series = !first.is_empty()
            && owners.iter().all(|(student, _)| *student == first)
            && (owners.len() > 1 || id.len() < MIN_CANVAS_ID);
        let may_be_chance = lms == Lms::Canvas && (is_series || !has_code);
        Some(Self { lms, students: owners.len(), may_be_chance, strays })
    }

    fn has(&self, evidence: Evidence) -> bool {
        let students_per_stray = match evidence {
            Evidence::AnyName => return true,
            Evidence::MostNames => 1,
            Evidence::NearlyAllNames => STUDENTS_PER_STRAY,
        };
        !self.may_be_chance && self.strays.len() * students_per_stray <= self.students
    }
}

/// Whether an archive is a download, and no late submission that was put beside one.
fn holds_students(archive: &Path) -> bool {
    archive.is_file() && split(archive, Evidence::AnyName).is_some()
}

fn students(path: &Path, lms: Lms, entries: Vec<Entry>) -> Vec<Pending> {
    let mut shares: BTreeMap<(String, String), Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        if let Some(Claim { student, id, .. }) = lms.claim(&entry.name) {
            let owner = (student.to_owned(), id.to_owned());
            shares.entry(owner).or_insert_with(|| Vec::with_capacity(1)).push(entry);
        }
    }
    let title = title_length(&shares.keys().map(|(_, id)| id.as_str()).collect::<Vec<_>>());
    let download = Pending::at(path, Content::Stray);
    let pending = |((student, id), entries): ((String, String), Vec<Entry>)| {
        let (files, receipt) = last_attempt(lms, entries);
        let (name, student, id) = if lms == Lms::Blackboard {
            let username = receipt.username.filter(|name| id.ends_with(&format!("_{name}")));
            let username = username.unwrap_or_else(|| id[title..].to_owned());
            (username.clone(), receipt.student.unwrap_or_default(), username)
        } else {
            (format!("{}_{id}", if student.is_empty() { "anon" } else { &student }), student, id)
        };
        let student_name = Some(student).filter(|student| !student.is_empty());
        Pending {
            name,
            student_name,
            student_id: Some(id),
            content: Content::Share(files),
            ..download.clone()
        }
    };
    shares.into_iter().map(pending).collect()
}

/// Blackboard's titles and usernames may both hold `_`. The title is what all have in common.
fn title_length(owners: &[&str]) -> usize {
    let Some(first) = owners.first() else { return 0 };
    let mut ends = first.rmatch_indices('_').map(|(end, _)| end + 1);
    ends.find(|&end| owners.iter().all(|owner| owner.starts_with(&first[..end]))).unwrap_or(0)
}

/// The files of the last attempt that has any, by the student's names for them, and its receipt.
fn last_attempt(lms: Lms, entries: Vec<Entry>) -> (Vec<Entry>, Receipt) {
    let claims = || entries.iter().filter_map(|entry| Some((lms.claim(&entry.name)?, entry)));
    let best = claims().map(|(claim, _)| (claim.part, claim.attempt)).max().unwrap_or_default();
    let of_part = |part| claims().filter(move |(it, _)| (it.part, it.attempt) == (part, best.1));
    // A receipt only adds the student's name, so the files are graded even if it can't be read.
    let receipt = of_part(Part::Receipt)
        .find(|(_, entry)| entry.is_file() && entry.size <= MAX_RECEIPT)
        .and_then(|(_, entry)| entry.read().ok())
        .map_or_else(Receipt::default, |bytes| Receipt::parse(&decode_file(&bytes)));
    let renamed = |(claim, entry): (Claim, &Entry)| {
        let original = receipt.files.iter().find(|(stored, _)| *stored == entry.name);
        // Some browsers send the whole path.
        let original = original.and_then(|(_, original)| original.rsplit(['/', '\\']).next());
        Entry { name: original.unwrap_or(claim.file).to_owned(), ..entry.clone() }
    };
    let uploads = || of_part(best.0).filter(|_| best.0 != Part::Receipt);
    let mut latest = BTreeMap::new();
    for (claim, _) in uploads() {
        let upload = latest.entry(claim.file).or_default();
        *upload = claim.upload.max(*upload);
    }
    let files = uploads().filter(|(claim, _)| latest[claim.file] == claim.upload);
    (files.map(renamed).collect(), receipt)
}

//! From the paths on a command line to one named submission for each student.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;

use super::bulk::{self, Threshold};
use super::pending::Content;
use super::{Bulk, Pending, class_path, pending};

/// What a command asks to have graded.
#[derive(Default)]
pub struct Listing<'a> {
    /// Paths that the caller says hold a class.
    pub classes: &'a [PathBuf],
    pub submissions: &'a [PathBuf],
    pub bulk: Bulk,
    /// The newest mark of each name that earlier runs have given.
    pub earlier: &'a [EarlierMark],
    /// The students' ids in a roster, which settle names that can be read in two ways.
    pub ids: &'a [String],
}

/// The submission that an earlier run gave a mark to.
#[derive(Debug, Clone)]
pub struct EarlierMark {
    pub name: String,
    pub student_id: Option<String>,
    /// As in [`Pending::source`], where that was recorded.
    pub source: Option<PathBuf>,
}

/// The students of each path that is split.
type Splits = Vec<Option<Vec<Pending>>>;

impl Listing<'_> {
    /// The submissions in their order, with the students of a download by name.
    pub fn list(&self) -> Result<Vec<Pending>, String> {
        for path in self.classes.iter().chain(self.submissions) {
            path.symlink_metadata().map_err(|error| {
                format!("can't find the submission {}: {error}", quoted_path(path))
            })?;
        }
        let mut found = Vec::new();
        for path in self.classes {
            found.extend(class_path::students(path, self.ids)?);
        }
        let splits = match self.bulk {
            Bulk::Always => self
                .submissions
                .iter()
                .map(|it| bulk::split(it, Threshold::AnyName, self.ids))
                .collect(),
            Bulk::Auto => self.guess(),
            Bulk::Never => vec![None; self.submissions.len()],
        };
        for (path, students) in self.submissions.iter().zip(splits) {
            found.extend(students.unwrap_or_else(|| vec![Pending::at(path, Content::Path)]));
        }
        Ok(self.with_unique_names(found))
    }

    /// A student can lay a zip out as a download. So beside other submissions, a path is split only
    /// if it was a download in an earlier run too.
    fn guess(&self) -> Splits {
        let paths = self.submissions;
        let students = self.earlier.iter().filter(|it| it.student_id.is_some());
        let downloads: HashSet<_> = students.filter_map(|it| it.source.as_deref()).collect();
        let is_known =
            |path: &Path| !downloads.is_empty() && downloads.contains(&*pending::source(path));
        let split = |path: &PathBuf| bulk::split(path, Threshold::NearlyAllNames, self.ids);
        let all = || paths.iter().map(|path| split(path).map(Some)).collect();
        let splits =
            bulk::regroup(paths, self.ids).or_else(|| self.classes.is_empty().then(all)?);
        let mut splits: Splits = splits.unwrap_or_else(|| vec![None; paths.len()]);
        for (path, students) in paths.iter().zip(&mut splits) {
            if students.is_none() && is_known(path) {
                *students = split(path);
            }
        }
        let duplicates = {
            let duplicate = DuplicateCheck::new(self.earlier, splits.iter().flatten().flatten());
            let of = |(path, students): (&PathBuf, &Option<Vec<Pending>>)| {
                let mut students = students.iter().flatten();
                students.find_map(|student| duplicate.about(student, is_known(path)))
            };
            Vec::from_iter(paths.iter().zip(&splits).map(of))
        };
        for ((path, split), duplicate) in paths.iter().zip(&mut splits).zip(duplicates) {
            if let Some(duplicate) = duplicate {
                let why =
                    format!("This looks like a download, but {duplicate}. {}", bulk::hint(path));
                *split = Some(vec![Pending::at(path, Content::Ambiguous(why))]);
            }
        }
        splits
    }

    /// Makes names unique. A name that clashes, in this run or with another path's earlier mark,
    /// becomes its path, and then gets a number.
    fn with_unique_names(&self, mut found: Vec<Pending>) -> Vec<Pending> {
        let (mut owners, mut known, mut uses) = (HashMap::new(), HashMap::new(), HashMap::new());
        for EarlierMark { name, student_id, source } in self.earlier {
            owners.extend(source.as_ref().map(|source| (name, source)));
            known.extend(source.as_ref().filter(|_| student_id.is_none()).map(|it| (it, name)));
        }
        for pending in &found {
            *uses.entry(pending.name.clone()).or_insert(0) += 1;
        }
        let (mut taken, mut numbers) = (HashSet::new(), HashMap::new());
        for pending in &mut found {
            let path = pending.path.to_string_lossy();
            let is_anothers =
                |name: &String| owners.get(name).is_some_and(|it| **it != pending.source);
            let is_shared = uses[&pending.name] > 1;
            let wanted =
                if pending.is_from_download() || matches!(pending.content, Content::Unmatched) {
                    let folder = is_shared.then(|| format!("{}/", path.trim_end_matches('/')));
                    folder.unwrap_or_default() + &pending.name
                } else {
                    let earlier = known.get(&pending.source).map(|name| (*name).clone());
                    let short = (!is_shared).then(|| pending.name.clone());
                    let mut names = earlier.into_iter().chain(short).chain([path.into_owned()]);
                    names
                        .find(|name| !is_anothers(name))
                        .unwrap_or_else(|| pending.source.to_string_lossy().into())
                };
            pending.name = wanted.clone();
            while !taken.insert(pending.name.clone()) {
                let number = numbers.entry(wanted.clone()).or_insert(1);
                *number += 1;
                pending.name = format!("{wanted} ({number})");
            }
        }
        found
    }
}

/// A submission's name or a student's id. Sharing either would let one mark pass for another's.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Name(&'a str),
    Id(&'a str),
}

fn identities<'a>(name: &'a str, id: Option<&'a str>) -> impl Iterator<Item = Identity<'a>> {
    [Identity::Name(name)].into_iter().chain(id.map(Identity::Id))
}

/// Detects when splitting a path would give a student a second mark, from another source.
struct DuplicateCheck<'a> {
    earlier: HashMap<Identity<'a>, Vec<&'a EarlierMark>>,
    now: HashMap<Identity<'a>, HashSet<&'a Path>>,
    /// Whether most earlier students are here again, which decides for marks with no recorded
    /// source.
    is_same_class: bool,
}

impl<'a> DuplicateCheck<'a> {
    fn new(marks: &'a [EarlierMark], students: impl Iterator<Item = &'a Pending>) -> Self {
        let (mut earlier, mut now) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, HashSet<_>>::new());
        for student in students.filter(|it| it.student_id.is_some()) {
            for identity in identities(&student.name, student.student_id.as_deref()) {
                now.entry(identity).or_default().insert(&*student.source);
            }
        }
        for mark in marks {
            for identity in identities(&mark.name, mark.student_id.as_deref()) {
                earlier.entry(identity).or_default().push(mark);
            }
        }
        let class = marks.iter().filter(|it| it.student_id.is_some());
        let again = class.clone().filter(|it| now.contains_key(&Identity::Name(&it.name))).count();
        Self { is_same_class: 2 * again > class.count(), earlier, now }
    }

    fn about(&self, student: &Pending, is_known_download: bool) -> Option<String> {
        let (name, id) = (quoted(&student.name), student.student_id.as_deref()?);
        identities(&student.name, Some(id)).find_map(|identity| {
            let marks = self.earlier.get(&identity).map_or(&[][..], Vec::as_slice);
            let is_own = |it: &&EarlierMark| {
                it.source.as_ref().map_or(self.is_same_class, |it| *it == student.source)
            };
            if let Some(other) = marks.first().filter(|_| !marks.iter().any(is_own)) {
                let place = other.source.as_deref().map_or("an earlier run".into(), quoted_path);
                return Some(format!("{name} already has a mark from {place}"));
            }
            let other = self.now.get(&identity)?.iter().find(|it| **it != student.source)?;
            (!is_known_download).then(|| format!("{name} is in {} too", quoted_path(other)))
        })
    }
}

//! The class page's groups of students: those who need a look, and those who failed alike.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use super::failure::{Failure, first_error};
use crate::report::redact::never_ran;
use crate::report::spool::Marks;
use crate::report::summary::Summary;
use crate::report::text::{self, verdict_words};
use crate::{CaseMark, GradeStatus, GradeVerdict, Mark};

/// The most groups of students who failed alike, and the most names that one group lists.
const MAX_ALIKE: usize = 20;
const MAX_NAMES: usize = 100;
/// The most distinct failures that are counted, which bounds the memory.
const MAX_FAILURES: usize = 200_000;
const NOTE_LIMIT: usize = 160;

/// An id, a title, and who is meant.
type Reason = (&'static str, &'static str, fn(&Mark) -> bool);

const REASONS: [Reason; 5] = [
    ("review", "Needs your review", |mark| mark.status == GradeStatus::NeedsReview),
    ("fault", "Could not be graded", |mark| mark.status == GradeStatus::Ungradable),
    ("unrun", "Invalid, or did not compile", never_ran),
    ("zero", "Ran, but won no points", |mark| {
        let is_accepted = mark.verdict == Some(GradeVerdict::Accepted);
        mark.score == Some(0.0) && mark.max_score > 0.0 && !is_accepted && !never_ran(mark)
    }),
    ("late", "Late", |mark| mark.late),
];

#[derive(Default)]
pub struct Group {
    /// The id of its filter, and a class of its rows.
    pub id: String,
    pub title: String,
    pub note: String,
    pub count: usize,
    pub members: Vec<Member>,
    /// The first member's failure.
    pub sample: Option<CaseMark>,
    /// The hash of the failure that its members share, and how many more they share.
    failure: u64,
    other_cases: usize,
}

pub struct Member {
    pub row: usize,
    pub who: String,
    pub note: String,
}

pub struct Groups {
    pub to_look_at: Vec<Group>,
    pub alike: Vec<Group>,
}

#[derive(Default)]
struct Tally {
    count: usize,
    /// A hash of the rows that have this failure.
    rows: u64,
    /// How many distinct failures were met before it.
    order: usize,
}

impl Groups {
    pub fn of(marks: Marks, summary: &Summary) -> io::Result<Self> {
        let group = |(id, title, _): Reason| Group {
            id: id.into(),
            title: title.into(),
            ..Group::default()
        };
        let mut to_look_at = Vec::from(REASONS.map(group));
        let mut tallies: HashMap<u64, Tally> = HashMap::new();
        for (row, mark) in marks.iter().enumerate() {
            let mark = mark?;
            for (group, _) in to_look_at.iter_mut().zip(REASONS).filter(|(_, it)| it.2(&mark)) {
                group.add(row, &mark, why(&mark, group.id == "late"));
            }
            for (key, ..) in failures(&mark, summary) {
                let order = tallies.len();
                if order < MAX_FAILURES || tallies.contains_key(&key) {
                    let tally = tallies.entry(key).or_insert(Tally { order, ..Tally::default() });
                    (tally.count, tally.rows) = (tally.count + 1, hash((tally.rows, row)));
                }
            }
        }
        to_look_at.retain(|group| group.count > 0);
        Self { to_look_at, alike: largest(tallies) }.filled(marks, summary)
    }

    /// Adds the members and a sample to each group that failed alike.
    fn filled(mut self, marks: Marks, summary: &Summary) -> io::Result<Self> {
        for (row, mark) in marks.iter().enumerate() {
            let mark = mark?;
            for (key, failure, case) in failures(&mark, summary) {
                let Some(group) = self.alike.iter_mut().find(|it| it.failure == key) else {
                    continue;
                };
                if group.count == 0 {
                    group.describe(&mark, &failure, case);
                }
                group.add(row, &mark, String::new());
            }
        }
        Ok(self)
    }

    pub fn ids(&self) -> impl Iterator<Item = String> {
        self.to_look_at.iter().chain(&self.alike).map(|group| group.id.clone())
    }

    /// The ids of the groups that `mark` is in.
    pub fn ids_of(&self, mark: &Mark, summary: &Summary) -> Vec<String> {
        let keys = Vec::from_iter(failures(mark, summary).map(|(key, ..)| key));
        let alike =
            self.alike.iter().filter(|it| keys.contains(&it.failure)).map(|it| it.id.clone());
        REASONS.iter().filter(|it| it.2(mark)).map(|it| it.0.into()).chain(alike).collect()
    }
}

impl Group {
    fn add(&mut self, row: usize, mark: &Mark, note: String) {
        self.count += 1;
        if self.members.len() < MAX_NAMES {
            self.members.push(Member { row, who: text::name(&text::who(mark)), note });
        }
    }

    fn describe(&mut self, mark: &Mark, failure: &Failure, case: Option<&CaseMark>) {
        let words = verdict_words(case.map_or(mark.verdict, |case| Some(case.verdict)));
        self.title = match (case, self.other_cases) {
            (None, _) => words.into(),
            (Some(case), 0) => format!("{words} in {}", text::name(&case.name)),
            (Some(case), more) => {
                format!(
                    "{words} in {} and {}",
                    text::name(&case.name),
                    text::counted(more, "more case")
                )
            }
        };
        self.note = text::line(&failure.cause, NOTE_LIMIT);
        let whole = |verdict| CaseMark {
            output: mark.message.clone(),
            ..CaseMark::new("The whole submission", mark.max_score, verdict, "")
        };
        self.sample = case.cloned().or(mark.verdict.map(whole));
    }
}

/// The failures that most students share. Those of the very same students make one group.
fn largest(tallies: HashMap<u64, Tally>) -> Vec<Group> {
    let mut shared = Vec::from_iter(tallies.into_iter().filter(|(_, tally)| tally.count > 1));
    shared.sort_by_key(|(_, tally)| (Reverse(tally.count), tally.order));
    let mut groups: Vec<(u64, Group)> = Vec::new();
    for (failure, Tally { rows, .. }) in shared {
        if let Some((_, group)) = groups.iter_mut().find(|it| it.0 == rows) {
            group.other_cases += 1;
        } else if groups.len() < MAX_ALIKE {
            let id = format!("alike{}", groups.len());
            groups.push((rows, Group { id, failure, ..Group::default() }));
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Each failure of `mark`, with its hash and its case.
fn failures<'a>(
    mark: &'a Mark,
    summary: &Summary,
) -> impl Iterator<Item = (u64, Failure<'a>, Option<&'a CaseMark>)> {
    let whole = never_ran(mark).then(|| Failure::of_submission(mark)).flatten();
    let of_cases = summary.place(mark).filter_map(|(place, case)| {
        Failure::of_case(case).map(|failure| (hash((place, &failure)), failure, Some(case)))
    });
    whole.map(|failure| (hash(&failure), failure, None)).into_iter().chain(of_cases)
}

fn why(mark: &Mark, wants_score: bool) -> String {
    match mark {
        _ if wants_score => text::out_of(mark.score, mark.max_score),
        _ if never_ran(mark) => text::line(first_error(&mark.message), NOTE_LIMIT),
        _ => text::line(&text::first_problem(mark), NOTE_LIMIT),
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

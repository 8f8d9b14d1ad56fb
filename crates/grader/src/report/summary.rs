//! The class at a glance, from one pass over its marks.

use std::collections::HashMap;
use std::io;

use super::redact::has_failed;
use super::spool::Marks;
use super::text;
use crate::{CaseMark, GradeStatus, GradeVerdict, Mark};

/// The most distinct cases that are counted. A report from a student's jail can invent cases.
const CASE_LIMIT: usize = 10_000;

#[derive(Default)]
pub struct Summary {
    /// The scores of the graded submissions, from lowest to highest.
    pub scores: Vec<f64>,
    pub max_score: f64,
    pub accepted: usize,
    pub ungradable: usize,
    pub to_review: usize,
    /// In the order in which they first appear.
    pub cases: Vec<CaseTally>,
    /// Indices into `cases`, by name and by how many earlier cases of the submission share that
    /// name.
    places: HashMap<(String, usize), usize>,
}

pub struct CaseTally {
    /// The name, escaped and on one line.
    pub name: String,
    pub hidden: bool,
    pub ran: usize,
    pub failed: usize,
}

impl Summary {
    pub fn of(marks: Marks) -> io::Result<Self> {
        let mut summary = Self::default();
        for mark in marks.iter() {
            summary.count(&mark?);
        }
        summary.scores.sort_by(f64::total_cmp);
        Ok(summary)
    }

    fn count(&mut self, mark: &Mark) {
        self.scores.extend(mark.score);
        self.max_score = self.max_score.max(mark.max_score);
        self.accepted += usize::from(mark.verdict == Some(GradeVerdict::Accepted));
        self.ungradable += usize::from(mark.status == GradeStatus::Ungradable);
        self.to_review += usize::from(mark.status == GradeStatus::NeedsReview);
        for (key, case) in keyed(mark) {
            if self.cases.len() < CASE_LIMIT && !self.places.contains_key(&key) {
                let name = key.0.clone();
                self.places.insert(key.clone(), self.cases.len());
                self.cases.push(CaseTally { name, hidden: case.hidden, ran: 0, failed: 0 });
            }
            if let Some(&place) = self.places.get(&key) {
                self.cases[place].ran += usize::from(case.verdict != GradeVerdict::Skipped);
                self.cases[place].failed += usize::from(has_failed(case));
            }
        }
    }

    /// The cases of `mark`, each with its place in `cases`.
    pub fn place<'a>(&self, mark: &'a Mark) -> impl Iterator<Item = (usize, &'a CaseMark)> {
        keyed(mark).filter_map(|(key, case)| Some((*self.places.get(&key)?, case)))
    }

    /// At most `count` cases with their indices, the most often failed first.
    pub fn most_failed(&self, count: usize) -> Vec<(usize, &CaseTally)> {
        let mut failed: Vec<_> = self.cases.iter().enumerate().collect();
        failed.retain(|(_, case)| case.failed > 0);
        failed.sort_by_key(|(_, case)| std::cmp::Reverse(case.failed));
        failed.truncate(count);
        failed
    }

    pub fn mean(&self) -> Option<f64> {
        let count = self.scores.len();
        (count > 0).then(|| self.scores.iter().sum::<f64>() / count as f64)
    }

    pub fn median(&self) -> Option<f64> {
        let last = self.scores.len().checked_sub(1)?;
        Some((self.scores[last / 2] + self.scores[last.div_ceil(2)]) / 2.0)
    }
}

fn keyed(mark: &Mark) -> impl Iterator<Item = ((String, usize), &CaseMark)> {
    let mut seen = HashMap::new();
    mark.cases.iter().map(move |case| {
        let name = text::name(&case.name);
        let repeats = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(0);
        ((name, repeats), case)
    })
}

/// The share of the points, from 0 to 1. Where there are none to win, the verdict decides.
pub fn fraction(mark: &Mark) -> Option<f64> {
    let score = mark.score?;
    Some(if mark.max_score > 0.0 {
        (score / mark.max_score).clamp(0.0, 1.0)
    } else {
        f64::from(mark.verdict == Some(GradeVerdict::Accepted))
    })
}

//! The data behind `templates/page.html`, which askama escapes. The page has no script: radio
//! buttons and the style sheet filter and sort.

mod failure;
mod groups;
mod shorten;

use std::cell::Cell;
use std::io::{self, Write};

use askama::Template;

use self::groups::Groups;
use self::shorten::shortened;
use super::redact::has_failed;
use super::spool::Marks;
use super::summary::{CaseTally, Summary, fraction};
use super::text::parts::{Listing, Part, parts};
use super::text::{self, TEXT_LIMIT, counted, name, number, out_of};
use crate::{GradeVerdict, Mark};

const MOST_FAILED: usize = 30;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: &'a str,
    marks: Marks<'a>,
    /// The mark, if the page is about one submission.
    only: Option<Mark>,
    summary: &'a Summary,
    groups: Groups,
    most_failed: Vec<(usize, &'a CaseTally)>,
    /// The chart has a bar for each step from zero, and one more for full marks.
    steps: usize,
    /// Set if the spool fails while the rows are rendered. askama would lose the error's cause.
    read_error: Cell<Option<io::Error>>,
}

pub fn write(out: &mut dyn Write, title: &str, marks: Marks) -> io::Result<()> {
    let summary = &Summary::of(marks)?;
    let max = summary.max_score;
    let page = Page {
        title: if title.is_empty() { "Marks" } else { title },
        marks,
        only: (marks.len() == 1).then(|| marks.only()).transpose()?,
        summary,
        groups: Groups::of(marks, summary)?,
        most_failed: summary.most_failed(MOST_FAILED),
        steps: if max.fract() == 0.0 && (1.0..=12.0).contains(&max) { max as usize } else { 10 },
        read_error: Cell::new(None),
    };
    page.write_into(out)?;
    page.read_error.take().map_or_else(|| writeln!(out), Err)
}

impl Page<'_> {
    /// Reads the marks one at a time, so that the page is never held in memory.
    fn rows(&self) -> impl Iterator<Item = Mark> {
        self.marks.iter().map_while(|it| it.map_err(|error| self.read_error.set(Some(error))).ok())
    }

    fn bar_of(&self, score: f64) -> usize {
        // The 1e-9 keeps 0.3 of 1 from falling just short of its step.
        ((score / self.summary.max_score * self.steps as f64 + 1e-9) as usize).min(self.steps)
    }

    /// For each bar of the chart: its range of points, its count, and its height in percent.
    fn bars(&self) -> Vec<(String, String, usize, usize)> {
        let mut counts = vec![0; self.steps + 1];
        self.summary.scores.iter().for_each(|score| counts[self.bar_of(*score)] += 1);
        let tallest = counts.iter().copied().fold(1, usize::max);
        let start = |bar| number(self.summary.max_score * bar as f64 / self.steps as f64, 2);
        let bar = |(bar, count)| (start(bar), start(bar + 1), count, count * 100 / tallest);
        counts.into_iter().enumerate().map(bar).collect()
    }

    /// Each filter is a radio button, whose id is also a class of the rows that it keeps.
    fn filter_ids(&self) -> impl Iterator<Item = String> {
        let kinds = ["pass", "fail", "ungradable"].map(String::from).into_iter();
        let bars = (0..=self.steps).map(|bar| format!("bar{bar}"));
        let cases = self.most_failed.iter().map(|(place, _)| format!("case{place}"));
        kinds.chain(bars).chain(cases).chain(self.groups.ids())
    }

    /// The ids of the bar, the failed cases and the groups whose filters keep this row.
    fn filters_of(&self, mark: &Mark) -> String {
        let is_listed = |place| self.most_failed.iter().any(|(at, _)| *at == place);
        let failed = self.summary.place(mark).filter(|(at, it)| has_failed(it) && is_listed(*at));
        let bar = mark.score.map(|score| format!("bar{}", self.bar_of(score)));
        let cases = failed.map(|(at, _)| format!("case{at}"));
        let groups = self.groups.ids_of(mark, self.summary);
        Vec::from_iter(bar.into_iter().chain(cases).chain(groups)).join(" ")
    }
}

fn passage(text: &str) -> String {
    text::block(text, TEXT_LIMIT)
}

fn points(points: Option<f64>) -> String {
    points.map_or("-".into(), |points| number(points, 2))
}

/// What the rows are sorted by: the share of the points in ten-thousandths, or -1 for no mark.
fn rank(mark: &Mark) -> i32 {
    fraction(mark).map_or(-1, |share| (share * 1e4) as i32)
}

fn css_class(verdict: Option<GradeVerdict>) -> &'static str {
    match verdict {
        Some(GradeVerdict::Accepted) => "pass",
        Some(GradeVerdict::Skipped) => "skip",
        Some(_) => "fail",
        None => "ungradable",
    }
}

/// The line of `listing` that differs. Empty if the text has ended there.
fn differing(listing: &Listing) -> &str {
    listing.rows.iter().find(|row| row.differs && row.number.is_some()).map_or("", |row| &row.text)
}

/// What `line` shares with the start of `other`, what differs, and what it shares with the end.
fn split_at_change<'a>(line: &'a str, other: &str) -> (&'a str, &'a str, &'a str) {
    fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
    }
    let (before, rest) = line.split_at(shared(line.chars(), other.chars()));
    let end = shared(rest.chars().rev(), other[before.len()..].chars().rev());
    let (change, after) = rest.split_at(rest.len() - end);
    (before, change, after)
}

//! Which cases run, and how their results become one score.

use crate::engine::{Attempt, Case, Scoring};
use crate::marks::rounded;
use crate::{CaseMark, GradeVerdict, Mark, Result};

/// A package's tree of groups.
#[derive(Default)]
pub struct Groups {
    pub root: Group,
    /// 1 for a pass-fail problem. Where scores have no bound, the best of `submissions/accepted`.
    pub max_score: f64,
    pub is_scoring: bool,
}

#[derive(Debug, Default)]
pub struct Group {
    pub name: String,
    pub items: Vec<Item>,
    pub aggregate: Aggregate,
    pub passes: Passes,
    /// None if the score is unbounded.
    pub max_score: Option<f64>,
    /// The group's first failure skips the rest of the group.
    pub stops: bool,
    pub ignores_sample: bool,
    /// The group runs only if every case of these groups is accepted.
    pub requires: Vec<String>,
}

#[derive(Debug)]
pub enum Item {
    /// An index into all the cases.
    Case(usize),
    Group(Group),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Aggregate {
    #[default]
    Sum,
    Average,
    Min,
    Max,
    /// The group's `max_score`, or nothing.
    PassFail,
}

/// How many of a group's items must be accepted for the group to be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Passes {
    #[default]
    WithAll,
    WithAny,
    Always,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    passed: bool,
    score: f64,
}

impl Item {
    pub fn group(&self) -> Option<&Group> {
        match self {
            Self::Group(group) => Some(group),
            Self::Case(_) => None,
        }
    }

    fn cases(&self) -> Vec<usize> {
        match self {
            Self::Case(index) => vec![*index],
            Self::Group(group) => group.items.iter().flat_map(Self::cases).collect(),
        }
    }
}

impl Aggregate {
    fn of(self, scores: &[f64]) -> f64 {
        let (all, sum) = (scores.iter().copied(), scores.iter().sum());
        match self {
            Self::Sum | Self::PassFail => sum,
            Self::Average => sum / scores.len().max(1) as f64,
            Self::Min => all.reduce(f64::min).unwrap_or_default(),
            Self::Max => all.reduce(f64::max).unwrap_or_default(),
        }
    }
}

impl Group {
    /// Makes `max_score` the most that can be reached, here and in the groups within.
    pub fn resolve_max_score(&mut self, cases: &[Case]) {
        for item in &mut self.items {
            if let Item::Group(group) = item {
                group.resolve_max_score(cases);
            }
        }
        if self.aggregate == Aggregate::PassFail {
            return;
        }
        let bounds = self.items.iter().filter(|item| self.counts(item)).map(|item| match item {
            Item::Case(index) => cases[*index].max_score(),
            Item::Group(group) => group.max_score,
        });
        let reachable = bounds.collect::<Option<Vec<_>>>().map(|all| self.aggregate.of(&all));
        self.max_score = reachable.into_iter().chain(self.max_score).reduce(f64::min).map(rounded);
    }

    fn counts(&self, item: &Item) -> bool {
        !(self.ignores_sample && item.group().is_some_and(|group| group.name == "sample"))
    }
}

impl Scoring for Groups {
    fn max_score(&self) -> f64 {
        self.max_score
    }

    fn score(&self, attempt: &Attempt) -> Result<Mark> {
        let skipped = |case: &Case| {
            case.weight.mark(GradeVerdict::Skipped, "Not run, since an earlier case had failed.")
        };
        let mut cases: Vec<_> = attempt.suite.cases.iter().map(skipped).collect();
        let tally = self.root.tally(attempt, &mut cases)?;
        for case in &mut cases {
            (case.score, case.max_score) = (rounded(case.score), rounded(case.max_score));
        }
        let mut mark = Mark::of_cases(self.max_score, cases);
        mark.score = Some(rounded(tally.score));
        if tally.passed && !self.is_scoring {
            mark.verdict = Some(GradeVerdict::Accepted);
        }
        Ok(mark)
    }
}

impl Group {
    /// Fills in the `marks` of the group's cases, which then add up to the group's score.
    fn tally(&self, attempt: &Attempt, marks: &mut [CaseMark]) -> Result<Tally> {
        let is_met = |name: &String| {
            let mut needed = marks.iter().filter(|case| case.name.starts_with(&format!("{name}/")));
            needed.all(|case| case.is_accepted())
        };
        let runs = self.requires.iter().all(is_met);
        let mut tallies = Vec::new();
        for (position, item) in self.items.iter().enumerate().take_while(|_| runs) {
            let tally = match item {
                Item::Group(inner) => inner.tally(attempt, marks)?,
                Item::Case(index) => {
                    if position == 0 || self.items[position - 1].group().is_some() {
                        let rest = self.items[position..].iter();
                        let cases =
                            rest.take_while(|it| it.group().is_none()).flat_map(Item::cases);
                        attempt.run_ahead(&Vec::from_iter(cases), |_, _| self.stops);
                    }
                    marks[*index] = attempt.case(*index)?.remove(0);
                    Tally { passed: marks[*index].is_accepted(), score: marks[*index].score }
                }
            };
            if self.counts(item) {
                tallies.push(tally);
                if self.stops && !tally.passed {
                    break;
                }
            }
        }
        let passed = runs
            && match self.passes {
                Passes::WithAll => tallies.iter().all(|tally| tally.passed),
                Passes::WithAny => tallies.iter().any(|tally| tally.passed),
                Passes::Always => true,
            };
        let scores: Vec<_> = tallies.iter().map(|tally| tally.score).collect();
        let most = self.max_score.unwrap_or(f64::INFINITY);
        let score = match self.aggregate {
            Aggregate::PassFail if passed => most,
            Aggregate::PassFail => 0.0,
            other => other.of(&scores).min(most),
        };
        scale_points(self, score, marks);
        Ok(Tally { passed, score })
    }
}

/// Scales the points of a group's cases so that they add up to the group's.
fn scale_points(group: &Group, score: f64, marks: &mut [CaseMark]) {
    let (counted, ignored): (Vec<_>, Vec<_>) = group.items.iter().partition(|it| group.counts(it));
    for index in ignored.into_iter().flat_map(Item::cases) {
        (marks[index].score, marks[index].max_score) = (0.0, 0.0);
    }
    let cases: Vec<_> = counted.into_iter().flat_map(Item::cases).collect();
    let mut scale = |total: f64, points: fn(&mut CaseMark) -> &mut f64| {
        let sum: f64 = cases.iter().map(|index| *points(&mut marks[*index])).sum();
        for index in cases.iter().filter(|_| sum != 0.0) {
            *points(&mut marks[*index]) *= total / sum;
        }
    };
    scale(score, |case| &mut case.score);
    if let Some(most) = group.max_score {
        scale(most, |case| &mut case.max_score);
    }
}

//! An assignment's score: the sum of its cases' points, within the rules of their groups.

use jaild_protocol::text::quoted;

use crate::engine::{Attempt, Scoring, Suite};
use crate::marks::{Weight, all_accepted, rounded};
use crate::{CaseMark, GradeVerdict, Mark, Result};

const SKIPPED: &str = "Not marked, since an earlier case failed.";

pub struct Points {
    max_score: f64,
    stops_at_failure: bool,
}

impl Points {
    pub fn new(suite: &Suite, stops_at_failure: bool) -> Self {
        let sum: f64 = weights(suite).map(|weight| weight.points).sum();
        Self { max_score: rounded(sum), stops_at_failure }
    }

    /// Whether `later` is skipped once `earlier` has failed.
    fn stops(&self, earlier: &Weight, later: &Weight) -> bool {
        let group = earlier.group.as_ref().filter(|_| earlier.group == later.group);
        self.stops_at_failure || group.is_some_and(|group| group.stops_at_failure)
    }
}

impl Scoring for Points {
    fn max_score(&self) -> f64 {
        self.max_score
    }

    fn score(&self, attempt: &Attempt) -> Result<Mark> {
        let cases = &attempt.suite.cases;
        attempt.run_ahead(&Vec::from_iter(0..cases.len()), |earlier, later| {
            self.stops(&cases[earlier].weight, &cases[later].weight)
        });
        let mut marked: Vec<(&Weight, Vec<CaseMark>)> = Vec::new();
        let (mut failed, mut functions): (Vec<&Weight>, _) = (Vec::new(), Vec::new());
        for (index, weight) in weights(attempt.suite).enumerate() {
            let marks = match index.checked_sub(cases.len()) {
                _ if failed.iter().any(|earlier| self.stops(earlier, weight)) => {
                    vec![weight.mark(GradeVerdict::Skipped, SKIPPED)]
                }
                None => attempt.case(index)?,
                Some(place) => {
                    if functions.is_empty() {
                        functions = attempt.function_tests()?;
                    }
                    functions[place].clone()?
                }
            };
            failed.extend((!all_accepted(&marks)).then_some(weight));
            marked.push((weight, marks));
        }
        for (weight, marks) in &mut marked {
            let Some(group) = weight.group.as_ref().filter(|it| it.is_all_or_nothing) else {
                continue;
            };
            if failed.iter().any(|other| other.group == weight.group) {
                for mark in marks {
                    if mark.is_accepted() {
                        let name = quoted(&group.name);
                        mark.message =
                            format!("Right, but the group {name} counts only as a whole.");
                    }
                    mark.score = 0.0;
                }
            }
        }
        Ok(Mark::of_cases(self.max_score, marked.into_iter().flat_map(|it| it.1).collect()))
    }
}

/// Function tests come last.
fn weights(suite: &Suite) -> impl Iterator<Item = &Weight> {
    let functions = suite.function_tests.iter().flat_map(|tests| &tests.weights);
    suite.cases.iter().map(|case| &case.weight).chain(functions)
}

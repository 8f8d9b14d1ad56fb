//! One submission, through all the cases of an assignment.

use std::sync::{Mutex, MutexGuard, PoisonError};

use jaild_protocol::Verdict;
use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;

use super::{Assignment, Weight};
use crate::grade::cases::Case;
use crate::grade::cases::prepare::{Halt, Prepared};
use crate::grade::intake::{self, Bulk, Unfit};
use crate::grade::{CaseMark, GradeVerdict, Jails, Mark, Submission, Ungradable};

const SKIPPED: &str = "Not marked, since an earlier case failed.";
const NOT_BUILT: Option<GradeVerdict> = Some(GradeVerdict::Run(Verdict::Compile));

impl Assignment {
    pub fn judge(&self, submission: &Submission, jails: &Jails) -> Result<Mark, Ungradable> {
        let mark = self.judge_trustingly(submission, jails)?;
        if self.references.is_empty() || self.suspects(&mark).next().is_none() {
            return Ok(mark);
        }
        // The instructor's own build, harness or test may be what failed.
        let reference = self.reference_mark(jails)?;
        let is_shared = |(step, _): &(&str, &str)| self.suspects(&mark).any(|it| it.0 == *step);
        let shared = self.suspects(&reference).find(is_shared).map(|(step, message)| {
            let step = if step.is_empty() { "to build".into() } else { quoted(step) };
            let path = quoted_path(&self.references[0]);
            Ungradable::Assignment(format!(
                "the reference solution {path} fails {step} too: mend that. {message}"
            ))
        });
        shared.map_or(Ok(mark), Err)
    }

    /// The failures in which the instructor's files had a part, by case. The build's has no name.
    fn suspects<'a>(&'a self, mark: &'a Mark) -> impl Iterator<Item = (&'a str, &'a str)> {
        // Function tests have one mark each, and come last.
        let functions = self.function_tests.as_ref().map_or(0, |(_, weights)| weights.len());
        let first_function = mark.cases.len().saturating_sub(functions);
        let is_suspect = move |&(index, mark): &(usize, &CaseMark)| {
            let is_harness = |case: &Case| case.is_harness && case.weight.name == mark.name;
            matches!(mark.verdict, GradeVerdict::WrongAnswer | GradeVerdict::Run(_))
                && (index >= first_function || self.cases.iter().any(is_harness))
        };
        // The reference's message goes into a student's report.
        let told = |it: &'a CaseMark| if it.hidden { "--check tells how." } else { &*it.message };
        let cases = mark
            .cases
            .iter()
            .enumerate()
            .filter(is_suspect)
            .map(move |(_, it)| (&*it.name, told(it)));
        (mark.verdict == NOT_BUILT).then_some(("", &*mark.message)).into_iter().chain(cases)
    }

    pub(super) fn reference_mark(&self, jails: &Jails) -> Result<Mark, Ungradable> {
        let mut known = lock(&self.reference_mark);
        if let Some(mark) = &*known {
            return Ok(mark.clone());
        }
        let listed = intake::list_with(&self.references[..1], Bulk::Never)
            .map_err(Ungradable::Assignment)?;
        let mark = match listed[0].load() {
            Ok(reference) => self.judge_trustingly(&reference, jails)?,
            Err(Unfit::Invalid(why) | Unfit::Unreadable(why)) => {
                return Err(Ungradable::Assignment(format!(
                    "can't read the reference solution: {why}"
                )));
            }
        };
        Ok(known.insert(mark).clone())
    }

    /// Blames every failure on the submission.
    pub(in crate::grade) fn judge_trustingly(
        &self,
        submission: &Submission,
        jails: &Jails,
    ) -> Result<Mark, Ungradable> {
        let prepared = match self.recipe.prepare(submission, jails) {
            Ok(prepared) => prepared,
            Err(Halt::Zero(verdict, why)) => {
                return Ok(Mark::failed(self.max_score(), verdict, why));
            }
            Err(Halt::Ungradable(fault)) => return Err(fault),
        };
        let mut marked: Vec<_> = self
            .cases
            .iter()
            .map(|case| &case.weight)
            .zip(self.run_cases(&prepared, jails)?)
            .collect();
        if let Some((tests, weights)) = &self.function_tests {
            let marks = tests.judge(&prepared.sources, jails)?;
            marked
                .extend(weights.iter().zip(marks).map(|(it, mark)| (it, vec![weighed(it, mark)])));
        }
        // Cases run side by side, so some have run that come after a failure.
        let mut failed: Vec<&Weight> = Vec::new();
        for (weight, marks) in &mut marked {
            if failed.iter().any(|earlier| self.stops(earlier, weight)) {
                *marks = vec![weight.mark(GradeVerdict::Skipped, SKIPPED)];
            }
            failed.extend(has_failure(marks).then_some(*weight));
        }
        for (weight, marks) in &mut marked {
            let Some(group) = weight.group.as_ref().filter(|it| it.is_all_or_nothing) else {
                continue;
            };
            if failed.iter().any(|other| other.group == weight.group) {
                for mark in marks.iter_mut().filter(|mark| mark.verdict == GradeVerdict::Accepted) {
                    let name = quoted(&group.name);
                    mark.message = format!("Right, but the group {name} counts only as a whole.");
                    mark.score = 0.0;
                }
            }
        }
        Ok(Mark::of_cases(self.max_score(), marked.into_iter().flat_map(|it| it.1).collect()))
    }

    fn run_cases(
        &self,
        prepared: &Prepared,
        jails: &Jails,
    ) -> Result<Vec<Vec<CaseMark>>, Ungradable> {
        let (failed, fault) = (Mutex::new(Vec::new()), Mutex::new(None));
        let run = |&(index, case): &(usize, &Case)| {
            let stops = |&earlier: &usize| {
                earlier < index && self.stops(&self.cases[earlier].weight, &case.weight)
            };
            let is_needless = lock(&fault).is_some() || lock(&failed).iter().any(stops);
            if is_needless {
                return Vec::new();
            }
            let marks = case.judge(prepared, self.checker.as_ref(), jails);
            let mut marks = marks.map_err(|it| *lock(&fault) = Some(it)).unwrap_or_default();
            lock(&failed).extend(has_failure(&marks).then_some(index));
            for mark in &mut marks {
                if let Some(blame) = self.recipe.helpers.blame(&mark.output) {
                    mark.message = format!("{} {blame}", mark.message);
                }
            }
            marks
        };
        let marks = jails.map(&self.cases.iter().enumerate().collect::<Vec<_>>(), run);
        let fault = lock(&fault).take();
        fault.map_or(Ok(marks), Err)
    }

    /// Whether a failure of `earlier` leaves `later` out.
    fn stops(&self, earlier: &Weight, later: &Weight) -> bool {
        let group = earlier.group.as_ref().filter(|_| earlier.group == later.group);
        self.stops_at_failure || group.is_some_and(|group| group.stops_at_failure)
    }
}

/// A function test's mark, with what `assignment.toml` says of that test.
fn weighed(weight: &Weight, mark: CaseMark) -> CaseMark {
    let CaseMark { score, max_score, hidden, group, .. } = weight.mark(mark.verdict, "");
    CaseMark { score, max_score, hidden, group, ..mark }
}

fn has_failure(marks: &[CaseMark]) -> bool {
    marks.iter().any(|mark| mark.verdict != GradeVerdict::Accepted)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

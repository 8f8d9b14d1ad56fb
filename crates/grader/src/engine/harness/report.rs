//! The marks for a report of tests. A reference solution's report says which tests there are.

use std::sync::LazyLock;

use jaild_protocol::Verdict;
use jaild_protocol::text::{decode_file, excerpt};
use regex_lite::Regex;

use super::failing_line::failing_line;
use super::junit::{Status, Test};
use super::names::{has_word, is_test_file};
use super::{Harness, regex};
use crate::engine::output::tail;
use crate::engine::result::CaseResult;
use crate::engine::singles::{self, own_points};
use crate::engine::{Case, Report};
use crate::marks::Weight;
use crate::submission::Solution;
use crate::{CaseMark, GradeVerdict};

/// Matches a test that is always disabled, in Python, Java or GoogleTest, and captures its name.
static DISABLED: LazyLock<Regex> = LazyLock::new(|| {
    let marker = r"@(?:[\w.]*\.)?(?:skip|xfail|expectedFailure|Disabled|Ignore)\b";
    regex(&format!(r"{marker}(?s:.)*?\b(?:def|void) (\w+)|\b(DISABLED_\w+)"))
});
const MISSING: &str = "The test did not run.";
const WITHHELD: &str = "The test failed. Its output is withheld, since it runs with hidden tests.";

impl Harness {
    /// The marks for a student's run. `reference` is a solution's run that shows what a pass is.
    pub fn marks(
        &self,
        case: &Case,
        found: &CaseResult,
        reference: Option<(&Solution, &CaseResult)>,
    ) -> Vec<CaseMark> {
        let mut marks = match (&found.tests, &found.results) {
            (Some(tests), _) => self.by_report(case, tests, reference),
            (_, Some(results)) => {
                let own = reference.and_then(|(_, own)| own.results.as_ref());
                results.marks(&case.weight, case.full_score, own)
            }
            _ => {
                let mut mark = self.by_summary(case, found, reference);
                // An autograder prints its hidden tests too.
                let is_autograder = matches!(case.report, Some(Report::Results(_)));
                if !mark.hidden && (case.is_secret() || is_autograder) {
                    mark.staff_note = std::mem::take(&mut mark.output);
                }
                vec![mark]
            }
        };
        if let [only] = &mut marks[..] {
            (only.wall_ms, only.cpu_ms) = (found.mark.wall_ms, found.mark.cpu_ms);
        }
        marks
    }

    /// One mark for each test, unless the case is hidden.
    fn by_report(
        &self,
        case: &Case,
        reported: &[Test],
        reference: Option<(&Solution, &CaseResult)>,
    ) -> Vec<CaseMark> {
        let listed =
            reference.and_then(|(solution, own)| self.listed(own.tests.as_ref()?, solution));
        let tests = match &listed {
            Some(listed) => match_tests(listed, reported),
            None => {
                let mut tests = self.without_disabled(reported);
                for single in case.singles.iter().filter(|single| single.points.is_some()) {
                    if !reported.iter().any(|test| single.matches(test.names())) {
                        tests.push(missing(&single.pattern));
                    }
                }
                tests
            }
        };
        let names = |index: usize| listed.as_ref().map_or(&tests[index], |it| it[index]).names();
        let own = Vec::from_iter((0..tests.len()).map(|it| own_points(&case.singles, names(it))));
        let shares = singles::shares(case.weight.points, &own);
        if case.weight.hidden && case.singles.iter().all(|single| single.hidden != Some(false)) {
            return vec![single_mark(case, &tests, &shares)];
        }
        let is_hidden =
            |index| singles::is_hidden(&case.singles, names(index)).unwrap_or(case.weight.hidden);
        // Which files have hidden tests is told from their text, and may be wrong.
        let is_split =
            !tests.iter().enumerate().any(|(index, test)| test.is_open && is_hidden(index));
        let mark = |(index, test): (usize, &Test)| {
            let name = if case.is_secret() { names(index).0 } else { &test.name };
            let name = match tests.iter().any(|it| it.name == test.name && it.file != test.file) {
                true => format!("{}/{}: {name}", case.weight.name, test.file),
                false => format!("{}/{name}", case.weight.name),
            };
            let hidden = is_hidden(index);
            let weight = Weight { name, points: shares[index], hidden, ..case.weight.clone() };
            let mark = weight.mark(test.grade_verdict(), test.failure().unwrap_or_default());
            let output = test.details.trim().into();
            if hidden || !case.is_secret() || test.is_open && is_split || !test.has_failed() {
                let line = test.has_failed().then(|| self.line_of(case, test, hidden));
                return CaseMark { output, line: line.flatten().unwrap_or_default(), ..mark };
            }
            // The student's code can read a hidden test, and put it in a value or an exception.
            let staff_note = format!("{}\n{output}", mark.message).trim().into();
            let is_ours = test.verdict.is_some_and(|verdict| verdict != Verdict::Compile);
            let message = if is_ours { mark.message.clone() } else { WITHHELD.into() };
            CaseMark { message, staff_note, ..mark }
        };
        tests.iter().enumerate().map(mark).collect()
    }

    /// The statement at which `test` failed, if its reader may see all of that file.
    fn line_of(&self, case: &Case, test: &Test, is_hidden: bool) -> Option<String> {
        let Some(all) = case.framework() else {
            // Only a framework tells which file has which tests.
            let files = self.texts.iter().filter(|(name, _)| is_test_file(name));
            let files = Vec::from_iter(files.map(|(name, text)| (&**name, text)));
            return failing_line(&test.details, &files).filter(|_| is_hidden || !self.has_secrets);
        };
        let tests = if case.is_secret() && !is_hidden { all.open_part.as_ref()? } else { &**all };
        let (name, file) = tests.files.get_key_value(&test.file)?;
        failing_line(&test.details, &[(name, decode_file(&file.bytes))])
    }

    /// Describes a test that both the reference solution and the student fail, if there is one.
    pub fn shared_failure(
        &self,
        reported: &[Test],
        solution: &Solution,
        found: &CaseResult,
        case: &Case,
    ) -> Option<String> {
        // If the solution brings all the tests, students write their own, and there is no fixed
        // list.
        let Some(listed) = self.listed(reported, solution) else {
            let is_valid = reported.iter().any(|it| it.failure().is_none())
                && !reported.iter().any(Test::has_failed);
            return (!is_valid).then(|| "Its report has a failed test, or none that ran.".into());
        };
        let students = match_tests(&listed, found.tests.as_deref().unwrap_or_default());
        let mut both = listed.iter().zip(students);
        let (test, _) =
            both.find(|(own, students)| own.has_failed() && students.failure().is_some())?;
        Some(match case.is_secret() {
            true => "It fails one of the tests, and --check tells which.".into(),
            false => excerpt(&test.to_string(), 400),
        })
    }

    /// Drops the tests that the instructor disabled. Other skips count, since a student can cause
    /// them.
    fn without_disabled(&self, reported: &[Test]) -> Vec<Test> {
        let disabled = || self.texts.values().flat_map(|text| DISABLED.captures_iter(text));
        let is_disabled = |test: &Test| {
            let mut names = disabled().filter_map(|it| it.get(1).or(it.get(2)));
            test.status == Status::Skipped && names.any(|it| it.as_str() == own_name(&test.name))
        };
        let counted: Vec<_> = reported.iter().filter(|test| !is_disabled(test)).cloned().collect();
        if counted.is_empty() { reported.to_vec() } else { counted }
    }

    /// The tests that count: a reference solution's, without those that it skips or brings itself.
    pub fn listed<'a>(&self, reported: &'a [Test], solution: &Solution) -> Option<Vec<&'a Test>> {
        let texts: Vec<_> = self.own_tests(solution).collect();
        let is_own = |test: &Test| {
            let name = own_name(&test.name);
            texts.iter().any(|text| has_word(text, name)) && !self.mentions(name)
        };
        let counts = |test: &&Test| test.status != Status::Skipped;
        let listed: Vec<_> = reported.iter().filter(counts).filter(|test| !is_own(test)).collect();
        (!listed.is_empty()).then_some(listed)
    }
}

/// For each listed test, its result in the student's report.
fn match_tests(listed: &[&Test], reported: &[Test]) -> Vec<Test> {
    let mut left: Vec<_> = reported.iter().map(Some).collect();
    let mut take = |wanted: &Test, fits: &dyn Fn(&str) -> bool| {
        let fits = |test: &Test| test.file == wanted.file && fits(&test.name);
        left.iter_mut().find(|test| test.is_some_and(fits))?.take()
    };
    let exact: Vec<_> =
        listed.iter().map(|wanted| take(wanted, &|name| name == wanted.name)).collect();
    let result = |(wanted, exact): (&&Test, Option<&Test>)| {
        // Parameters that are drawn at random give a test another name in each run.
        let found =
            exact.or_else(|| take(wanted, &|name| function(name) == function(&wanted.name)));
        let Some(found) = found else {
            // A file that can't be loaded is reported as one test that nobody listed.
            let is_cause =
                |it: &&Test| it.has_failed() && listed.iter().all(|own| own.name != it.name);
            let mut in_file = reported.iter().filter(|it| it.file == wanted.file);
            return match in_file.find(is_cause) {
                Some(cause) if !cause.file.is_empty() => {
                    Test { name: wanted.name.clone(), ..cause.clone() }
                }
                cause => Test {
                    details: cause.map(|it| it.details.clone()).unwrap_or_default(),
                    file: wanted.file.clone(),
                    ..missing(&wanted.name)
                },
            };
        };
        found.clone()
    };
    listed.iter().zip(exact).map(result).collect()
}

fn missing(name: &str) -> Test {
    Test { name: name.into(), status: Status::Failed(MISSING.into()), ..Test::default() }
}

/// A test's name without its class and parameters.
fn own_name(name: &str) -> &str {
    function(name).rsplit(['.', ':']).next().unwrap_or_default()
}

fn function(name: &str) -> &str {
    name.split(['[', '(']).next().unwrap_or_default()
}

/// One mark for all of a hidden case's tests. The student's code can write the report, so separate
/// marks could spell out a hidden input.
fn single_mark(case: &Case, tests: &[Test], shares: &[f64]) -> CaseMark {
    let failures: Vec<_> =
        tests.iter().filter(|it| it.failure().is_some()).map(Test::to_string).collect();
    if failures.is_empty() {
        return case.weight.mark(GradeVerdict::Accepted, "");
    }
    let (passed, all) = (tests.len() - failures.len(), tests.len());
    let message = format!("{passed} of {all} tests passed.");
    let mut mark = case.weight.mark(GradeVerdict::WrongAnswer, message);
    if !case.weight.group.as_ref().is_some_and(|group| group.is_all_or_nothing) {
        let won = tests.iter().zip(shares).filter(|(test, _)| test.failure().is_none());
        mark.score = won.map(|(_, points)| points).sum::<f64>() + 0.0;
    }
    CaseMark { output: tail(failures.join("\n").as_bytes()), ..mark }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn passed(name: &str) -> Test {
        Test { name: name.into(), ..Test::default() }
    }

    proptest! {
        #[test]
        fn other_tests_add_and_remove_nothing(
            listed in prop::collection::vec("[ab]{1,2}", 1..6),
            others in prop::collection::vec("[xy]{1,2}", 0..6),
            ran in 0..6usize,
        ) {
            let listed: Vec<_> = listed.iter().map(|name| passed(name)).collect();
            let mut reported: Vec<_> = others.iter().map(|name| passed(name)).collect();
            reported.extend(listed.iter().take(ran).rev().cloned());
            let results = match_tests(&Vec::from_iter(&listed), &reported);
            prop_assert_eq!(results.len(), listed.len());
            let won = results.iter().filter(|test| test.failure().is_none()).count();
            prop_assert_eq!(won, ran.min(listed.len()));
        }
    }
}

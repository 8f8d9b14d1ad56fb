//! Parses Gradescope's `results.json`, and marks it. It was written in a student's jail, so it is
//! untrusted.

use jaild_protocol::text::{decode_file, excerpt};
use serde_json::{Map, Value};

use super::junit::MAX_TESTS;
use crate::marks::{Weight, rounded};
use crate::{CaseMark, GradeVerdict};

const MAX_SCORE: f64 = 1e9;
const MAX_OUTPUT: usize = 4000;
/// How many lines of stdout are tried as the start of the results.
const MAX_STARTS: usize = 20;

/// The score that earns all of a case's points.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FullScore {
    /// From a reference solution.
    Known(f64),
    /// From an empty submission, for which an autograder may have stopped early.
    Guessed(f64),
    /// Likewise, and the case's points rest on it.
    GuessedPoints(f64),
    Unknown,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Results {
    /// Overrides the sum of the tests.
    score: Option<f64>,
    output: String,
    is_hidden: bool,
    tests: Vec<Test>,
}

#[derive(Debug, Clone, PartialEq)]
struct Test {
    name: String,
    /// At most `max_score`, unless that is 0. A penalty is negative.
    score: f64,
    max_score: f64,
    has_passed: bool,
    output: String,
    is_hidden: bool,
}

/// An error completes a sentence that starts "The report", and quotes nothing of it.
pub fn parse(bytes: &[u8]) -> Result<Results, String> {
    let text = decode_file(bytes);
    // On stdout, the program's own lines may come first.
    let starts = text.rmatch_indices("\n{").map(|(at, _)| at).take(MAX_STARTS);
    let mut objects = [0].into_iter().chain(starts).map(|at| serde_json::from_str(&text[at..]));
    let top: Map<String, Value> =
        objects.find_map(Result::ok).ok_or("is not a whole JSON object")?;
    let listed = match top.get("tests") {
        None | Some(Value::Null) => &[][..],
        Some(Value::Array(tests)) if tests.len() <= MAX_TESTS => tests,
        Some(_) => return Err(format!("needs a list of at most {MAX_TESTS} `tests`")),
    };
    let (score, is_hidden) = (number(&top, "score")?, is_hidden(&top).unwrap_or(false));
    if score.is_none()
        && listed.iter().all(|test| test["score"].is_null() && test["max_score"].is_null())
    {
        return Err("has no score".into());
    }
    let test = |(index, test): (usize, &Value)| {
        Test::parse(test.as_object().ok_or("has a test that is no object")?, index, is_hidden)
    };
    let tests = listed.iter().enumerate().map(test).collect::<Result<_, _>>()?;
    Ok(Results { score, output: output(&top), is_hidden, tests })
}

impl Test {
    fn parse(test: &Map<String, Value>, index: usize, is_all_hidden: bool) -> Result<Self, String> {
        let (score, stated) = (number(test, "score")?, number(test, "max_score")?);
        let status = test.get("status").and_then(Value::as_str).map(|status| status == "passed");
        let max_score = stated.or(score).unwrap_or_default().max(0.0);
        let score = score.unwrap_or(if status == Some(true) { max_score } else { 0.0 });
        let name = test.get("name").and_then(Value::as_str).map(|name| excerpt(name.trim(), 200));
        Ok(Self {
            name: name.filter(|name| !name.is_empty()).unwrap_or_else(|| (index + 1).to_string()),
            score: if max_score > 0.0 { score.min(max_score) } else { score },
            max_score,
            has_passed: status.unwrap_or(score >= max_score),
            output: output(test),
            is_hidden: is_hidden(test).unwrap_or(is_all_hidden),
        })
    }

    fn mark(&self, case: &Weight, scale: f64) -> CaseMark {
        let (name, points) = (format!("{}/{}", case.name, self.name), self.max_score * scale);
        let weight = Weight { name, points, hidden: self.is_hidden, ..case.clone() };
        let (first, rest) = self.output.split_once('\n').unwrap_or((&self.output, ""));
        let (message, output) = match rest.is_empty() && first.len() <= 300 {
            true => (first.into(), String::new()),
            false => (excerpt(first, 300), self.output.clone()),
        };
        let mark = match (self.has_passed, message.is_empty()) {
            (true, _) => weight.mark(GradeVerdict::Accepted, message),
            (_, true) => weight.mark(GradeVerdict::WrongAnswer, "The test failed."),
            _ => weight.mark(GradeVerdict::WrongAnswer, message),
        };
        CaseMark { score: (self.score * scale).clamp(0.0, points), output, ..mark }
    }
}

impl Results {
    fn sum(&self, of: fn(&Test) -> f64) -> f64 {
        rounded(self.tests.iter().map(of).sum())
    }

    /// For the results of a right submission: the score that earns all of the case's points.
    pub fn full_score(&self) -> Option<f64> {
        let own = self.score.filter(|score| (score - self.sum(|test| test.score)).abs() > 1e-3);
        Some(own.unwrap_or_else(|| self.sum(|test| test.max_score))).filter(|full| *full > 0.0)
    }

    /// The sum of the tests' maxima, unless some may be missing. A file of tests that can't be
    /// loaded is reported as one failed test without points.
    pub fn sure_maximum(&self) -> Option<f64> {
        let is_whole = self.tests.iter().all(|test| test.has_passed || test.max_score > 0.0);
        Some(self.sum(|test| test.max_score)).filter(|sum| is_whole && *sum > 0.0)
    }

    /// Whether there are more tests than a guess allowed for.
    pub fn exceeds(&self, guess: f64) -> bool {
        self.sum(|test| test.max_score) > guess + 1e-3
    }

    /// The points of `case` for each unit of score. Where the full score is not known, a score
    /// counts as it is, since tests may be missing.
    fn scale(&self, case: &Weight, full_score: FullScore) -> f64 {
        let full_score = match full_score {
            FullScore::Known(score) => score,
            FullScore::Guessed(score) | FullScore::GuessedPoints(score) if !self.exceeds(score) => {
                score
            }
            _ => self.sum(|test| test.max_score).max(case.points),
        };
        if full_score > 0.0 { case.points / full_score } else { 0.0 }
    }

    /// One mark for the whole case.
    pub fn total(&self, case: &Weight, full_score: FullScore) -> CaseMark {
        let score = self.score.unwrap_or_else(|| self.sum(|test| test.score));
        let score = rounded(score * self.scale(case, full_score)).clamp(0.0, case.points);
        if score >= rounded(case.points) {
            return case.mark(GradeVerdict::Accepted, "");
        }
        let message = format!("The autograder gave {score} of {}.", rounded(case.points));
        CaseMark { score, ..case.mark(GradeVerdict::WrongAnswer, message) }
    }

    /// One mark for each test, unless the case is hidden. The marks add up to the total.
    pub fn marks(
        &self,
        case: &Weight,
        full_score: FullScore,
        reference: Option<&Self>,
    ) -> Vec<CaseMark> {
        let (mut total, scale) = (self.total(case, full_score), self.scale(case, full_score));
        if case.hidden {
            let failed = self.tests.iter().filter(|test| !test.has_passed).take(20);
            total.output = failed
                .map(|test| format!("{}: {}\n", test.name, excerpt(&test.output, 200)))
                .collect();
            return vec![total];
        }
        let listed = reference.map_or(&[][..], |reference| &reference.tests);
        let mut tests = self.tests.clone();
        for test in &mut tests {
            let mut alike = listed.iter().filter(|own| own.name == test.name).peekable();
            test.is_hidden |= alike.peek().is_some() && alike.all(|own| own.is_hidden);
        }
        let lost = |name: &str, max_score, is_hidden| {
            let output = "The test did not run.".into();
            Test { name: name.into(), score: 0.0, max_score, has_passed: false, output, is_hidden }
        };
        let absent =
            listed.iter().filter(|own| self.tests.iter().all(|test| test.name != own.name));
        let absent =
            Vec::from_iter(absent.map(|own| lost(&own.name, own.max_score, own.is_hidden)));
        let gap = case.points - self.sum(|test| test.max_score) * scale;
        let is_near = |one: f64, other: f64| (one - other).abs() < 1e-4;
        if is_near(absent.iter().map(|test| test.max_score * scale).sum(), gap)
            && !is_near(gap, 0.0)
        {
            tests.extend(absent);
        }
        let mut marks = Vec::from_iter(tests.iter().map(|test| test.mark(case, scale)));
        let sum = |of: fn(&CaseMark) -> f64| marks.iter().map(of).sum::<f64>();
        if is_near(sum(|it| it.score), total.score) && is_near(sum(|it| it.max_score), case.points)
        {
            if self.output.is_empty() {
                return marks;
            }
            let note = Weight { points: 0.0, ..case.clone() };
            total = note.mark(GradeVerdict::Accepted, "");
        } else {
            // A top-level score, a penalty or a bonus makes the tests mere information.
            marks = tests.iter().map(|test| test.mark(case, 0.0)).collect();
        }
        match self.is_hidden {
            true => total.staff_note.clone_from(&self.output),
            false => total.message = format!("{} {}", total.message, self.output).trim().into(),
        }
        marks.push(total);
        marks
    }

    pub fn has_hidden_tests(&self) -> bool {
        self.tests.iter().any(|test| test.is_hidden)
    }
}

/// Gradescope also takes a number in quotes.
fn number(object: &Map<String, Value>, key: &str) -> Result<Option<f64>, String> {
    let Some(value) = object.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let number = number.filter(|number: &f64| number.abs() <= MAX_SCORE);
    number.map(Some).ok_or_else(|| format!("has a `{key}` that is no number from -1e9 to 1e9"))
}

fn is_hidden(object: &Map<String, Value>) -> Option<bool> {
    object.get("visibility").filter(|value| !value.is_null()).map(|value| value != "visible")
}

fn output(object: &Map<String, Value>) -> String {
    let text = object.get("output").and_then(Value::as_str).unwrap_or_default().trim();
    match text.char_indices().nth(MAX_OUTPUT) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NUMBER: &str = r#"(0|1|2\.5|-3|1e9|1e-320|"4"|null)"#;

    #[test]
    fn a_score_must_be_a_number_of_sane_size() {
        for score in ["NaN", "\"NaN\"", "\"inf\"", "1e10", "1e999", "true", "[1]", "null"] {
            assert!(parse(format!("{{\"score\": {score}}}").as_bytes()).is_err(), "{score}");
        }
        assert_eq!(parse(b"{hello}\n{\"score\": \"2\"}\n").unwrap().score, Some(2.0));
    }

    proptest! {
        #[test]
        fn the_marks_stay_within_the_points(
            top in NUMBER,
            tests in prop::collection::vec((NUMBER, NUMBER), 0..4),
            full_score in prop::option::of(0.5..20.0),
        ) {
            let test = |(score, max): &(String, String)| format!(r#"{{"score": {score}, "max_score": {max}}}"#);
            let tests = Vec::from_iter(tests.iter().map(test)).join(",");
            let Ok(results) = parse(format!(r#"{{"score": {top}, "tests": [{tests}]}}"#).as_bytes()) else {
                return Ok(());
            };
            let case = Weight { name: "a".into(), points: 7.0, hidden: false, group: None };
            let marks = results.marks(&case, full_score.map_or(FullScore::Unknown, FullScore::Known), None);
            prop_assert!(marks.iter().all(|mark| (0.0..=mark.max_score).contains(&mark.score)));
            prop_assert!((marks.iter().map(|mark| mark.max_score).sum::<f64>() - 7.0).abs() < 1e-3);
        }
    }
}

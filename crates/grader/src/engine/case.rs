//! One test case: its job, its expected results and its points.

use std::collections::BTreeMap;
use std::sync::Arc;

use jaild_protocol::Job;
use jaild_protocol::client::{Files, Request};
use jaild_protocol::units::{KIB, MIB};

use super::harness::gradescope::FullScore;
use super::singles::Single;
use super::{FrameworkTests, Multiples};
use crate::Comparison;
use crate::marks::Weight;
use crate::validator::{CaseData, CheckerInput, Validator};

#[derive(Debug, Clone)]
pub struct Case {
    pub weight: Weight,
    pub score_rule: ScoreRule,
    pub reject_score: f64,
    /// Shown to a student who fails the case.
    pub hint: Option<String>,
    /// Without a `command`, the job's `argv` holds only the program's arguments.
    pub job: Job,
    pub command: Option<String>,
    pub files: Files,
    /// What may stand in for the large ones among `files`: see [`super::LargeFiles`].
    pub links: Option<Files>,
    pub input: CaseData,
    pub answer: Option<CaseData>,
    pub output_files: BTreeMap<String, CaseData>,
    pub report: Option<Report>,
    pub singles: Vec<Single>,
    /// For a `results.json`.
    pub full_score: FullScore,
    pub exit_code: u8,
    /// Used when there is no checker.
    pub comparison: Comparison,
    /// Takes the place of the suite's checkers.
    pub checker: Option<Arc<Validator>>,
    pub checker_args: Vec<String>,
    pub ignores_prompts: bool,
    /// Where there are any, `job` has the limits under which a reference solution is timed.
    pub multiples: Option<Multiples>,
}

/// Where the results of a case's tests come from.
#[derive(Debug, Clone)]
pub enum Report {
    /// The name of a file, or a pattern.
    JUnit(String),
    /// The name of Gradescope's file, or `-`.
    Results(String),
    Framework(Arc<FrameworkTests>),
}

/// How an accepted case is scored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ScoreRule {
    /// The case's points, whatever the checker says.
    Fixed,
    /// The checker's score, clamped to the case's points. A reference solution must earn them all.
    Clamped,
    /// The case's points, unless the checker gives less. Giving more is an error in the checker.
    AtMost,
    /// The checker's score, or this default if it gives none.
    Unbounded(Option<f64>),
}

impl Case {
    /// A case with defaults for every optional field.
    pub fn new(weight: Weight, job: Job, input: CaseData, answer: Option<CaseData>) -> Self {
        Self {
            weight,
            score_rule: ScoreRule::Clamped,
            reject_score: 0.0,
            hint: None,
            job,
            command: None,
            files: Files::default(),
            links: None,
            input,
            answer,
            output_files: BTreeMap::new(),
            report: None,
            singles: Vec::new(),
            full_score: FullScore::Unknown,
            exit_code: 0,
            comparison: Comparison::default(),
            checker: None,
            checker_args: Vec::new(),
            ignores_prompts: false,
            multiples: None,
        }
    }

    /// None if the score is unbounded.
    pub fn max_score(&self) -> Option<f64> {
        (!matches!(self.score_rule, ScoreRule::Unbounded(_))).then_some(self.weight.points)
    }

    /// Whether the result depends only on a command that shares the student's jail.
    pub fn depends_on_harness(&self) -> bool {
        self.report.is_some()
            || self.command.is_some() && self.answer.is_none() && self.output_files.is_empty()
    }

    pub fn framework(&self) -> Option<&Arc<FrameworkTests>> {
        match &self.report {
            Some(Report::Framework(tests)) => Some(tests),
            _ => None,
        }
    }

    /// Whether the case starts the submission as its language does by default.
    pub fn runs_program(&self) -> bool {
        self.command.is_none() && self.framework().is_none()
    }

    /// Whether the case is hidden, or has a hidden test. Students see nothing that its jail prints.
    pub fn is_secret(&self) -> bool {
        self.weight.hidden || self.singles.iter().any(|single| single.hidden == Some(true))
    }

    pub(super) fn checker_input(&self) -> Option<CheckerInput<'_>> {
        let answer = self.answer.as_ref()?;
        Some(CheckerInput { input: &self.input, answer, arguments: &self.checker_args })
    }

    /// The case's request, without a program or input.
    pub(super) fn request<'a>(&self) -> Request<'a> {
        Request { files: self.files.clone(), ..Request::new(self.job.clone()) }
    }
}

/// The size to allow for a correct output, which may have extra whitespace and longer numbers.
pub fn size_allowance(expected: u64) -> u64 {
    (expected * 3 + 64 * KIB).next_multiple_of(MIB)
}

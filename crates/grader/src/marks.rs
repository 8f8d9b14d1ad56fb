//! What grading finds. A [`Mark`] is also one line of `--format json`.

use jaild_protocol::{RefusalCode, Verdict};
use serde::{Deserialize, Serialize};

use crate::{Fault, Ungradable};

/// How many of a submission's visible cases keep their excerpts, and how many hidden ones.
const MAX_EXCERPTED: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GradeStatus {
    Graded,
    Ungradable,
    /// Only a person can tell what was handed in.
    NeedsReview,
}

impl GradeStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Graded => "graded",
            Self::Ungradable => "ungradable",
            Self::NeedsReview => "needs_review",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GradeVerdict {
    Accepted,
    WrongAnswer,
    /// The submission breaks a rule of the assignment.
    Invalid,
    /// The case did not run, since an earlier one had failed.
    Skipped,
    #[serde(untagged)]
    Run(Verdict),
}

impl GradeVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::WrongAnswer => "wrong_answer",
            Self::Invalid => "invalid",
            Self::Skipped => "skipped",
            Self::Run(verdict) => verdict.name(),
        }
    }
}

/// Starts the line of a mark's message that names the files which were not graded.
pub const LEFT_OUT: &str = "Left out: ";

/// The result of one submission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mark {
    pub submission: String,
    pub status: GradeStatus,
    /// The verdict of the first failed case. None if there is no mark, like `score`.
    pub verdict: Option<GradeVerdict>,
    #[serde(serialize_with = "any_points")]
    pub score: Option<f64>,
    #[serde(serialize_with = "points")]
    pub max_score: f64,
    /// What concerns the whole submission, such as a compiler's errors. Never from a hidden case.
    pub message: String,
    pub cases: Vec<CaseMark>,
    /// If ungradable: whose fault that is, and the code of any refusal behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    #[serde(default, skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub code: Option<RefusalCode>,
    /// From an LMS's bulk download.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub student_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub student_id: Option<String>,
    /// In place of `student_id`, where a Moodle download shows that a group handed this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_name: Option<String>,
    /// The LMS marked the submission late.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// A digest of the assignment and the submission, by which `--resume` knows it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseMark {
    pub name: String,
    pub verdict: GradeVerdict,
    #[serde(serialize_with = "points")]
    pub score: f64,
    #[serde(serialize_with = "points")]
    pub max_score: f64,
    /// For the student, unless the case is hidden.
    pub message: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// What a failed case ran, as a student would type it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<Excerpt>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Box<Outputs>>,
    /// The source of the statement at which a test failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub line: String,
    /// The end of what a failed case printed besides its answer, such as a traceback.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// For the staff alone, such as a checker's judge message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub staff_note: String,
    #[serde(default)]
    pub wall_ms: f64,
    #[serde(default)]
    pub cpu_ms: f64,
}

/// A case's name, points, visibility and group.
#[derive(Debug, Clone)]
pub struct Weight {
    pub name: String,
    pub points: f64,
    pub hidden: bool,
    pub group: Option<Group>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Group {
    pub name: String,
    pub is_all_or_nothing: bool,
    pub stops_at_failure: bool,
}

impl Weight {
    pub fn mark(&self, verdict: GradeVerdict, message: impl Into<String>) -> CaseMark {
        let (hidden, group) = (self.hidden, self.group.as_ref().map(|group| group.name.clone()));
        CaseMark { hidden, group, ..CaseMark::new(&self.name, self.points, verdict, message) }
    }
}

/// A few lines of both texts, around where they first differ.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// The number of the first line that is shown, and of the one that differs.
    pub first_line: usize,
    pub line: usize,
    pub expected: Vec<String>,
    pub got: Vec<String>,
}

/// What a failed case should have printed or written, and what it did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outputs {
    /// The file that was compared in place of stdout.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// Whether a checker decides, so that `expected` need not be the only right answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_checker: bool,
    pub expected: Excerpt,
    pub got: Excerpt,
    /// A digest of all that `got` is cut from.
    pub digest: String,
}

/// Some lines of a text, with invisible characters escaped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    /// How many lines are left out before `lines`, and after them.
    #[serde(skip_serializing_if = "is_zero")]
    pub before: usize,
    pub lines: Vec<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub after: usize,
    /// The last lines of a program that did not finish. They follow those that are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub end: Vec<String>,
    /// The number of the first line that differs. It is past the last if the text ends too soon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs: Option<usize>,
    /// An interactive case's input, which the checker reads in place of the program.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_checkers: bool,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// A whole number is written without a fraction.
fn points<S: serde::Serializer>(points: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    match *points as i64 {
        whole if whole as f64 == *points => serializer.serialize_i64(whole),
        _ => serializer.serialize_f64(*points),
    }
}

fn any_points<S: serde::Serializer>(score: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match score {
        Some(score) => points(score, serializer),
        None => serializer.serialize_none(),
    }
}

impl CaseMark {
    /// Scores all of `points` if the verdict is `Accepted`, and otherwise none.
    pub fn new(name: &str, points: f64, verdict: GradeVerdict, message: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            verdict,
            score: if verdict == GradeVerdict::Accepted { points } else { 0.0 },
            max_score: points,
            message: message.into(),
            hidden: false,
            group: None,
            difference: None,
            command: String::new(),
            input: None,
            outputs: None,
            line: String::new(),
            output: String::new(),
            staff_note: String::new(),
            wall_ms: 0.0,
            cpu_ms: 0.0,
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.verdict == GradeVerdict::Accepted
    }
}

impl Mark {
    /// A mark whose score is the sum of its cases.
    pub fn of_cases(max_score: f64, mut cases: Vec<CaseMark>) -> Self {
        for hidden in [false, true] {
            let has_excerpts = |case: &&mut CaseMark| {
                case.hidden == hidden && (case.input.is_some() || case.outputs.is_some())
            };
            for case in cases.iter_mut().filter(has_excerpts).skip(MAX_EXCERPTED) {
                (case.input, case.outputs) = (None, None);
            }
        }
        let failed = cases.iter().find(|case| !case.is_accepted());
        let verdict = failed.map_or(GradeVerdict::Accepted, |case| case.verdict);
        let score = rounded(cases.iter().map(|case| case.score).sum());
        Self { score: Some(score), cases, ..Self::failed(max_score, verdict, "") }
    }

    /// A zero for a submission that ran no case, as when it is invalid or does not compile.
    pub fn failed(max_score: f64, verdict: GradeVerdict, message: impl Into<String>) -> Self {
        Self {
            submission: String::new(),
            status: GradeStatus::Graded,
            verdict: Some(verdict),
            score: Some(0.0),
            max_score,
            message: message.into(),
            cases: Vec::new(),
            fault: None,
            code: None,
            student_name: None,
            student_id: None,
            group_name: None,
            late: false,
            key: String::new(),
        }
    }

    pub fn needs_review(max_score: f64, why: String) -> Self {
        let invalid = Self::failed(max_score, GradeVerdict::Invalid, why);
        Self { status: GradeStatus::NeedsReview, verdict: None, score: None, ..invalid }
    }

    pub fn ungradable(max_score: f64, why: Ungradable) -> Self {
        Self {
            status: GradeStatus::Ungradable,
            verdict: None,
            score: None,
            fault: Some(why.fault()),
            code: why.code(),
            ..Self::failed(max_score, GradeVerdict::Invalid, why.to_string())
        }
    }
}

pub fn all_accepted(marks: &[CaseMark]) -> bool {
    marks.iter().all(CaseMark::is_accepted)
}

/// Rounds to six places, so that ten cases of 0.1 make 1. Adding 0.0 turns -0.0 into 0.0.
pub fn rounded(points: f64) -> f64 {
    (points * 1e6).round() / 1e6 + 0.0
}

//! What grading finds. A [`Mark`] is also one line of `--format json`.

use jaild_protocol::{RefusalCode, Verdict};
use serde::{Deserialize, Serialize};

use super::{Fault, Ungradable};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GradeStatus {
    Graded,
    Ungradable,
    /// Only a person can tell what was handed in.
    NeedsReview,
}

impl GradeStatus {
    /// Its name in JSON.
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
    /// Its name in JSON.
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

/// The result of one submission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mark {
    pub submission: String,
    pub status: GradeStatus,
    /// That of the first failed case. None where it is ungradable, and so is `score`.
    pub verdict: Option<GradeVerdict>,
    #[serde(serialize_with = "any_points")]
    pub score: Option<f64>,
    #[serde(serialize_with = "points")]
    pub max_score: f64,
    /// What concerns the whole submission, such as a compiler's errors. Never from a hidden case.
    pub message: String,
    pub cases: Vec<CaseMark>,
    /// Where it is ungradable: whose fault that is, and the code of any refusal behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    #[serde(default, skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub code: Option<RefusalCode>,
    /// From an LMS's bulk download.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub student_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub student_id: Option<String>,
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

/// A few lines of both texts, around where they first differ.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// The number of the first line that is shown, and of the one that differs.
    pub first_line: usize,
    pub line: usize,
    pub expected: Vec<String>,
    pub got: Vec<String>,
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
    /// With all of `points` where it is accepted, and else none.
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
            output: String::new(),
            staff_note: String::new(),
            wall_ms: 0.0,
            cpu_ms: 0.0,
        }
    }
}

impl Mark {
    /// The sum of its cases.
    pub fn of_cases(max_score: f64, cases: Vec<CaseMark>) -> Self {
        let mut verdicts = cases.iter().map(|case| case.verdict);
        let failed = verdicts.find(|verdict| *verdict != GradeVerdict::Accepted);
        // Rounded, so that ten cases of 0.1 make 1.
        let score = (cases.iter().fold(0.0, |sum, case| sum + case.score) * 1e6).round() / 1e6;
        let verdict = failed.unwrap_or(GradeVerdict::Accepted);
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

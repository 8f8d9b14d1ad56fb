//! One finding of the doctor. What is not ok always comes with a hint.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// Jails work, but less safely or less evenly than they could.
    Warning,
    /// Jails can't work.
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Grade,
    pub finding: String,
    #[serde(rename = "cure")]
    pub hint: Option<String>,
}

/// A check that has no finding yet.
#[derive(Clone, Copy)]
pub struct Pending(&'static str);

impl Grade {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "problem",
        }
    }
}

impl Check {
    pub fn named(name: &'static str) -> Pending {
        Pending(name)
    }
}

impl Pending {
    pub fn ok(self, finding: impl Into<String>) -> Check {
        Check { name: self.0, status: Grade::Ok, finding: finding.into(), hint: None }
    }

    pub fn warning(self, finding: impl Into<String>, hint: impl Into<String>) -> Check {
        Check { status: Grade::Warning, hint: Some(hint.into()), ..self.ok(finding) }
    }

    pub fn problem(self, finding: impl Into<String>, hint: impl Into<String>) -> Check {
        Check { status: Grade::Problem, ..self.warning(finding, hint) }
    }
}

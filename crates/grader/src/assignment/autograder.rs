//! Serves the paths of Gradescope's container. A jail has no `/autograder`, so the instructor's
//! texts are made to name a folder in `/work`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::engine::harness::regex;

pub const ROOT: &str = "/autograder/";
pub const FOLDER: &str = ".autograder";
pub const SUBMISSION: &str = ".autograder/submission";
pub const RESULTS: &str = ".autograder/results/results.json";
/// Comes before the case's command.
pub const LAYOUT: &str = "mkdir -p .autograder/results && ln -s /work .autograder/source && \
                          ln -s /work/run_autograder .autograder/; ";

/// Borrows a text that has no such path.
pub fn relocated(text: &str) -> Cow<'_, str> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"(^|[^\w./~)}])/autograder\b"));
    PATH.replace_all(text, "${1}/work/.autograder")
}

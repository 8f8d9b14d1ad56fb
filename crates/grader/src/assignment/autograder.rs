//! Serves the paths of Gradescope's container. A jail has no `/autograder`, so the instructor's
//! texts are made to name a folder in `/work`.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::store::has_piece;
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

/// Whether a file of any size may have such a path.
pub fn is_named_in(path: &Path) -> bool {
    let (word, mut seen) = (ROOT.trim_end_matches('/'), Vec::new());
    let has_word = |piece: &[u8]| {
        seen.drain(..seen.len().saturating_sub(word.len()));
        seen.extend_from_slice(piece);
        String::from_utf8_lossy(&seen).contains(word)
    };
    File::open(path).and_then(|mut file| has_piece(&mut file, has_word)).unwrap_or(true)
}

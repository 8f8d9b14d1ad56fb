//! Gathers what the Python tests need to know of the rest of the assignment.

use std::path::{Path, PathBuf};

use jaild_toolchain::source::extension;

use crate::engine::Recipe;
use crate::files::{file_name, files_below, is_junk};
use crate::python::{FunctionTests, Params, TestInputs};
use crate::submission::Solution;
use crate::{Jails, Result};

pub fn load(
    folder: &Path,
    setup: &str,
    params: Option<&Params>,
    recipe: &Recipe,
    solutions: &[Solution],
    jails: &Jails,
) -> Result<Option<FunctionTests>> {
    let Recipe { helpers, job, overlay, data, entry, required, .. } = recipe;
    let expected =
        entry.iter().chain(required).filter(|it| extension(it) == "py").cloned().collect();
    let inputs = TestInputs { folder, setup, params, helpers, job, expected, overlay, data };
    let reference =
        || Ok(solutions.iter().find_map(|solution| recipe.python_sources(solution, jails)));
    FunctionTests::load(&inputs, reference, jails)
}

/// Whether a file in `folder` is named like one of tests.
pub fn may_be_in(folder: &Path) -> bool {
    let is_test = |(_, path): &(String, PathBuf)| {
        let name = file_name(path).to_lowercase();
        name.ends_with("_test.py") || name.starts_with("test_") && name.ends_with(".py")
    };
    files_below(folder, is_junk).is_ok_and(|files| files.iter().any(is_test))
}

//! Gathers what the Python tests need to know of the rest of the assignment.

use std::path::Path;

use jaild_toolchain::source::extension;

use crate::engine::Recipe;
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
    let large = &recipe.large.copies;
    let inputs = TestInputs { folder, setup, params, helpers, job, expected, overlay, data, large };
    let reference =
        || Ok(solutions.iter().find_map(|solution| recipe.python_sources(solution, jails)));
    FunctionTests::load(&inputs, reference, jails)
}

//! The instructor's solutions: reference solutions, and those in `wrong/`.

use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_toolchain::source::{extension, split_extension};

use crate::engine::{Recipe, Sample, Verify};
use crate::files::{is_junk, names_in};
use crate::intake::{Bulk, Listing};
use crate::submission::{Solution, is_document};
use crate::{CaseMark, GradeVerdict, Mark, Result, Ungradable};

/// The paths of the instructor's solutions.
pub struct SamplePaths {
    /// `solution` with any extension or none, and all that is in `solutions/`.
    pub right: Vec<PathBuf>,
    pub wrong: Vec<PathBuf>,
}

impl SamplePaths {
    pub fn find(root: &Path) -> Result<Self> {
        let list = |folder: &Path| {
            let names =
                names_in(folder, |name| name.starts_with('.') || is_junk(&name.to_lowercase()));
            names.map_err(|refusal| Ungradable::Assignment(refusal.message))
        };
        let paths_in =
            |folder: &Path| list(folder).map(|all| all.into_iter().map(|(_, path)| path));
        let mut places = Self { right: Vec::new(), wrong: Vec::new() };
        for (name, path) in list(root)? {
            match &*name.to_lowercase() {
                "solutions" if path.is_dir() => places.right.extend(paths_in(&path)?),
                "wrong" if path.is_dir() => places.wrong.extend(paths_in(&path)?),
                name if split_extension(name).0 == "solution" => places.right.push(path),
                _ => {}
            }
        }
        Ok(places)
    }
}

/// Documents, such as notes on a solution, are no work unless students hand in that kind of file.
fn is_work(name: &str, expected: &[String]) -> bool {
    let is_prose = is_document(name) || extension(name) == "tex";
    !is_prose || expected.iter().any(|it| extension(it) == extension(name))
}

/// Leaves out the folders and archives that hold only documents.
pub fn with_work(mut solutions: Vec<Solution>, recipe: &Recipe) -> Vec<Solution> {
    let expected = recipe.expected();
    let takes_anything = !recipe.needs_program && expected.is_empty();
    solutions
        .retain(|it| it.files.files.keys().any(|name| takes_anything || is_work(name, &expected)));
    solutions
}

pub fn read(root: &Path, paths: &[PathBuf], recipe: &Recipe) -> Result<Vec<Solution>> {
    let expected = recipe.expected();
    let mut solutions = Vec::new();
    for path in paths.iter().filter(|it| it.is_dir() || is_work(&it.to_string_lossy(), &expected)) {
        let unreadable = |why: String| {
            Ungradable::Assignment(format!("can't read the solution {}: {why}", quoted_path(path)))
        };
        let submissions = std::slice::from_ref(path);
        let listing = Listing { submissions, bulk: Bulk::Never, ..Listing::default() };
        let files = listing.list().map_err(unreadable)?[0]
            .load()
            .map_err(|error| unreadable(error.to_string()))?;
        let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
        solutions.push(Solution { name, files, ..Solution::default() });
    }
    Ok(solutions)
}

pub fn right(solution: Solution) -> Sample {
    let mismatch = |_: &[CaseMark], mark: &Mark| shortfall(mark);
    Sample { solution, skip_reason: None, verify: Verify::Nothing, mismatch: Box::new(mismatch) }
}

/// Why a reference solution's mark is not the full one.
pub fn shortfall(mark: &Mark) -> Option<String> {
    let is_lost = |it: &&CaseMark| it.score < it.max_score || !it.is_accepted();
    match mark.cases.iter().find(is_lost) {
        Some(case) => {
            let said = format!("{} {}", case.message, case.staff_note);
            Some(format!("it fails the case {}. {}", case.name, said.trim()))
        }
        None => (mark.verdict != Some(GradeVerdict::Accepted)).then(|| mark.message.clone()),
    }
}

pub fn wrong(solution: Solution) -> Sample {
    let mismatch = |_: &[CaseMark], mark: &Mark| {
        (mark.score >= Some(mark.max_score))
            .then(|| "it earns every point: add a case that it fails".into())
    };
    Sample { solution, skip_reason: None, verify: Verify::Failures, mismatch: Box::new(mismatch) }
}

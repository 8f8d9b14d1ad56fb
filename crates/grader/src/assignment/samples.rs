//! The instructor's own solutions: those that must earn every point, and those in `wrong/`.

use std::io;
use std::path::{Path, PathBuf};

use jaild_protocol::client::quoted_path;
use jaild_toolchain::source::{extension, split_extension};

use super::folder::{is_litter, unreadable};
use crate::engine::{Recipe, Sample, Solution, Trust};
use crate::intake::{self, Bulk, Unfit, is_document};
use crate::{CaseMark, GradeVerdict, Mark, Ungradable};

/// Where they are.
pub struct Places {
    /// `solution` with any extension or none, and all that is in `solutions/`.
    pub right: Vec<PathBuf>,
    pub wrong: Vec<PathBuf>,
}

impl Places {
    pub fn find(root: &Path) -> Result<Self, Ungradable> {
        Self::list(root).map_err(|error| Ungradable::Assignment(unreadable(root, error)))
    }

    fn list(root: &Path) -> io::Result<Self> {
        let own =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let list = |folder: &Path| -> io::Result<Vec<PathBuf>> {
            let mut paths =
                folder.read_dir()?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
            paths.retain(|path| !is_litter(&own(path)) && !own(path).starts_with('.'));
            paths.sort();
            Ok(paths)
        };
        let mut places = Self { right: Vec::new(), wrong: Vec::new() };
        for path in list(root)? {
            match &*own(&path) {
                "solutions" if path.is_dir() => places.right.extend(list(&path)?),
                "wrong" if path.is_dir() => places.wrong.extend(list(&path)?),
                name if split_extension(name).0 == "solution" => places.right.push(path),
                _ => {}
            }
        }
        Ok(places)
    }
}

/// Notes on a solution are left out, unless the students hand in such files too.
pub fn read(root: &Path, paths: &[PathBuf], recipe: &Recipe) -> Result<Vec<Solution>, Ungradable> {
    let expected = recipe.expected();
    let is_work = |name: &str| {
        let is_prose = is_document(name) || extension(name) == "tex";
        !is_prose || expected.iter().any(|it| extension(it) == extension(name))
    };
    let takes_anything = !recipe.needs_program && expected.is_empty();
    let mut solutions = Vec::new();
    for path in paths.iter().filter(|it| it.is_dir() || is_work(&it.to_string_lossy())) {
        let unfit = |why: String| {
            Ungradable::Assignment(format!("can't read the solution {}: {why}", quoted_path(path)))
        };
        let listed = intake::list_with(std::slice::from_ref(path), Bulk::Never).map_err(unfit)?;
        let files = listed[0]
            .load()
            .map_err(|(Unfit::Invalid(why) | Unfit::Unreadable(why))| unfit(why))?;
        if files.files.keys().any(|name| takes_anything || is_work(name)) {
            let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
            solutions.push(Solution { name, files, ..Solution::default() });
        }
    }
    Ok(solutions)
}

pub fn right(solution: Solution) -> Sample {
    let surprise = |_: &[CaseMark], mark: &Mark| {
        let is_lost =
            |it: &&CaseMark| it.score < it.max_score || it.verdict != GradeVerdict::Accepted;
        match mark.cases.iter().find(is_lost) {
            Some(case) => {
                let said = format!("{} {}", case.message, case.staff_note);
                Some(format!("it fails the case {}. {}", case.name, said.trim()))
            }
            None => (mark.verdict != Some(GradeVerdict::Accepted)).then(|| mark.message.clone()),
        }
    };
    Sample { solution, obstacle: None, trust: Trust::AtFaceValue, surprise: Box::new(surprise) }
}

pub fn wrong(solution: Solution) -> Sample {
    let surprise = |_: &[CaseMark], mark: &Mark| {
        (mark.score >= Some(mark.max_score))
            .then(|| "it earns every point: add a case that it fails".into())
    };
    Sample { solution, obstacle: None, trust: Trust::Verify, surprise: Box::new(surprise) }
}

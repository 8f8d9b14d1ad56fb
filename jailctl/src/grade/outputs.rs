//! Refuses a run whose reports would replace what it reads, or one another.

use std::path::{Path, PathBuf};

use jaild_grader::Report;
use jaild_grader::intake::Pending;

use crate::overwrite::{Inputs, Links, check_distinct};

pub struct Resume<'a> {
    pub path: &'a Path,
    /// The file existed and holds no mark, so it may be an empty test input.
    pub may_be_input: bool,
}

/// `names` are the submissions in the report. `assignment` lists the assignment's files and
/// folders.
pub fn check<'a>(
    report: &mut Report,
    names: impl Iterator<Item = &'a str>,
    resume: Option<Resume>,
    assignment: &[PathBuf],
    class: &[Pending],
) -> Result<(), String> {
    let mut outputs = Vec::from_iter(report.file().map(|path| ("--out", path.to_owned())));
    outputs.extend(report.feedback_files(names).into_iter().map(|path| ("--feedback", path)));
    let mut replaced = Vec::from_iter(outputs.iter().filter(|(_, path)| path.exists()).cloned());
    if let Some(Resume { path, may_be_input }) = resume {
        outputs.push(("--resume", path.into()));
        replaced.extend(may_be_input.then(|| ("--resume", path.into())));
    }
    check_distinct(&outputs).map_err(|refusal| refusal.message)?;
    if replaced.is_empty() {
        return Ok(());
    }
    let (mut inputs, mut linked) = (Inputs::default(), Inputs::default());
    assignment.iter().for_each(|path| inputs.add(path, Links::Followed));
    // A student's symlink to the gradebook must not stop the grading. So symlinks inside a
    // submission are skipped, and a submission that is itself a symlink protects only non-reports.
    for path in class.iter().flat_map(Pending::inputs) {
        let is_link = path.components().as_path().is_symlink();
        (if is_link { &mut linked } else { &mut inputs }).add(&path, Links::Skipped);
    }
    let check = |(option, path): &(&str, PathBuf)| {
        inputs.check(option, path)?;
        if has_report_name(path) { Ok(()) } else { linked.check(option, path) }
    };
    replaced.iter().try_for_each(check).map_err(|refusal| refusal.message)
}

pub fn has_report_name(path: &Path) -> bool {
    let endings = ["csv", "htm", "html", "json", "jsonl", "txt", "xml"];
    path.extension().is_some_and(|it| endings.iter().any(|ending| it.eq_ignore_ascii_case(ending)))
}

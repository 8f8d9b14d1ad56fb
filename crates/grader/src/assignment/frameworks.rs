//! Reads the `framework` and `tests` of a case.

use std::path::PathBuf;

use jaild_protocol::text::{decode_file, quoted};
use jaild_protocol::{Job, name};
use jaild_toolchain::source::extension;
use jaild_toolchain::{Framework, Languages};

use super::folder::Folder;
use super::manifest::{Manifest, RawCase, SpannedStr, normalised, split_target};
use crate::Result;
use crate::engine::harness::hidden_folder;
use crate::engine::pattern::{matches_path, root_of};
use crate::engine::singles::Single;
use crate::files::{files_below, is_junk};
use crate::marks::Weight;
use crate::submission::Tree;

/// The framework that a case names, and its tests.
pub struct Named {
    pub framework: Framework,
    pub files: Tree,
    pub paths: Vec<PathBuf>,
}

/// `job` has the assignment's profile and image.
pub fn read(
    manifest: &Manifest,
    folder: &mut Folder,
    keys: &RawCase,
    languages: &Languages,
    job: &Job,
) -> Result<Option<Named>> {
    let Some(name) = &keys.framework else {
        let Some(tests) = keys.tests.first() else { return Ok(None) };
        let known = languages.framework_names().join(", ");
        return Err(
            manifest.error(tests, format!("`tests` needs a `framework`: add one of {known}"))
        );
    };
    let framework = languages.framework(name.get_ref().trim()).map_err(|refusal| {
        let is_pythons = ["pytest", "unittest"].contains(&&*name.get_ref().to_lowercase());
        let hint = "Python's tests need no case: put them in tests/test_NAME.py";
        manifest.error(name, if is_pythons { hint } else { &refusal.message })
    })?;
    let (mut files, mut paths) = (Tree::new(), Vec::new());
    for value in &keys.tests {
        let fault = |cause| manifest.error(value, cause);
        for (name, path) in files_of(folder, value).map_err(fault)? {
            files.insert(name, folder.read(&path, keys.keep_bytes == Some(true)).map_err(fault)?);
            paths.push(path);
        }
    }
    files.retain(|name, _| !framework.is_code(name) || !framework.leaves_out(name));
    if !files.iter().any(|(name, file)| framework.declares_tests(name, &file.bytes)) {
        let cause = match keys.tests.is_empty() {
            true => "this needs `tests`: list the files or folders that hold them".into(),
            false => format!(
                "no file in `tests` has a test for {}: check both",
                quoted(framework.name())
            ),
        };
        return Err(manifest.error(name, cause));
    }
    Ok(Some(Named { framework: framework.for_job(job)?, files, paths }))
}

/// Hides the tests in folders called `hidden` or `secret`, or the case if it has no others.
pub fn hide_by_folder(
    framework: &Framework,
    files: &Tree,
    case: &mut Weight,
    singles: &mut Vec<Single>,
) {
    let (hidden, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|(name, _)| hidden_folder(name).is_some());
    case.hidden |= !others.iter().any(|(name, file)| framework.declares_tests(name, &file.bytes));
    let hide = |(name, _): (&String, _)| Single {
        pattern: name.clone(),
        points: None,
        hidden: Some(true),
    };
    singles.splice(..0, hidden.into_iter().map(hide));
}

/// The files without those that may have a hidden test. None unless both kinds have tests.
pub fn open_files(framework: &Framework, files: &Tree, singles: &[Single]) -> Option<Tree> {
    let mut open = files.clone();
    for single in singles.iter().filter(|single| single.hidden == Some(true)) {
        let has_words = |name: &String| {
            let text = format!("{name} {}", decode_file(&files[name].bytes)).to_lowercase();
            framework.declares_tests(name, &files[name].bytes)
                && single.words().iter().all(|word| text.contains(word))
        };
        let mut secret = Vec::from_iter(files.keys().filter(|name| single.names_file(name)));
        if secret.is_empty() {
            secret.extend(files.keys().filter(|name| has_words(name)));
        }
        // The test's name is put together as it runs, so any file may have it.
        secret.first()?;
        open.retain(|name, _| !secret.contains(&name));
    }
    let has_tests = open.iter().any(|(name, file)| framework.declares_tests(name, &file.bytes));
    (has_tests && open.len() < files.len()).then_some(open)
}

/// The files that a file's name, a folder's or a pattern stands for, each with its name in a jail.
fn files_of(folder: &Folder, value: &SpannedStr) -> Result<Vec<(String, PathBuf)>, String> {
    let (source, target) = split_target(value.get_ref());
    let (source, mut files) = (normalised(source), Vec::new());
    let root = root_of(&source);
    let path = if root == "." { folder.root.clone() } else { folder.require(root)? };
    for (rest, path) in files_below(&path, is_junk).map_err(|error| error.to_string())? {
        let own =
            if root == "." { rest.trim_start_matches('/').into() } else { format!("{root}{rest}") };
        // A pattern in the assignment's own folder must not reach the solutions.
        let is_near = root != "." || source.contains('/') || !own.contains('/');
        let is_meant = root == source || matches_path(&source, &own) && is_near && !is_sample(&own);
        // The inputs and answers of other cases may share the folder.
        let is_case = !rest.is_empty()
            && own.to_lowercase().starts_with("tests/")
            && matches!(&*extension(&own), "in" | "out" | "ans");
        if is_meant && !is_case {
            let name = target.map_or(own, |target| format!("{}{rest}", normalised(target)));
            let name = name.trim_start_matches('/');
            name::check(name).map_err(|error| error.to_string())?;
            files.push((name.into(), path));
        }
    }
    match files.is_empty() {
        true => Err(format!("{} has no file: check the name", quoted(&source))),
        false => Ok(files),
    }
}

fn is_sample(path: &str) -> bool {
    let first = path.split(['/', '.']).next().unwrap_or_default().to_lowercase();
    matches!(&*first, "solution" | "solutions" | "wrong" | "submissions")
}

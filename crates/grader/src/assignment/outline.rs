//! Which cases there are, which keys apply to each, and what each is worth.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;
use jaild_toolchain::source::{extension, split_extension};

use super::folder::{Folder, files_below};
use super::names::{matches, natural, no_match};
use super::written::{Amount, Manifest, Word, WrittenCase};
use crate::Ungradable;
use crate::engine::{Group, Weight};

/// A case whose files are not read yet.
#[derive(Default)]
pub struct Draft {
    pub name: String,
    pub input: Option<PathBuf>,
    pub answer: Option<PathBuf>,
    pub is_function_test: bool,
    pub keys: WrittenCase,
}

/// The cases in `tests/`, then those that only the file declares, then the function tests.
pub fn outline(
    manifest: &Manifest,
    folder: &Folder,
    function_tests: Vec<Weight>,
) -> Result<Vec<(Draft, Weight)>, Ungradable> {
    let written = &manifest.written;
    let mut drafts = discover(manifest, folder).map_err(Ungradable::Assignment)?;
    for (index, case) in written.case.iter().enumerate() {
        let name = case.get_ref().name.as_ref().filter(|name| !name.get_ref().is_empty());
        let name = name.ok_or_else(|| manifest.error(case, "this case has no name: add `name`"))?;
        let text = name.get_ref();
        let mut earlier = written.case[..index].iter().flat_map(|case| &case.get_ref().name);
        if earlier.any(|other| other.get_ref().to_lowercase() == text.to_lowercase()) {
            return Err(manifest.error(name, "two cases have this name: rename or merge them"));
        }
        let names = drafts.iter().map(|it| &it.name);
        let mut names = names.chain(function_tests.iter().map(|it| &it.name));
        if !text.contains('*') && !names.any(|known| matches(text, known)) {
            drafts.push(Draft { name: text.clone(), ..Draft::default() });
        }
    }
    for draft in &mut drafts {
        written.apply_to(&mut draft.keys);
        if ["hidden/*", "secret/*"].iter().any(|folder| matches(folder, &draft.name)) {
            draft.keys.hidden = Some(true);
        }
    }
    for test in function_tests {
        // A test's own marks go before the file's defaults.
        let points = written.points.filter(|_| test.points == 1.0).or(Some(Amount(test.points)));
        let hidden = Some(test.hidden || written.hidden == Some(true));
        let keys = WrittenCase { points, hidden, ..WrittenCase::default() };
        drafts.push(Draft { name: test.name, is_function_test: true, keys, ..Draft::default() });
    }
    for case in written.case.iter().map(|case| case.get_ref()) {
        let Some(name) = &case.name else { continue };
        for draft in matching(manifest, name, &mut drafts)? {
            case.apply_all_to(&mut draft.keys);
        }
    }
    let weights = weigh(manifest, &mut drafts)?;
    Ok(drafts.into_iter().zip(weights).collect())
}

fn matching<'a>(
    manifest: &Manifest,
    pattern: &Word,
    drafts: &'a mut [Draft],
) -> Result<Vec<&'a mut Draft>, Ungradable> {
    let fits = |draft: &Draft| matches(pattern.get_ref(), &draft.name);
    if !drafts.iter().any(fits) {
        let names = drafts.iter().map(|draft| draft.name.as_str());
        return Err(manifest.error(pattern, no_match(pattern.get_ref(), names)));
    }
    Ok(drafts.iter_mut().filter(|draft| fits(draft)).collect())
}

fn discover(manifest: &Manifest, folder: &Folder) -> Result<Vec<Draft>, String> {
    let Some(tests) = folder.find("tests") else { return Ok(Vec::new()) };
    // A file that has another use is no case, whatever it is called.
    let used: Vec<_> =
        super::named_files(&manifest.written).flat_map(|it| folder.find(it)).collect();
    let mut drafts: BTreeMap<String, Draft> = BTreeMap::new();
    for (rest, path) in files_below(&tests)? {
        let (name, kind) = (split_extension(rest.trim_start_matches('/')).0, extension(&rest));
        if !matches!(&*kind, "in" | "out" | "ans") || used.iter().any(|it| path.starts_with(it)) {
            continue;
        }
        let new = || Draft { name: name.into(), ..Draft::default() };
        let draft = drafts.entry(name.to_lowercase()).or_insert_with(new);
        let slot = if kind == "in" { &mut draft.input } else { &mut draft.answer };
        if let Some(other) = slot.replace(path.clone()) {
            let (one, other) = (quoted_path(&other), quoted_path(&path));
            return Err(format!("{one} and {other} are for the same case: rename or remove one"));
        }
    }
    let mut drafts: Vec<_> = drafts.into_values().collect();
    drafts.sort_by_cached_key(|draft| natural(&draft.name));
    Ok(drafts)
}

fn weigh(manifest: &Manifest, drafts: &mut [Draft]) -> Result<Vec<Weight>, Ungradable> {
    let groups = &manifest.written.group;
    let is_in = |draft: &Draft, group: &Word| {
        draft
            .keys
            .group
            .as_ref()
            .is_some_and(|own| own.get_ref().eq_ignore_ascii_case(group.get_ref()))
    };
    for (index, group) in groups.iter().enumerate() {
        if groups[..index]
            .iter()
            .any(|it| it.name.get_ref().eq_ignore_ascii_case(group.name.get_ref()))
        {
            return Err(manifest.error(&group.name, "two groups have this name: rename one"));
        }
        for pattern in &group.cases {
            for draft in matching(manifest, pattern, drafts)? {
                if draft.keys.group.is_some() && !is_in(draft, &group.name) {
                    let name = quoted(&draft.name);
                    let cause = format!("the case {name} is in two groups: leave it out of one");
                    return Err(manifest.error(pattern, cause));
                }
                draft.keys.group = Some(group.name.clone());
            }
        }
    }
    let label = |name: &Word| Group { name: name.get_ref().clone(), ..Group::default() };
    let weight = |Draft { name, keys, .. }: &Draft| Weight {
        name: name.clone(),
        points: keys.points.map_or(1.0, |points| points.0),
        hidden: keys.hidden == Some(true),
        group: keys.group.as_ref().map(label),
    };
    let mut weights: Vec<_> = drafts.iter().map(weight).collect();
    for group in groups {
        let all = drafts.iter().zip(&mut weights);
        let members: Vec<_> = all.filter(|(draft, _)| is_in(draft, &group.name)).collect();
        let size = members.len();
        if size == 0 {
            return Err(manifest.error(&group.name, "this group has no case: list some as `cases`"));
        }
        for (_, weight) in members {
            weight.points = group.points.map_or(weight.points, |points| points.0 / size as f64);
            weight.hidden |= group.hidden == Some(true);
            weight.group = Some(Group {
                is_all_or_nothing: group.points.is_some(),
                stops_at_failure: group.stop_at_first_failure,
                ..label(&group.name)
            });
        }
    }
    Ok(weights)
}

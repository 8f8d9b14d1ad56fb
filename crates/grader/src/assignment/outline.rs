//! Which cases there are, which keys apply to each, and what each is worth.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jaild_protocol::client::quoted_path;
use jaild_protocol::text::quoted;
use jaild_toolchain::source::{extension, split_extension};
use toml::Spanned;

use super::folder::Folder;
use super::manifest::{Amount, Manifest, RawCase, RawManifest, SpannedStr};
use super::names::{natural, no_match};
use super::singles::{pattern_in, single};
use crate::engine::pattern::matches;
use crate::engine::singles::Single;
use crate::files::{files_below, is_junk};
use crate::marks::{Group, Weight};
use crate::{Result, Ungradable};

/// A case whose files are not read yet.
#[derive(Default)]
pub struct CaseSpec {
    pub name: String,
    pub input: Option<PathBuf>,
    pub answer: Option<PathBuf>,
    pub is_function_test: bool,
    pub keys: RawCase,
    pub singles: Vec<Spanned<Single>>,
}

/// The cases in `tests/`, then the cases that only the manifest declares, then the function tests.
pub fn outline(
    manifest: &Manifest,
    folder: &Folder,
    function_tests: Vec<Weight>,
) -> Result<Vec<(CaseSpec, Weight)>> {
    let raw = &manifest.raw;
    let mut specs = discover(manifest, folder).map_err(Ungradable::Assignment)?;
    for (index, case) in raw.case.iter().enumerate() {
        let name = case.get_ref().name.as_ref().filter(|name| !name.get_ref().is_empty());
        let name = name.ok_or_else(|| manifest.error(case, "this case has no name: add `name`"))?;
        let text = name.get_ref();
        let mut earlier = raw.case[..index].iter().flat_map(|case| &case.get_ref().name);
        if earlier.any(|other| other.get_ref().to_lowercase() == text.to_lowercase()) {
            return Err(manifest.error(name, "two cases have this name: rename or merge them"));
        }
        let names = specs.iter().map(|it| &it.name);
        let mut names = names.chain(function_tests.iter().map(|it| &it.name));
        if !text.contains('*')
            && !names.any(|known| matches(text, known))
            && !names_tests(raw, case.get_ref())
        {
            specs.push(CaseSpec { name: text.clone(), ..CaseSpec::default() });
        }
    }
    for spec in &mut specs {
        raw.apply_to(&mut spec.keys);
        if ["hidden/*", "secret/*"].iter().any(|folder| matches(folder, &spec.name)) {
            spec.keys.hidden = Some(true);
        }
    }
    for test in function_tests {
        // A test's own pytest markers override the manifest's defaults.
        let points = raw.points.filter(|_| test.points == 1.0).or(Some(Amount(test.points)));
        let hidden = Some(test.hidden || raw.hidden == Some(true));
        let keys = RawCase { points, hidden, ..RawCase::default() };
        specs.push(CaseSpec {
            name: test.name,
            is_function_test: true,
            keys,
            ..CaseSpec::default()
        });
    }
    for table in &raw.case {
        let case = table.get_ref();
        let Some(name) = &case.name else { continue };
        if names_tests(raw, case) && !specs.iter().any(|spec| matches(name.get_ref(), &spec.name)) {
            for spec in specs.iter_mut().filter(|spec| lists_tests(raw, &spec.name)) {
                let pattern = pattern_in(name.get_ref(), &spec.name);
                spec.singles.extend(pattern.map(|it| single(manifest, table, it)).transpose()?);
            }
            continue;
        }
        for spec in matching(manifest, name, &mut specs)? {
            case.apply_all_to(&mut spec.keys);
        }
    }
    let weights = weigh(manifest, &mut specs)?;
    Ok(specs.into_iter().zip(weights).collect())
}

/// Whether the case of this name has a framework or a JUnit report.
fn lists_tests(raw: &RawManifest, name: &str) -> bool {
    let tables = raw.case.iter().map(Spanned::get_ref);
    let mut listing = tables.filter(|it| it.junit.is_some() || it.framework.is_some());
    listing.any(|it| it.name.as_ref().is_some_and(|pattern| matches(pattern.get_ref(), name)))
}

/// Whether the table is about single tests of such a case, and is no case itself.
fn names_tests(raw: &RawManifest, table: &RawCase) -> bool {
    let name = table.name.as_ref().map_or("", |name| name.get_ref());
    let cases = raw.case.iter().flat_map(|it| &it.get_ref().name).map(Spanned::get_ref);
    let mut cases = cases.filter(|case| !case.contains('*') && lists_tests(raw, case));
    let is_case = table.command.is_some()
        || table.framework.is_some()
        || table.junit.is_some()
        || table.results.is_some()
        || table.output.is_some()
        || table.exit_code.is_some()
        || !table.output_files.is_empty();
    !is_case && cases.any(|case| pattern_in(name, case).is_some())
}

fn matching<'a>(
    manifest: &Manifest,
    pattern: &SpannedStr,
    specs: &'a mut [CaseSpec],
) -> Result<Vec<&'a mut CaseSpec>> {
    let fits = |spec: &CaseSpec| matches(pattern.get_ref(), &spec.name);
    if !specs.iter().any(fits) {
        let names = specs.iter().map(|spec| spec.name.as_str());
        return Err(manifest.error(pattern, no_match(pattern.get_ref(), names)));
    }
    Ok(specs.iter_mut().filter(|spec| fits(spec)).collect())
}

fn discover(manifest: &Manifest, folder: &Folder) -> Result<Vec<CaseSpec>, String> {
    let Some(tests) = folder.find("tests") else { return Ok(Vec::new()) };
    // A file that the manifest names for another use is not a case, whatever its extension.
    let used: Vec<_> = manifest.raw.named_files().flat_map(|it| folder.find(it)).collect();
    let mut specs: BTreeMap<String, CaseSpec> = BTreeMap::new();
    for (rest, path) in files_below(&tests, is_junk).map_err(|error| error.to_string())? {
        let (name, kind) = (split_extension(rest.trim_start_matches('/')).0, extension(&rest));
        if !matches!(&*kind, "in" | "out" | "ans") || used.iter().any(|it| path.starts_with(it)) {
            continue;
        }
        let new = || CaseSpec { name: name.into(), ..CaseSpec::default() };
        let spec = specs.entry(name.to_lowercase()).or_insert_with(new);
        let slot = if kind == "in" { &mut spec.input } else { &mut spec.answer };
        if let Some(other) = slot.replace(path.clone()) {
            let (one, other) = (quoted_path(&other), quoted_path(&path));
            return Err(format!("{one} and {other} are for the same case: rename or remove one"));
        }
    }
    let mut specs: Vec<_> = specs.into_values().collect();
    specs.sort_by_cached_key(|spec| natural(&spec.name));
    Ok(specs)
}

fn weigh(manifest: &Manifest, specs: &mut [CaseSpec]) -> Result<Vec<Weight>> {
    let groups = &manifest.raw.group;
    let is_same =
        |one: &SpannedStr, other: &SpannedStr| one.get_ref().eq_ignore_ascii_case(other.get_ref());
    let is_in =
        |spec: &CaseSpec, group| spec.keys.group.as_ref().is_some_and(|it| is_same(it, group));
    for (index, group) in groups.iter().enumerate() {
        if groups[..index].iter().any(|earlier| is_same(&earlier.name, &group.name)) {
            return Err(manifest.error(&group.name, "two groups have this name: rename one"));
        }
        for pattern in &group.cases {
            for spec in matching(manifest, pattern, specs)? {
                if spec.keys.group.is_some() && !is_in(spec, &group.name) {
                    let name = quoted(&spec.name);
                    let cause = format!("the case {name} is in two groups: leave it out of one");
                    return Err(manifest.error(pattern, cause));
                }
                spec.keys.group = Some(group.name.clone());
            }
        }
    }
    let label = |name: &SpannedStr| Group { name: name.get_ref().clone(), ..Group::default() };
    let weight = |CaseSpec { name, keys, .. }: &CaseSpec| Weight {
        name: name.clone(),
        points: keys.points.map_or(1.0, |points| points.0),
        hidden: keys.hidden == Some(true),
        group: keys.group.as_ref().map(label),
    };
    let mut weights: Vec<_> = specs.iter().map(weight).collect();
    for group in groups {
        let all = specs.iter().zip(&mut weights);
        let members: Vec<_> = all.filter(|(spec, _)| is_in(spec, &group.name)).collect();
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

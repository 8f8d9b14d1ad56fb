//! The kit's `assignment.toml`: the instructor's, less comments and all that names a hidden case.

use toml_edit::{Array, DocumentMut, Item, TableLike, value};

use crate::assignment::singles::pattern_in;
use crate::engine::pattern::matches;

/// A visible case, as the kit must state it.
pub struct Kept {
    pub name: String,
    /// Stated outright, since the reference solution may have shown them.
    pub points: Option<f64>,
    pub framework_files: Option<Vec<String>>,
}

pub struct Plan<'a> {
    pub kept: &'a [Kept],
    pub overlay: Vec<String>,
    /// The start of function tests' names that the kit no longer has.
    pub dropped_prefix: String,
    pub has_function_tests: bool,
}

impl Plan<'_> {
    pub fn rewrite(&self, text: &str, notes: &mut Vec<String>) -> Result<String, String> {
        let old: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
        let mut new = DocumentMut::new();
        let mut has_multiples = false;
        for (key, item) in old.iter() {
            let tables = || -> Vec<&dyn TableLike> {
                let inline =
                    item.as_array().into_iter().flatten().flat_map(|it| it.as_inline_table());
                let headed = item.as_array_of_tables().into_iter().flatten();
                inline
                    .map(|it| it as &dyn TableLike)
                    .chain(headed.map(|it| it as &dyn TableLike))
                    .collect()
            };
            match key {
                "setup" if !self.has_function_tests => {}
                "overlay" => new[key] = value(Array::from_iter(&self.overlay)),
                "case" | "group" => {
                    let tables = tables()
                        .into_iter()
                        .map(|it| bare_table(it, &mut has_multiples))
                        .collect::<Vec<_>>();
                    let tables = tables.into_iter().filter_map(|it| {
                        if key == "case" { self.case(it) } else { self.group(it, &old) }
                    });
                    new[key] = Item::ArrayOfTables(tables.collect());
                }
                _ => new[key] = bare(key, item, &mut has_multiples),
            }
        }
        if has_multiples {
            notes.push("Limits such as 10x need a solution to time, so the kit has the default limits in their place.".into());
        }
        Ok(new.to_string())
    }

    fn renamed(&self, pattern: &str) -> Option<String> {
        let is_kept =
            |it: &Kept| matches(pattern, &it.name) || pattern_in(pattern, &it.name).is_some();
        let file = pattern.split_once("::").map(|(file, _)| format!("{file}::"));
        let own = match file
            .filter(|it| !self.dropped_prefix.is_empty() && matches(it, &self.dropped_prefix))
        {
            Some(file) => &pattern[file.len()..],
            None => pattern,
        };
        self.kept.iter().any(is_kept).then(|| own.into())
    }

    fn case(&self, mut table: toml_edit::Table) -> Option<toml_edit::Table> {
        let name = table.get("name")?.as_str()?.to_owned();
        let is_single = !self.kept.iter().any(|it| matches(&name, &it.name));
        if is_single && table.get("hidden").and_then(Item::as_bool) == Some(true) {
            return None;
        }
        table["name"] = value(self.renamed(&name)?);
        if let Some(kept) = self.kept.iter().find(|it| it.name.eq_ignore_ascii_case(&name)) {
            if let Some(points) = kept.points {
                table["points"] = value(points);
            }
            if let Some(files) = &kept.framework_files {
                table["tests"] = value(Array::from_iter(files));
            }
        }
        Some(table)
    }

    /// A group stays if it has a case left, by its own list or by a case's `group`.
    fn group(&self, mut table: toml_edit::Table, old: &DocumentMut) -> Option<toml_edit::Table> {
        let listed = table.get("cases").and_then(Item::as_array).into_iter().flatten();
        let cases = Array::from_iter(listed.filter_map(|it| self.renamed(it.as_str()?)));
        let name = table.get("name")?.as_str()?;
        let all = (0..).map_while(|at| old.get("case")?.get(at));
        let mut members = all.filter(|it| {
            it.get("group").and_then(Item::as_str).is_some_and(|it| it.eq_ignore_ascii_case(name))
        });
        let has_member = members.any(|it| {
            it.get("name").and_then(Item::as_str).and_then(|it| self.renamed(it)).is_some()
        });
        let stays = has_member || !cases.is_empty();
        table["cases"] = value(cases);
        stays.then_some(table)
    }
}

fn bare_table(table: &dyn TableLike, has_multiples: &mut bool) -> toml_edit::Table {
    table.iter().map(|(key, item)| (key, bare(key, item, has_multiples))).collect()
}

/// A copy without comments, and without limits that are multiples.
fn bare(key: &str, item: &Item, has_multiples: &mut bool) -> Item {
    if let Some(table) = item.as_table_like() {
        let mut table = bare_table(table, has_multiples);
        let count = table.len();
        table.retain(|_, it| {
            key != "limits" || !it.as_str().is_some_and(|it| it.trim_end().ends_with(['x', 'X']))
        });
        *has_multiples |= table.len() < count;
        return value(table.into_inline_table());
    }
    let Some(mut own) = item.as_value().cloned() else { return Item::None };
    if let Some(array) = own.as_array_mut() {
        array.fmt();
    }
    own.decor_mut().clear();
    value(own)
}

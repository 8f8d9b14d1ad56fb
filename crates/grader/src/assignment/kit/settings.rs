//! The kit's `assignment.toml`: the instructor's, less comments and all that names a hidden case.

use jaild_protocol::LimitSet;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use crate::assignment::singles::pattern_in;
use crate::engine::pattern::matches;

/// A visible case, as the kit must state it.
#[derive(Default)]
pub struct Kept {
    pub name: String,
    /// Stated outright, since the reference solution may have shown them.
    pub points: Option<f64>,
    pub framework_files: Option<Vec<String>>,
    /// What its multiples came to.
    pub limits: LimitSet,
}

pub struct Plan<'a> {
    pub kept: &'a [Kept],
    pub overlay: Vec<String>,
    /// The start of function tests' names that the kit no longer has.
    pub dropped_prefix: String,
    pub has_function_tests: bool,
    pub function_limits: LimitSet,
}

impl Plan<'_> {
    pub fn rewrite(&self, text: &str, notes: &mut Vec<String>) -> Result<String, String> {
        let old: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
        let mut new = DocumentMut::new();
        for (key, item) in old.iter() {
            match key {
                "case" | "group" => {}
                "setup" if !self.has_function_tests => {}
                "overlay" => new[key] = value(Array::from_iter(&self.overlay)),
                _ => new[key] = bare(key, item),
            }
        }
        let mut cases = Vec::new();
        for table in tables_in(old.get("case")) {
            self.add_case(table, &mut cases);
        }
        set_limits(&mut new, &self.function_limits);
        for Kept { name, limits, .. } in self.kept.iter().filter(|it| !it.limits.is_empty()) {
            let place = cases.iter().position(|it| name_of(it).eq_ignore_ascii_case(name));
            let place = place.unwrap_or_else(|| {
                cases.push(Table::from_iter([("name", value(name))]));
                cases.len() - 1
            });
            set_limits(&mut cases[place], limits);
        }
        let groups = tables_in(old.get("group")).into_iter();
        let groups = groups.filter_map(|table| self.group(table, &cases)).collect();
        new["case"] = Item::ArrayOfTables(cases.into_iter().collect());
        new["group"] = Item::ArrayOfTables(groups);
        if self.kept.iter().any(|it| !it.limits.is_empty()) || !self.function_limits.is_empty() {
            notes.push("Limits such as 10x need a solution to time, so the kit has what they come to on this host.".into());
        }
        Ok(new.to_string())
    }

    /// What stands for `pattern` in the kit: nothing, itself, or the new names of what it matched.
    fn renamed(&self, pattern: &str) -> Vec<String> {
        let is_meant =
            |it: &&Kept| matches(pattern, &it.name) || pattern_in(pattern, &it.name).is_some();
        let names = Vec::from_iter(self.kept.iter().filter(is_meant).map(|it| it.name.as_str()));
        let shortened =
            |name: &str| name.strip_prefix(&self.dropped_prefix).unwrap_or(name).to_owned();
        match names.iter().any(|name| shortened(name) != *name) {
            true => names.into_iter().map(shortened).collect(),
            false => Vec::from_iter(names.first().map(|_| pattern.into())),
        }
    }

    /// Adds what stays of a `[[case]]`. Tables that come to share a name are merged.
    fn add_case(&self, mut table: Table, tables: &mut Vec<Table>) {
        let name = name_of(&table).to_owned();
        let is_single = !self.kept.iter().any(|it| matches(&name, &it.name));
        if is_single && table.get("hidden").and_then(Item::as_bool) == Some(true) {
            return;
        }
        if let Some(kept) = self.kept.iter().find(|it| it.name.eq_ignore_ascii_case(&name)) {
            table.extend(kept.points.map(|points| ("points", value(points))));
            table.extend(
                kept.framework_files.iter().map(|it| ("tests", value(Array::from_iter(it)))),
            );
        }
        for name in self.renamed(&name) {
            let earlier = tables.iter().position(|it| name_of(it).eq_ignore_ascii_case(&name));
            let mut merged = earlier.map(|at| tables.remove(at)).unwrap_or_default();
            merged.extend(table.clone());
            merged["name"] = value(name);
            tables.push(merged);
        }
    }

    /// A group stays if it has a case left, by its own list or by a case's `group`.
    fn group(&self, mut table: Table, cases: &[Table]) -> Option<Table> {
        let listed = table.get("cases").and_then(Item::as_array).into_iter().flatten();
        let listed =
            Array::from_iter(listed.flat_map(|it| self.renamed(it.as_str().unwrap_or_default())));
        let mut groups = cases.iter().filter_map(|it| it.get("group")?.as_str());
        let stays = !listed.is_empty() || groups.any(|it| it.eq_ignore_ascii_case(name_of(&table)));
        table["cases"] = value(listed);
        stays.then_some(table)
    }
}

fn set_limits(table: &mut Table, limits: &LimitSet) {
    for (limit, amount) in limits.iter() {
        table.entry("limits").or_insert(value(InlineTable::new()))[limit.name()] =
            value(limit.spell(amount));
    }
}

fn name_of(table: &Table) -> &str {
    table.get("name").and_then(Item::as_str).unwrap_or_default()
}

/// The tables of an array, in either of TOML's two spellings.
fn tables_in(item: Option<&Item>) -> Vec<Table> {
    let items = (0..).map_while(|at| item?.get(at)?.as_table_like());
    items.map(bare_table).collect()
}

fn bare_table(table: &dyn TableLike) -> Table {
    table.iter().map(|(key, item)| (key, bare(key, item))).collect()
}

/// A copy without comments, and without limits that are multiples.
fn bare(key: &str, item: &Item) -> Item {
    if let Some(table) = item.as_table_like() {
        let mut table = bare_table(table);
        table.retain(|_, it| {
            key != "limits" || !it.as_str().is_some_and(|it| it.trim_end().ends_with(['x', 'X']))
        });
        return value(table.into_inline_table());
    }
    let Some(mut own) = item.as_value().cloned() else { return Item::None };
    if let Some(array) = own.as_array_mut() {
        array.fmt();
    }
    own.decor_mut().clear();
    value(own)
}

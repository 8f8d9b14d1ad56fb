//! Makes a language from its file and those that it extends.

use std::sync::Arc;

use jaild_policy::SourceError;
use jaild_protocol::text::{printable, quoted};
use jaild_protocol::{Refusal, RefusalCode};
use serde::Deserialize;
use toml::{Spanned, Table, Value};

use super::file::{File, Only};
use super::{Kind, Languages};
use crate::definition::Definition;
use crate::host_paths::Reader;
use crate::language::{Inner, Language};
use crate::template::Word;

#[derive(Deserialize)]
struct Extends {
    extends: Spanned<String>,
}

impl Languages {
    pub(super) fn load(&self, index: usize) -> Result<Language, Refusal> {
        let File { name, source, is_shipped, .. } = &self.files[index];
        let in_file = |why: String| format!("{}: {}", printable(&source.path), printable(&why));
        let definition = self.merged_table(index, &[]).map_err(first_line).and_then(|table| {
            let mut definition: Definition =
                table.try_into().map_err(|error| in_file(error.message().into()))?;
            if definition.version.is_empty() {
                let words = ["{tool}", "--version"].map(|word| Word::try_from(word.to_owned()));
                definition.version = words.into_iter().collect::<Result<_, _>>()?;
            }
            definition.check().map_err(in_file).map(|()| definition)
        });
        let definition =
            definition.map_err(|why| Refusal::new(RefusalCode::ToolchainBroken, why))?;
        let is_language = |index: &usize| self.kind_of(&self.files[*index].name) == Kind::Language;
        let base =
            definition.framework.as_ref().and_then(|_| self.lineage(index).find(is_language));
        let base = base.and_then(|index| self.named(&self.files[index].name).ok());
        Ok(Language(Arc::new(Inner {
            base: base.filter(|base| base.definition().tool == definition.tool),
            name: name.clone(),
            file: (!is_shipped).then(|| source.path.clone()),
            definition: definition.into(),
            host: self.host.clone(),
            image: None,
            missed_cache: Arc::default(),
            reader: Reader::Student,
        })))
    }

    /// A file's table on top of those that it extends. `children` led here through `extends`.
    fn merged_table(&self, index: usize, children: &[usize]) -> Result<Table, SourceError> {
        let file @ File { name, source, .. } = &self.files[index];
        // Parsing the text, and not the merged table, gives an error its line number.
        if !file.is_shipped {
            source.parse::<Only<Definition>>()?;
        }
        let table = file.table();
        if !table.contains_key("extends") {
            return Ok(table.clone());
        }
        let parent = source.parse::<Only<Extends>>()?.language.extends;
        let wanted = parent.get_ref().to_lowercase();
        let problem = match self.parent(index) {
            Some(found) if !children.contains(&found) => {
                let mut merged = self.merged_table(found, &[children, &[index]].concat())?;
                // A cache recipe fits only the compile command that it was written for.
                if table.get("compile").is_some_and(|step| step.get("command").is_some()) {
                    merged.remove("cache");
                }
                overlay(&mut merged, table);
                return Ok(merged);
            }
            Some(_) => "languages extend each other in a cycle: remove one `extends`".into(),
            None => {
                let known = self.names().into_iter().filter(|other| other != name);
                let known = known.collect::<Vec<_>>().join(", ");
                format!("unknown language {}: the languages are {known}", quoted(&wanted))
            }
        };
        Err(source.error(parent.span(), &problem))
    }
}

/// Tables merge key by key. Any other value replaces.
fn overlay(base: &mut Table, top: &Table) {
    for (key, value) in top {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// The place and the cause. A refusal is one line, so the excerpt is left out.
fn first_line(error: SourceError) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}

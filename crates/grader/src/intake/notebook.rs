//! Reads a Jupyter notebook's code cells.

use std::collections::BTreeMap;
use std::fmt;

use encoding_rs::UTF_8;
use jaild_protocol::text::{excerpt, quoted};
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};

use super::{LoadError, cell};

/// Outputs are skipped, and cells are sifted as they are read, so that memory stays bounded.
#[derive(Deserialize)]
struct Notebook {
    cells: Code,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    kernelspec: Option<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    language: Option<String>,
}

#[derive(Deserialize)]
struct Cell {
    cell_type: String,
    #[serde(default)]
    source: Text,
}

/// A string, or a list of strings to be joined.
#[derive(Default)]
struct Text(String);

#[derive(Default)]
pub struct Code {
    /// The cells marked `#grade`, or all cells if none is marked, with their numbers.
    cells: Vec<(usize, String)>,
    /// What `%%writefile` cells hold, marked or not, by the names that they give.
    pub written: BTreeMap<String, String>,
    /// The code cells so far that are not blank, as Jupyter counts them when it runs them all.
    count: usize,
    bytes: usize,
    is_marked: bool,
}

pub fn code(name: &str, bytes: &[u8]) -> Result<Code, LoadError> {
    let (text, ..) = UTF_8.decode(bytes);
    if text.trim().is_empty() {
        return Ok(Code::default());
    }
    let invalid = |problem| LoadError::Invalid(format!("The notebook {} {problem}.", quoted(name)));
    let notebook: Notebook = serde_json::from_str(&text).map_err(|error| {
        let cause = excerpt(&error.to_string(), 200);
        invalid(format!("can't be read ({cause}). Open it in Jupyter, and save it again"))
    })?;
    let language = notebook.metadata.kernelspec.and_then(|kernel| kernel.language);
    if let Some(other) = language.filter(|language| !language.to_lowercase().contains("python")) {
        return Err(invalid(format!("is in {}, not Python. Submit source files", quoted(&other))));
    }
    Ok(notebook.cells)
}

impl Code {
    const MAX_BYTES: usize = 4 << 20;

    /// None if the notebook has no Python to run.
    pub fn script(&self, name: &str) -> Option<String> {
        let has_python = self.cells.iter().any(|(_, cell)| cell::has_python(cell));
        let written = Vec::from_iter(self.written.keys());
        has_python.then(|| jaild_toolchain::notebook::script(name, &self.cells, &written))
    }

    fn add(&mut self, cell: &str) {
        let cell = cell.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        if cell.trim().is_empty() {
            return;
        }
        self.count += 1;
        if let Some(cell::WrittenFile { name, text, is_added }) = cell::written_file(&cell) {
            let file = self.written.entry(name.into()).or_default();
            file.truncate(if is_added { file.len() } else { 0 });
            file.extend([text, if text.ends_with('\n') { "" } else { "\n" }]);
            self.bytes += cell.len();
            return;
        }
        let is_marked = cell::is_marked(&cell);
        if is_marked && !self.is_marked {
            (self.cells, self.is_marked) = (Vec::new(), true);
        }
        if is_marked == self.is_marked {
            self.bytes += cell.len() + size_of::<(usize, String)>();
            self.cells.push((self.count, cell));
        }
    }
}

impl<'de> Visitor<'de> for Code {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of cells")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut cells: A) -> Result<Self, A::Error> {
        while let Some(Cell { cell_type, source }) = cells.next_element()? {
            if cell_type != "code" {
                continue;
            }
            if source.0.len() > Text::MAX_BYTES || self.bytes > Self::MAX_BYTES {
                let cause = "it has more than 1 MB of code in a cell, or 4 MB in all";
                return Err(Error::custom(cause));
            }
            self.add(&source.0);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl Text {
    /// A cell of code is copied several times on its way, so it can't be as large as a notebook.
    const MAX_BYTES: usize = 1 << 20;

    /// Keeps just enough of a longer text to show that it is too long.
    fn with(mut self, text: &str) -> Self {
        let left = (Self::MAX_BYTES + 1).saturating_sub(self.0.len());
        self.0.extend(text.chars().take(left));
        self
    }
}

impl<'de> Visitor<'de> for Text {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the text of a cell")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Ok(self.with(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut lines: A) -> Result<Self, A::Error> {
        while let Some(line) = lines.next_element::<String>()? {
            self = self.with(&line);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn code_of(bytes: &[u8]) -> Result<String, LoadError> {
        code("a.ipynb", bytes).map(|code| code.cells.into_iter().map(|(_, cell)| cell).collect())
    }

    proptest! {
        #[test]
        fn the_marked_cells_or_all_make_the_script_however_it_is_saved(
            cells in prop::collection::vec(("code|markdown|raw", "(#grade\n)?(x = 'é漢'\n){1,2}"), 0..5),
            line_end in "\n|\r\n",
            is_split: bool,
        ) {
            let code = || cells.iter().filter(|(kind, _)| kind == "code").map(|(_, text)| text);
            let any_marked = code().any(|text| text.starts_with('#'));
            let kept = code().filter(|text| !any_marked || text.starts_with('#'));
            let expected = kept.cloned().reduce(|all, text| all + &text);

            let cell = |(kind, text): &(String, String)| {
                let text = text.replace('\n', &line_end);
                let lines: Vec<_> = text.split_inclusive('\n').collect();
                json!({"cell_type": kind, "source": if is_split { json!(lines) } else { json!(text) }})
            };
            let saved = json!({"cells": cells.iter().map(cell).collect::<Vec<_>>()}).to_string();
            let marked = format!("\u{feff}{saved}");
            let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [saved.as_bytes(), marked.as_bytes(), &utf16] {
                let script = code_of(bytes);
                prop_assert_eq!(script, Ok(expected.clone().unwrap_or_default()));
            }
        }
    }
}

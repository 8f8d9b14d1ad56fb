//! Files that are compiled with a submission and differ by language: a package's `include/`.

use std::collections::BTreeMap;

use jaild_protocol::text::printable;
use jaild_toolchain::source::split_extension;
use jaild_toolchain::{Language, SourceFile};

use crate::Submission;
use crate::submission::overlaps;

#[derive(Debug, Default)]
pub struct Includes {
    /// By jaild's name for the language.
    pub by_language: BTreeMap<String, Submission>,
    /// The files for a language that has none of its own.
    pub default: Option<Submission>,
}

impl Includes {
    pub(super) fn is_empty(&self) -> bool {
        self.by_language.is_empty() && self.default.is_none()
    }

    fn of(&self, language: &Language) -> Option<&Submission> {
        self.by_language.get(language.name()).or(self.default.as_ref())
    }

    /// The included file that starts the program, if any.
    pub(super) fn driver(&self, language: &Language) -> Option<&String> {
        self.of(language)?.files.keys().find(|name| {
            let stem = split_extension(name).0;
            language.is_source(name) && (stem.eq_ignore_ascii_case("main") || stem == "__main__")
        })
    }

    /// The entry point is first in `sources`, before and after. The error is for the student.
    pub(super) fn add(
        &self,
        language: &Language,
        sources: &mut Vec<SourceFile>,
    ) -> Result<(), String> {
        let entry = self.driver(language).unwrap_or(&sources[0].name).clone();
        for (name, file) in self.of(language).iter().flat_map(|it| &it.files) {
            sources.retain(|source| !overlaps(&source.name, name));
            sources.push(SourceFile::new(name, file.bytes.clone()));
        }
        sources.sort_by_key(|source| source.name != entry);
        if sources[0].name != entry {
            return Err(format!("The problem has its own {}: rename yours.", printable(&entry)));
        }
        Ok(())
    }
}

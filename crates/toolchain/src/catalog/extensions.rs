//! Finds a language by a file's extension.

use std::collections::BTreeMap;

use jaild_protocol::Refusal;
use jaild_protocol::text::quoted;

use super::Languages;
use super::file::{FALLBACKS, File};
use crate::definition::Extension;
use crate::language::Language;
use crate::source::extension;

impl Languages {
    /// By the extension of a file's name, in any letter case.
    pub fn for_file(&self, file_name: &str) -> Result<Language, Refusal> {
        self.for_file_or_suggest(file_name, "--language")
    }

    /// Like [`Self::for_file`]. A refusal suggests `option`, by which the caller names a language.
    pub fn for_file_or_suggest(&self, file_name: &str, option: &str) -> Result<Language, Refusal> {
        let wanted = extension(file_name);
        match self.owners(|file| file.may_list(&wanted)).get(&wanted).map(Vec::as_slice) {
            Some([name]) => self.named(name),
            Some(names) => Err(Refusal::request(format!(
                "{} could be {}: choose with {option}",
                quoted(file_name),
                names.join(" or ")
            ))),
            None => Err(Refusal::request(format!(
                "the name {} does not tell its language: put the main source first, or choose \
                 with {option} from {}",
                quoted(file_name),
                self.names().join(", ")
            ))),
        }
    }

    /// The files that identify a program's language. A stray `data.m` beside `sum.py` does not.
    pub fn recognized_sources<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Vec<&'a str> {
        let known =
            names.into_iter().map(String::as_str).filter(|name| self.for_file(name).is_ok());
        let ranked = Vec::from_iter(known.map(|name| (self.rank_of(name), name)));
        let best = ranked.iter().map(|(rank, _)| *rank).min();
        ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, name)| name).collect()
    }

    /// Whether a language that is not only a fallback lists the file's extension.
    pub fn has_primary_language(&self, file_name: &str) -> bool {
        self.rank_of(file_name) == Some(0)
    }

    /// The best rank among the languages that list the file's extension.
    fn rank_of(&self, file_name: &str) -> Option<usize> {
        let wanted = extension(file_name);
        (0..=FALLBACKS.len()).find(|&rank| {
            self.owners(|file| file.rank() == rank && file.may_list(&wanted)).contains_key(&wanted)
        })
    }

    /// The extensions that select the language of this name.
    pub fn extensions_of(&self, name: &str) -> Vec<String> {
        let owned = self.owners(|_| true).into_iter().filter(|(_, names)| names.contains(&name));
        owned.map(|(extension, _)| extension).collect()
    }

    /// Only an extension that a file itself lists selects it, so a variant of Python does not take
    /// `.py` by inheritance. The administrator's files override the shipped ones.
    fn owners(&self, among: impl Fn(&File) -> bool) -> BTreeMap<String, Vec<&str>> {
        let (mut shipped, mut own) = (BTreeMap::new(), BTreeMap::new());
        for file in self.files.iter().filter(|file| among(file)) {
            let owners = if file.is_shipped { &mut shipped } else { &mut own };
            for written in file.list("extensions") {
                let Ok(Extension(extension)) = written.to_owned().try_into() else { continue };
                let names: &mut Vec<&str> = owners.entry(extension).or_default();
                if !names.contains(&&*file.name) {
                    names.push(&file.name);
                }
            }
        }
        shipped.extend(own);
        shipped
    }
}

//! Lays out sources so that a toolchain takes them, whatever they are called.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jaild_protocol::text::quoted;
use jaild_protocol::{FileSpec, Refusal, name};

use crate::definition::{Definition, Naming};
use crate::source::{extension, normalise, split_extension, split_folder, with_lower_extension};
use crate::template::Values;
use crate::{SourceFile, java};

pub type File = (FileSpec, Arc<[u8]>);

#[derive(Default)]
pub struct Stage {
    /// The sources, under the student's own names.
    pub files: Vec<File>,
    /// Copies for the compiler, of files whose own names it would refuse or misread.
    pub copies: Vec<File>,
    /// The student's name for each copy.
    pub renamed: BTreeMap<String, String>,
    /// What the toolchain is given, the entry point first.
    pub arguments: Vec<String>,
}

impl Stage {
    /// The entry point's text.
    pub fn entry_text(&self) -> Cow<'_, str> {
        self.files.first().map_or("".into(), |(_, bytes)| String::from_utf8_lossy(bytes))
    }

    pub fn new(sources: &[SourceFile], language: &Definition) -> Result<Self, Refusal> {
        let mut taken = distinct_names(sources)?;
        let entry = &sources.first().ok_or_else(|| Refusal::request("there is no source"))?.name;
        let mut stage = Self::default();
        for SourceFile { name, bytes } in sources {
            let kind = extension(name);
            let mut code = language.extensions.iter().chain(&language.also_compiles);
            let is_code = name == entry
                || (kind == extension(entry) && !kind.is_empty())
                || code.any(|known| known.0 == kind);
            if !is_code && !language.headers.iter().any(|known| known.0 == kind) {
                stage.files.push((FileSpec::file(name, 0), bytes.clone()));
                continue;
            }
            let text = normalise(bytes, language);
            let is_beside = split_folder(name).0 == split_folder(entry).0;
            if is_code && (is_beside || !language.one_folder) {
                stage.add_argument(name, &text, language);
            }
            let file = (FileSpec::file(name, 0), text.into());
            let lower = with_lower_extension(name);
            let has_second_name = language.compile.is_none() && !language.exact_names;
            if name != entry && has_second_name && taken.insert(lower.clone()) {
                stage.files.push((FileSpec::file(lower, 0), Arc::clone(&file.1)));
            }
            stage.files.push(file);
        }
        Ok(stage)
    }

    /// A compiler's messages, with the student's names in place of the copies'.
    pub fn restore_names(&self, text: &str) -> String {
        self.renamed.iter().fold(text.into(), |text, (copy, own)| text.replace(copy, own))
    }

    fn add_argument(&mut self, name: &str, text: &[u8], language: &Definition) {
        let Some((copy, head)) = renamed_copy(name, text, self.renamed.len(), language) else {
            return self.arguments.push(as_argument(name));
        };
        self.arguments.push(as_argument(&copy));
        self.copies.push((FileSpec::file(&copy, 0), [head.as_bytes(), text].concat().into()));
        self.renamed.insert(copy, name.into());
    }
}

/// The name of the copy that a file needs, if any, and what goes before its text.
fn renamed_copy(
    name: &str,
    text: &[u8],
    number: usize,
    language: &Definition,
) -> Option<(String, String)> {
    let (folder, own) = split_folder(name);
    let (stem, kind) = split_extension(own);
    if language.naming == Naming::Java {
        let text = String::from_utf8_lossy(text);
        let wanted = format!("{}.java", java::public_type(&text).unwrap_or(stem));
        let is_possible = wanted.len() <= name::MAX_PART;
        let copy = format!(".jaild-source-{number}/{wanted}");
        return (wanted != own && is_possible).then_some((copy, String::new()));
    }
    // Compilers read meaning into names: gcc into `@x.c` and `x.C`, Go into `x_test.go`.
    let directive = language.line_directive.as_ref()?;
    let mut known = language.extensions.iter().chain(&language.also_compiles);
    let is_plain = !stem.is_empty() && stem.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if is_plain && known.any(|known| known.0 == kind) {
        return None;
    }
    let name = name.replace(|c: char| c.is_control() || matches!(c, '"' | '\\'), "_");
    let head = directive.fill(&Values { name, ..Values::default() }) + "\n";
    Some((format!("{folder}jaild-source-{number}.{}", language.extensions.first()?.0), head))
}

/// Adds `./` where a tool could take the name for an option (`-x`) or a file of options (`@x`).
fn as_argument(name: &str) -> String {
    if name.starts_with(char::is_alphanumeric) { name.into() } else { format!("./{name}") }
}

fn distinct_names(sources: &[SourceFile]) -> Result<BTreeSet<String>, Refusal> {
    let mut names = BTreeSet::new();
    for SourceFile { name, .. } in sources {
        name::check(name).map_err(|error| Refusal::request(error.to_string()))?;
        if !names.insert(name.clone()) {
            let name = quoted(name);
            return Err(Refusal::request(format!("two sources are named {name}: rename one")));
        }
    }
    Ok(names)
}

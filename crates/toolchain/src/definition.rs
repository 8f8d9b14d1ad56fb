//! The `[language]` table. Values are checked as they are read, so an error points at its line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jaild_protocol::text::quoted;
use jaild_protocol::{WrittenLimits, units};
use regex_lite::Regex;
use serde::Deserialize;

use crate::runner_files::RunnerFile;
use crate::template::{Text, Word};

/// `docs/languages.md` describes each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub extends: Option<String>,
    pub about: String,
    pub aliases: Vec<String>,
    pub extensions: Vec<Extension>,
    pub also_compiles: Vec<Extension>,
    pub headers: Vec<Extension>,
    pub package: Option<String>,
    pub tool: String,
    pub version: Vec<Word>,
    pub hello: String,
    pub needs_utf8: bool,
    pub declares_encoding: Option<Pattern>,
    pub host_flags: Option<Pattern>,
    pub library: Option<Pattern>,
    pub naming: Naming,
    pub line_directive: Option<Text>,
    pub one_folder: bool,
    pub exact_names: bool,
    pub flags: Vec<String>,
    pub lenient: Lenient,
    pub files: BTreeMap<String, String>,
    pub at_terminal: Vec<Word>,
    pub out_of_memory: Option<Pattern>,
    pub stack_overflow: Option<Pattern>,
    pub syntax_error: Option<Pattern>,
    pub compile: Option<Step>,
    pub run: Step,
    pub cache: Option<Recipe>,
    pub framework: Option<FrameworkTable>,
}

/// When to compile a second time, with flags that make some errors warnings.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lenient {
    pub flags: Vec<String>,
    /// Matches the compiler's stderr.
    pub errors: Option<Pattern>,
    /// Matches a flag that asks for those errors.
    pub unless: Option<Pattern>,
}

/// What makes a language a test framework.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FrameworkTable {
    pub runner: Vec<RunnerFile>,
    pub setup: Option<Step>,
    pub precompiles: bool,
    pub declares: Option<Pattern>,
    pub leaves_out: Option<Pattern>,
    pub missing: Option<Pattern>,
}

/// How to build and use a compiler's cache.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub command: Vec<Word>,
    pub files: BTreeMap<String, String>,
    pub limits: WrittenLimits,
    pub stamp: Vec<StampPath>,
    pub flags: Vec<Text>,
    pub env: BTreeMap<String, Text>,
    pub before: Vec<Word>,
    pub serves: Option<Pattern>,
}

/// Absolute, with `*` only as a whole part.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct StampPath(pub PathBuf);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub command: Vec<Word>,
    pub env: BTreeMap<String, Text>,
    /// Further variables, keyed by the capability that the job must lack.
    pub env_without: BTreeMap<String, BTreeMap<String, Text>>,
    pub limits: WrittenLimits,
    pub profile: Option<String>,
    /// The memory that the runtime needs beside its heap.
    pub reserve: Option<Size>,
}

/// What the compiler demands of a file's name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    #[default]
    Any,
    /// The file is named after its public class.
    Java,
}

/// In lower case, without its dot.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Extension(pub String);

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl Definition {
    /// Finds a missing key. Call this after the languages that it extends are merged in.
    pub fn check(&self) -> Result<(), String> {
        let commands = [&self.version, &self.run.command].into_iter();
        let mut words = commands.chain(self.compile.as_ref().map(|step| &step.command)).flatten();
        let lacking = if self.extensions.is_empty() {
            "`extensions`, such as [\"pl\"]"
        } else if self.run.command.is_empty() {
            "`run.command`, such as [\"{tool}\", \"{entry}\"]"
        } else if self.compile.as_ref().is_some_and(|step| step.command.is_empty()) {
            "`compile.command`, such as [\"{tool}\", \"-o\", \"{out}/main\", \"{sources}\"]"
        } else if self.framework.as_ref().is_some_and(|table| table.declares.is_none()) {
            "`framework.declares`, such as 'TEST\\('"
        } else if self.tool.is_empty()
            && (self.cache.is_some() || words.any(|word| word.uses("tool")))
        {
            "`tool`, such as \"perl\""
        } else {
            return Ok(());
        };
        Err(format!("the language lacks {lacking}: add it, or extend a language that has it"))
    }
}

impl TryFrom<String> for Extension {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let bare = written.trim().trim_start_matches(['*', '.']).to_lowercase();
        if bare.is_empty() || bare.contains(['.', '/', ' ', ',']) {
            return Err(format!("{} is not an extension: write it like \"py\"", quoted(&written)));
        }
        Ok(Self(bare))
    }
}

impl TryFrom<String> for StampPath {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let is_plain = |part: &str| part == "*" || !part.contains(['*', '?', '{']);
        if !written.starts_with('/') || !written.split('/').all(is_plain) {
            let written = quoted(&written);
            return Err(format!(
                "{written} can't be a stamp: write it like \"/usr/lib/gcc/*/cc1\""
            ));
        }
        Ok(Self(written.into()))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        Regex::new(&written).map(Self).map_err(|why| format!("not a regular expression: {why}"))
    }
}

impl TryFrom<String> for Size {
    type Error = units::UnitError;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        units::parse_size(&written).map(Self)
    }
}

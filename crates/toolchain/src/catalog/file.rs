//! One language's file, shipped or the administrator's.

use std::sync::OnceLock;

use jaild_policy::Source;
use jaild_protocol::Refusal;
use serde::Deserialize;
use toml::{Table, Value};

use crate::language::Language;

macro_rules! shipped {
    ($folder:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../profiles/", $folder, "/", $name, ".toml")))),*]
    };
}

pub const SHIPPED: [(&str, &str); 17] = shipped!(
    "languages":
    "bash",
    "c",
    "cpp",
    "csharp",
    "go",
    "haskell",
    "java",
    "javascript",
    "octave",
    "pascal",
    "php",
    "python",
    "r",
    "ruby",
    "rust",
    "sql",
    "typescript"
);
pub const FRAMEWORKS: [(&str, &str); 6] =
    shipped!("frameworks": "catch2", "googletest", "jest", "junit4", "junit5", "testthat");

/// Shipped languages that lose to any other claim on their names or extensions, and to an earlier
/// group. Their extensions are also those of other tools, or of files that lie beside a program in
/// another language. A host may have its own language with such an alias.
pub const FALLBACKS: [&[&str]; 3] =
    [&["octave", "pascal"], &["csharp", "haskell", "r", "typescript"], &["sql"]];

#[derive(Debug)]
pub struct File {
    pub name: String,
    pub source: Source,
    pub is_shipped: bool,
    /// The unchecked `[language]` table. Files are parsed lazily, since a run needs only one.
    pub table: OnceLock<Table>,
    pub language: OnceLock<Result<Language, Refusal>>,
}

/// The rest of the file is a profile, which the daemon has checked.
#[derive(Deserialize)]
pub struct Only<T> {
    pub language: T,
}

impl File {
    /// 0, or for a fallback the number of its group.
    pub fn rank(&self) -> usize {
        let group = FALLBACKS.iter().position(|group| group.contains(&&*self.name));
        group.filter(|_| self.is_shipped).map_or(0, |index| index + 1)
    }

    pub fn table(&self) -> &Table {
        let parse = || self.source.parse::<Only<Table>>().map(|only| only.language);
        self.table.get_or_init(|| parse().unwrap_or_default())
    }

    /// Avoids parsing a shipped file, where every alias and extension is in double quotes.
    pub fn may_list(&self, word: &str) -> bool {
        !self.is_shipped || self.source.text.contains(&format!("\"{word}\""))
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        let written = match self.table().get(key) {
            Some(Value::Array(items)) => items.as_slice(),
            // A lone value is an error, but must still select this file so that it is reported.
            other => other.map_or(&[][..], std::slice::from_ref),
        };
        written.iter().filter_map(Value::as_str)
    }
}

//! The `[warm]` table: how to start a runtime before its program is known.

use std::collections::BTreeSet;

use serde::Deserialize;
use toml::Spanned;

use crate::{Source, SourceError};

/// The language file whose `[warm]` table every profile starts from.
const DEFAULT: &str = include_str!("../../../profiles/languages/python.toml");
/// The shipped loaders, by the word of `loader` that stands for each.
const LOADERS: [(&str, &str); 1] = [(
    "{python_loader}",
    concat!(
        "exec(r'''",
        include_str!("../../../profiles/languages/python_loader.py"),
        "''')\nmain()"
    ),
)];

/// A job that sets PYTHONHASHSEED must do without this option.
const OPTIONAL: &str = "-E";

/// A runtime that a parked jail may already have started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Warm {
    /// The words that a job's command must start with. Never empty.
    pub command: Vec<String>,
    /// Added to `command`, these make the runtime wait for the rest of a job's words.
    pub loader: Vec<String>,
    /// The variables that a job may set and still start warm.
    pub env: Vec<String>,
    /// The modules that a fork may have imported ahead, the costliest first.
    pub preload: Vec<String>,
}

impl Warm {
    /// Only a shipped loader can be saved as a snapshot.
    pub fn can_fork(&self) -> bool {
        self.loader.iter().any(|word| LOADERS.iter().any(|(_, loader)| word == loader))
    }

    /// Splits a job's command into the runtime's words and the program's. With the shipped
    /// loader a job may leave out [`OPTIONAL`].
    pub fn split<'a>(&self, argv: &'a [String]) -> Option<(&'a [String], &'a [String])> {
        let mut length = 0;
        for word in &self.command {
            if argv.get(length) == Some(word) {
                length += 1;
            } else if !(word == OPTIONAL && self.can_fork()) {
                return None;
            }
        }
        argv.get(length).filter(|word| !word.starts_with('-')).map(|_| argv.split_at(length))
    }

    /// The places in `preload` of what `imports` load, up to the first that is not listed. Its
    /// import may change what the later ones do.
    pub fn preloadable(&self, imports: &[String]) -> BTreeSet<usize> {
        let place = |name: &String| {
            let parents = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
            let mut names = [name.as_str()].into_iter().chain(parents);
            names.find_map(|name| self.preload.iter().position(|listed| listed == name))
        };
        imports.iter().map_while(place).collect()
    }
}

/// A key that is left out keeps the parent's value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `command`, `loader`, `env` or `preload`")]
pub(crate) struct WarmTable {
    command: Option<Words>,
    loader: Option<Words>,
    env: Option<Words>,
    preload: Option<Words>,
}

type Words = Spanned<Vec<Spanned<String>>>;

/// What a profile with no parent starts from.
pub(crate) fn shipped() -> Result<Option<Warm>, SourceError> {
    #[derive(Deserialize)]
    struct File {
        warm: WarmTable,
    }
    let source = Source::new("the default [warm] table", DEFAULT);
    source.parse::<File>()?.warm.apply(&source, None)
}

impl WarmTable {
    /// `None` where the table turns warm starts off.
    pub(crate) fn apply(
        &self,
        source: &Source,
        parent: Option<Warm>,
    ) -> Result<Option<Warm>, SourceError> {
        let read = |words: &Option<Words>, check: Check, inherited| match words {
            Some(words) => words
                .get_ref()
                .iter()
                .map(|word| check(word.get_ref()).map_err(|why| source.error(word.span(), why)))
                .collect(),
            None => Ok(inherited),
        };
        let parent = parent.unwrap_or_default();
        let warm = Warm {
            command: read(&self.command, command_word, parent.command)?,
            loader: read(&self.loader, loader_word, parent.loader)?,
            env: read(&self.env, variable_name, parent.env)?,
            preload: read(&self.preload, module_name, parent.preload)?,
        };
        let refuse = |why| {
            let place = [&self.loader, &self.command, &self.env, &self.preload]
                .into_iter()
                .flatten()
                .next();
            Err(source.error(place.map(Spanned::span).unwrap_or_default(), why))
        };
        match (warm.command.is_empty(), warm.loader.is_empty()) {
            (true, _) if self.loader.is_none() && self.env.is_none() && self.preload.is_none() => {
                Ok(None)
            }
            (true, _) => refuse("[warm] has no `command`, so this does nothing: give one"),
            (false, true) => refuse(
                "[warm] needs a `loader`: give the words that make the runtime wait, or turn warm \
                 starts off with `command = []`",
            ),
            _ if self.preload.is_some() && !warm.preload.is_empty() && !warm.can_fork() => {
                refuse("only {python_loader} can import modules ahead: remove `preload`")
            }
            (false, false) => Ok(Some(warm)),
        }
    }
}

type Check = fn(&str) -> Result<String, &'static str>;

fn command_word(word: &str) -> Result<String, &'static str> {
    if is_placeholder(word) {
        return Err("[warm] has no such placeholder here: write the word itself");
    }
    if word.is_empty() || word.contains('\0') {
        return Err("a word can't be empty or hold a NUL: remove it");
    }
    Ok(word.into())
}

fn loader_word(word: &str) -> Result<String, &'static str> {
    if let Some((_, loader)) = LOADERS.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)) {
        return Ok((*loader).into());
    }
    if is_placeholder(word) {
        return Err("unknown placeholder: the only one is {python_loader}");
    }
    command_word(word)
}

fn variable_name(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err("`env` lists the names of variables: write a name alone, as in \"TZ\"");
    }
    Ok(name.into())
}

fn module_name(name: &str) -> Result<String, &'static str> {
    let is_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !name.split('.').all(is_word) {
        return Err("`preload` lists modules: write each as after `import`, as in \"scipy.stats\"");
    }
    Ok(name.into())
}

fn is_placeholder(word: &str) -> bool {
    let inside = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|name| name.bytes().all(|c| c.is_ascii_alphabetic() || c == b'_'))
}

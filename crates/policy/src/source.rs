//! A TOML file, and errors that point at its lines.

use std::ops::Range;

use jaild_protocol::text::{excerpt, printable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The text of a file, and where it came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    pub text: String,
}

/// A mistake in a file: its place, its cause and fix, and the line itself.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SourceError(String);

impl Source {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        let text = text.into().replace("\r\n", "\n").replace('\r', "\n");
        Self { path: path.into(), text }
    }

    /// The file's name in lower case, without its folder and extension.
    pub fn stem(&self) -> String {
        let name = self.path.rsplit('/').next().unwrap_or(&self.path);
        name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_lowercase()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, SourceError> {
        toml::from_str(&self.text).map_err(|error| {
            let message =
                error.message().trim().replace('\n', "; ").replace("unknown field", "unknown key");
            let span = error.span().unwrap_or_default();
            let hint = self.lookalike_near(span.start).map(|c| {
                let code = u32::from(c);
                format!(". This line holds U+{code:04X}: retype it with plain spaces and quotes")
            });
            self.error(span, &(message + &hint.unwrap_or_default()))
        })
    }

    /// A character on this byte's line that passes for a space or a quote, as in pasted text.
    fn lookalike_near(&self, byte: usize) -> Option<char> {
        let (before, after) = self.text.split_at_checked(byte)?;
        let mut line = before.rsplit('\n').next()?.chars().chain(after.split('\n').next()?.chars());
        line.find(|c| !c.is_ascii() && (c.is_whitespace() || "\u{200b}‘’“”".contains(*c)))
    }

    /// An error about the bytes at `span`.
    pub fn error(&self, span: Range<usize>, message: &str) -> SourceError {
        let (before, after) = self.text.split_at_checked(span.start).unwrap_or((&self.text, ""));
        let lead = before.rsplit('\n').next().unwrap_or(before);
        let rest = after.lines().next().unwrap_or(after);
        let (line, column) = (before.matches('\n').count() + 1, lead.chars().count() + 1);
        let shown = |text: &str| excerpt(&text.replace('\t', " "), 200);
        let (lead, rest) = (shown(lead), shown(rest));
        let indent = " ".repeat(lead.chars().count());
        let marks = "^".repeat(span.len().min(rest.chars().count()).max(1));
        let (path, message) = (printable(&self.path), printable(message));
        SourceError(format!(
            "{path}:{line}:{column}: {message}\n    {lead}{rest}\n    {indent}{marks}"
        ))
    }
}

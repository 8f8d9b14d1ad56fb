//! Commands with placeholders. A substituted value is never scanned for placeholders itself.

use jaild_protocol::text::quoted;
use serde::Deserialize;

/// The folder of `/work` that a compiler writes to. Its contents become `/program`.
pub const OUT: &str = ".program";

type Fill = fn(&Values) -> String;

const SINGLE: [(&str, Fill); 11] = [
    ("tool", |values| values.tool.clone()),
    ("entry", |values| values.entry.clone()),
    ("folder", |values| values.entry.rsplit_once('/').map_or(".", |it| it.0).into()),
    ("name", |values| values.name.clone()),
    ("out", |_| OUT.into()),
    ("main_class", |values| values.main_class.clone()),
    ("memory_mb", |values| values.memory_mb.to_string()),
    ("heap_mb", |values| values.heap_mb.to_string()),
    ("stack_kb", |values| values.stack_kb.to_string()),
    ("cpus", |values| values.cpus.to_string()),
    ("cache", |values| values.cache.clone()),
];
const LISTS: [&str; 2] = ["sources", "flags"];

/// What the placeholders stand for.
#[derive(Debug, Clone, Default)]
pub struct Values {
    /// An option that is left out of the command.
    pub omitted: Option<String>,
    pub tool: String,
    pub entry: String,
    pub name: String,
    pub main_class: String,
    pub sources: Vec<String>,
    pub flags: Vec<String>,
    pub memory_mb: u64,
    pub heap_mb: u64,
    pub stack_kb: u64,
    pub cpus: usize,
    /// The cache's folder in a jail.
    pub cache: String,
    /// The words that the cache needs before the command.
    pub before: Vec<String>,
}

/// Text with placeholders such as `{heap_mb}`. `{{name}}` is a plain `{name}`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Text(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Plain(String),
    Placeholder(&'static str, Fill),
}

/// One word of a command, or a placeholder for any number of them.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Word {
    One(Text),
    Sources,
    Flags,
}

pub fn expand(command: &[Word], values: &Values) -> Vec<String> {
    let expand = |word: &Word| match word {
        Word::One(text) => vec![text.fill(values)],
        Word::Sources => values.sources.clone(),
        Word::Flags => values.flags.clone(),
    };
    command.iter().flat_map(expand).collect()
}

impl Word {
    pub fn uses(&self, placeholder: &str) -> bool {
        let is_it =
            |piece: &Piece| matches!(piece, Piece::Placeholder(name, _) if *name == placeholder);
        matches!(self, Self::One(text) if text.0.iter().any(is_it))
    }
}

impl Text {
    pub fn fill(&self, values: &Values) -> String {
        let fill = |piece: &Piece| match piece {
            Piece::Plain(text) => text.clone(),
            Piece::Placeholder(_, fill) => fill(values),
        };
        self.0.iter().map(fill).collect()
    }
}

impl TryFrom<String> for Word {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        match written.as_str() {
            "{sources}" => Ok(Self::Sources),
            "{flags}" => Ok(Self::Flags),
            _ => written.try_into().map(Self::One),
        }
    }
}

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), written.as_str());
        while let Some((before, after)) = rest.split_once('{') {
            pieces.push(Piece::Plain(before.into()));
            let escaped = after.strip_prefix('{').and_then(|inner| name_before(inner, "}}"));
            let (piece, next) = match (escaped, name_before(after, "}")) {
                (Some((name, next)), _) => (Piece::Plain(format!("{{{name}}}")), next),
                (None, Some((name, next))) => (placeholder(name)?, next),
                (None, None) => (Piece::Plain("{".into()), after),
            };
            pieces.push(piece);
            rest = next;
        }
        pieces.push(Piece::Plain(rest.into()));
        Ok(Self(pieces))
    }
}

fn name_before<'a>(text: &'a str, end: &str) -> Option<(&'a str, &'a str)> {
    let is_name = |name: &str| name.bytes().all(|c| c.is_ascii_alphabetic() || c == b'_');
    text.split_once(end).filter(|(name, _)| !name.is_empty() && is_name(name))
}

fn placeholder(name: &str) -> Result<Piece, String> {
    if LISTS.contains(&name) {
        return Err(format!("{{{name}}} is a list: make it a whole word of a command"));
    }
    let known = SINGLE.into_iter().find(|(known, _)| *known == name);
    known.map(|(name, fill)| Piece::Placeholder(name, fill)).ok_or_else(|| {
        format!(
            "unknown placeholder {}: the placeholders are {}, {}; double the braces for plain text",
            quoted(name),
            SINGLE.map(|(name, _)| name).join(", "),
            LISTS.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn filled(written: &str, entry: &str) -> Result<String, String> {
        let values = Values { entry: entry.into(), heap_mb: 9, ..Values::default() };
        Text::try_from(written.to_owned()).map(|text| text.fill(&values))
    }

    #[test]
    fn only_names_in_single_braces_are_placeholders() {
        let text = filled("{heap_mb}m { print } ${{HOME}} {} {{entry}", "a");
        assert_eq!(text.unwrap(), "9m { print } ${HOME} {} {a");
        assert!(filled("{heap}", "").unwrap_err().contains("unknown placeholder 'heap'"));
        assert!(filled("-{flags}", "").unwrap_err().contains("whole word"));
        for (name, _) in SINGLE {
            assert!(!filled(&format!("{{{name}}}"), "").unwrap().contains('{'));
        }
    }

    proptest! {
        #[test]
        fn a_value_is_never_read_as_a_template(entry in r"(\{|\}|tool|cpus|é| )*") {
            prop_assert_eq!(filled("<{entry}>", &entry).unwrap(), format!("<{entry}>"));
        }
    }
}

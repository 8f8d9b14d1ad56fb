//! The keys of `assignment.toml`, with their positions for error messages.

use std::collections::BTreeMap;
use std::ops::Range;

use jaild_policy::Source;
use jaild_protocol::text::quoted;
use jaild_protocol::{Network, RelativeLimits, WrittenLimits};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::folder::Folder;
use crate::{Result, Spacing, Ungradable};

pub const NAME: &str = "assignment.toml";

pub type SpannedStr = Spanned<String>;

/// Adds the keys that a `[[case]]` may set for itself, and the top of the file for all cases.
/// serde's own `flatten` would lose the lines of errors, and let unknown keys pass.
macro_rules! with_case_keys {
    ($name:ident { $($own:tt)* }) => {
        with_case_keys!($name { $($own)* }
            points: Amount, hidden: bool, args: Vec<String>, exit_code: u8, keep_bytes: bool,
            compare: Compare, ignore_case: bool, tolerance: Amount, relative_tolerance: Amount,
            checker: SpannedStr, checker_args: Vec<String>, prompts: Prompts);
    };
    ($name:ident { $($own:tt)* } $($key:ident: $kind:ty),*) => {
        #[derive(Debug, Clone, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($own)*
            $(pub $key: Option<$kind>,)*
            pub limits: Option<Spanned<RelativeLimits>>,
            pub files: Vec<SpannedStr>,
            pub env: BTreeMap<String, String>,
        }

        impl $name {
            /// Copies every key that is set here into `case`.
            pub fn apply_to(&self, case: &mut RawCase) {
                $(case.$key = self.$key.clone().or(case.$key.take());)*
                if let Some(mut limits) = self.limits.clone() {
                    let earlier = case.limits.take().map(Spanned::into_inner).unwrap_or_default();
                    *limits.get_mut() = limits.get_ref().or(&earlier);
                    case.limits = Some(limits);
                }
                case.files.extend_from_slice(&self.files);
                case.env.extend(self.env.clone());
            }
        }
    };
}

with_case_keys!(RawManifest {
    pub title: Option<String>,
    pub language: Option<SpannedStr>,
    pub entry: Option<SpannedStr>,
    pub required: Vec<SpannedStr>,
    pub compile_flags: Option<Spanned<Vec<String>>>,
    pub profile: Option<SpannedStr>,
    pub image: Option<SpannedStr>,
    pub network: Network,
    pub allow: Vec<String>,
    pub overlay: Vec<SpannedStr>,
    pub build: Option<SpannedStr>,
    pub build_limits: Option<Spanned<WrittenLimits>>,
    pub run: Option<SpannedStr>,
    pub stop_at_first_failure: bool,
    pub helpers: Option<Spanned<Vec<String>>>,
    pub forbid_imports: Option<Spanned<Vec<String>>>,
    pub allow_imports: Option<Spanned<Vec<String>>>,
    pub setup: Option<SpannedStr>,
    pub case: Vec<Spanned<RawCase>>,
    pub group: Vec<RawGroup>,
});

with_case_keys!(RawCase {
    pub name: Option<SpannedStr>,
    pub command: Option<SpannedStr>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub output_files: BTreeMap<SpannedStr, SpannedStr>,
    pub junit: Option<SpannedStr>,
    pub results: Option<SpannedStr>,
    pub framework: Option<SpannedStr>,
    pub tests: Vec<SpannedStr>,
    pub group: Option<SpannedStr>,
});

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawGroup {
    pub name: SpannedStr,
    #[serde(default)]
    pub cases: Vec<SpannedStr>,
    pub points: Option<Amount>,
    pub hidden: Option<bool>,
    #[serde(default)]
    pub stop_at_first_failure: bool,
}

/// A number of points, or a tolerance.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        let fits = (0.0..=1e9).contains(&amount).then_some(Self(amount));
        fits.ok_or_else(|| format!("{amount} is out of range: give a number from 0 to 1e9"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Compare(pub Spacing);

impl TryFrom<String> for Compare {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "lines" | "default" => Ok(Self(Spacing::Lines)),
            "exact" => Ok(Self(Spacing::Exact)),
            "tokens" | "token" => Ok(Self(Spacing::Tokens)),
            "unordered" => Ok(Self(Spacing::Unordered)),
            _ => Err(format!(
                "unknown comparison {}: give lines, tokens, unordered or exact, and add \
                 `ignore_case = true` or `tolerance = 1e-6` if need be",
                quoted(&name)
            )),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Prompts {
    Compare,
    Ignore,
}

impl TryFrom<String> for Prompts {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "compare" => Ok(Self::Compare),
            "ignore" => Ok(Self::Ignore),
            _ => Err(format!("unknown value {}: give ignore or compare", quoted(&name))),
        }
    }
}

impl RawManifest {
    pub fn checkers(&self) -> impl Iterator<Item = &SpannedStr> {
        self.checker.iter().chain(self.case.iter().flat_map(|case| &case.get_ref().checker))
    }

    /// Every path that the manifest names.
    pub fn named_files(&self) -> impl Iterator<Item = &str> {
        let cases = || self.case.iter().map(Spanned::get_ref);
        let copied = self.overlay.iter().chain(&self.files).chain(cases().flat_map(|it| &it.files));
        let read = self.checkers().chain(cases().flat_map(|case| case.output_files.values()));
        let copied = copied.map(|value: &SpannedStr| split_target(value.get_ref()).0);
        copied.chain(read.map(|value| value.get_ref().as_str()))
    }
}

/// Normalises a path to a name in a jail: `./a\b/` becomes `a/b`.
pub fn normalised(path: &str) -> String {
    let parts = path.split(['/', '\\']).enumerate();
    let kept = parts.filter(|&(index, part)| part != "." && (index == 0 || !part.is_empty()));
    kept.map(|(_, part)| part).collect::<Vec<_>>().join("/")
}

/// Splits `SRC:NAME`.
pub fn split_target(value: &str) -> (&str, Option<&str>) {
    value.rsplit_once(':').map_or((value, None), |(source, name)| (source, Some(name)))
}

impl RawCase {
    /// Like `apply_to`, with the keys that only a case has.
    pub fn apply_all_to(&self, case: &mut Self) {
        self.apply_to(case);
        case.name = self.name.clone();
        case.command = self.command.clone().or(case.command.take());
        case.input = self.input.clone().or(case.input.take());
        case.output = self.output.clone().or(case.output.take());
        case.junit = self.junit.clone().or(case.junit.take());
        case.results = self.results.clone().or(case.results.take());
        case.framework = self.framework.clone().or(case.framework.take());
        case.tests.extend_from_slice(&self.tests);
        case.group = self.group.clone().or(case.group.take());
        case.output_files.extend(self.output_files.clone());
    }
}

/// The parsed manifest, with its text for errors that point into it.
pub struct Manifest {
    source: Source,
    pub raw: RawManifest,
}

impl Manifest {
    pub fn read(folder: &mut Folder) -> Result<Self> {
        let path = folder.require(NAME).map_err(Ungradable::Assignment)?;
        let bytes = folder.read(&path, false).map_err(Ungradable::Assignment)?.bytes;
        Self::parse(path.display().to_string(), String::from_utf8_lossy(&bytes).into())
    }

    /// With its keys normalised.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    fn parse(path: String, text: String) -> Result<Self> {
        let mut source = Source::new(path, text);
        let mut keys = Vec::new();
        if let Ok(table) = DeTable::parse(&source.text) {
            find_keys(table.get_ref(), &mut keys);
        }
        // Normalise keys in place and at the same length, so that errors keep their columns.
        for key in keys {
            let normalised = source.text[key.clone()].to_ascii_lowercase().replace('-', "_");
            source.text.replace_range(key, &normalised);
        }
        let raw = source.parse().map_err(|error| {
            let message = error.to_string().replacen("expected f64", "expected a number", 1);
            Ungradable::Assignment(message)
        })?;
        Ok(Self { source, raw })
    }

    pub fn error<T>(&self, at: &Spanned<T>, message: impl AsRef<str>) -> Ungradable {
        Ungradable::Assignment(self.source.error(at.span(), message.as_ref()).to_string())
    }

    /// An error at `at`, or else about the file as a whole.
    pub fn error_near<T>(&self, at: Option<&Spanned<T>>, message: impl AsRef<str>) -> Ungradable {
        match at {
            Some(at) => self.error(at, message),
            None => Ungradable::Assignment(format!("{}: {}", self.source.path, message.as_ref())),
        }
    }
}

/// Collects the spans of all keys, except the free-form ones in `env` and `output_files`.
fn find_keys(table: &DeTable, keys: &mut Vec<Range<usize>>) {
    for (key, value) in table {
        keys.push(key.span());
        let name = key.get_ref().to_ascii_lowercase().replace('-', "_");
        let values = match value.get_ref() {
            _ if name == "env" || name == "output_files" => continue,
            DeValue::Array(items) => items.iter().collect(),
            _ => vec![value],
        };
        for table in values.iter().filter_map(|value| value.get_ref().as_table()) {
            find_keys(table, keys);
        }
    }
}

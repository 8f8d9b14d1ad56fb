//! `assignment.toml`, as it is written.

use std::collections::BTreeMap;
use std::ops::Range;

use jaild_policy::Source;
use jaild_protocol::text::quoted;
use jaild_protocol::{Network, WrittenLimits};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Spacing, Ungradable};

pub type Word = Spanned<String>;

/// Adds the keys that a `[[case]]` may set for itself, and the top of the file for all cases.
/// serde's own `flatten` would lose the lines of errors, and let unknown keys pass.
macro_rules! with_case_keys {
    ($name:ident { $($own:tt)* }) => {
        with_case_keys!($name { $($own)* }
            points: Amount, hidden: bool, args: Vec<String>, exit_code: u8, keep_bytes: bool,
            compare: Compare, ignore_case: bool, tolerance: Amount, relative_tolerance: Amount,
            checker_args: Vec<String>);
    };
    ($name:ident { $($own:tt)* } $($key:ident: $kind:ty),*) => {
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($own)*
            $(pub $key: Option<$kind>,)*
            pub limits: Option<Spanned<WrittenLimits>>,
            pub files: Vec<Word>,
            pub env: BTreeMap<String, String>,
        }

        impl $name {
            /// Sets in `case` whatever is set here.
            pub fn apply_to(&self, case: &mut WrittenCase) {
                $(case.$key = self.$key.clone().or(case.$key.take());)*
                if let Some(mut limits) = self.limits.clone() {
                    let earlier = case.limits.take().map(Spanned::into_inner).unwrap_or_default();
                    limits.get_mut().0 = limits.get_ref().0.or(&earlier.0);
                    case.limits = Some(limits);
                }
                case.files.extend_from_slice(&self.files);
                case.env.extend(self.env.clone());
            }
        }
    };
}

with_case_keys!(Written {
    pub title: Option<String>,
    pub language: Option<Word>,
    pub entry: Option<Word>,
    pub required: Vec<Word>,
    pub compile_flags: Option<Spanned<Vec<String>>>,
    pub profile: Option<Word>,
    pub image: Option<Word>,
    pub network: Network,
    pub allow: Vec<String>,
    pub overlay: Vec<Word>,
    pub build: Option<Word>,
    pub build_limits: Option<Spanned<WrittenLimits>>,
    pub run: Option<Word>,
    pub checker: Option<Word>,
    pub stop_at_first_failure: bool,
    pub helpers: Option<Spanned<Vec<String>>>,
    pub forbid_imports: Option<Spanned<Vec<String>>>,
    pub allow_imports: Option<Spanned<Vec<String>>>,
    pub setup: Option<Word>,
    pub case: Vec<Spanned<WrittenCase>>,
    pub group: Vec<WrittenGroup>,
});

with_case_keys!(WrittenCase {
    pub name: Option<Word>,
    pub command: Option<Word>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub output_files: BTreeMap<Word, Word>,
    pub junit: Option<Word>,
    pub group: Option<Word>,
});

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenGroup {
    pub name: Word,
    #[serde(default)]
    pub cases: Vec<Word>,
    pub points: Option<Amount>,
    pub hidden: Option<bool>,
    #[serde(default)]
    pub stop_at_first_failure: bool,
}

/// A number of points, or a tolerance.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        let fits = (0.0..=1e9).contains(&amount).then_some(Self(amount));
        fits.ok_or_else(|| format!("{amount} is out of range: give a number from 0 to 1e9"))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Compare(pub Spacing);

impl TryFrom<String> for Compare {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "lines" | "default" => Ok(Self(Spacing::Lines)),
            "exact" => Ok(Self(Spacing::Exact)),
            "tokens" | "token" => Ok(Self(Spacing::Tokens)),
            _ => Err(format!(
                "unknown comparison {}: give lines, tokens or exact, and add `ignore_case = true` \
                 or `tolerance = 1e-6` if need be",
                quoted(&name)
            )),
        }
    }
}

impl WrittenCase {
    /// Like `apply_to`, with the keys that only a case has.
    pub fn apply_all_to(&self, case: &mut Self) {
        self.apply_to(case);
        case.name = self.name.clone();
        case.command = self.command.clone().or(case.command.take());
        case.input = self.input.clone().or(case.input.take());
        case.output = self.output.clone().or(case.output.take());
        case.junit = self.junit.clone().or(case.junit.take());
        case.group = self.group.clone().or(case.group.take());
        case.output_files.extend(self.output_files.clone());
    }
}

/// The file's text, for errors that point into it.
pub struct Manifest {
    source: Source,
    pub written: Written,
}

impl Manifest {
    pub fn parse(path: String, text: String) -> Result<Self, Ungradable> {
        let mut source = Source::new(path, text);
        let mut keys = Vec::new();
        if let Ok(table) = DeTable::parse(&source.text) {
            find_keys(table.get_ref(), &mut keys);
        }
        // In place and at the same length, so that errors keep their columns.
        for key in keys {
            let plain = source.text[key.clone()].to_ascii_lowercase().replace('-', "_");
            source.text.replace_range(key, &plain);
        }
        let written = source.parse().map_err(|error| {
            Ungradable::Assignment(error.to_string().replacen(
                "expected f64",
                "expected a number",
                1,
            ))
        })?;
        Ok(Self { source, written })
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

/// The places of all keys but those that the instructor makes up.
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

//! The package's YAML files, and the constants that are filled into them and into its programs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use jaild_protocol::text::{excerpt, printable, quoted};
use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_norway::Value;

use crate::files::read_program;
use crate::{Result, Submission, Ungradable};

/// A mistake in the package's file `name`.
pub fn package_error(name: &str, what: impl fmt::Display) -> Ungradable {
    Ungradable::Assignment(format!("{}: {}", printable(name), excerpt(&what.to_string(), 800)))
}

/// A file with nothing but comments gives the default.
pub fn parse<T: DeserializeOwned + Default>(name: &str, text: &str) -> Result<T> {
    let parsed: Option<T> =
        serde_norway::from_str(text).map_err(|error| package_error(name, error))?;
    Ok(parsed.unwrap_or_default())
}

pub fn keys(name: &str, text: &str) -> Result<impl Iterator<Item = String> + use<>> {
    Ok(parse::<BTreeMap<String, de::IgnoredAny>>(name, text)?.into_keys())
}

/// Refuses unknown keys, since a typo would silently change marks. `known` holds space-separated
/// lists.
pub fn check_keys(name: &str, text: &str, known: &[&str]) -> Result<()> {
    let known: Vec<_> = known.iter().flat_map(|keys| keys.split_whitespace()).collect();
    let Some(key) = keys(name, text)?.find(|key| !known.contains(&key.as_str())) else {
        return Ok(());
    };
    let (key, known) = (quoted(&key), known.join(", "));
    Err(package_error(
        name,
        format!("unknown key {key}: in this version of the format they are {known}"),
    ))
}

/// A list of strings, or one string that is split at its spaces.
#[derive(Debug, Clone, Default)]
pub struct Words(pub Vec<String>);

impl Words {
    pub fn lowercase(&self) -> Vec<String> {
        self.0.iter().map(|word| word.to_lowercase()).collect()
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Words {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, or a list of strings")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.split_whitespace().map(String::from).collect()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self(vec![number.to_string()]))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self(vec![number.to_string()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(word) = items.next_element()? {
            self.0.push(word);
        }
        Ok(self)
    }
}

/// A finite number, with or without quotes.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Number(pub f64);

impl TryFrom<String> for Number {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Self).ok_or_else(|| {
            format!("{} is not a number: write one with no unit, such as 2 or 1.5", quoted(&text))
        })
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "Number")]
pub struct Positive(pub f64);

impl TryFrom<Number> for Positive {
    type Error = String;

    fn try_from(Number(number): Number) -> Result<Self, String> {
        let positive = (number > 0.0).then_some(Self(number));
        positive.ok_or_else(|| format!("{number} is too small: give a number above zero"))
    }
}

/// The text of a string, number or boolean.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(truth) => Some(truth.to_string()),
        _ => None,
    }
}

/// Each `{{name}}`, and what stands for it.
#[derive(Debug, Default)]
pub struct Constants(Vec<(String, String)>);

impl Constants {
    pub fn new(raw: &BTreeMap<String, Value>) -> Self {
        let mut all = Vec::new();
        for (name, value) in raw {
            let plain = value.get("value").unwrap_or(value);
            all.extend([name.clone(), format!("{name}.value")].map(|name| (name, scalar(plain))));
            for (form, value) in value.as_mapping().into_iter().flatten() {
                all.push((format!("{name}.{}", scalar(form).unwrap_or_default()), scalar(value)));
            }
        }
        let braced = |(name, value): (String, Option<_>)| Some((format!("{{{{{name}}}}}"), value?));
        Self(all.into_iter().filter_map(braced).collect())
    }

    pub fn fill(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (name, value)| text.replace(name, value))
    }

    /// Reads one of the package's programs.
    pub fn fill_program(&self, path: &Path) -> Result<Submission> {
        let mut program = read_program(path)?;
        for file in program.files.values_mut().filter(|_| !self.0.is_empty()) {
            if let Ok(text) = std::str::from_utf8(&file.bytes) {
                file.bytes = self.fill(text).into_bytes().into();
            }
        }
        Ok(program)
    }
}

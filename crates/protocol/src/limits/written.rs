//! Limits as people write them in a file.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Limit, LimitSet};
use crate::text::quoted;
use crate::units::parse_thousandths;

/// A TOML table of limits, named and spelt as on the command line: `memory = "128M"`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WrittenLimits(pub LimitSet);

impl<'de> Deserialize<'de> for WrittenLimits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_map(WrittenTable { takes_multiples: false })
            .map(|it| Self(it.fixed))
    }
}

/// The same, where a time may also be a multiple of another program's: `wall = "10x"`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RelativeLimits {
    pub fixed: LimitSet,
    /// In thousandths. No limit is in both sets.
    pub multiples: LimitSet,
}

impl RelativeLimits {
    /// These limits, and those of `fallback` where these have none.
    #[must_use]
    pub fn or(&self, fallback: &Self) -> Self {
        let without = |all: &LimitSet, own: &LimitSet| {
            LimitSet::from_iter(all.iter().filter(|(limit, _)| own.get(*limit).is_none()))
        };
        Self {
            fixed: self.fixed.or(&without(&fallback.fixed, &self.multiples)),
            multiples: self.multiples.or(&without(&fallback.multiples, &self.fixed)),
        }
    }
}

impl<'de> Deserialize<'de> for RelativeLimits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(WrittenTable { takes_multiples: true })
    }
}

// Keys and amounts are checked while they are read, so that an error points at its own line.
struct WrittenTable {
    takes_multiples: bool,
}
struct WrittenName(Limit);
struct WrittenAmount<'a> {
    limit: Limit,
    takes_multiple: bool,
    into: &'a mut RelativeLimits,
}

impl<'de> Visitor<'de> for WrittenTable {
    type Value = RelativeLimits;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table of limits, such as memory = \"128M\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut limits = RelativeLimits::default();
        while let Some(WrittenName(limit)) = map.next_key()? {
            if limits.fixed.get(limit).or(limits.multiples.get(limit)).is_some() {
                let name = limit.name();
                return Err(de::Error::custom(format!("{name} is given twice: keep one")));
            }
            let takes_multiple = self.takes_multiples && matches!(limit, Limit::Wall | Limit::Cpu);
            map.next_value_seed(WrittenAmount { limit, takes_multiple, into: &mut limits })?;
        }
        Ok(limits)
    }
}

impl<'de> Deserialize<'de> for WrittenName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = String::deserialize(deserializer)?;
        let name = written.to_ascii_lowercase().replace('_', "-");
        let name = if name == "timeout" { Limit::Wall.name() } else { &name };
        let limit = Limit::ALL.into_iter().find(|limit| limit.name() == name);
        limit.map(Self).ok_or_else(|| de::Error::custom(Limit::unknown(&written, Limit::name)))
    }
}

impl<'de> DeserializeSeed<'de> for WrittenAmount<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let factor = text.trim().strip_suffix(['x', 'X', '×']).filter(|_| self.takes_multiple);
        let Some(factor) = factor else {
            self.into.fixed.set(self.limit, self.limit.parse(&text).map_err(de::Error::custom)?);
            return Ok(());
        };
        let factor = parse_thousandths(factor).ok().filter(|it| (1000..=1_000_000).contains(it));
        let cause =
            || format!("{} is no multiple from 1x to 1000x: write it like 10x", quoted(&text));
        self.into.multiples.set(self.limit, factor.ok_or_else(|| de::Error::custom(cause()))?);
        Ok(())
    }
}

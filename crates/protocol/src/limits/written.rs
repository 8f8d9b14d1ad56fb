//! Limits as people write them in a file.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Limit, LimitSet};

/// A TOML table of limits, named and spelt as on the command line: `memory = "128M"`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WrittenLimits(pub LimitSet);

impl<'de> Deserialize<'de> for WrittenLimits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(WrittenTable)
    }
}

// Keys and amounts are checked while they are read, so that an error points at its own line.
struct WrittenTable;
struct WrittenName(Limit);
struct WrittenAmount(Limit);

impl<'de> Visitor<'de> for WrittenTable {
    type Value = WrittenLimits;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table of limits, such as memory = \"128M\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut limits = LimitSet::default();
        while let Some(WrittenName(limit)) = map.next_key()? {
            if limits.get(limit).is_some() {
                let name = limit.name();
                return Err(de::Error::custom(format!("{name} is given twice: keep one")));
            }
            limits.set(limit, map.next_value_seed(WrittenAmount(limit))?);
        }
        Ok(WrittenLimits(limits))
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

impl<'de> DeserializeSeed<'de> for WrittenAmount {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        self.0.parse(&text).map_err(de::Error::custom)
    }
}

//! Reading JSON as other languages write it.

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

/// PHP writes an empty object as `[]`.
pub(crate) fn object_or_empty_list<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Map<String, Value>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Object(entries) => Ok(entries),
        Value::Array(items) if items.is_empty() => Ok(Map::new()),
        _ => Err(de::Error::custom("expected an object of names and values")),
    }
}

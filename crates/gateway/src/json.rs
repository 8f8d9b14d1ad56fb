//! Reading JSON strictly, and in bounded memory.

use std::fmt;
use std::marker::PhantomData;

use jaild_protocol::text::excerpt;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// A value can be written in two bytes, but takes many times that once it is parsed.
pub const MAX_VALUES: usize = 100_000;

/// Accepts only a JSON object, or `[]`, which is how PHP writes an empty one. A derived
/// `Deserialize` would also take any list as the struct's fields.
#[derive(Default)]
pub struct Object<T>(pub T);

/// An error starts with the path of the value at fault.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if count_values(body) > MAX_VALUES {
        return Err(format!("it has over {MAX_VALUES} values: pack many files into an archive"));
    }
    let mut json = serde_json::Deserializer::from_slice(body);
    let read = serde_path_to_error::deserialize(&mut json);
    let Object(value) = read.map_err(|error| excerpt(&error.to_string(), 600))?;
    json.end().map(|()| value).map_err(|error| error.to_string())
}

/// For a key that may be left out, but not be null.
pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Accepts 5.0 as well as 5, since JSON has one type of number.
pub fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
    let number = f64::deserialize(deserializer)?;
    let is_exact = f64::from(number as i32) == number;
    let wrong = || de::Error::invalid_value(Unexpected::Float(number), &"a 32-bit whole number");
    is_exact.then_some(number as i32).ok_or_else(wrong)
}

/// Counts the values inside lists and objects. An empty one counts as holding one.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ObjectVisitor(PhantomData)).map(Self)
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<T, A::Error> {
        match list.next_element::<IgnoredAny>()? {
            Some(_) => Err(de::Error::invalid_type(Unexpected::Seq, &self)),
            None => T::deserialize(MapDeserializer::new(std::iter::empty::<((), ())>())),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_string_hides_a_value_or_adds_one(
            words in prop::collection::vec(r#"[a\\",\[{\n]{0,6}"#, 1..8),
        ) {
            prop_assert_eq!(count_values(&serde_json::to_vec(&words).unwrap()), words.len());
        }
    }
}

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The text of the value at `path`. Reads no further than that value's end.
pub(crate) fn find<'a>(json: &'a [u8], path: &[impl AsRef<str>]) -> Option<&'a str> {
    let mut found = None;
    let mut reader = serde_json::Deserializer::from_slice(json);
    // The parser reports stopping early as an error, so only `found` tells the outcome.
    let _ = Seek { path, found: &mut found }.deserialize(&mut reader);
    found
}

struct Seek<'s, 'de, T> {
    path: &'s [T],
    found: &'s mut Option<&'de str>,
}

impl<T> Seek<'_, '_, T> {
    fn descend(self) -> Self {
        Self { path: &self.path[1..], ..self }
    }
}

impl<'de, T: AsRef<str>> DeserializeSeed<'de> for Seek<'_, 'de, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        if !self.path.is_empty() {
            return value.deserialize_any(self);
        }
        *self.found = Some(<&RawValue>::deserialize(value)?.get());
        Err(de::Error::custom("found"))
    }
}

impl<'de, T: AsRef<str>> Visitor<'de> for Seek<'_, 'de, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(wanted) = object.next_key_seed(IsKey(self.path[0].as_ref()))? {
            if wanted {
                return object.next_value_seed(self.descend());
            }
            object.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let index: usize = self.path[0].as_ref().parse().map_err(de::Error::custom)?;
        for _ in 0..index {
            if array.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        array.next_element_seed(self.descend()).map(drop)
    }
}

/// Compares a key as bytes, so that one in another encoding does not hide those after it.
struct IsKey<'s>(&'s str);

impl<'de> DeserializeSeed<'de> for IsKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<bool, D::Error> {
        key.deserialize_bytes(self)
    }
}

impl Visitor<'_> for IsKey<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<bool, E> {
        Ok(key == self.0.as_bytes())
    }
}

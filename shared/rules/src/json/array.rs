use std::fmt;

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The text of an array's first `limit` elements, or `None` unless all of `json` is one array.
pub fn elements(json: &[u8], limit: usize) -> Option<Vec<&str>> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let elements = reader.deserialize_seq(Elements { limit }).ok()?;
    reader.end().ok().map(|()| elements)
}

struct Elements {
    limit: usize,
}

impl<'de> Visitor<'de> for Elements {
    type Value = Vec<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = array.next_element::<&RawValue>()? {
            if elements.len() < self.limit {
                elements.push(element.get());
            }
        }
        Ok(elements)
    }
}

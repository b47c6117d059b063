use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::quote;

/// Far more than any provider's wrapping has.
const MAX_MEMBERS: usize = 1_000;

/// An object's members in order, for making a copy with one of them changed.
#[derive(Clone)]
pub struct Object<'a>(Vec<(String, &'a str)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let object = reader.deserialize_map(Members).ok()?;
        reader.end().ok().map(|()| object)
    }

    /// `None` too if the key repeats, as nobody can say which value is meant.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let mut values = self.0.iter().filter(|(name, _)| name == key).map(|(_, value)| *value);
        values.next().filter(|_| values.next().is_none())
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(name, _)| name != key);
    }

    pub fn set(&mut self, key: &str, value: &'a str) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some(member) => member.1 = value,
            None => self.0.push((key.to_owned(), value)),
        }
    }

    /// The object's text, with `key` set to the JSON text `value`.
    pub fn with(&self, key: &str, value: &str) -> String {
        let mut copy: Object<'_> = self.clone();
        copy.set(key, value);
        let members: Vec<_> =
            copy.0.iter().map(|(name, value)| format!("{}:{value}", quote(name))).collect();
        format!("{{{}}}", members.join(","))
    }

    /// The object's text, with `item` alone in the array at `key`.
    pub fn with_only(&self, key: &str, item: &str) -> String {
        self.with(key, &format!("[{item}]"))
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Object<'de>, A::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = object.next_entry::<String, &RawValue>()? {
            if members.len() == MAX_MEMBERS {
                return Err(A::Error::custom("too many members"));
            }
            members.push((name, value.get()));
        }
        Ok(Object(members))
    }
}

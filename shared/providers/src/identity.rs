//! What makes two requests the same event.
//!
//! Giving different events one key drops an event, which is worse than any duplicate. So whatever
//! is doubtful as an id counts as absent, and the content decides.

use aws_lc_rs::digest::{Context, SHA256};
use http::HeaderName;
use serde::de::{self, Deserialize, Deserializer};

use crate::scheme::{Scheme, Spec};
use crate::selector::{Fields, OneOrMore, Selector};
use crate::{Selectors, SettingsError};

/// Ids and types travel in headers, so a longer id is hashed and a longer type is cut.
const MAX_LEN: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Id(String),
    /// A hash of an id that is too long or not text.
    HashedId([u8; 32]),
    /// A hash of the type and body.
    Content([u8; 32]),
    AlwaysNew,
}

/// The `id` key: a selector, a list of them, `"hash"` or `"none"`.
#[derive(Clone, Debug)]
pub struct Identity(Rule);

#[derive(Clone, Debug)]
enum Rule {
    /// Alternatives, each of one or more parts. With none, the content is the identity.
    FirstOf(Vec<Vec<Selector>>),
    AlwaysNew,
}

impl<'de> Deserialize<'de> for Identity {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        Ok(Self(match value.deserialize_any(OneOrMore)?.as_slice() {
            [word] if word == "hash" => Rule::FirstOf(Vec::new()),
            [word] if word == "none" => Rule::AlwaysNew,
            texts => {
                let Selectors(selectors) = Selectors::parse(texts).map_err(|error| {
                    de::Error::custom(format!("{error}, or else \"hash\" or \"none\" alone"))
                })?;
                Rule::FirstOf(selectors.into_iter().map(|selector| vec![selector]).collect())
            }
        }))
    }
}

/// A source's `id` and `type`, with its preset's where it has none.
pub(crate) struct Identifier {
    rule: Rule,
    uses_preset_id: bool,
    event_type: Vec<Selector>,
    hashes_query: bool,
}

impl Identifier {
    pub fn new(
        spec: &Spec,
        id: Option<Identity>,
        event_type: Option<Selectors>,
    ) -> Result<Self, SettingsError> {
        let identifier = Self {
            uses_preset_id: id.is_none(),
            rule: id.map_or_else(
                || Rule::FirstOf(spec.id.iter().map(|parts| built_in(parts)).collect()),
                |Identity(rule)| rule,
            ),
            event_type: event_type.map_or_else(|| built_in(spec.event_type), |given| given.0),
            hashes_query: spec.hashes_query,
        };
        let reads_secret = |selector: &Selector| match selector {
            Selector::Header(name) => spec.secret_headers.contains(&name.as_str()),
            Selector::Query(name) => spec.secret_parameter == Some(name),
            Selector::Body(_) => false,
        };
        let problem = "reads the secret, which is the same on every event; select something else";
        if identifier.ids().iter().flatten().any(reads_secret) {
            return Err(SettingsError::new("id", problem));
        }
        if identifier.types().iter().any(reads_secret) {
            return Err(SettingsError::new("type", problem));
        }
        Ok(identifier)
    }

    pub fn ids(&self) -> &[Vec<Selector>] {
        match &self.rule {
            Rule::FirstOf(ids) => ids,
            Rule::AlwaysNew => &[],
        }
    }

    pub fn types(&self) -> &[Selector] {
        &self.event_type
    }

    pub fn headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.ids().iter().flatten().chain(self.types()).filter_map(|selector| match selector {
            Selector::Header(name) => Some(name),
            _ => None,
        })
    }

    pub fn identify(&self, fields: &Fields<'_>, scheme: &dyn Scheme) -> (Key, Option<String>) {
        let event_type = self.event_type.iter().find_map(|selector| selector.read(fields));
        let key = self.key(fields, scheme, event_type.as_deref().unwrap_or_default());
        let event_type = event_type.map(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            text[..text.floor_char_boundary(MAX_LEN)].to_owned()
        });
        (key, event_type)
    }

    fn key(&self, fields: &Fields<'_>, scheme: &dyn Scheme, event_type: &[u8]) -> Key {
        let Rule::FirstOf(ids) = &self.rule else {
            return Key::AlwaysNew;
        };
        let computed = self.uses_preset_id.then(|| scheme.computed_id(fields.payload)).flatten();
        let selected = || {
            let read = |parts: &Vec<Selector>| parts.iter().map(|part| part.read(fields)).collect();
            ids.iter().find_map(read).map(join)
        };
        let body = fields.payload.bytes();
        match computed.or_else(selected).map(String::from_utf8) {
            Some(Ok(id)) if id.len() <= MAX_LEN => Key::Id(id),
            Some(Ok(id)) => Key::HashedId(hash(&[b"id", id.as_bytes()])),
            Some(Err(id)) => Key::HashedId(hash(&[b"id", id.as_bytes()])),
            None if body.is_empty() => Key::AlwaysNew,
            None => {
                let query = fields.query.filter(|_| self.hashes_query).unwrap_or_default();
                Key::Content(hash(&[b"content", event_type, body, query.as_bytes()]))
            }
        }
    }
}

fn built_in(selectors: &[&str]) -> Vec<Selector> {
    Selectors::parse(selectors).expect("every preset's selectors are tested").0
}

/// Joins the parts of an id with `:`, escaped so that no two lists give the same text.
pub(crate) fn join(mut parts: Vec<Vec<u8>>) -> Vec<u8> {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let mut id = Vec::new();
    for part in parts {
        for byte in part {
            if matches!(byte, b':' | b'\\') {
                id.push(b'\\');
            }
            id.push(byte);
        }
        id.push(b':');
    }
    id.pop();
    id
}

/// Each part follows its length, so that parts cannot run together.
fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    let mut digest = [0; 32];
    digest.copy_from_slice(context.finish().as_ref());
    digest
}

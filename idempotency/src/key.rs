//! Which requests count as one: the key and its scope.

use axum::extract::OriginalUri;
use hookonce_core::id::{Token, framed_hash};
use hookonce_core::key_rules::KeyRules;
use hookonce_core::text::truncate;
use hookonce_records::keys::Owner;
use http::{HeaderMap, HeaderName, Method, Uri, request::Parts};

use crate::{asked::Asked, refusal::Refusal};

const HEADERS: [&str; 2] = ["idempotency-key", "x-idempotency-key"];

#[derive(Debug)]
pub struct Key {
    text: String,
    /// A hash of the text and the scope.
    pub id: String,
}

impl Key {
    /// `None` if the request is to be left alone.
    pub fn of(request: &Parts, rules: &KeyRules) -> Result<Option<Self>, Refusal> {
        if request.method != Method::POST && request.method != Method::PATCH {
            return Ok(None);
        }
        let mut values = HEADERS.iter().flat_map(|name| request.headers.get_all(*name));
        let Some(first) = values.next() else {
            let is_required = is_required(uri(request).path(), rules);
            return if is_required { Err(Refusal::MissingKey) } else { Ok(None) };
        };
        let text = parse(first.as_bytes()).ok_or(Refusal::MalformedKey)?;
        if values.any(|other| parse(other.as_bytes()).as_ref() != Some(&text)) {
            return Err(Refusal::SeveralKeys);
        }
        Ok(Some(Self { id: id(&text, &request.headers, &rules.scope)?, text }))
    }

    pub fn owner(self, request: &Parts, asked: &Asked) -> Owner {
        Owner {
            id: self.id,
            token: Token::random(),
            fingerprint: asked.fingerprint.clone(),
            note: asked.note(),
            key: self.text,
            // Without the query, which may hold a secret.
            request: truncate(format!("{} {}", request.method, uri(request).path()), 200),
        }
    }
}

/// What a caller's key is stored under.
pub fn id(key: &str, headers: &HeaderMap, scope: &[HeaderName]) -> Result<String, Refusal> {
    Ok(hex::encode(framed_hash([&caller(headers, scope)?, key.as_bytes()])))
}

/// As the client sent it: a nested router sees only the end of the path.
pub fn uri(request: &Parts) -> &Uri {
    request.extensions.get().map_or(&request.uri, |OriginalUri(uri)| uri)
}

/// Most frameworks route a path with and without a final slash alike.
fn is_required(path: &str, rules: &KeyRules) -> bool {
    let bare = path.trim_end_matches('/');
    rules.required.iter().any(|glob| glob.matches(bare) || glob.matches(&format!("{bare}/")))
}

/// Bare as Stripe takes it, or quoted as the IETF draft has it.
fn parse(value: &[u8]) -> Option<String> {
    let value = str::from_utf8(value.trim_ascii()).ok()?;
    let key = value.strip_prefix('"').map_or_else(|| Some(value.into()), unquote)?;
    let is_text = !key.trim().is_empty() && !key.contains(char::is_control);
    (is_text && key.chars().count() <= 255).then_some(key)
}

fn unquote(after_opening: &str) -> Option<String> {
    let (mut key, mut rest) = (String::new(), after_opening.chars());
    loop {
        match rest.next()? {
            '"' => return rest.next().is_none().then_some(key),
            '\\' => key.push(rest.next().filter(|escaped| ['"', '\\'].contains(escaped))?),
            character => key.push(character),
        }
    }
}

/// An absent header adds nothing, so `scope` can gain one without changing the keys of callers
/// that do not send it.
fn caller(headers: &HeaderMap, scope: &[HeaderName]) -> Result<[u8; 32], Refusal> {
    let parts = named_values(headers, scope.iter().map(HeaderName::as_str));
    if parts.is_empty() && !scope.is_empty() {
        let names: Vec<&str> = scope.iter().map(HeaderName::as_str).collect();
        return Err(Refusal::NoScope(names.join(" or ")));
    }
    Ok(framed_hash(parts))
}

/// Each value that is not blank, after its header's name.
pub fn named_values<'a>(
    headers: &'a HeaderMap,
    names: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    for name in names {
        let values = headers.get_all(name).iter().map(|value| value.as_bytes().trim_ascii());
        for value in values.filter(|value| !value.is_empty()) {
            parts.extend([name.as_bytes(), value]);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(headers: &[(&str, &str)]) -> Key {
        let request = http::Request::post("/charges?a=1").header("idempotency-key", "k");
        let request = headers.iter().fold(request, |request, (n, v)| request.header(*n, *v));
        let (request, ()) = request.body(()).unwrap().into_parts();
        let rules = KeyRules::new(["a", "b"].map(HeaderName::from_static));
        Key::of(&request, &rules).unwrap().unwrap()
    }

    #[test]
    fn callers_cannot_run_together() {
        let callers: [&[_]; 5] = [
            &[("a", "12")],
            &[("b", "12")],
            &[("a", "1"), ("b", "2")],
            &[("a", "1"), ("a", "2")],
            &[("a", "1")],
        ];
        let ids = std::collections::BTreeSet::from(callers.map(|headers| key(headers).id));
        assert_eq!(ids.len(), callers.len());
    }

    #[test]
    fn a_key_is_bare_or_quoted() {
        for (value, key) in
            [(" k ", "k"), (r#""k""#, "k"), (r#""a \"b\" \\""#, r#"a "b" \"#), ("a,é", "a,é")]
        {
            assert_eq!(parse(value.as_bytes()).as_deref(), Some(key));
        }
        assert!(parse("é".repeat(255).as_bytes()).is_some());
    }

    #[test]
    fn a_blank_broken_or_long_key_is_malformed() {
        for value in ["", " ", r#""""#, r#"" ""#, r#""k"#, r#""k"x"#, r#""\n""#, "a\tb"] {
            assert_eq!(parse(value.as_bytes()), None, "{value}");
        }
        assert_eq!(parse(&[b'k'; 256]), None);
        assert_eq!(parse(b"\xff"), None);
    }
}

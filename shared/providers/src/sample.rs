//! Made-up requests, for trying a source without its provider.

use bytes::Bytes;
use hookonce_rules::payload::Payload;
use hookonce_rules::selector::{Fields, Selector};
use hookonce_rules::{form, json};
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use serde_json::Value;

use crate::identity::Identifier;
use crate::scheme::Spec;
use crate::{Request, header};

/// The same sample always has the same identity.
#[derive(Clone, Debug)]
pub struct Sample<'a> {
    pub id: &'a str,
    pub event_type: Option<&'a str>,
    /// Sent byte for byte, unless the signature goes inside it. Where the provider puts the id or
    /// type in the body, this body's own count.
    pub body: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SampleError {
    #[error("only the provider has the private key to sign with; send a test from its dashboard")]
    NoSharedSecret,
    #[error("the id, type or token cannot go in a header; leave out control characters")]
    NotAHeaderValue,
    #[error("to be signed as this provider signs, the body must be {0}")]
    BodyShape(&'static str),
}

impl Sample<'_> {
    /// The request before it is signed.
    pub(crate) fn draft(
        self,
        spec: &Spec,
        identifier: &Identifier,
    ) -> Result<Request, SampleError> {
        let event_type = self.event_type.unwrap_or(spec.sample_type);
        let made_up = self.body.is_none();
        let body = self.body.unwrap_or_else(|| fill(spec.sample_body, self.id, event_type).into());

        let mut headers = HeaderMap::new();
        let is_form = Payload::new(body.clone()).is_form();
        let kind = if is_form { "application/x-www-form-urlencoded" } else { "application/json" };
        header::set(&mut headers, CONTENT_TYPE, kind);
        header::set(&mut headers, USER_AGENT, "hookonce-sample");
        let mut request =
            Request { method: Method::POST, headers, query: None, path_suffix: None, body };

        let simple_ids = identifier.ids().iter().filter(|parts| parts.len() == 1).flatten();
        place(&mut request, simple_ids, self.id, made_up)?;
        place(&mut request, identifier.types().iter(), event_type, made_up)?;
        // Standard Webhooks signs this header, even where the source's `id` reads something else.
        if let Some(Ok(own)) = spec.id.first().map(|parts| parts[0].parse::<Selector>()) {
            place(&mut request, [&own].into_iter(), self.id, false)?;
        }
        Ok(request)
    }
}

fn fill(template: &str, id: &str, event_type: &str) -> String {
    let escape = |text: &str| match template.starts_with(['{', '[']) {
        true => {
            let quoted = json::quote(text);
            quoted[1..quoted.len() - 1].to_owned()
        }
        false => form::encode(text),
    };
    let pieces = template.split("$id").map(|piece| piece.replace("$type", &escape(event_type)));
    pieces.collect::<Vec<_>>().join(&escape(id))
}

/// Puts `value` where the first of the selectors will find it, unless one finds a value already.
fn place<'a>(
    request: &mut Request,
    mut selectors: impl Iterator<Item = &'a Selector> + Clone,
    value: &str,
    may_edit_body: bool,
) -> Result<(), SampleError> {
    let payload = Payload::new(request.body.clone());
    let query = request.query.as_deref();
    let path_suffix = request.path_suffix.as_deref();
    let fields = Fields {
        method: &request.method,
        headers: &request.headers,
        query,
        path_suffix,
        payload: &payload,
    };
    if selectors.clone().any(|selector| selector.read(&fields).is_some()) {
        return Ok(());
    }
    match selectors.find(|selector| may_edit_body || !matches!(selector, Selector::Body(_))) {
        Some(Selector::Header(name)) => {
            let value = HeaderValue::from_bytes(value.as_bytes())
                .map_err(|_| SampleError::NotAHeaderValue)?;
            request.headers.insert(name, value);
        }
        Some(Selector::Query(name)) => add_parameter(request, name, value),
        Some(Selector::PathSuffix) => {
            request.path_suffix = Some(form::encode(value).replace('+', "%20"));
        }
        Some(Selector::Body(path)) => {
            if let Ok(mut body) = serde_json::from_slice(&request.body) {
                insert(&mut body, path, value);
                request.body = body.to_string().into();
            }
        }
        None => {}
    }
    Ok(())
}

pub(crate) fn add_parameter(request: &mut Request, name: &str, value: &str) {
    let query = request.query.take().unwrap_or_default();
    let mut query = form_urlencoded::Serializer::for_suffix(query, 0);
    request.query = Some(query.append_pair(name, value).finish());
}

fn insert(json: &mut Value, path: &[String], value: &str) {
    let Some((token, rest)) = path.split_first() else {
        return *json = value.into();
    };
    let child = match json {
        Value::Array(items) => token.parse().ok().and_then(|index: usize| items.get_mut(index)),
        Value::Object(_) | Value::Null => Some(&mut json[token]),
        _ => None,
    };
    if let Some(child) = child {
        insert(child, rest, value);
    }
}

//! Any sender that presents a fixed token.

use hookonce_rules::form;
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use percent_encoding::percent_decode;

use crate::scheme::{Scheme, Spec};
use crate::tokens::Tokens;
use crate::{Rejection, Request, SampleError, header};

const HEADERS: &[&str] = &["authorization", "x-webhook-token", "x-api-key"];
const PARAMETER: &str = "token";

pub(super) const SPEC: Spec = Spec {
    name: "token",
    build: |settings| Ok(Box::new(Token(Tokens(settings.take_secrets()?)))),
    secret: Some("the token that the sender presents"),
    secret_headers: HEADERS,
    secret_parameter: Some(PARAMETER),
    ..super::none::SPEC
};

struct Token(Tokens);

/// People paste a token into a URL as it is, so its `+` and `%` may not be escapes.
fn spellings(query: &[u8]) -> Vec<Vec<u8>> {
    let named = form::fields(query).filter(|(name, _)| form::decode(name) == PARAMETER.as_bytes());
    let values: Vec<_> = named.map(|(_, value)| value).collect();
    if values.is_empty() {
        return Vec::new();
    }
    let raw = values.join(&b',');
    vec![form::decode(&raw).into_owned(), percent_decode(&raw).collect(), raw]
}

impl Scheme for Token {
    fn verify(&self, request: &Request, _now: Timestamp) -> Result<(), Rejection> {
        let query = request.query.as_deref().unwrap_or_default();
        let in_query = spellings(query.as_bytes());
        let given: Vec<&[u8]> = HEADERS
            .iter()
            .filter_map(|name| Some(request.headers.get(*name)?.as_bytes()))
            .chain(header::credentials(&request.headers, "Bearer").map(str::as_bytes))
            .chain(in_query.iter().map(Vec::as_slice))
            .collect();
        if given.is_empty() {
            let places = "the token (Authorization: Bearer, X-Webhook-Token, X-Api-Key or ?token=)";
            return Err(Rejection::Missing(places.to_owned()));
        }
        let known = given.into_iter().any(|token| self.0.contains(token));
        known.then_some(()).ok_or(Rejection::Credentials("secret"))
    }

    fn sign(&self, request: &mut Request, _now: Timestamp) -> Result<(), SampleError> {
        request.headers.insert(AUTHORIZATION, self.0.present(|token| format!("Bearer {token}"))?);
        Ok(())
    }
}

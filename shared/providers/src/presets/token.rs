//! Any sender that presents a fixed token.

use http::header::AUTHORIZATION;
use jiff::Timestamp;

use crate::scheme::{Scheme, Spec};
use crate::tokens::Tokens;
use crate::{Rejection, Request, SampleError, form, header};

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

impl Scheme for Token {
    fn verify(&self, request: &Request, _now: Timestamp) -> Result<(), Rejection> {
        let query = request.query.as_deref().unwrap_or_default();
        let in_query = form::get(query.as_bytes(), PARAMETER);
        let given: Vec<&[u8]> = HEADERS
            .iter()
            .filter_map(|name| Some(request.headers.get(*name)?.as_bytes()))
            .chain(header::credentials(&request.headers, "Bearer").map(str::as_bytes))
            .chain(in_query.as_deref())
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

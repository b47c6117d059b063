//! Extractors whose refusals are `application/problem+json` like every other error.

use std::error::Error;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use hookonce_core::problem::Problem;
use http::{StatusCode, request::Parts};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// A body that never ends would keep its request's turn for good.
const BODY_DEADLINE: Duration = Duration::from_secs(10);

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(bad_input)
    }
}

/// Whatever the `Content-Type`, as `curl -d` calls everything a form.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "send the body within 10 s");
        let body =
            timeout(BODY_DEADLINE, Bytes::from_request(request, state)).await.map_err(too_slow)?;
        let body = body.map_err(|why| Problem::new(why.status(), why.body_text()))?;
        let json = axum::Json::from_bytes(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&body));
        json.map(|json| Self(json.0)).map_err(bad_input)
    }
}

/// The parser's own words, which name the field, without axum's preamble.
fn bad_input(rejection: impl Error) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, rejection.source().unwrap_or(&rejection).to_string())
}

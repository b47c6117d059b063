//! Extractors whose refusals are `application/problem+json` like every other error.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use hookonce_core::problem::Problem;
use http::{StatusCode, request::Parts};
use serde::de::DeserializeOwned;

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|why| Problem::new(why.status(), why.body_text()))
    }
}

/// Whatever the `Content-Type`, as `curl -d` calls everything a form.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let body = Bytes::from_request(request, state).await;
        let body = body.map_err(|why| Problem::new(why.status(), why.body_text()))?;
        let json = axum::Json::from_bytes(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&body));
        json.map(|json| Self(json.0))
            .map_err(|why| Problem::new(StatusCode::BAD_REQUEST, why.body_text()))
    }
}

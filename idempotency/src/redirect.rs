//! A 307 or 308 that freed a key, kept in a record of its own.
//!
//! The client follows it, and the key then belongs to the request at the new path. Its retries
//! start at the old path again, and would be told to take a new key.

use axum::response::Response;
use hookonce_records::idempotency::{Owner, Step};
use http::{StatusCode, header};

use crate::{asked::Asked, lease::Lease, refusal::Refusal, response};

/// The form in which to keep it, if it is such a redirect. Its body is for nobody.
pub fn encode(response: &Response) -> Option<Vec<u8>> {
    let status = response.status();
    let keeps_method = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT];
    let location =
        response.headers().get(header::LOCATION).filter(|_| keeps_method.contains(&status))?;
    let (mut head, ()) = Response::new(()).into_parts();
    head.status = status;
    head.headers.insert(header::LOCATION, location.clone());
    Some(response::encode(&head, b""))
}

pub async fn remember(lease: &Lease<'_>, asked: &Asked, response: &[u8]) {
    let owner = Owner { id: asked.id_under(&lease.owner.id), ..lease.owner.clone() };
    // One try, as the client is waiting. A failure shows in the metrics.
    _ = Lease { owner, ..*lease }.write(Step::Store { response }).await;
}

/// The answer to a request that is not the one in its key's record.
pub async fn recall(lease: &Lease<'_>, asked: &Asked) -> Result<Response, Refusal> {
    match lease.keys.response(&asked.id_under(&lease.owner.id)).await {
        Ok(Some(stored)) => response::replay(stored),
        Ok(None) => Err(Refusal::Mismatch),
        Err(_) => Err(Refusal::StoreUnreachable),
    }
}

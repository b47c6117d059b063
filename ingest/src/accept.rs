//! One webhook: read it, verify it, and store its events.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use hookonce_providers::{Received, Reply, Verified};
use serde_json::json;

use crate::Ingest;
use crate::limits::{Connection, MemoryPermit, read_body};
use crate::refusal::Refusal;
use crate::source::Source;

/// Each publish has 4 s to be confirmed, which the last of a long batch would spend in the queue.
const ITEMS_AT_ONCE: usize = 32;

impl Ingest {
    pub async fn accept(
        &self,
        source: &Source,
        path_suffix: Option<String>,
        request: Request,
    ) -> Result<Response, Refusal> {
        let streams = self.streams.get().ok_or(Refusal::NotReady)?;
        let (head, body) = request.into_parts();
        let body = read_body(body, source.body_limit(streams), &self.memory).await?;
        if let Some(connection) = head.extensions.get::<Arc<Connection>>() {
            connection.start_work();
        }
        let query = head.uri.query().map(str::to_owned);
        let request = hookonce_providers::Request {
            method: head.method,
            headers: head.headers,
            query,
            path_suffix,
            body,
        };
        let (events, reply) = match self.verifier.verify(&source.plan.provider, request).await? {
            Received::Handshake(reply) => return Ok(respond(reply)),
            Received::Events { events, reply } => (events, reply),
        };
        // Only now, so that forgeries cannot spend what the provider is allowed.
        if let Some(rate_limiter) = &source.rate_limiter {
            rate_limiter.spend()?;
        }

        // A batch's items are copies, which the permit for its body does not cover.
        let copied = events.iter().map(Verified::copied_len).sum();
        let _permit = MemoryPermit::at_once(copied, &self.memory).await?;
        let stored: Vec<_> = stream::iter(events)
            .map(|event| self.store(streams, source, event))
            .buffered(ITEMS_AT_ONCE)
            .try_collect()
            .await?;
        Ok(reply.map(respond).unwrap_or_else(|| {
            let duplicate = stored.iter().all(|(_, stored)| stored.duplicate);
            Json(json!({ "id": stored.first().map(|(id, _)| id), "duplicate": duplicate }))
                .into_response()
        }))
    }
}

fn respond(reply: Reply) -> Response {
    (reply.status, reply.headers, Body::from(reply.body)).into_response()
}

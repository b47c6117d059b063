//! Finding a request's source, and logging and counting its answer.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::response::{AppendHeaders, IntoResponse, Response};
use hookonce_core::text::{printable, truncate};
use tracing::{Instrument, debug_span, info, warn};

use crate::Ingest;
use crate::refusal::Refusal;

pub async fn receive(State(ingest): State<Arc<Ingest>>, request: Request) -> Response {
    let sources = ingest.sources.read().clone();
    let Some((source, path_suffix)) = sources.at(request.uri().path()) else {
        let path = truncate(printable(request.uri().path()), 100);
        info!(path, "refused: {}", Refusal::UnknownSource);
        ingest.metrics.refused("", &Refusal::UnknownSource);
        return Refusal::UnknownSource.into_response();
    };
    let path_suffix = path_suffix.map(str::to_owned);
    let started = Instant::now();
    let span = debug_span!("receive", otel.kind = "server", source = %source.plan.name);
    match ingest.accept(source, path_suffix, request).instrument(span).await {
        Ok(response) => {
            ingest.metrics.acknowledged(&source.plan.name, started.elapsed());
            response
        }
        Err(refusal) => {
            warn!(source = %source.plan.name, reason = refusal.reason(), "refused: {refusal}");
            ingest.metrics.refused(&source.plan.name, &refusal);
            let header = match &refusal {
                Refusal::Rejected(rejection) => source.plan.provider.refusal_header(rejection),
                _ => None,
            };
            (AppendHeaders(header), refusal).into_response()
        }
    }
}

//! Every answer that is ours, and not the service's.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use hookonce_core::problem::Problem;
use http::StatusCode;

/// A client must not conclude that nothing was charged, and start over under a new key.
const NOT_RUN: &str = "this attempt was not run, but an earlier one may have been, so send it again with the same key";

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "this request needs an Idempotency-Key header; send a new UUID, and the same one on each retry"
    )]
    MissingKey,
    #[error("an Idempotency-Key is 1 to 255 printable characters, bare or in double quotes")]
    MalformedKey,
    #[error("the request has two different idempotency keys; send one")]
    SeveralKeys,
    #[error("a request with an Idempotency-Key must name its caller; send the header {0}")]
    NoScope(String),
    #[error("the body is over the limit of {} ({} bytes) for a request with an Idempotency-Key", .0, .0.0)]
    TooLarge(ByteSize),
    #[error("the body broke off; {NOT_RUN}")]
    BrokenBody,
    #[error("the body came too slowly; {NOT_RUN}")]
    SlowBody,
    #[error("a request with this Idempotency-Key is still running; send it again shortly")]
    Running,
    #[error(
        "this Idempotency-Key was used with another method, path, query, body or account; send a retry exactly as it was first sent, as only a new request needs a new key"
    )]
    Mismatch,
    #[error(
        "this Idempotency-Key was used with other credentials, so this attempt was not run; the first may have taken effect, so do not send it under a new key, but with the first credentials, or look up its result"
    )]
    OtherCaller,
    #[error("the store of idempotency keys is unreachable; {NOT_RUN}")]
    StoreUnreachable,
    #[error("too many requests are in flight; {NOT_RUN}")]
    Overloaded,
    #[error("the server is stopping; {NOT_RUN}")]
    Stopping,
    #[error("this Idempotency-Key has a record that this version cannot read; {NOT_RUN}")]
    Unreadable,
    #[error("the request with this Idempotency-Key ran and was answered with status {}, but that response was too large to keep; look up its result, and do not send it under a new key", .0.as_u16())]
    NotKept(StatusCode),
    #[error(
        "it is unknown whether the request with this Idempotency-Key took effect, so it will not be run again; look up its result before sending it under a new key"
    )]
    Held,
    #[error("it is unknown whether the request took effect; send it again with the same key")]
    Unknown,
    #[error(
        "the request is still running, so it is unknown whether it took effect; send it again with the same key to get its response"
    )]
    Late,
}

impl Refusal {
    /// For logs and metrics.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::MissingKey => "missing_key",
            Self::MalformedKey | Self::SeveralKeys => "malformed_key",
            Self::NoScope(_) => "no_scope",
            Self::TooLarge(_) => "too_large",
            Self::BrokenBody => "broken_body",
            Self::SlowBody => "too_slow",
            Self::Running => "running",
            Self::Mismatch => "mismatch",
            Self::OtherCaller => "other_caller",
            Self::StoreUnreachable => "store_away",
            Self::Overloaded => "overloaded",
            Self::Stopping => "stopping",
            Self::Unreadable => "unreadable",
            Self::NotKept(_) => "not_kept",
            Self::Held => "held",
            Self::Unknown | Self::Late => "unknown",
        }
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::MissingKey
            | Self::MalformedKey
            | Self::SeveralKeys
            | Self::NoScope(_)
            | Self::BrokenBody => StatusCode::BAD_REQUEST,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Self::OtherCaller => StatusCode::FORBIDDEN,
            Self::Running => StatusCode::CONFLICT,
            Self::Mismatch => StatusCode::UNPROCESSABLE_ENTITY,
            Self::StoreUnreachable | Self::Overloaded | Self::Stopping | Self::Unreadable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            // Not a 4xx, which clients take to mean that nothing was charged.
            Self::NotKept(_) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Held | Self::Unknown | Self::Late => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    /// Stripe's name for this kind of error.
    fn error_type(&self) -> &'static str {
        match self {
            Self::NoScope(_) | Self::TooLarge(_) | Self::BrokenBody | Self::SlowBody => {
                "invalid_request_error"
            }
            _ if self.status().is_client_error() => "idempotency_error",
            _ => "api_error",
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let problem = Problem::new(self.status(), self.to_string()).error_type(self.error_type());
        match self.status() {
            StatusCode::CONFLICT | StatusCode::SERVICE_UNAVAILABLE => {
                problem.retry_after(Duration::from_secs(1))
            }
            _ => problem,
        }
        .into_response()
    }
}

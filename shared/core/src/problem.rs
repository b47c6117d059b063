//! Errors as `application/problem+json` (RFC 9457).

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::json;

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    detail: String,
    retry_after: Option<Duration>,
    error_type: Option<&'static str>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), retry_after: None, error_type: None }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Adds `"error": {"type", "message"}`, which is where clients in Stripe's style look.
    pub fn error_type(self, error_type: &'static str) -> Self {
        Self { error_type: Some(error_type), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut body = json!({
            "title": self.status.canonical_reason(),
            "status": self.status.as_u16(),
            "detail": self.detail,
        });
        if let Some(error_type) = self.error_type {
            body["error"] = json!({ "type": error_type, "message": self.detail });
        }
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let retry_after = self.retry_after.map(|wait| {
            [(header::RETRY_AFTER, wait.as_millis().div_ceil(1000).max(1).to_string())]
        });
        (self.status, content_type, retry_after, body.to_string()).into_response()
    }
}

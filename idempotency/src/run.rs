//! Running a first request, and deciding what that means for its key.

use std::panic::AssertUnwindSafe;

use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hookonce_core::config::{KeyRules, OnUnknown};
use tokio::time::timeout;
use tracing::warn;

use crate::body::{self, Read};
use crate::{lease::Verdict, refusal::Refusal, response};

/// Marks a response that the proxy made up because the upstream gave none.
#[derive(Clone, Copy)]
pub enum Unanswered {
    /// The request never left.
    Unreached,
    Unknown(&'static str),
}

pub struct Ran {
    pub verdict: Verdict,
    /// For metrics.
    pub outcome: &'static str,
    pub response: Response,
}

pub async fn run(call: impl Future<Output = Response>, rules: &KeyRules) -> Ran {
    // Nothing that the call touched is used after its panic.
    let call = AssertUnwindSafe(async { judge(call.await, rules).await }).catch_unwind();
    let cause = match timeout(*rules.timeout, call).await {
        Ok(Ok(Ok(ran))) => return ran,
        Ok(Ok(Err(cause))) => cause,
        Ok(Err(_panic)) => "the service panicked".into(),
        Err(_) => format!("no whole response in {}", rules.timeout),
    };
    let (verdict, refusal) = match rules.on_unknown {
        OnUnknown::Hold => {
            warn!(cause, "outcome unknown, so the key is held; see `hookonce proxy list`");
            (Verdict::Hold(cause), Refusal::Held)
        }
        OnUnknown::Retry => {
            warn!(cause, "outcome unknown; a retry will run again");
            (Verdict::Release, Refusal::Unknown)
        }
    };
    Ran { verdict, outcome: Refusal::Unknown.reason(), response: refusal.into_response() }
}

/// The error says why the outcome is unknown.
async fn judge(response: Response, rules: &KeyRules) -> Result<Ran, String> {
    let status = response.status();
    match response.extensions().get() {
        Some(&Unanswered::Unknown(cause)) => return Err(cause.into()),
        Some(Unanswered::Unreached) => {
            return Ok(Ran { verdict: Verdict::Release, outcome: "unreachable", response });
        }
        None if rules.release_on.contains(&status.as_u16()) => {
            return Ok(Ran { verdict: Verdict::Release, outcome: "released", response });
        }
        None => {}
    }
    let (head, body) = response.into_parts();
    let (stored, outcome, body) = match body::read(body, rules.max_body).await {
        Ok(Read::Whole(body)) => (response::encode(&head, &body), "stored", body.into()),
        Ok(Read::TooLarge(body)) => {
            warn!("the response is over `max_body` ({}), so it cannot be replayed", rules.max_body);
            (response::encode_too_large(status), "not_kept", body)
        }
        Err(_) => return Err(format!("a response with status {} broke off", status.as_u16())),
    };
    Ok(Ran { verdict: Verdict::Store(stored), outcome, response: Response::from_parts(head, body) })
}

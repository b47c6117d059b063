//! Running a first request, and deciding what that means for its key.

use std::panic::AssertUnwindSafe;
use std::pin::pin;

use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hookonce_core::key_rules::KeyRules;
use hookonce_core::values::{OnUnknown, Period};
use http::header;
use tokio::time::timeout;
use tracing::warn;

use crate::body::{self, Read};
use crate::{guard::Guard, lease::Verdict, refusal::Refusal, response};

/// Marks a response that the proxy made up because the upstream gave none.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "proxy"), expect(dead_code, reason = "only the proxy has an upstream"))]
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

/// An outcome that nobody can tell.
struct Unknown {
    cause: String,
    /// For the first caller, if an answer came at all.
    response: Option<Box<Response>>,
}

impl From<String> for Unknown {
    fn from(cause: String) -> Self {
        Self { cause, response: None }
    }
}

/// Calls `timed_out` at the timeout, if it then listens on.
pub async fn run(
    call: impl Future<Output = Response>,
    guard: &Guard,
    timed_out: impl FnOnce(),
) -> Ran {
    let (rules, late_answer) = (&guard.rules, guard.rules.late_answer());
    // Nothing that the call touched is used after its panic.
    let mut call = pin!(AssertUnwindSafe(async { judge(call.await, rules).await }).catch_unwind());
    let mut ended = timeout(*rules.timeout, &mut call).await;
    if ended.is_err() && !late_answer.is_zero() {
        warn!("no whole response in {}; listening for a late one", rules.timeout);
        timed_out();
        ended = timeout(late_answer, &mut call).await;
        if let Ok(Ok(Ok(_))) = ended {
            guard.metrics.late_answers.inc();
        }
    }
    let Unknown { cause, response } = match ended {
        Ok(Ok(Ok(ran))) => return ran,
        Ok(Ok(Err(unknown))) => unknown,
        Ok(Err(_panic)) => String::from("the service panicked").into(),
        Err(_) => {
            format!("no whole response in {}", Period::nearest(*rules.timeout + late_answer)).into()
        }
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
    let response = response.map_or_else(|| refusal.into_response(), |response| *response);
    Ran { verdict, outcome: Refusal::Unknown.reason(), response }
}

async fn judge(response: Response, rules: &KeyRules) -> Result<Ran, Unknown> {
    let status = response.status();
    let code = status.as_u16();
    // A server that says when to come back has turned the request away.
    let is_turned_away = rules.releases_on_retry_after()
        && code == 503
        && response.headers().contains_key(header::RETRY_AFTER);
    match response.extensions().get() {
        Some(&Unanswered::Unknown(cause)) => return Err(String::from(cause).into()),
        Some(Unanswered::Unreached) => {
            return Ok(Ran { verdict: Verdict::Release, outcome: "unreachable", response });
        }
        None if is_turned_away || rules.release_on.contains(&code) => {
            return Ok(Ran { verdict: Verdict::Release, outcome: "released", response });
        }
        // A mesh or a middleware says these when it gives up on a handler that may go on.
        None if matches!(code, 408 | 502..=504) => {
            let cause = format!("the answer was {status}");
            return Err(Unknown { cause, response: Some(response.into()) });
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
        Err(_) => return Err(format!("a response with status {code} broke off").into()),
    };
    Ok(Ran { verdict: Verdict::Store(stored), outcome, response: Response::from_parts(head, body) })
}

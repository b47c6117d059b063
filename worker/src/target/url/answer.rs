//! What an endpoint's answer means for the event.

use std::time::{Duration, SystemTime};

use hookonce_config::Expect;
use http::{HeaderMap, StatusCode, header};

use crate::outcome::{Outcome, Report};

/// n8n sends this with a 200 while it starts, having run nothing.
const STARTING_UP: &[u8] = b"n8n is starting up. Please wait";

/// `body` is `None` unless it came whole.
pub fn judge(
    expect: &Expect,
    status: StatusCode,
    headers: &HeaderMap,
    body: Option<&[u8]>,
) -> Report {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let code = status.as_u16();
    let is_success = expect.status.as_ref().map_or(status.is_success(), |ok| ok.contains(&code));
    let (outcome, hint) = match code {
        _ if is_success => (Outcome::Completed, ""),
        // The handler may have done its work. Some then redirect to a page with the result.
        200..=299 | 302 | 303 => {
            (Outcome::Unknown, "; if that means success, list it in `expect.status`")
        }
        300..=399 => {
            (Outcome::Failed, "; redirects are not followed, so set `url` to where it leads")
        }
        410 | 422 => (Outcome::Refused, ""),
        429 | 503 => (Outcome::Unavailable, ""),
        502 | 504 => (Outcome::BadGateway, ""),
        _ => (Outcome::Failed, ""),
    };
    if status.is_success() && body == Some(STARTING_UP) {
        return Report::new(Outcome::Unavailable, format!("HTTP {status} with a start-up page"));
    }
    if let Some(expected) = expect.content_type.as_deref().map(media_type)
        && is_success
        && status.is_success()
        && body != Some(b"")
    {
        let found = media_type(text(header::CONTENT_TYPE).unwrap_or("no content type"));
        if found != expected {
            let summary = format!("HTTP {status} with {found}, where {expected} is expected");
            return Report::new(Outcome::Unavailable, summary);
        }
    }
    Report {
        retry_after: text(header::RETRY_AFTER).and_then(retry_after),
        ..Report::new(outcome, format!("HTTP {status}{hint}"))
    }
}

fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Seconds or an HTTP date.
fn retry_after(value: &str) -> Option<Duration> {
    let until_date =
        || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

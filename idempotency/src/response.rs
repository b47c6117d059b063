//! A response as it is stored: a line with the status, a line for each header, an empty line, and
//! the body. One too large to keep is its status alone.

use axum::{body::Body, response::Response};
use bytes::Bytes;
use hookonce_core::headers::strip_hop_by_hop;
use http::{HeaderName, HeaderValue, StatusCode, header, response::Parts};

use crate::refusal::Refusal;

pub fn encode(head: &Parts, body: &[u8]) -> Vec<u8> {
    let mut headers = head.headers.clone();
    strip_hop_by_hop(&mut headers);
    // A session is for the one who logged in, not for whoever repeats the request.
    headers.remove(header::SET_COOKIE);

    let mut stored = encode_too_large(head.status);
    stored.push(b'\n');
    for (name, value) in &headers {
        for part in [name.as_ref(), b":".as_slice(), value.as_bytes(), b"\n"] {
            stored.extend_from_slice(part);
        }
    }
    stored.push(b'\n');
    stored.extend_from_slice(body);
    stored
}

pub fn encode_too_large(status: StatusCode) -> Vec<u8> {
    status.as_str().into()
}

pub fn replay(stored: Vec<u8>) -> Result<Response, Refusal> {
    if let Ok(status) = StatusCode::from_bytes(&stored) {
        return Err(Refusal::NotKept(status));
    }
    let mut response = decode(stored.into()).ok_or(Refusal::Unreadable)?;
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    Ok(response)
}

fn decode(stored: Bytes) -> Option<Response> {
    let end = stored.windows(2).position(|pair| pair == b"\n\n")?;
    let mut response = Response::new(Body::from(stored.slice(end + 2..)));
    let mut lines = stored[..end].split(|&byte| byte == b'\n');
    *response.status_mut() = StatusCode::from_bytes(lines.next()?).ok()?;
    for line in lines {
        let mut halves = line.splitn(2, |&byte| byte == b':');
        let name = HeaderName::from_bytes(halves.next()?).ok()?;
        response.headers_mut().append(name, HeaderValue::from_bytes(halves.next()?).ok()?);
    }
    Some(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_never_changes() {
        let response = Response::builder().status(201).header("a", "1: 2").header("a", "");
        let (head, ()) = response.header("set-cookie", "s").body(()).unwrap().into_parts();
        assert_eq!(encode(&head, b"\n\n\xff"), b"201\na:1: 2\na:\n\n\n\n\xff");
        assert!(matches!(replay(b"201".into()), Err(Refusal::NotKept(StatusCode::CREATED))));
    }

    #[test]
    fn a_damaged_response_is_not_replayed() {
        for stored in ["", "201\n", "20x\n\n", "201\nno colon\n\n"] {
            assert!(matches!(replay(stored.into()), Err(Refusal::Unreadable)), "{stored:?}");
        }
    }
}

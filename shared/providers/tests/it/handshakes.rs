//! Endpoint tests, and the replies that providers insist on.

use hookonce_providers::{Provider, Received, Rejection, Reply, Request};
use http::Method;
use serde_json::{Value, json};

use crate::support::*;
use crate::vectors::vector;

fn reply_to_event(provider: &Provider, request: &Request) -> Option<Reply> {
    match provider.receive(request, NOW).unwrap() {
        Received::Events { reply, .. } => reply,
        Received::Handshake(_) => panic!("an event was taken for a handshake"),
    }
}

#[test]
fn providers_get_the_reply_that_they_need() {
    for (provider, name, status, body) in [
        ("twilio", "first-delivery", 200, "<Response/>"),
        ("adyen", "batch", 200, "[accepted]"),
        ("slack", "slash-command", 200, ""),
        ("discord", "command", 200, r#"{"type":5}"#),
        ("discord", "first-delivery", 204, ""),
    ] {
        let vector = vector(provider, name);
        let reply = reply_to_event(&vector.provider(), &vector.request()).unwrap();
        assert_eq!((reply.status.as_u16(), reply.body), (status, body.into()), "{provider}");
    }
}

#[test]
fn slacks_certificate_check_is_answered_but_an_event_that_mentions_it_is_stored() {
    let slack = provider("slack");
    let check = slack.receive(&post(&[], "ssl_check=1&token=x"), NOW);
    assert!(matches!(check, Ok(Received::Handshake(_))));
    let mention = signed(&slack, r#"{"event_id":"a","event":{"text":"x&ssl_check=1&y"}}"#);
    assert_eq!(event(&slack, &mention).key, id("a"));
}

#[test]
fn a_slack_interaction_is_read_inside_its_payload() {
    let slack = provider("slack");
    let body = "payload=%7B%22type%22%3A%22block_actions%22%2C%22trigger_id%22%3A%221.2%22%7D";
    let event = event(&slack, &signed(&slack, body));
    assert_eq!((event.key, event.event_type.as_deref()), (id("1.2"), Some("block_actions")));
}

#[test]
fn zoom_is_answered_with_the_secret_that_it_used() {
    let challenge = json!({ "event": "endpoint.url_validation", "payload": { "plainToken": "p" } });
    let request = signed(&provider("zoom"), challenge.to_string());
    let rotating = provider_with("zoom", |settings| settings.secrets.insert(0, "newer".into()));
    let Ok(Received::Handshake(reply)) = rotating.receive(&request, NOW) else { panic!() };
    let reply: Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!(reply["encryptedToken"], hex_sha256(SECRET, "p"));
}

#[test]
fn a_challenge_header_does_not_swallow_a_signed_event() {
    let svix = provider("svix");
    let mut request = sample(&svix, "a");
    request.headers.insert("webhook-challenge", "x".parse().unwrap());
    assert!(reply_to_event(&svix, &request).is_none());
}

#[test]
fn only_a_post_is_an_event_for_a_named_provider() {
    for name in presets_with_a_secret().filter(|name| !GENERIC.contains(name)) {
        let provider = provider(name);
        for method in [Method::GET, Method::HEAD, Method::PUT] {
            let request = Request { method, ..sample(&provider, "a") };
            assert_eq!(provider.receive(&request, NOW).unwrap_err(), Rejection::Method, "{name}");
        }
        assert_eq!(provider.refusal_header(&Rejection::Method).unwrap().1, "POST");
    }
}

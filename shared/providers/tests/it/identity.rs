//! Which requests are the same event, however they are dressed.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use hookonce_core::id::DedupKey;
use hookonce_providers::{Provider, Rejection, Request, Sample};
use serde_json::json;

use crate::support::*;

fn key(provider: &Provider, body: impl AsRef<[u8]>) -> DedupKey {
    event(provider, &post(&[], body)).key
}

fn gzip(body: &[u8]) -> Request {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(body).unwrap();
    post(&[("Content-Encoding", "gzip")], encoder.finish().unwrap())
}

#[test]
fn the_declared_type_decides_nothing() {
    let provider = reading(json!("body:/id"));
    for body in [r#"{"id":"a"}"#, "n=1&id=a", "id=a\r\n"] {
        assert_eq!(key(&provider, body), id("a"));
        for kind in
            ["application/json; charset=utf-8", "text/plain", "application/x-www-form-urlencoded"]
        {
            assert_eq!(event(&provider, &post(&[("Content-Type", kind)], body)).key, id("a"));
        }
    }
}

#[test]
fn a_github_form_is_verified_as_sent_and_read_inside_its_payload() {
    let provider = provider_with("github", |settings| settings.id = Some(parse(json!("body:/a"))));
    let body = "payload=%7B%22a%22%3A1%7D";
    let signature = format!("sha256={}", hex_sha256(SECRET, body));
    let event = event(&provider, &post(&[("X-Hub-Signature-256", &signature)], body));
    assert_eq!((event.key, event.body), (id("1"), body.into()));
}

#[test]
fn gzip_is_read_decoded_and_kept_encoded() {
    let request = gzip(br#"{"id":"a"}"#);
    let event = event(&reading(json!("body:/id")), &request);
    assert_eq!(kept_headers(&event)["content-encoding"], "gzip");
    assert_eq!((event.key, event.body), (id("a"), request.body));
}

#[test]
fn gzip_decodes_no_further_than_max_body() {
    let provider = provider_with("none", |settings| settings.max_body = 1000);
    assert!(provider.receive(&gzip(&[b' '; 1000]), NOW).is_ok());
    let rejection = provider.receive(&gzip(&[b' '; 1001]), NOW).unwrap_err();
    assert_eq!(rejection, Rejection::DecodedTooLarge { limit: 1000 });
    assert_eq!(rejection.status(), 413);
}

#[test]
fn a_body_that_only_claims_to_be_gzip_is_read_as_it_is() {
    let request = post(&[("Content-Encoding", "gzip")], r#"{"id":"a"}"#);
    assert_eq!(event(&reading(json!("body:/id")), &request).key, id("a"));
}

#[test]
fn a_byte_order_mark_is_kept_but_changes_no_identity() {
    let marked = "\u{feff}{\"id\":\"a\"}";
    for provider in [reading(json!("body:/id")), reading(json!("hash"))] {
        let event = event(&provider, &post(&[], marked));
        assert_eq!(event.key, key(&provider, r#"{"id":"a"}"#));
        assert_eq!(event.body, marked);
    }
}

#[test]
fn numbers_keep_their_text() {
    let provider = reading(json!("body:/id"));
    for number in
        ["9007199254740992", "9007199254740993", "36893488147419103233", "1.10", "1e999", "-0"]
    {
        assert_eq!(key(&provider, format!(r#"{{"id": {number} }}"#)), id(number));
    }
}

#[test]
fn a_value_that_cannot_name_an_event_leaves_it_to_the_content() {
    let provider = reading(json!("body:/id"));
    for value in ["null", "true", "false", "{}", "[]", "[1]", r#""""#, r#"" ""#, r#""\ud800""#] {
        let body = |n: u8| format!(r#"{{"id":{value},"n":{n}}}"#);
        assert!(matches!(key(&provider, body(1)), DedupKey::Content(_)), "{value}");
        assert_eq!(key(&provider, body(1)), key(&provider, body(1)), "{value}");
        assert_ne!(key(&provider, body(1)), key(&provider, body(2)), "{value}");
    }
}

#[test]
fn ids_that_are_long_or_not_text_stay_apart_and_still_match_their_retries() {
    let provider = reading(json!("body:/id"));
    let long = "x".repeat(300);
    for (a, b) in [("%FE".to_owned(), "%FF".to_owned()), (format!("{long}1"), format!("{long}2"))] {
        assert_ne!(key(&provider, format!("id={a}")), key(&provider, format!("id={b}")));
        assert_eq!(
            key(&provider, format!("id={a}&try=1")),
            key(&provider, format!("id={a}&try=2"))
        );
    }
}

// Records are stored under these, so a change here would run old events again.
#[test]
fn hashed_identities_never_change() {
    let provider = provider_with("none", |settings| {
        settings.id = Some(parse(json!("body:/id")));
        settings.event_type = Some(parse(json!("body:/type")));
    });
    let digest = |body: &str| {
        let request = Request { query: Some("q=1".into()), ..post(&[], body) };
        let (DedupKey::Content(digest) | DedupKey::HashedId(digest)) =
            event(&provider, &request).key
        else {
            panic!("{body}")
        };
        hex::encode(digest)
    };
    assert_eq!(
        digest("type=t"),
        "727b76117425e55fada788a93789338c72b09aa0fcb62ec8d282727e0a31e8db"
    );
    assert_eq!(
        digest("id=%FF"),
        "6182bf26fb312a25dfc92b4a1d7fb77c81c23b219772179bd50b0d306b81ed80"
    );
}

#[test]
fn a_repeated_form_field_counts_in_full() {
    let provider = reading(json!("body:/id"));
    assert_ne!(key(&provider, "id=1&id=2"), key(&provider, "id=1&id=3"));
}

#[test]
fn xml_is_not_mistaken_for_a_form() {
    let provider = reading(json!("body:/id"));
    let body = |n: u8| format!("<a href='?x&id=1&y'>{n}</a>");
    assert_ne!(key(&provider, body(1)), key(&provider, body(2)));
}

#[test]
fn an_id_with_a_part_missing_is_no_id() {
    let twilio = provider("twilio");
    let key = |body: &str| {
        let mut request = signed(&twilio, body);
        request.headers.remove("i-twilio-idempotency-token");
        event(&twilio, &request).key
    };
    assert_ne!(key("MessageSid=SM1&Event=added"), key("MessageSid=SM1&Event=removed"));
    assert_ne!(key("MessageSid=a:b&MessageStatus=c"), key("MessageSid=a&MessageStatus=b:c"));
}

#[test]
fn a_mailgun_id_is_new_each_day() {
    let mailgun = provider("mailgun");
    let key = |time: &str| {
        let body = format!(r#"{{"event-data":{{"id":"a","timestamp":{time}}}}}"#);
        event(&mailgun, &signed(&mailgun, body)).key
    };
    assert_eq!(key("1767311999.9"), id("a:2026-01-01"));
    assert_eq!(key("1767312000"), id("a:2026-01-02"));
}

#[test]
fn a_pointer_follows_arrays_and_escapes_past_any_depth_or_encoding() {
    let provider = reading(json!("body:/a~1b/1/~0"));
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let rest = format!(r#"":{deep},"id":0,"\u0061/b":[{{"~":1}},{{"~":"é\n"}}] }}"#);
    assert_eq!(key(&provider, [b"{\"\xFF", rest.as_bytes()].concat()), id("é\n"));
}

#[test]
fn a_list_takes_the_first_present() {
    let provider = reading(json!(["header:X-Id", "query:id", "body:/id"]));
    let request = |headers: &[_], query| with_query(post(headers, r#"{"id":"body"}"#), query);
    assert_eq!(event(&provider, &request(&[("X-Id", "header")], "id=q")).key, id("header"));
    assert_eq!(event(&provider, &request(&[("X-Id", "")], "id=a+b")).key, id("a b"));
    assert_eq!(event(&provider, &request(&[], "id=")).key, id("body"));
}

#[test]
fn nothing_to_go_by_is_always_new() {
    assert_eq!(key(&provider("none"), ""), DedupKey::AlwaysNew);
    assert_eq!(key(&reading(json!("hash")), ""), DedupKey::AlwaysNew);
    assert_eq!(key(&reading(json!("none")), r#"{"id":"a"}"#), DedupKey::AlwaysNew);
}

#[test]
fn equal_bodies_differ_by_delivery_id_query_or_type() {
    let provider = provider_with("none", |s| s.event_type = Some(parse(json!("header:X-Type"))));
    let key = |request: Request| event(&provider, &request).key;
    for name in ["Idempotency-Key", "X-Idempotency-Key", "X-Delivery", "X-Type"] {
        assert_ne!(key(post(&[(name, "1")], "{}")), key(post(&[(name, "2")], "{}")));
    }
    assert_ne!(key(with_query(post(&[], "{}"), "n=1")), key(with_query(post(&[], "{}"), "n=2")));
    assert_ne!(key(post(&[("X-Type", "a")], "bc")), key(post(&[("X-Type", "ab")], "c")));
}

#[test]
fn a_replay_cannot_become_new_by_adding_what_is_not_signed() {
    let zoom = provider("zoom");
    let request = sample(&zoom, "a");
    assert_eq!(event(&zoom, &request).key, event(&zoom, &with_query(request, "n=2")).key);

    let svix = provider("svix");
    let mut request = sample(&svix, "a");
    request.headers.append("webhook-id", "b".parse().unwrap());
    request.headers.append("svix-id", "c".parse().unwrap());
    assert_eq!(event(&svix, &request).key, id("a"));
}

#[test]
fn a_long_type_is_cut_between_characters() {
    let provider = provider_with("none", |s| s.event_type = Some(parse(json!("body:/type"))));
    let event = event(&provider, &post(&[], json!({ "type": "東".repeat(100) }).to_string()));
    assert_eq!(event.event_type, Some("東".repeat(85)));
}

#[test]
fn an_id_can_have_several_parts() {
    let both = json!({ "all": ["body:/order", "body:/status"] });
    let alone = reading(both.clone());
    assert_eq!(key(&alone, r#"{"order":7,"status":"paid","try":2}"#), id("7:paid"));
    assert_eq!(key(&alone, "order=7&status=refunded"), id("7:refunded"));
    assert!(matches!(key(&alone, r#"{"order":7}"#), DedupKey::Content(_)));

    let listed = reading(json!(["body:/id", both, "body:/order"]));
    for (body, expected) in
        [("id=a&order=7&status=paid", "a"), ("order=7&status=paid", "7:paid"), ("order=7", "7")]
    {
        assert_eq!(key(&listed, body), id(expected));
    }
}

#[test]
fn a_paths_suffix_is_content_and_can_be_the_type() {
    for name in ["none", "hmac"] {
        let provider = provider_with(name, |settings| settings.id = Some(parse(json!("hash"))));
        let at = |suffix: &str| {
            event(
                &provider,
                &Request { path_suffix: Some(suffix.into()), ..signed(&provider, "{}") },
            )
        };
        assert_eq!(at("a").key, at("a").key);
        assert_ne!(at("a").key, at("b").key);
        assert_eq!(at("a/b%20c").path_suffix.unwrap(), "a/b%20c");
    }
    let provider = provider_with("twilio", |settings| {
        settings.has_path_suffix = true;
        settings.event_type = Some(parse(json!("path")));
    });
    let sample = Sample { id: "a", event_type: Some("x y/+"), body: None };
    let request = provider.sample(sample, NOW).unwrap();
    assert_eq!(event(&provider, &request).event_type.unwrap(), "x y/+");
    assert!(provider.receive(&Request { path_suffix: Some("z".into()), ..request }, NOW).is_err());
}

//! What selectors make of bodies that are compressed, in parts, or more or less than one value.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use hookonce_core::id::DedupKey;
use hookonce_providers::{Provider, Rejection, Request, decode_body};
use serde_json::json;

use crate::support::*;

fn typed(id: &str) -> Provider {
    provider_with("none", |settings| {
        settings.id = Some(parse(json!(id)));
        settings.event_type = Some(parse(json!(["body:/type", "body:/0/type"])));
    })
}

fn deflate(coding: &str, body: &[u8]) -> Request {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(body).unwrap();
    post(&[("Content-Encoding", coding)], encoder.finish().unwrap())
}

#[test]
fn an_id_in_part_of_a_body_leaves_it_to_the_content() {
    for (selector, body) in [
        ("body:/id", "{\"type\":\"t\",\"id\":\"a\"}\n{\"id\":\"b\"}\n"),
        ("body:/id", r#"{"type":"t","id":"a"}{"id":"b"}"#),
        ("body:/id", r#"{"type":"t","id":"a"} and more"#),
        ("body:/id", r#"{"type":"t","id":"shop","id":"e1"}"#),
        ("body:/id", r#"{"type":"t","id":"shop","\u0069d":"e1"}"#),
        ("body:/a/id", r#"{"type":"t","a":{"id":"shop"},"a":{"n":1}}"#),
        ("body:/id", r#"{"type":"t","id":"k","total":4"#),
        ("body:/0/id", r#"[{"type":"t","id":1},{"id":2}]"#),
        ("body:/id", r#"payload={"type":"t","id":"a"}{"id":"b"}"#),
    ] {
        let receive = |body: &str| event(&typed(selector), &post(&[], body));
        let event = receive(body);
        assert!(matches!(event.key, DedupKey::Content(_)), "{body}");
        assert_eq!(event.key, receive(body).key, "{body}");
        assert_ne!(event.key, receive(&body.replace("\"t\",", "\"t\",\"n\":1,")).key, "{body}");
        assert_eq!(event.event_type.as_deref(), Some("t"), "{body}");
    }
}

#[test]
fn a_later_selector_does_not_stand_in_for_an_id_in_doubt() {
    let request = post(&[], r#"{"id":"a","id":"b","shop":"s"}"#);
    let key = event(&reading(json!(["body:/id", "body:/shop"])), &request).key;
    assert!(matches!(key, DedupKey::Content(_)));
}

#[test]
fn a_whole_body_keeps_its_id() {
    for (selector, body) in [
        ("body:/id", &b"{\"id\":\"a\",\"try\":2}\r\n"[..]),
        ("body:/id", b"{\"id\":\"a\",\"n\":1,\"n\":{\"id\":2},\"name\":\"Zo\xEB\"}"),
        ("body:/0/id", b" [{\"id\":\"a\"}]\r\n"),
        ("body:/items/0/id", br#"{"items":[{"id":"a"},{"id":"b"}]}"#),
    ] {
        assert_eq!(event(&typed(selector), &post(&[], body)).key, id("a"));
    }
}

#[test]
fn deflate_is_read_decoded_and_kept_encoded() {
    for coding in ["deflate", "DEFLATE", "Deflate"] {
        let request = deflate(coding, br#"{"id":"d1","type":"order.paid"}"#);
        let event = event(&typed("body:/id"), &request);
        assert_eq!((event.key, event.event_type.as_deref()), (id("d1"), Some("order.paid")));
        assert_eq!(event.body, request.body);
    }
}

#[test]
fn deflate_is_decoded_within_the_limit_and_only_when_whole() {
    let Request { headers, body, .. } = deflate("deflate", &[b'x'; 1000]);
    assert_eq!(decode_body(&headers, &body, 1000).unwrap(), [b'x'; 1000][..]);
    assert_eq!(decode_body(&headers, &body, 999), Err(Rejection::DecodedTooLarge { limit: 999 }));
    for broken in [body.slice(..body.len() - 5), [&body[..], &body].concat().into(), "{}".into()] {
        assert_eq!(decode_body(&headers, &broken, 5000).unwrap(), broken);
    }
}

#[test]
fn multipart_is_read_like_a_form() {
    let json = br#"{"id":"m1","type":"order.paid"}"#;
    for parts in [
        [("id", &b"m1"[..]), ("type", b"order.paid")],
        [("a.png", b"\xFF\0\r\n--x\r\n"), ("payload", json)],
    ] {
        for (boundary, kind) in [
            ("b1", "multipart/form-data; boundary=b1"),
            ("==1/2==", "multipart/form-data ; boundary===1/2=="),
            ("B 2:", "Multipart/Form-Data; charset=utf-8; Boundary=\"B 2:\""),
        ] {
            let request = with_headers(multipart(boundary, &parts), &[("Content-Type", kind)]);
            let event = event(&typed("body:/id"), &request);
            assert_eq!((event.key, event.event_type.as_deref()), (id("m1"), Some("order.paid")));
            assert_eq!(event.body, request.body);
        }
    }
}

#[test]
fn multipart_content_is_its_parts_and_not_its_boundary() {
    let identify = |boundary, parts: &[(&str, &[u8])]| {
        let event = event(&provider("none"), &multipart(boundary, parts));
        (event.key, event.fingerprint)
    };
    let first = identify("b1", &[("a.txt", b"1"), ("n", b"2")]);
    assert_eq!(first, identify("other", &[("a.txt", b"1"), ("n", b"2")]));
    for parts in [[("b.txt", &b"1"[..]), ("n", b"2")], [("a.txt", b"12"), ("n", b"")]] {
        let other = identify("b1", &parts);
        assert!(first.0 != other.0 && first.1 != other.1);
    }
}

#[test]
fn multipart_that_is_not_read_to_its_end_has_a_type_but_no_id() {
    let mut parts = vec![("id", &b"m1"[..]), ("type", b"t"), ("total", b"4999")];
    let whole = multipart("b", &parts);
    let cut = |less: usize| Request {
        body: whole.body.slice(..whole.body.len() - less),
        ..whole.clone()
    };
    parts.resize(10_001, ("n", b"1"));
    let events = [cut(10), cut(11), multipart("b", &parts)].map(|r| event(&typed("body:/id"), &r));
    assert_ne!(events[0].key, events[1].key);
    for event in events {
        assert!(matches!(event.key, DedupKey::Content(_)));
        assert_eq!(event.event_type.as_deref(), Some("t"));
    }
}

#[test]
fn a_body_that_only_claims_to_be_multipart_is_read_as_it_is() {
    let request = post(&[("Content-Type", "multipart/form-data; boundary=b")], r#"{"id":"a"}"#);
    assert_eq!(event(&typed("body:/id"), &request).key, id("a"));
}

#[test]
fn multipart_bodies_that_differ_only_where_the_reader_skips_are_two_events() {
    let document = "--b\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\nm1\r\n--b--\r\n";
    let headless = |line| format!("--b\r\n\r\n{line}\r\n\r\nx\r\n--b--");
    for pair in [
        [document.to_owned(), document.repeat(2)],
        [format!("one\r\n{document}"), format!("two\r\n{document}")],
        [headless("order=1"), headless("order=2")],
    ] {
        let kind = [("Content-Type", "multipart/form-data; boundary=b")];
        let [first, second] = pair.map(|body| event(&typed("body:/id"), &post(&kind, body)).key);
        assert_ne!(first, second);
    }
}

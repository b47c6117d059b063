//! Requests as they really arrive. Each must arrive once, byte for byte.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use hookonce_records::State;
use hookonce_tests::*;
use tokio::io::AsyncWriteExt;

use crate::pipeline::limits::{connect, read_to_end};
use crate::pipeline::providers::{post_signed, source};

/// `{"id":"z"}`, gzipped.
const GZIP: &str = "1f8b0800000000000003ab56ca4c51b252aa52aa0500d2aad78a0a000000";

async fn bodies(app: &Pipeline) -> Vec<Vec<u8>> {
    app.drained().await;
    sorted(app.sink.calls().iter().map(|call| &call.body))
}

fn sorted(bodies: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    let mut bodies = Vec::from_iter(bodies.into_iter().map(|body| body.as_ref().to_vec()));
    bodies.sort();
    bodies
}

#[tokio::test]
async fn an_id_is_found_whatever_the_declared_type_encoding_or_mark() {
    let app = Pipeline::to_sink("").await;
    let (ingest, _worker) = app.start().await;
    let url = format!("{}/webhooks/test", ingest.url);
    let (marked, gzip) = ("\u{feff}{\"id\":\"a\"}", hex::decode(GZIP).unwrap());
    assert_eq!(ingest.offer(marked).await.status, 200);
    assert_eq!(post(&url, &[("Content-Encoding", "gzip")], gzip.clone()).await.status, 200);
    for kind in ["application/json; charset=utf-8", "text/plain"] {
        let answer = post(&url, &[("Content-Type", kind)], r#"{"id":"a"}"#).await;
        assert_eq!(answer.json()["duplicate"], true);
    }
    assert!(ingest.post("a").await && ingest.post("z").await);

    assert_eq!(bodies(&app).await, sorted([marked.as_bytes(), &gzip]));
    let zipped = app.sink.calls().into_iter().find(|call| call.body == gzip).unwrap();
    assert_eq!(zipped.header("content-encoding"), "gzip");
}

#[tokio::test]
async fn different_events_that_look_alike_all_arrive() {
    let app =
        Pipeline::new(&source("provider = \"none\"\nid = [\"header:X-Delivery\", \"body:/id\"]"))
            .await;
    let (ingest, _worker) = app.start().await;
    let events: [(&str, &[u8]); 10] = [
        ("", br#"{"id":9007199254740992}"#),
        ("", br#"{"id":9007199254740993}"#),
        ("", br#"{"id":36893488147419103232}"#),
        ("", br#"{"id":36893488147419103233}"#),
        ("", b"\xfe not text"),
        ("", b"\xff not text"),
        ("", b""),
        ("", b""),
        ("1", b"equal"),
        ("2", b"equal"),
    ];
    for (delivery, body) in events {
        post(&format!("{}/webhooks/s", ingest.url), &[("X-Delivery", delivery)], body).await;
    }
    assert_eq!(bodies(&app).await, sorted(events.map(|(_, body)| body)));
}

#[tokio::test]
async fn chunked_old_and_impatient_senders_events_arrive_with_a_length() {
    let app = Pipeline::to_sink("").await;
    let (ingest, _worker) = app.start().await;
    for rest in [
        "1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n{ \"a\r\n7\r\n\": 1 }\n\r\n0\r\n\r\n",
        "1.0\r\nContent-Length: 3\r\n\r\nold",
        "1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\neager",
    ] {
        let mut socket = connect(&ingest, &format!("POST /webhooks/test HTTP/{rest}")).await;
        socket.shutdown().await.unwrap();
        assert!(read_to_end(socket).await.contains("200 OK"));
    }
    assert_eq!(bodies(&app).await, sorted(["{ \"a\": 1 }\n", "old", "eager"]));
    for call in app.sink.calls() {
        assert_eq!(call.header("content-length"), call.body.len().to_string());
        assert!(!call.headers.contains_key("transfer-encoding"));
    }
}

#[tokio::test]
async fn control_characters_are_delivered_and_recorded_but_reach_no_header_or_terminal() {
    let app = Pipeline::to_sink("").await;
    app.sink.answer(|_| "\u{1b}[2J\0é");
    let (ingest, worker) = app.start().await;
    let (id, event_type) = ("\u{1b}[2J\0\r\n東", "a\r\nX-Injected: 1\u{1b}[2J\0é");
    let body = serde_json::json!({ "id": id, "type": event_type }).to_string();
    assert_eq!(ingest.offer(body.clone()).await.status, 200);
    app.reaches("app", id, State::Completed).await;

    assert_eq!(bodies(&app).await, sorted([body]));
    assert!(!app.sink.calls()[0].headers.contains_key("x-injected"));
    for log in [ingest.log(), worker.log()] {
        assert!(!log.contains("\u{1b}[2J") && !log.contains(['\0', '\r']), "{log:?}");
    }
}

#[tokio::test]
async fn github_bodies_arrive_as_a_form_and_up_to_the_limit() {
    let app = Pipeline::new(
        &(source("provider = \"github\"\nsecret = \"s\"\ntype = \"body:/a\"") + "[worker]"),
    )
    .await;
    let (ingest, _worker) = app.start().await;
    let form = b"payload=%7B%22a%22%3A1%7D".to_vec();
    let sent =
        [form.clone(), vec![b'x'; (1 << 20) - 1], vec![b'x'; 1 << 20], vec![b'x'; 25_000_000]];
    for body in &sent {
        let id = body.len().to_string();
        let offer = async || post_signed(&app, &ingest, &id, body.clone()).await.status == 200;
        until("a busy disk has taken it", offer).await;
    }
    let too_large = post_signed(&app, &ingest, "big", vec![b'x'; (25 << 20) + 1]).await;
    assert!(too_large.status == 413 && too_large.text().contains("25.0 MiB"), "{too_large:?}");

    assert!(bodies(&app).await == sent);
    let call = app.sink.calls().into_iter().find(|call| call.body == form).unwrap();
    assert_eq!(call.header("hookonce-event-type"), "1");
}

#[tokio::test]
async fn twilio_verifies_behind_a_proxy_and_again_at_the_handler() {
    let keys =
        "provider = \"twilio\"\nsecret = \"token\"\npublic_url = \"https://hooks.example/t\"";
    let app = Pipeline::new(&source(keys)).await;
    let (ingest, _worker) = app.start().await;
    let sign = |url: &str| {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, b"token");
        BASE64_STANDARD.encode(hmac::sign(&key, format!("{url}?city=L'AquilaA1A2").as_bytes()))
    };
    let signature = sign("https://hooks.example/t");
    let url = format!("{}/webhooks/s?city=L'Aquila", ingest.url);
    let answer = post(&url, &[("X-Twilio-Signature", &signature)], "A=2&A=1").await;
    assert_eq!((answer.status, &*answer.text()), (200, "<Response/>"));
    assert_eq!(answer.headers["content-type"], "text/xml");

    let call = &app.sink.called(1).await[0];
    assert_eq!(call.header("x-twilio-signature"), sign(&format!("{}/hooks", app.sink.url())));
}

#[tokio::test]
async fn slacks_retry_is_delivered_though_its_first_copy_never_came() {
    let app = Pipeline::new(&source("provider = \"slack\"\nsecret = \"s\"")).await;
    let (ingest, _worker) = app.start().await;
    let (body, now) = (r#"{"event_id":"Ev1"}"#, jiff::Timestamp::now().as_second().to_string());
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"s"), format!("v0:{now}:{body}").as_bytes());
    let signature = format!("v0={}", hex::encode(tag));
    let headers = [
        ("X-Slack-Signature", &*signature),
        ("X-Slack-Request-Timestamp", &now),
        ("X-Slack-Retry-Num", "2"),
    ];
    post(&format!("{}/webhooks/s", ingest.url), &headers, body).await;
    assert_eq!(bodies(&app).await, sorted([body]));
}

#[tokio::test]
async fn a_secret_files_line_ending_is_dropped_and_other_white_space_is_warned_of() {
    let keys = "provider = \"token\"\nsecret = [{ file = \"lf\" }, { file = \"crlf\" }, { file = \"spaced\" }]";
    let app = Pipeline::new(&source(keys)).await;
    for (name, text) in [("lf", "hunter1\n"), ("crlf", "hunter2\r\n"), ("spaced", "hunter3 \n")] {
        std::fs::write(app.path(name), text).unwrap();
    }
    let ingest = app.ingest().await;
    for (token, status) in [("hunter1", 200), ("hunter2", 200), ("hunter3", 401)] {
        let answer = post(&format!("{}/webhooks/s?token={token}", ingest.url), &[], "{}").await;
        assert_eq!(answer.status, status);
    }
    assert_eq!(ingest.log().matches("white space").count(), 1);
    assert!(!ingest.log().contains("hunter"));
}

#[tokio::test]
async fn an_event_outlasts_a_dns_failure_and_an_empty_200_completes_it() {
    // A label this long fails in the resolver itself, so no query leaves the machine.
    let unresolvable = format!("http://{}.invalid", "x".repeat(64));
    let app =
        Pipeline::to_sink(r#"retry = { attempts = 1, initial = "50ms", max = "50ms" }"#).await;
    let ingest = app.ingest().await;
    let mut lost = app.worker_with(&[("HOOKONCE__DESTINATIONS__APP__URL", &unresolvable)]).await;
    ingest.post("a").await;
    app.reaches("app", "a", State::Failed).await;
    lost.signal(Signal::TERM);
    lost.exit().await;

    let _worker = app.worker().await;
    app.reaches("app", "a", State::Completed).await;
    assert_eq!(app.sink.ids(), ["a"]);
}

//! What a `url` destination receives.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use hookonce_records::State;
use hookonce_tests::*;
use http::StatusCode;

fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &parts.join(&b'.'))
}

#[tokio::test]
async fn it_gets_the_same_bytes_and_query_and_headers_that_a_sender_cannot_forge() {
    let app = Pipeline::new(
        r#"[sources.raw]
           provider = "none"
           type = "header:X-Type"
           forward_headers = ["*"]
           [destinations.app]
           sources = ["raw"]
           url = "{sink}/hooks?own=1"
           headers = { Authorization = "Bearer ours" }"#,
    )
    .await;
    let (ingest, _worker) = app.start().await;
    let body = &b"\xff\x00 not text\r\n"[..];
    let headers = [
        ("X-Type", "bestellung.geändert"),
        ("X-Twice", "b"),
        ("X-Twice", "a"),
        ("Hookonce-Attempt", "9"),
        ("Hookonce-Other", "x"),
        ("Idempotency-Key", "theirs"),
        ("Authorization", "Bearer theirs"),
    ];
    let answer =
        post(&format!("{}/webhooks/raw?city=L'Aquila&a=%2f", ingest.url), &headers, body).await;

    let call = &app.sink.called(1).await[0];
    assert_eq!(
        (&*call.uri.to_string(), &call.body[..]),
        ("/hooks?own=1&city=L'Aquila&a=%2f", body)
    );
    assert_eq!(call.headers["x-type"].as_bytes(), "bestellung.geändert".as_bytes());
    assert_eq!(Vec::from_iter(call.headers.get_all("x-twice")), ["b", "a"]);
    for (name, value) in [
        ("content-length", "13"),
        ("host", app.sink.url().trim_start_matches("http://")),
        ("authorization", "Bearer ours"),
        ("hookonce-event-id", answer.json()["id"].as_str().unwrap()),
        ("hookonce-source", "raw"),
        ("hookonce-event-type", "bestellung.ge%C3%A4ndert"),
        ("hookonce-attempt", "1"),
    ] {
        assert_eq!(Vec::from_iter(call.headers.get_all(name)), [value], "{name}");
    }
    assert_eq!(call.header("idempotency-key").len(), 64);
    assert!(call.header("hookonce-received-at").parse::<jiff::Timestamp>().is_ok());
    assert!(!call.headers.contains_key("hookonce-other"));
}

#[tokio::test]
async fn credentials_in_the_url_become_a_header_and_stay_out_of_the_log() {
    let app = Pipeline::new("").await;
    let url = app.sink.url().replace("//", "//me:p%40ss@");
    app.configure(&format!("[destinations.app]\nsources = [\"test\"]\nurl = {url:?}"));
    app.sink.answer(|_| StatusCode::UNAUTHORIZED);
    let (ingest, worker) = app.start().await;
    ingest.post("a").await;
    worker.logs("HTTP 401").await;
    assert_eq!(
        app.sink.calls()[0].header("authorization"),
        format!("Basic {}", BASE64_STANDARD.encode("me:p@ss"))
    );
    assert!(!worker.log().contains("p%40ss"));
}

#[tokio::test]
async fn stripes_signature_is_made_afresh_for_a_retry() {
    let app = Pipeline::new(
        r#"[sources.stripe]
           provider = "stripe"
           secret = "whsec_test"
           [destinations.app]
           sources = ["stripe"]
           url = "{sink}"
           retry = { initial = "10ms" }"#,
    )
    .await;
    app.sink.answer(|call| {
        if call.attempt() == 1 { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }
    });
    let (ingest, _worker) = app.start().await;
    let body = br#"{"id":"evt_1","type":"charge.succeeded"}"#;
    let signature = |time: i64| {
        format!(
            "t={time},v1={}",
            hex::encode(hmac_sha256(b"whsec_test", &[time.to_string().as_bytes(), body]))
        )
    };
    let now = jiff::Timestamp::now().as_second();
    post(
        &format!("{}/webhooks/stripe", ingest.url),
        &[("Stripe-Signature", &signature(now - 200))],
        &body[..],
    )
    .await;

    let retry = &app.sink.called(2).await[1];
    let signed_at = retry.header("stripe-signature")[2..12].parse().unwrap();
    assert!(signed_at >= now);
    assert_eq!(retry.header("stripe-signature"), signature(signed_at));
}

#[tokio::test]
async fn signing_secret_adds_a_standard_webhooks_signature_for_each_secret() {
    let keys = [[1; 24], [2; 24]];
    let secrets = keys.map(|key| format!("whsec_{}", BASE64_STANDARD.encode(key)));
    let app = Pipeline::to_sink(&format!("signing_secret = {secrets:?}")).await;
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;

    let call = &app.sink.called(1).await[0];
    let signed = [
        call.header("webhook-id").as_bytes(),
        call.header("webhook-timestamp").as_bytes(),
        &call.body,
    ];
    let signatures =
        keys.map(|key| format!("v1,{}", BASE64_STANDARD.encode(hmac_sha256(&key, &signed))));
    assert_eq!(call.header("webhook-signature"), signatures.join(" "));
}

#[tokio::test]
async fn expect_takes_a_2xx_with_another_kind_of_body_for_a_503() {
    let app = Pipeline::to_sink(
        "expect = { content_type = \"application/json\" }\nretry = { initial = \"1h\" }",
    )
    .await;
    app.sink.answer(|call| match &*call.id() {
        "json" => ([("content-type", "Application/JSON; charset=utf-8")], "{}"),
        "empty" => ([("content-type", "text/html")], ""),
        _ => ([("content-type", "text/html")], "starting up"),
    });
    let (ingest, _worker) = app.start().await;
    for (id, state) in
        [("json", State::Completed), ("empty", State::Completed), ("page", State::Failed)]
    {
        ingest.post(id).await;
        app.reaches("app", id, state).await;
    }
}

#[tokio::test]
async fn a_2xx_counts_though_its_body_never_ends_and_the_record_keeps_its_start() {
    use futures_util::{StreamExt, stream};
    let app = Pipeline::to_sink("").await;
    app.sink.answer(|_| {
        axum::body::Body::from_stream(
            stream::iter([std::io::Result::Ok("é".repeat(900))]).chain(stream::pending()),
        )
    });
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    let record = app.reaches("app", "a", State::Completed).await;
    assert_eq!(
        (record.attempts, record.status, record.output),
        (1, Some(200), Some("é".repeat(512)))
    );
}

#[tokio::test]
async fn the_largest_events_reach_several_destinations() {
    let destination =
        |name| format!("[destinations.{name}]\nsources = [\"big\"]\nurl = \"{{sink}}\"\n");
    let config = ["a", "b", "c"].map(destination).concat()
        + "[sources.big]\nprovider = \"none\"\nmax_body = \"25MiB\"\n[worker]";
    let app = Pipeline::new(&config).await;
    let ingest = app.ingest().await;
    let body = bytes::Bytes::from(vec![b'x'; 25 << 20]);
    for key in ["1", "2"] {
        let offer = async || {
            post(&format!("{}/webhooks/big", ingest.url), &[("Idempotency-Key", key)], body.clone())
                .await
                .status
                == 200
        };
        until("a busy disk has taken it", offer).await;
    }
    let _worker = app.worker().await;
    app.drained().await;
    assert_eq!(Vec::from_iter(app.sink.calls().iter().map(|call| call.body == body)), [true; 6]);
}

//! What a `url` destination receives.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use hookonce_core::reason::Reason;
use hookonce_records::State;
use hookonce_streams::Stream;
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
async fn a_user_without_a_password_keeps_its_colon() {
    let app = Pipeline::new("").await;
    let url = app.sink.url().replace("//", "//sk_1@");
    app.configure(&format!("[destinations.app]\nsources = ['test']\nurl = {url:?}"));
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    assert_eq!(app.sink.called(1).await[0].header("authorization"), "Basic c2tfMTo=");
}

#[tokio::test]
async fn the_user_agent_is_ours_only_if_the_sender_gave_none() {
    let app = Pipeline::to_sink("").await;
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    let ours = concat!("hookonce/", env!("CARGO_PKG_VERSION"));
    assert_eq!(app.sink.called(1).await[0].header("user-agent"), ours);
    post(&format!("{}/webhooks/test", ingest.url), &[("User-Agent", "Shop/1")], "b").await;
    assert_eq!(
        Vec::from_iter(app.sink.called(2).await[1].headers.get_all("user-agent")),
        ["Shop/1"]
    );
}

#[tokio::test]
async fn a_path_suffix_comes_as_a_header() {
    let app = Pipeline::to_sink("").await;
    app.ingest().await.post("a").await;
    let streams = app.streams().await;
    let events = streams.get(Stream::Events).await.unwrap();
    let stored = events.get_raw_message(1).await.unwrap();
    let mut envelope = app.stored(Stream::Events).await.remove(0).envelope;
    envelope.path_suffix = Some("messages/a\tb".into());
    let mut headers = async_nats::HeaderMap::new();
    headers.insert("Hookonce-Envelope", serde_json::to_string(&envelope).unwrap());
    events.purge().await.unwrap();
    let ack = streams.jetstream().publish_with_headers(stored.subject, headers, stored.payload);
    ack.await.unwrap().await.unwrap();

    let (ingest, _worker) = app.start().await;
    assert_eq!(app.sink.called(1).await[0].header("hookonce-path-suffix"), "messages/a%09b");
    ingest.post("b").await;
    assert!(!app.sink.called(2).await[1].headers.contains_key("hookonce-path-suffix"));
}

/// The sink answers with the status that is the event's id, and with a page that leads elsewhere.
async fn outcomes(more: &str, expected: &[(&str, State)]) {
    let app =
        Pipeline::to_sink(&format!("on_unknown = 'hold'\nretry.initial = '1h'\n{more}")).await;
    app.sink.answer(|call| {
        let status: StatusCode = call.id().parse().unwrap();
        let media = if status.is_redirection() { "text/html" } else { "application/json" };
        (status, [("location", "/next"), ("content-type", media)], "{}")
    });
    let (ingest, _worker) = app.start().await;
    for &(status, state) in expected {
        ingest.post(status).await;
        let record = app.reaches("app", status, state).await;
        assert_eq!(record.reason, (state == State::Dead).then_some(Reason::Unknown), "{status}");
    }
    assert_eq!(app.sink.calls().len(), expected.len());
}

#[tokio::test]
async fn no_redirect_is_followed_and_one_that_may_follow_the_work_is_unknown() {
    use State::{Dead, Failed};
    let expected =
        [("302", Dead), ("303", Dead), ("301", Failed), ("307", Failed), ("308", Failed)];
    outcomes("", &expected).await;
}

#[tokio::test]
async fn expect_names_the_statuses_that_mean_success() {
    use State::{Completed, Dead, Failed};
    let expect = "expect = { status = [200, 302, 409], content_type = 'application/json' }";
    let successes = [("200", Completed), ("302", Completed), ("409", Completed)];
    outcomes(expect, &[&successes[..], &[("202", Dead), ("303", Dead), ("500", Failed)]].concat())
        .await;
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

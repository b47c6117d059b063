//! A 2xx means stored.

use hookonce_streams::Stream;
use hookonce_tests::*;

const SIGNED: &str = r#"
[sources.shop]
provider = "hmac"
secret = "hunter2"
hmac = { header = "X-Signature" }
max_body = "1KiB"
"#;

#[tokio::test]
async fn the_answer_names_the_event_and_says_whether_it_is_new() {
    let app = Pipeline::to_sink("").await;
    let ingest = app.ingest().await;
    let id = event_id("a").to_string();
    assert_eq!(
        ingest.offer(r#"{"id":"a"}"#).await.json(),
        serde_json::json!({ "id": id, "duplicate": false })
    );
    let again =
        post(&format!("{}/webhooks/test/", ingest.url), &[], r#"{ "id": "a", "try": 2 }"#).await;
    assert_eq!(again.json(), serde_json::json!({ "id": id, "duplicate": true }));

    let stored =
        app.streams().await.get(Stream::Events).await.unwrap().get_raw_message(1).await.unwrap();
    assert_eq!(stored.headers.get("Nats-Msg-Id").unwrap().as_str(), id);
    assert_eq!(app.stored(Stream::Events).await.len(), 1);
}

#[tokio::test]
async fn bad_requests_get_their_status_and_are_not_stored() {
    let app = Pipeline::new(SIGNED).await;
    let ingest = app.ingest().await;
    let forged = "0".repeat(64);
    for (path, signature, size, status, says) in [
        ("shop", Some(&*forged), 10, 401, "signature"),
        ("shop", None, 10, 401, "x-signature"),
        ("shop", Some(&*forged), 1025, 413, "1024 bytes"),
        ("shpo", None, 10, 404, "no source"),
    ] {
        let headers = Vec::from_iter(signature.map(|signature| ("X-Signature", signature)));
        let answer =
            post(&format!("{}/webhooks/{path}", ingest.url), &headers, "x".repeat(size)).await;
        assert_eq!(answer.status, status);
        assert_eq!(answer.headers["content-type"], "application/problem+json");
        assert!(answer.text().to_lowercase().contains(says), "{answer:?}");
    }
    assert!(app.stored(Stream::Events).await.is_empty());
    assert_eq!(ingest.metric("hookonce_ingest_refusals_total").await, 4.0);
    assert!(!ingest.log().contains("hunter2"));
    assert_eq!(get(&format!("{}/metrics", ingest.url)).await.unwrap().status, 404);
}

#[tokio::test]
async fn a_post_while_nats_is_down_gets_503_and_its_retry_is_delivered() {
    let mut app = Pipeline::to_sink("").await;
    let (ingest, _worker) = app.start().await;
    app.nats.process.kill();
    let answer = ingest.offer(r#"{"id":"a"}"#).await;
    assert_eq!(answer.status, 503);
    assert!(answer.headers.contains_key("retry-after"));
    until("ingest is not ready", async || !ingest.is_ready().await).await;

    app.nats.restart().await;
    ingest.ready().await.post("a").await;
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a"]);
}

#[tokio::test]
async fn a_publish_that_is_never_confirmed_gets_503() {
    let app = Pipeline::to_sink("").await;
    let link = Link::to(app.nats.port).await;
    let url = format!("nats://127.0.0.1:{}", link.port);
    let ingest = app.spawn("hookonce-ingest", &[], &[("HOOKONCE__NATS__URL", &url)]).ready().await;
    link.stall();
    assert_eq!(ingest.offer(r#"{"id":"a"}"#).await.status, 503);
}

#[tokio::test]
async fn an_acknowledged_event_survives_nats_being_killed() {
    let mut app = Pipeline::to_sink("").await;
    app.ingest().await.post("a").await;
    app.nats.restart().await;
    let _worker = app.worker().await;
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a"]);
}

#[tokio::test]
async fn processes_wait_for_servers_that_are_not_up_yet() {
    let mut app = Pipeline::to_sink("").await;
    app.nats.process.kill();
    app.redis.process.kill();
    let ingest = app.spawn("hookonce-ingest", &["--log-format", "json"], &[]);
    let worker = app.spawn("hookonce-worker", &[], &[]);
    for service in [&ingest, &worker] {
        service.logs("waiting for NATS").await;
        assert_eq!(get(&format!("{}/healthz", service.monitor)).await.unwrap().status, 200);
        assert!(!service.is_ready().await);
    }
    assert_eq!(ingest.offer("{}").await.status, 503);

    app.nats.restart().await;
    let ingest = ingest.ready().await;
    ingest.post("a").await;
    worker.logs("waiting for Redis").await;
    assert!(app.sink.calls().is_empty());
    app.redis.restart().await;
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a"]);
    assert!(
        ingest.log().lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );
}

#[tokio::test]
async fn a_small_max_payload_lowers_the_limit_with_a_warning() {
    let app = Pipeline::on(Nats::with("max_payload: 1MB").await, Redis::start().await, "").await;
    let ingest = app.ingest().await;
    ingest.logs("raise max_payload").await;
    assert_eq!(ingest.offer(vec![b'x'; 960 * 1024]).await.status, 200);
    let too_large = ingest.offer(vec![b'x'; 960 * 1024 + 1]).await;
    assert_eq!(too_large.status, 413);
    assert!(too_large.text().contains("960.0 KiB"), "{too_large:?}");
}

#[tokio::test]
async fn a_senders_text_cannot_pass_for_a_nats_header() {
    let app = Pipeline::to_sink("").await;
    let ingest = app.ingest().await;
    let body = r#"{"id":"a","type":"x\r\nNats-Msg-Id: y\r\nNats-Rollup: all"}"#;
    let mut duplicates = Vec::new();
    for _ in 0..2 {
        let answer = post(
            &format!("{}/webhooks/test", ingest.url),
            &[("User-Agent", "Nats-Msg-Id: z")],
            body,
        )
        .await;
        duplicates.push(answer.json()["duplicate"].clone());
    }
    assert_eq!(duplicates, [false, true]);
    assert_eq!(
        app.stored(Stream::Events).await[0].envelope.headers()["user-agent"],
        "Nats-Msg-Id: z"
    );
}

//! A destination that is down costs its events time, not attempts.

use hookonce_core::reason::Reason;
use hookonce_records::State;
use hookonce_tests::*;
use http::StatusCode;

const DOWN: &str = "the destination is down";

async fn post_many(ingest: &Service, count: usize) {
    for number in 0..count {
        ingest.post(&format!("{number:02}")).await;
    }
}

#[tokio::test]
async fn events_outlast_an_outage_with_a_single_attempt_each() {
    let port = free_port();
    let app = Pipeline::new(&format!(
        "[destinations.app]\nsources = [\"test\"]\nurl = \"http://127.0.0.1:{port}\"\nretry = {{ attempts = 1, initial = \"10ms\" }}"
    ))
    .await;
    let (ingest, worker) = app.start().await;
    post_many(&ingest, 30).await;
    worker.logs(DOWN).await;
    until("Redis shows it", async || {
        app.records("app").workers().await.unwrap().iter().any(|worker| worker.down)
    })
    .await;

    let sink = Sink::on(port).await;
    app.owes("app", [0, 0, 0]).await;
    assert_eq!(Vec::from_iter(sink.calls().iter().map(Call::attempt)), [1; 30]);
    assert!(worker.log().contains("the destination is up again"));
}

#[tokio::test]
async fn while_it_answers_503_it_gets_only_probes_each_another_event_and_free() {
    let app = Pipeline::to_sink("concurrency = 1\nretry = { initial = \"1h\" }").await;
    app.sink.answer(|_| StatusCode::SERVICE_UNAVAILABLE);
    let ingest = app.ingest().await;
    post_many(&ingest, 30).await;
    let worker = app.worker().await;
    let calls = app.sink.called(5).await;
    assert!(worker.log().contains(DOWN));
    assert!(app.streams().await.backlog().await.unwrap().destinations["app"].queued >= 20);

    let mut attempts = Vec::new();
    for call in &calls[..5] {
        let record = app.reaches("app", &call.id(), State::Failed).await;
        attempts.push((record.attempts, record.failures));
    }
    assert_eq!(attempts, [(1, 1), (1, 1), (1, 1), (0, 1), (0, 1)]);
}

#[tokio::test]
async fn events_that_always_get_503_cannot_keep_a_healthy_one_out() {
    let app =
        Pipeline::to_sink(r#"retry = { attempts = 1000000, initial = "10ms", max = "10ms" }"#)
            .await;
    app.sink.answer(|call| {
        if call.id() == "healthy" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    });
    let (ingest, worker) = app.start().await;
    post_many(&ingest, 3).await;
    worker.logs(DOWN).await;
    ingest.post("healthy").await;
    app.reaches("app", "healthy", State::Completed).await;
}

#[tokio::test]
async fn an_event_that_cannot_be_delivered_for_all_of_retention_ends_dead() {
    let app = Pipeline::new(&format!(
        "[nats]\nretention = \"1s\"\n[destinations.app]\nsources = [\"test\"]\nurl = \"http://127.0.0.1:{}\"\nretry.initial = \"50ms\"",
        free_port()
    ))
    .await;
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    app.owes("app", [0, 0, 1]).await;
    let record = app.reaches("app", "a", State::Dead).await;
    assert_eq!((record.reason, record.attempts), (Some(Reason::Exhausted), 1));
    assert!(record.error().unwrap().starts_with("cannot connect"));
}

#[tokio::test]
async fn a_failed_tls_handshake_is_known_to_have_run_nothing() {
    let app = Pipeline::new("").await;
    let url = app.sink.url().replace("http:", "https:");
    app.configure(&format!("[destinations.app]\nsources = [\"test\"]\nurl = {url:?}\non_unknown = \"hold\"\nretry.initial = \"1h\""));
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    assert_eq!(app.reaches("app", "a", State::Failed).await.attempts, 0);
}

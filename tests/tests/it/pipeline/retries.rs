//! A failed event is tried again, and ends as a dead letter, never as nothing.

use futures_util::{StreamExt, stream};
use hookonce_core::reason::Reason;
use hookonce_records::State;
use hookonce_streams::Stream;
use hookonce_tests::*;
use http::StatusCode;

#[tokio::test]
async fn a_failure_is_retried_under_one_key_and_ends_dead() {
    let app = Pipeline::to_sink(r#"retry = { attempts = 3, initial = "50ms" }"#).await;
    app.sink.answer(|_| (StatusCode::INTERNAL_SERVER_ERROR, "out of stock"));
    let (ingest, worker) = app.start().await;
    ingest.post("a").await;
    app.owes("app", [0, 0, 1]).await;

    let calls = app.sink.calls();
    assert_eq!(Vec::from_iter(calls.iter().map(Call::attempt)), [1, 2, 3]);
    assert!(
        calls
            .iter()
            .all(|call| call.header("idempotency-key") == calls[0].header("idempotency-key"))
    );
    let record = app.reaches("app", "a", State::Dead).await;
    assert_eq!(
        (record.reason, record.status, record.output.as_deref()),
        (Some(Reason::Exhausted), Some(500), Some("out of stock"))
    );
    assert_eq!((record.sequence, record.history.len()), (1, 3));
    let [dead] = &app.stored(Stream::Dead).await[..] else { panic!("one letter") };
    assert_eq!(
        (&dead.body[..], &dead.letter.as_ref().unwrap().verdict),
        (&br#"{"id":"a"}"#[..], &record.token)
    );
    assert!(!worker.log().contains("out of stock"), "an answer may quote the payload");
}

#[tokio::test]
async fn attempts_are_counted_across_a_worker_restart() {
    let app = Pipeline::to_sink(r#"retry = { attempts = 3, initial = "1s" }"#).await;
    app.sink.answer(|_| StatusCode::FORBIDDEN);
    let (ingest, mut worker) = app.start().await;
    ingest.post("a").await;
    app.sink.called(1).await;
    worker.signal(Signal::TERM);
    worker.exit().await;
    let _worker = app.worker().await;
    app.owes("app", [0, 0, 1]).await;
    assert_eq!(Vec::from_iter(app.sink.calls().iter().map(Call::attempt)), [1, 2, 3]);
}

#[tokio::test]
async fn each_status_leads_to_its_state() {
    let app = Pipeline::to_sink(r#"retry = { initial = "1h" }"#).await;
    app.sink
        .answer(|call| (call.id().parse::<StatusCode>().unwrap(), [("location", "/elsewhere")]));
    let (ingest, _worker) = app.start().await;
    let cases = [
        ("204", State::Completed),
        ("410", State::Dead),
        ("422", State::Dead),
        ("307", State::Failed),
        ("404", State::Failed),
    ];
    for (status, state) in cases {
        ingest.post(status).await;
        let record = app.reaches("app", status, state).await;
        assert_eq!(record.reason, (state == State::Dead).then_some(Reason::Refused));
    }
    app.owes("app", [0, 2, 2]).await;
    assert_eq!(app.sink.calls().len(), cases.len());
}

#[tokio::test]
async fn retry_after_is_honoured_in_seconds_and_as_a_date() {
    let app = Pipeline::to_sink(r#"retry = { initial = "10ms" }"#).await;
    let in_an_hour =
        httpdate::fmt_http_date(std::time::SystemTime::now() + std::time::Duration::from_hours(1));
    app.sink.answer(move |call| {
        let wait = if call.id() == "date" { in_an_hour.clone() } else { "3600".into() };
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)])
    });
    let (ingest, _worker) = app.start().await;
    for id in ["date", "seconds"] {
        ingest.post(id).await;
        let record = app.reaches("app", id, State::Failed).await;
        let minutes = record.due.unwrap().duration_since(record.at).as_mins();
        assert!((55..=60).contains(&minutes), "{record:?}");
    }
}

#[tokio::test]
async fn copies_of_a_failed_event_neither_hasten_it_nor_outlive_it() {
    let app = Pipeline::to_sink(r#"retry = { initial = "1h" }"#).await;
    app.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let (ingest, _worker) = app.start().await;
    app.shrink_duplicate_window().await;
    ingest.post("a").await;
    ingest.post_again("a").await;
    app.owes("app", [0, 2, 0]).await;
    assert_eq!(app.sink.ids(), ["a"]);

    // What `hookonce retry` does.
    app.sink.answer(|_| ());
    app.records("app").make_retries_due().await.unwrap();
    app.streams()
        .await
        .handle(Stream::Retries)
        .await
        .unwrap()
        .delete_consumer("app")
        .await
        .unwrap();
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a", "a"]);
}

#[tokio::test]
async fn a_late_copy_of_a_dead_event_adds_no_run_and_no_letter() {
    let app = Pipeline::to_sink("").await;
    app.sink.answer(|_| StatusCode::GONE);
    let (ingest, _worker) = app.start().await;
    app.shrink_duplicate_window().await;
    ingest.post("a").await;
    app.drained().await;
    ingest.post_again("a").await;
    app.drained().await;
    assert_eq!((app.sink.calls().len(), app.stored(Stream::Dead).await.len()), (1, 1));
}

#[tokio::test]
async fn thousands_in_long_backoff_do_not_hold_up_a_healthy_event() {
    let app = Pipeline::to_sink(r#"retry = { initial = "1h" }"#).await;
    app.sink.answer(|call| {
        if call.id() == "healthy" { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }
    });
    let (ingest, _worker) = app.start().await;
    stream::iter(0..2000)
        .for_each_concurrent(16, async |number| _ = ingest.post(&number.to_string()).await)
        .await;
    app.owes("app", [0, 2000, 0]).await;
    ingest.post("healthy").await;
    app.reaches("app", "healthy", State::Completed).await;
    assert_eq!(app.sink.calls().len(), 2001);
}

#[tokio::test]
async fn a_log_of_only_trouble_names_the_event_and_its_destination() {
    let app = Pipeline::to_sink("").await;
    app.sink.answer(|_| http::StatusCode::GONE);
    let (ingest, worker) = tokio::join!(app.ingest(), app.worker_with(&[("RUST_LOG", "warn")]));
    ingest.post("a").await;
    worker.logs(&format!("destination=app event={}", event_id("a"))).await;
}

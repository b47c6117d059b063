use std::time::Duration;

use hookonce_streams::Stream;
use hookonce_tests::{Pipeline, until};

use super::reload;

const APP: &str = "[destinations.app]\nsources = ['test']\nurl = '{sink}'";

async fn retention(app: &Pipeline) -> Duration {
    let streams = app.streams().await;
    streams.usage(Stream::Events).await.unwrap();
    streams.retention()
}

#[tokio::test]
async fn a_process_only_raises_the_retention_and_prune_lowers_it() {
    let app = Pipeline::new(&format!("nats.retention = '2d'\n{APP}")).await;
    let mut ingest = app.ingest().await;
    ingest.post("a").await;
    let worker = app.worker_with(&[("HOOKONCE__NATS__RETENTION", "1ms")]).await;
    worker.logs("keeping the namespace's retention").await;
    app.drained().await;
    assert_eq!(retention(&app).await, Duration::from_hours(48));

    app.configure(&format!("nats.retention = '3d'\n{APP}"));
    reload(&mut [&mut ingest]).await;
    assert_eq!(retention(&app).await, Duration::from_hours(72));

    let (_, said) = app.cli(&["prune", "--retention", "1d"]).await;
    assert!(said.contains("older than that: 0."), "{said}");
    let (is_ok, said) = app.cli(&["prune", "--retention", "1ms"]).await;
    assert!(is_ok && said.contains("older than that: 1.") && said.contains("--yes"), "{said}");
    assert_eq!(retention(&app).await, Duration::from_hours(72));
    assert_eq!(app.stored(Stream::Events).await.len(), 1);

    let (is_ok, said) = app.cli(&["prune", "--retention", "1ms", "--yes"]).await;
    assert!(is_ok && said.contains("Lower nats.retention"), "{said}");
    until("the event is purged", async || app.stored(Stream::Events).await.is_empty()).await;
}

#[tokio::test]
async fn a_worker_with_a_short_retention_purges_nothing_that_the_namespace_keeps() {
    let app = Pipeline::new(APP).await;
    let ingest = app.ingest().await;
    ingest.post("a").await;
    let mut first = app.worker().await;
    app.drained().await;
    first.kill();

    // The janitor's first round looks for expired events, and its second begins when that is over.
    let streams = app.streams().await;
    let _short = app.worker_with(&[("HOOKONCE__NATS__RETENTION", "1ms")]).await;
    let mut reads =
        streams.client().subscribe("$JS.API.STREAM.INFO.hookonce-events").await.unwrap();
    // Reconciling reads the stream too, at half the janitor's pace.
    for _ in 0..6 {
        futures_util::StreamExt::next(&mut reads).await.unwrap();
    }
    assert_eq!(app.stored(Stream::Events).await.len(), 1);
}

#[tokio::test]
async fn a_version_1_stream_gets_a_retention_and_keeps_its_events() {
    let app = Pipeline::new(&format!("nats.retention = '30d'\n{APP}")).await;
    app.ingest().await.post("a").await;
    let streams = app.streams().await;
    let mut events = streams.get(Stream::Events).await.unwrap().cached_info().config.clone();
    assert!(events.metadata.remove("hookonce.retention_ms").is_some());
    streams.jetstream().update_stream(events).await.unwrap();

    let _worker = app.worker().await;
    assert_eq!(retention(&app).await, Duration::from_hours(30 * 24));
    assert_eq!(app.sink.called(1).await[0].id(), "a");
}

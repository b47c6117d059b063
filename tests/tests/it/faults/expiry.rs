//! A record expires, but not before every copy that came in time has been judged.

use hookonce_records::State;
use hookonce_streams::Stream;
use hookonce_tests::*;
use jiff::Timestamp;

/// `clock` takes the same events, so its sweeps show that the janitor has been past.
async fn brief(more: &str) -> (Pipeline, Service) {
    let clock = "[destinations.clock]\nsources = ['test']\ncommand = ['true']";
    let app = Pipeline::to_sink(&format!("{clock}\n{more}\n[nats]\nretention = '1s'")).await;
    let window = [("HOOKONCE__SOURCES__TEST__DEDUP_WINDOW", "4s")];
    let ingest = app.spawn("hookonce-ingest", &[], &window).ready().await;
    app.shrink_duplicate_window().await;
    (app, ingest)
}

#[tokio::test]
async fn a_copy_is_judged_by_when_it_came_however_long_it_waits() {
    let (app, ingest) = brief("").await;
    let _worker = app.worker().await;
    let gate = app.sink.hold();
    ingest.post("a").await;
    app.sink.called(1).await;
    assert!(app.cli(&["pause", "app"]).await.0);
    ingest.post_again("a").await;
    gate.open();
    let expires = app.reaches("app", "a", State::Completed).await.expires.unwrap();
    ingest.post("tick").await;
    app.reaches("clock", "tick", State::Completed).await;
    app.is_swept("clock", "tick").await;
    assert!(Timestamp::now() > expires);

    assert!(app.cli(&["resume", "app"]).await.0);
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a", "tick"]);
    ingest.post_again("a").await;
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a", "a", "tick"]);
}

#[tokio::test]
async fn a_consumer_that_is_deleted_after_the_records_are_swept_repeats_nothing() {
    // It keeps the events in the stream.
    let (app, ingest) =
        brief("[destinations.absent]\nsources = ['test']\nhandler = 'elsewhere'").await;
    let _worker = app.worker().await;
    ingest.offer("known by its content").await;
    ingest.post("a").await;
    app.reaches("app", "a", State::Completed).await;
    app.is_swept("app", "a").await;
    let windows = async || app.redis.command::<Vec<String>>(&["KEYS", "hookonce:app:*:*"]).await;
    until("the window and its record are swept", async || windows().await.is_empty()).await;

    app.streams().await.handle(Stream::Events).await.unwrap().delete_consumer("app").await.unwrap();
    ingest.post("b").await;
    app.reaches("app", "b", State::Completed).await;
    app.owes("app", [0, 0, 0]).await;
    assert_eq!((app.stored(Stream::Events).await.len(), app.sink.calls().len()), (3, 3));
}

#[tokio::test]
async fn a_full_redis_is_still_swept() {
    let (app, ingest) = brief("").await;
    let _worker = app.worker().await;
    ingest.post("a").await;
    app.reaches("app", "a", State::Completed).await;
    app.redis.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    app.is_swept("app", "a").await;
}

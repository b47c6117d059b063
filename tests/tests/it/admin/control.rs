//! Pause, resume and retry.

use hookonce_records::State;
use http::StatusCode;
use serde_json::json;

use crate::admin::fixture::*;

/// A second destination, whose progress shows that the worker has had its chance.
const WITNESS: &str = "[destinations.witness]\nsources = ['test']\ncommand = ['true']";

#[tokio::test]
async fn a_pause_holds_fresh_events_and_retries_across_restarts_until_it_is_ended() {
    let fixture = AdminFixture::open(&format!("{SLOW_RETRIES}\n{WITNESS}")).await;
    fixture.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let worker = fixture.worker().await;
    fixture.ingest.post("failed").await;
    fixture.owes("app", [0, 1, 0]).await;
    fixture.sink.answer(|_| ());

    let paused = fixture.ok("POST", "destinations/app/pause", "").await;
    assert_eq!(paused, json!({ "name": "app", "paused": true }));
    assert_says(&fixture.run("retry app").await, &["will run on `hookonce resume app`"]);
    drop(worker);
    let _worker = fixture.worker().await;
    fixture.ingest.post("fresh").await;
    fixture.reaches("witness", "fresh", State::Completed).await;
    assert_says(&fixture.run("lag").await, &["app paused 1 0 1 0", "hookonce resume app"]);
    assert_eq!(fixture.admin.metric("hookonce_paused").await, 1.0);
    assert_eq!(fixture.sink.ids(), ["failed"]);

    assert_eq!(fixture.json("resume app").await, json!({ "name": "app", "paused": false }));
    fixture.drained().await;
    assert_eq!(fixture.sink.ids(), ["failed", "failed", "fresh"]);
}

#[tokio::test]
async fn retry_runs_each_waiting_event_now_and_a_resume_alone_does_not() {
    let fixture = AdminFixture::open(SLOW_RETRIES).await;
    fixture.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let _worker = fixture.worker().await;
    fixture.post_all(&["a", "b"]).await;
    fixture.owes("app", [0, 2, 0]).await;
    fixture.sink.answer(|_| ());

    assert_says(&fixture.run("pause app").await, &["app is paused"]);
    assert_eq!(fixture.ok("POST", "destinations/app/resume", "").await["paused"], false);
    fixture.ingest.post("c").await;
    fixture.owes("app", [0, 2, 0]).await;
    assert_eq!(fixture.sink.ids(), ["a", "b", "c"]);

    fixture.ok("POST", "destinations/app/retry", "").await;
    fixture.drained().await;
    assert_eq!(fixture.sink.ids(), ["a", "a", "b", "b", "c"]);
}

#[tokio::test]
async fn a_misspelt_destination_is_refused() {
    let fixture = AdminFixture::open("").await;
    for action in ["pause", "resume", "retry"] {
        fixture.refuses("POST", &format!("destinations/ap/{action}"), "", 404, "ap").await;
        fixture.fails(&format!("{action} app.>"), "letters").await;
    }
}

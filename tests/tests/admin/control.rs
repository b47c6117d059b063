//! Pause, resume and retry.

use hookonce_records::State;
use http::StatusCode;
use serde_json::json;

use crate::office::*;

/// A second destination, whose progress shows that the worker has had its chance.
const WITNESS: &str = "[destinations.witness]\nsources = ['test']\ncommand = ['true']";

#[tokio::test]
async fn a_pause_holds_fresh_events_and_retries_across_restarts_until_it_is_ended() {
    let office = Office::open(&format!("{SLOW_RETRIES}\n{WITNESS}")).await;
    office.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let worker = office.worker().await;
    office.ingest.post("failed").await;
    office.owes("app", [0, 1, 0]).await;
    office.sink.answer(|_| ());

    let paused = office.ok("POST", "destinations/app/pause", "").await;
    assert_eq!(paused, json!({ "name": "app", "paused": true }));
    assert_says(&office.run("retry app").await, &["will run on `hookonce resume app`"]);
    drop(worker);
    let _worker = office.worker().await;
    office.ingest.post("fresh").await;
    office.reaches("witness", "fresh", State::Completed).await;
    assert_says(&office.run("lag").await, &["app paused 1 0 1 0", "hookonce resume app"]);
    assert_eq!(office.admin.metric("hookonce_paused").await, 1.0);
    assert_eq!(office.sink.ids(), ["failed"]);

    assert_eq!(office.json("resume app").await, json!({ "name": "app", "paused": false }));
    office.drained().await;
    assert_eq!(office.sink.ids(), ["failed", "failed", "fresh"]);
}

#[tokio::test]
async fn retry_runs_each_waiting_event_now_and_a_resume_alone_does_not() {
    let office = Office::open(SLOW_RETRIES).await;
    office.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let _worker = office.worker().await;
    office.post_all(&["a", "b"]).await;
    office.owes("app", [0, 2, 0]).await;
    office.sink.answer(|_| ());

    assert_says(&office.run("pause app").await, &["app is paused"]);
    assert_eq!(office.ok("POST", "destinations/app/resume", "").await["paused"], false);
    office.ingest.post("c").await;
    office.owes("app", [0, 2, 0]).await;
    assert_eq!(office.sink.ids(), ["a", "b", "c"]);

    office.ok("POST", "destinations/app/retry", "").await;
    office.drained().await;
    assert_eq!(office.sink.ids(), ["a", "a", "b", "b", "c"]);
}

#[tokio::test]
async fn a_misspelt_destination_is_refused() {
    let office = Office::open("").await;
    for action in ["pause", "resume", "retry"] {
        office.refuses("POST", &format!("destinations/ap/{action}"), "", 404, "ap").await;
        office.fails(&format!("{action} app.>"), "letters").await;
    }
}

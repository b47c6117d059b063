//! The lag stays true whatever is down.

use hookonce_streams::Stream;
use hookonce_tests::*;
use http::StatusCode;
use serde_json::{Value, json};

use crate::admin::fixture::*;

fn counts(lag: &Value) -> [u64; 3] {
    ["queued", "retrying", "dead"].map(|count| lag["destinations"][0][count].as_u64().unwrap())
}

/// Leaves three events queued, two retrying and one dead, with no worker.
async fn fall_behind() -> AdminFixture {
    let fixture = AdminFixture::open(SLOW_RETRIES).await;
    let worker = fixture.bury(&["dead"]).await;
    fixture.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    fixture.post_all(&["r1", "r2"]).await;
    fixture.owes("app", [0, 2, 1]).await;
    drop(worker);
    fixture.post_all(&["q1", "q2", "q3"]).await;
    fixture
}

#[tokio::test]
async fn with_no_worker_the_api_the_command_and_the_metrics_agree() {
    let fixture = fall_behind().await;
    let lag = until_some("the worker is missed and the oldest event has aged", async || {
        let lag = fixture.get("lag").await;
        let app = &lag["destinations"][0];
        (app["workers"] == 0 && app["oldest_age_seconds"] != 0).then_some(lag)
    })
    .await;
    assert_eq!([counts(&lag), counts(&fixture.json("lag").await)], [[3, 2, 1]; 2]);
    assert_eq!(
        (&lag["destinations"][0]["running"], &lag["stream"]["messages"]),
        (&json!(0), &json!(6))
    );
    assert_says(&fixture.run("lag").await, &["app no worker 3 0 2 1", "Events stored: 6,"]);
    for (series, value) in [
        (r#"hookonce_queued_events{destination="app"}"#, 3.0),
        (r#"hookonce_retrying_events{destination="app"}"#, 2.0),
        (r#"hookonce_dead_events{destination="app"}"#, 1.0),
        (r#"hookonce_stream_messages{stream="events"}"#, 6.0),
    ] {
        assert_eq!(fixture.admin.metric(series).await, value, "{series}");
    }
}

#[tokio::test]
async fn with_redis_away_the_counts_hold_and_the_rest_is_null() {
    let mut fixture = fall_behind().await;
    fixture.app.redis.process.kill();
    let lag = fixture.get("lag").await;
    assert_eq!(counts(&lag), [3, 2, 1]);
    for field in ["running", "down", "last_error"] {
        assert_eq!(lag["destinations"][0].get(field), Some(&Value::Null), "{field}");
    }
    assert_says(&fixture.run("lag").await, &["app unknown 3 - 2 1", "Redis is unreachable"]);
    assert_eq!(fixture.admin.metric("hookonce_queued_events").await, 3.0);
}

#[tokio::test]
async fn a_destination_whose_consumers_are_missing_still_shows_its_backlog() {
    let AdminFixture { app, ingest, admin } = fall_behind().await;
    // Either would make the consumers again.
    drop((ingest, admin));
    let streams = app.streams().await;
    for stream in [Stream::Events, Stream::Retries] {
        streams.handle(stream).await.unwrap().delete_consumer("app").await.unwrap();
    }
    let look = async || app.cli(&["lag", "--json"]).await.1.parse::<Value>().unwrap();
    assert_eq!(counts(&look().await), [6, 2, 1]);

    streams.handle(Stream::Retries).await.unwrap().purge().await.unwrap();
    assert_eq!(counts(&look().await), [6, 0, 1]);
    until("the oldest has an age", async || {
        look().await["destinations"][0]["oldest_age_seconds"] != 0
    })
    .await;
}

#[tokio::test]
async fn running_handlers_and_a_destination_that_is_down_show() {
    let fixture = AdminFixture::open("").await;
    let gate = fixture.sink.hold();
    let _worker = fixture.worker().await;
    fixture.post_all(&["a", "b"]).await;
    let app = async || fixture.get("lag").await["destinations"][0].take();
    until("two handlers run", async || app().await["running"] == 2).await;

    fixture.sink.answer(|_| StatusCode::SERVICE_UNAVAILABLE);
    gate.open();
    let mut fresh = (0..).map(|number| format!("e{number}"));
    until("the destination is down", async || {
        fixture.ingest.post(&fresh.next().unwrap()).await;
        app().await["down"] == true
    })
    .await;
    assert!(app().await["last_error"].as_str().unwrap().contains("503"));
    assert_says(&fixture.run("lag").await, &["app down", "app last failed with:"]);
}

#[tokio::test]
async fn watching_adds_rates_and_says_when_a_backlog_is_not_draining() {
    let fixture = AdminFixture::open("").await;
    fixture.ingest.post("a").await;
    let watch = fixture.spawn("hookonce", &["lag", "--watch"], &[]);
    watch.logs("Arriving: 0.0/s").await;
    assert_says(&watch.log(), &["CHANGE DRAINS IN", "+0.0/s not draining"]);

    let watch = fixture.spawn("hookonce", &["lag", "--watch", "--json"], &[]);
    watch.logs("\n").await;
    assert_eq!(counts(&watch.log().lines().next().unwrap().parse().unwrap()), [1, 0, 0]);
}

#[tokio::test]
async fn with_nats_away_no_stale_number_is_served_and_the_server_recovers() {
    let mut fixture = AdminFixture::open("").await;
    fixture.ingest.post("a").await;
    fixture.app.nats.process.kill();
    until("the server misses NATS", async || !fixture.admin.is_ready().await).await;
    fixture.refuses("GET", "lag", "", 503, "NATS is unreachable").await;
    assert_eq!(fixture.request("GET", "/metrics", &[], "").await.status, 503);
    fixture.fails("lag", "cannot connect to NATS").await;

    fixture.app.nats.restart().await;
    until("the server is back", async || fixture.admin.is_ready().await).await;
    assert_eq!(counts(&fixture.get("lag").await), [1, 0, 0]);
}

#[tokio::test]
async fn a_server_that_hookonce_has_never_used_is_not_taken_for_one_with_no_lag() {
    let (succeeded, output) = Pipeline::to_sink("").await.cli(&["lag"]).await;
    assert!(!succeeded && output.contains("check `namespace`"), "{output}");
}

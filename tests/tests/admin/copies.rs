//! A copy with a known id and another body never runs by itself, and never goes without a trace.

use std::collections::HashSet;

use futures_util::future::join_all;
use hookonce_core::streams::Stream;
use hookonce_records::State;
use hookonce_tests::*;
use http::StatusCode;
use serde_json::{Value, json};

use crate::office::*;

pub fn version(id: &str, version: usize) -> String {
    format!(r#"{{"id":"{id}","api_version":{version}}}"#)
}

const CHANGED: &str = r#"hookonce_changed_copies_total{source="test"}"#;

/// Each copy's number, and whether it is changed.
async fn listed(office: &Office, id: &str) -> Value {
    let event = office.get(&path_of(id)).await;
    event["copies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["copy"], it["changed"]]))
        .collect()
}

async fn counts(office: &Office, id: &str, field: &str, count: u64) {
    until(&format!("{field} is {count}"), async || office.get(&path_of(id)).await[field] == count)
        .await;
}

fn bodies(office: &Office) -> Vec<String> {
    office.sink.calls().iter().map(|call| String::from_utf8_lossy(&call.body).into()).collect()
}

#[tokio::test]
async fn within_jetstreams_window_it_is_kept_shown_counted_and_delivered_only_by_a_person() {
    let office = Office::open("").await;
    let other = office.ingest().await;
    office.ingest.offer(version("a", 1)).await;
    for (ingest, body) in [(&other, 1), (&other, 2), (&office.ingest, 2), (&office.ingest, 1)] {
        assert_eq!(ingest.offer(version("a", body)).await.json()["duplicate"], true);
    }
    assert_eq!(office.get("lag").await["destinations"][0]["queued"], 1);
    assert_eq!(listed(&office, "a").await, json!([[1, false], [2, true]]));
    assert_eq!([other.metric(CHANGED).await, office.ingest.metric(CHANGED).await], [1.0, 0.0]);
    counts(&office, "a", "duplicates", 3).await;

    let _worker = office.worker().await;
    office.drained().await;
    for (query, expected) in [("", 1), ("?copy=1", 1), ("?copy=2", 2)] {
        let body = office.call("GET", &format!("{}/body{query}", path_of("a")), "").await;
        assert_eq!(body.text(), version("a", expected));
    }
    office.refuses("GET", &format!("{}/body?copy=3", path_of("a")), "", 404, "copy 3").await;
    assert_eq!(office.run("events a --body --copy 2").await, version("a", 2));
    assert_says(
        &office.run("events a").await,
        &["Copy 2", "changed", "Duplicates 3", "--force --copy 2"],
    );
    assert_eq!(bodies(&office), [version("a", 1)]);

    office.fails("replay app a --copy 2", "--force").await;
    office.fails("replay app a --force --copy 3", "copy 3").await;
    office.run("replay app a --force --copy 2").await;
    office.drained().await;
    office.run("replay app a --force").await;
    office.drained().await;
    assert_eq!(bodies(&office), [1, 2, 1].map(|body| version("a", body)));
    let keys =
        office.sink.calls().into_iter().map(|call| call.header("idempotency-key").to_owned());
    assert_eq!(HashSet::<_>::from_iter(keys).len(), 3);
}

#[tokio::test]
async fn after_that_window_a_worker_keeps_it_once_for_all_destinations() {
    let office = Office::open("[destinations.audit]\nsources = ['test']\nurl = '{sink}'").await;
    office.shrink_duplicate_window().await;
    let worker = office.worker().await;
    for body in [1, 2, 1] {
        office.offer_later(&office.ingest, version("a", body)).await;
        office.drained().await;
    }
    assert_eq!(bodies(&office), [version("a", 1), version("a", 1)]);
    assert_eq!(worker.metric(CHANGED).await, 1.0);
    counts(&office, "a", "duplicates", 1).await;
    assert_eq!(listed(&office, "a").await, json!([[1, false], [2, true]]));
    let rows = office.get("events").await["items"].take();
    let states = [0, 1, 2].map(|row| &rows[row]["states"]["app"]);
    assert_eq!(states, ["DUPLICATE", "DUPLICATE", "COMPLETED"]);

    // A stretch of time that holds only the changed copy still means the first.
    let (since, until) = (&rows[1]["received_at"], &rows[0]["received_at"]);
    office
        .replay(json!({ "destination": "app", "since": since, "until": until, "force": true }))
        .await;
    office.drained().await;
    assert_eq!(bodies(&office), [1, 1, 1].map(|body| version("a", body)));
}

#[tokio::test]
async fn it_does_not_take_the_place_of_a_first_copy_that_is_failing_or_dead() {
    let office = Office::open(SLOW_RETRIES).await;
    office.shrink_duplicate_window().await;
    office.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let _worker = office.worker().await;
    office.ingest.offer(version("a", 1)).await;
    office.owes("app", [0, 1, 0]).await;
    // Due, while its retry still waits on NATS's timer.
    office.records("app").make_retries_due().await.unwrap();
    office.offer_later(&office.ingest, version("a", 2)).await;
    office.owes("app", [0, 1, 0]).await;

    office.sink.answer(|_| StatusCode::GONE);
    office.run("retry app").await;
    office.owes("app", [0, 0, 1]).await;
    office.offer_later(&office.ingest, version("a", 3)).await;
    office.offer_later(&office.ingest, version("a", 1)).await;
    office.owes("app", [0, 0, 1]).await;
    counts(&office, "a", "duplicates", 1).await;
    office.sink.answer(|_| ());
    office.run("replay app --dead").await;
    office.owes("app", [0, 0, 0]).await;
    assert_eq!(HashSet::<_>::from_iter(bodies(&office)), [version("a", 1)].into());
    assert_eq!(listed(&office, "a").await, json!([[1, false], [2, true], [3, true]]));
}

#[tokio::test]
async fn in_a_backlog_it_does_not_overtake_a_first_copy_that_a_vanished_worker_pulled() {
    let office = Office::open("").await;
    office.shrink_duplicate_window().await;
    drop(office.worker().await);
    office.ingest.offer(version("a", 1)).await;
    office.offer_later(&office.ingest, version("a", 2)).await;
    assert_eq!(listed(&office, "a").await, json!([[1, false], [2, true]]));
    let first = office.take_from_events("app").await;

    let _worker = office.worker().await;
    first.hold_until(office.owes("app", [1, 0, 0])).await;
    office.drained().await;
    assert_eq!(bodies(&office), [version("a", 1)]);
    assert_eq!(listed(&office, "a").await, json!([[1, false], [2, true]]));
}

#[tokio::test]
async fn it_runs_if_nats_has_lost_the_first_while_that_was_failing() {
    let office = Office::open(SLOW_RETRIES).await;
    office.sink.answer(|_| StatusCode::INTERNAL_SERVER_ERROR);
    let _worker = office.worker().await;
    office.ingest.offer(version("a", 1)).await;
    office.owes("app", [0, 1, 0]).await;
    office.sink.answer(|_| ());
    office.records("app").make_retries_due().await.unwrap();
    let streams = office.streams().await;
    for stream in Stream::ALL {
        streams.jetstream().delete_stream(streams.name(stream)).await.unwrap();
    }
    until("it is stored", async || office.ingest.offer(version("a", 2)).await.status == 200).await;
    office.reaches("app", "a", State::Completed).await;
}

#[tokio::test]
async fn a_flood_keeps_ten_counts_the_rest_and_stores_no_exact_duplicate() {
    let office = Office::open("").await;
    let ingests = [&office.ingest, &office.ingest().await];
    office.ingest.offer(version("a", 0)).await;
    let flood = (1..=40).chain([0; 200]).map(|body| version("a", body));
    let answers = flood.zip(ingests.iter().cycle()).map(|(body, ingest)| ingest.offer(body));
    assert!(join_all(answers).await.iter().all(|answer| answer.json()["duplicate"] == true));

    assert_eq!(listed(&office, "a").await.as_array().unwrap().len(), 11);
    counts(&office, "a", "copies_not_kept", 30).await;
    counts(&office, "a", "duplicates", 200).await;
    assert_eq!(ingests[0].metric(CHANGED).await + ingests[1].metric(CHANGED).await, 40.0);
    let copies = office.streams().await.get(Stream::Copies).await.unwrap();
    assert_eq!(copies.cached_info().state.messages, 10 + 1);
}

#[tokio::test]
async fn a_field_that_differs_between_true_retries_flags_nothing() {
    let office = Office::open("[sources.stripe]\nprovider = 'stripe'\nsecret = 'whsec_1'").await;
    for (pending, version) in [(2, "a"), (1, "a"), (1, "b")] {
        let body = json!({ "id": "evt_9", "pending_webhooks": pending, "api_version": version });
        std::fs::write(office.path("event.json"), body.to_string()).unwrap();
        office.run(&format!("send stripe --file event.json --url {}", office.ingest.url)).await;
    }
    assert_eq!(office.json("events evt_9").await["copies"].as_array().unwrap().len(), 2);
    assert!(office.run("events evt_9 --body --copy 2").await.contains(r#""api_version":"b""#));
}

#[tokio::test]
async fn erasing_takes_the_changed_copies_and_keeps_out_later_ones() {
    let office = Office::open("").await;
    for body in [1, 2, 3] {
        office.ingest.offer(version("a", body)).await;
    }
    assert_eq!(office.json("erase a").await, json!({ "copies": 3 }));
    for body in [1, 4] {
        assert_eq!(office.ingest().await.offer(version("a", body)).await.status, 200);
    }
    assert_eq!(listed(&office, "a").await, json!([]));
}

#[tokio::test]
async fn changed_copies_go_after_retention() {
    let office = Office::open("[nats]\nretention = '1s'").await;
    for body in [1, 2] {
        office.ingest.offer(version("a", body)).await;
    }
    let copies = office.streams().await.handle(Stream::Copies).await.unwrap();
    assert_eq!(copies.get_info().await.unwrap().state.messages, 1);
    let _worker = office.worker().await;
    until("it is purged", async || copies.get_info().await.unwrap().state.messages == 0).await;
}

#[tokio::test]
async fn a_nats_with_room_for_only_the_other_streams_still_takes_events_and_says_so() {
    let nats = Nats::with("jetstream { store_dir: data, max_file_store: 96MiB }").await;
    let app =
        Pipeline::on(nats, Redis::start().await, &config("[nats]\nmax_bytes = '64MiB'")).await;
    let (ingest, _worker) = app.start().await;
    for body in [1, 2] {
        assert_eq!(ingest.offer(version("a", body)).await.status, 200);
    }
    app.drained().await;
    assert_eq!(ingest.metric(CHANGED).await, 1.0);
    ingest.logs("there is no room to keep it").await;
    assert!(app.cli(&["check"]).await.1.contains("raise `max_file_store`"));
    assert!(app.cli(&["events", "a"]).await.0 && app.cli(&["erase", "a"]).await.0);
}

#[tokio::test]
async fn a_destination_that_never_got_the_first_copy_takes_a_later_one_of_its_own_type() {
    let office = Office::open("types = ['refunded']").await;
    office.shrink_duplicate_window().await;
    let _worker = office.worker().await;
    let typed = |kind| format!(r#"{{"id":"a","type":"{kind}"}}"#);
    for kind in ["paid", "refunded", "refunded"] {
        office.offer_later(&office.ingest, typed(kind)).await;
    }
    office.drained().await;
    assert_eq!(bodies(&office), [typed("refunded")]);
}

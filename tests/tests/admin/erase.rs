//! Erasing leaves nothing of an event but the mark that stops its duplicates.

use hookonce_core::streams::Stream;
use hookonce_records::State;
use hookonce_tests::*;
use http::StatusCode;
use serde_json::{Value, json};

use crate::office::*;

#[tokio::test]
async fn every_copy_and_result_goes_and_a_resend_still_does_not_run() {
    let to = |name| {
        format!(
            "[destinations.{name}]\nsources = ['test']\nurl = '{{sink}}/{name}'\n{SLOW_RETRIES}\n"
        )
    };
    let office = Office::open(&(to("failing") + &to("refusing"))).await;
    office.shrink_duplicate_window().await;
    office.sink.answer(|call| match call.uri.path() {
        "/failing" => (StatusCode::INTERNAL_SERVER_ERROR, "Jane Doe"),
        "/refusing" => (StatusCode::GONE, "Jane Doe"),
        _ => (StatusCode::OK, "Jane Doe"),
    });
    let _worker = office.worker().await;
    office.post_all(&["jane", "john"]).await;
    office.owes("app", [0, 0, 0]).await;
    office.owes("failing", [0, 2, 0]).await;
    office.owes("refusing", [0, 0, 2]).await;

    assert_says(&office.run("erase jane").await, &["Copies removed: 3."]);
    for stream in Stream::ALL {
        let left = office.stored(stream).await.into_iter().map(|message| message.envelope.id);
        assert_eq!(Vec::from_iter(left), [event_id("john")], "{stream:?}");
    }
    let event = office.get(&path_of("jane")).await;
    assert!(!event.to_string().contains("Jane"), "{event}");
    assert_eq!(event["body_bytes"], Value::Null);
    let states = ["app", "failing", "refusing"].map(|name| &event["deliveries"][name]["state"]);
    assert_eq!(states, ["COMPLETED", "DISCARDED", "DISCARDED"]);
    office.refuses("GET", &format!("{}/body", path_of("jane")), "", 404, "erased").await;

    for _ in 0..2 {
        office.ingest.post_again("jane").await;
    }
    office.owes("app", [0, 0, 0]).await;
    office.owes("failing", [0, 1, 0]).await;
    office.owes("refusing", [0, 0, 1]).await;
    assert_eq!(office.runs("jane"), 3);
    until("workers have removed the resends", async || {
        office.stored(Stream::Events).await.len() == 1
    })
    .await;
}

#[tokio::test]
async fn an_event_erased_before_any_worker_saw_it_never_runs() {
    let office = Office::open("").await;
    office.post_all(&["a", "b"]).await;
    assert_eq!(office.json("erase a").await, json!({ "copies": 1 }));
    office.owes("app", [1, 0, 0]).await;
    let _worker = office.worker().await;
    office.drained().await;
    assert_eq!(office.sink.ids(), ["b"]);
    office.refuses("DELETE", &path_of("never"), "", 404, "nothing is kept").await;
}

#[tokio::test]
async fn erasing_is_refused_while_a_handler_runs_or_redis_is_away() {
    let mut office = Office::open("").await;
    let gate = office.sink.hold();
    let _worker = office.worker().await;
    office.ingest.post("a").await;
    office.sink.called(1).await;
    office.refuses("DELETE", &path_of("a"), "", 409, "try again").await;
    gate.open();
    office.reaches("app", "a", State::Completed).await;

    office.app.redis.process.kill();
    office.refuses("DELETE", &path_of("a"), "", 503, "Redis").await;
    assert_eq!(office.stored(Stream::Events).await.len(), 1);
}

#[tokio::test]
async fn a_replay_that_a_worker_already_holds_does_not_run_an_erased_event() {
    let office = Office::open("[worker]\nlease = '30s'").await;
    let redis = Link::to(office.redis.port).await;
    let url = format!("redis://127.0.0.1:{}", redis.port);
    let worker = office.worker_with(&[("HOOKONCE__REDIS__URL", &url)]).await;
    office.ingest.post("a").await;
    office.drained().await;
    redis.stall_at(r#""reopens""#);
    office.run("replay app a --force").await;
    redis.stalled().await;
    office.run("erase a").await;
    redis.resume();
    worker.logs("already completed").await;
    assert_eq!(office.runs("a"), 1);
}

#[tokio::test]
async fn a_senders_id_cannot_stand_in_for_another_events() {
    let office = Office::open("").await;
    let _worker = office.worker().await;
    let ours = event_id("a").to_string();
    office.post_all(&["a", &ours]).await;
    office.drained().await;
    office.run(&format!("erase {ours}")).await;
    let left = office.stored(Stream::Events).await.into_iter().map(|message| message.envelope.id);
    assert_eq!(Vec::from_iter(left), [event_id(&ours)]);
}

#[tokio::test]
async fn a_resend_is_removed_even_while_its_destination_is_paused() {
    let office = Office::open("").await;
    office.shrink_duplicate_window().await;
    let worker = office.worker().await;
    office.ingest.post("jane").await;
    office.drained().await;
    office.run("erase jane").await;
    office.run("pause app").await;
    office.ingest.post("john").await;
    office.offer_later(&office.ingest, r#"{"id":"jane","name":"Jane Doe"}"#.into()).await;
    worker.logs("removed a resend").await;
    let left = office.stored(Stream::Events).await.into_iter().map(|message| message.envelope.id);
    assert_eq!(Vec::from_iter(left), [event_id("john")]);
}

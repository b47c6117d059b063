//! When nobody can tell whether the work was done, `on_unknown` decides.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::response::IntoResponse;
use hookonce_core::reason::Reason;
use hookonce_records::State;
use hookonce_tests::*;
use hookonce_worker::{Error, Event, Worker};
use http::StatusCode;

/// Leaves an event's first attempt in doubt in the way that its id names.
async fn doubtful(on_unknown: &str) -> Pipeline {
    let app = Pipeline::to_sink(&format!(
        "on_unknown = {on_unknown:?}\ntimeout = \"3s\"\nlate_answer = \"1s\"\nretry = {{ initial = \"10ms\" }}"
    ))
    .await;
    app.sink.answer_later(async |call: Call| match (call.attempt(), &*call.id()) {
        (1, "timeout") => std::future::pending().await,
        // Ends the connection's task with no answer.
        (1, "broken") => std::panic::resume_unwind(Box::new(())),
        (1, status) => status.parse::<StatusCode>().unwrap().into_response(),
        _ => ().into_response(),
    });
    app
}

const DOUBTS: [&str; 4] = ["502", "504", "broken", "timeout"];

#[tokio::test]
async fn retry_runs_it_again() {
    let app = doubtful("retry").await;
    let (ingest, _worker) = app.start().await;
    for doubt in DOUBTS {
        ingest.post(doubt).await;
        assert_eq!(app.reaches("app", doubt, State::Completed).await.attempts, 2);
    }
}

#[tokio::test]
async fn hold_leaves_it_to_a_person_but_retries_a_plain_failure() {
    let app = doubtful("hold").await;
    let (ingest, _worker) = app.start().await;
    for doubt in DOUBTS {
        ingest.post(doubt).await;
        assert_eq!(app.reaches("app", doubt, State::Dead).await.reason, Some(Reason::Unknown));
    }
    app.owes("app", [0, 0, 4]).await;
    assert_eq!(app.sink.ids(), DOUBTS);
    ingest.post("500").await;
    app.reaches("app", "500", State::Completed).await;
}

#[tokio::test]
async fn hold_does_not_repeat_what_a_killed_worker_began() {
    let app = doubtful("hold").await;
    let (ingest, mut worker) = app.start().await;
    ingest.post("timeout").await;
    app.sink.called(1).await;
    worker.kill();
    let _successor = app.worker().await;
    app.owes("app", [0, 0, 1]).await;
    assert_eq!(app.reaches("app", "timeout", State::Dead).await.reason, Some(Reason::Unknown));
    assert_eq!(app.sink.calls().len(), 1);
}

#[tokio::test]
async fn an_event_that_kills_its_worker_ends_dead_and_takes_no_other_with_it() {
    // On the first attempt all die together. Later the poison waits long enough to take any company along.
    let script = "case $HOOKONCE_ATTEMPT$(cat) in \
                    *poison*) sleep 0.3; kill -9 $PPID;; \
                    1*) sleep 600;; \
                    *) sleep 0.6;; \
                  esac";
    let app = Pipeline::new(&format!(
        "[destinations.app]\nsources = [\"test\"]\ncommand = [\"sh\", \"-c\", {script:?}]\ntimeout = \"4s\"\nretry = {{ attempts = 3 }}"
    ))
    .await;
    let ingest = app.ingest().await;
    for id in ["a", "b", "c", "poison"] {
        ingest.post(id).await;
    }
    let (streams, mut deaths) = (app.streams().await, 0);
    let mut worker = app.spawn("hookonce-worker", &[], &[]);
    until("all four are settled", async || {
        if !worker.is_running() {
            deaths += 1;
            worker = app.spawn("hookonce-worker", &[], &[]);
        }
        streams
            .backlog()
            .await
            .unwrap()
            .destinations
            .values()
            .all(|owed| owed.queued + owed.retrying == 0)
    })
    .await;
    assert_eq!(
        (deaths, app.reaches("app", "poison", State::Dead).await.reason),
        (3, Some(Reason::Exhausted))
    );
    for id in ["a", "b", "c"] {
        app.reaches("app", id, State::Completed).await;
    }
}

#[tokio::test]
async fn a_rust_handlers_errors_and_panics_each_lead_to_their_state() {
    let app = Pipeline::new("").await;
    app.configure(&format!(
        "nats.url = {:?}\nredis.url = {:?}\n[destinations.app]\nsources = [\"test\"]\nhandler = \"h\"\non_unknown = \"hold\"\nretry.initial = \"1h\"",
        app.nats.url(),
        app.redis.url(),
    ));
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let worker = Worker::new().handler("h", move |event: Event| {
        counted.fetch_add(1, SeqCst);
        async move {
            match event.json::<serde_json::Value>()?["id"].as_str().unwrap() {
                "ok" => Ok(()),
                "permanent" => Err(Error::permanent("no")),
                "unknown" => Err(Error::unknown("perhaps")),
                "panic" => std::panic::resume_unwind(Box::new(())),
                _ => Err(anyhow::anyhow!("disk\x1b full").context("cannot ship"))?,
            }
        }
    });
    let ingest = app.ingest().await;
    let scenario = async {
        for (id, state, reason, error) in [
            ("permanent", State::Dead, Some(Reason::Refused), Some("no")),
            ("unknown", State::Dead, Some(Reason::Unknown), Some("perhaps")),
            ("panic", State::Dead, Some(Reason::Unknown), Some("the handler panicked")),
            ("other", State::Failed, None, Some(r"cannot ship: disk\u{1b} full")),
            ("ok", State::Completed, None, None),
        ] {
            ingest.post(id).await;
            let record = app.reaches("app", id, state).await;
            assert_eq!((record.reason, record.error()), (reason, error));
        }
    };
    worker.run(app.path("hookonce.toml"), scenario).await.unwrap();
    assert_eq!(runs.load(SeqCst), 5);
}

#[tokio::test]
async fn an_event_that_kills_its_worker_takes_none_of_another_destination_with_it() {
    let app = Pipeline::to_sink(
        r#"timeout = "3s"
           retry = { attempts = 4 }
           [destinations.poison]
           sources = ["test"]
           command = ["sh", "-c", "sleep 0.3; kill -9 $PPID"]
           timeout = "3s"
           retry = { attempts = 4 }"#,
    )
    .await;
    app.sink.answer_later(|_| tokio::time::sleep(std::time::Duration::from_secs(1)));
    app.ingest().await.post("a").await;
    let (records, mut worker) =
        ([app.records("app"), app.records("poison")], app.spawn("hookonce-worker", &[], &[]));
    until("both are final", async || {
        let mut states = Vec::new();
        for records in &records {
            let Some(record) = records.get(event_id("a")).await.unwrap() else { return false };
            let is_over = jiff::Timestamp::now() > record.at + std::time::Duration::from_secs(3);
            states.push((record.state != State::Processing, is_over));
        }
        // Once the leases are over, so that the next worker meets both suspects at once.
        if !worker.is_running() && states.iter().all(|(is_final, is_over)| *is_final || *is_over) {
            worker = app.spawn("hookonce-worker", &[], &[]);
        }
        states.iter().all(|(is_final, _)| *is_final)
    })
    .await;
    assert_eq!(app.reaches("poison", "a", State::Dead).await.reason, Some(Reason::Exhausted));
    assert_eq!(records[0].get(event_id("a")).await.unwrap().unwrap().state, State::Completed);
}

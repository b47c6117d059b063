use hookonce_records::State;
use hookonce_streams::Stream;
use hookonce_tests::{Pipeline, Signal, Sink, until};

use super::{count, post_to, reload};

fn app_at(url: &str, more: &str) -> String {
    format!("[destinations.app]\nsources = ['test']\nurl = '{url}'\n{more}")
}

#[tokio::test]
async fn adding_a_source_to_a_destination_rereads_nothing() {
    let config = |sources| {
        format!(
            "[worker]\nlease = '60s'\n[sources.other]\nprovider = 'none'\n[destinations.app]\nsources = {sources}\nurl = '{{sink}}'"
        )
    };
    let app = Pipeline::new(&config("['test']")).await;
    let (mut ingest, mut worker) = app.start().await;
    for id in ["a", "b", "c"] {
        assert_eq!(post_to(&ingest, "other", &format!("early-{id}")).await, 200);
        ingest.post(id).await;
    }
    app.drained().await;
    let events = app.streams().await.handle(Stream::Events).await.unwrap();
    let before = events.consumer_info("app").await.unwrap();

    app.configure(&config("['test', 'other']"));
    reload(&mut [&mut ingest, &mut worker]).await;
    assert_eq!(post_to(&ingest, "other", "late").await, 200);
    app.sink.called(4).await;
    app.drained().await;
    let after = events.consumer_info("app").await.unwrap();
    assert_eq!(after.created, before.created);
    assert_eq!(after.delivered.consumer_sequence, before.delivered.consumer_sequence + 1);
    assert_eq!(app.sink.calls()[3].id(), "late");
}

#[tokio::test]
async fn a_running_handler_finishes_and_keeps_its_slot_across_reloads() {
    let (app, new) = (Pipeline::to_sink("concurrency = 1").await, Sink::start().await);
    let gate = app.sink.hold();
    let (ingest, mut worker) = app.start().await;
    ingest.post("slow").await;
    app.sink.called(1).await;

    // Removed, and then back at another URL.
    app.configure("");
    reload(&mut [&mut worker]).await;
    app.configure(&app_at(&new.url(), "concurrency = 1"));
    reload(&mut [&mut worker]).await;
    ingest.post("next").await;
    let streams = app.streams().await;
    until("the new runner has the next event", async || {
        streams.consumer(Stream::Events, "app").await.unwrap().unwrap().unacked == 2
    })
    .await;
    until("the old handler counts", async || worker.metric("hookonce_worker_running").await == 1.0)
        .await;
    assert!(new.calls().is_empty());

    gate.open();
    assert_eq!(app.reaches("app", "slow", State::Completed).await.attempts, 1);
    app.drained().await;
    assert_eq!((app.sink.ids(), new.ids()), (vec!["slow".into()], vec!["next".into()]));
}

#[tokio::test]
async fn a_stop_waits_for_the_handler_of_a_removed_destination() {
    let app = Pipeline::to_sink("").await;
    let gate = app.sink.hold();
    let (ingest, mut worker) = app.start().await;
    ingest.post("slow").await;
    app.sink.called(1).await;
    app.configure("");
    reload(&mut [&mut worker]).await;
    worker.signal(Signal::TERM);
    worker.logs("stopping").await;
    gate.open();
    assert!(worker.exit().await.success());
    app.reaches("app", "slow", State::Completed).await;
}

#[tokio::test]
async fn only_a_destination_whose_settings_or_secrets_changed_is_replaced() {
    let other = "[destinations.other]\nsources = ['test']\ncommand = ['true']";
    let app = Pipeline::to_sink(&format!("headers.X-Key = {{ file = 'key' }}\n{other}")).await;
    std::fs::write(app.path("key"), "one").unwrap();
    let (ingest, mut worker) = app.start().await;
    let starts = |worker: &_| {
        ["app", "other"]
            .map(|name| count(worker, &format!("serving the destination destination={name}")))
    };
    reload(&mut [&mut worker]).await;
    assert_eq!(starts(&worker), [1, 1]);

    std::fs::write(app.path("key"), "two").unwrap();
    reload(&mut [&mut worker]).await;
    assert_eq!(starts(&worker), [2, 1]);
    ingest.post("a").await;
    assert_eq!(app.sink.called(1).await[0].header("x-key"), "two");
}

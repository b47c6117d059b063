//! Configs and releases side by side, and destinations that come and go.

use futures_util::future::join_all;
use hookonce_records::State;
use hookonce_streams::Stream;
use hookonce_tests::*;

fn destination(name: &str, more: &str) -> String {
    format!("[destinations.{name}]\nurl = \"{{sink}}/{name}\"\n{more}\n")
}

const FROM_TEST: &str = "sources = [\"test\"]";

#[tokio::test]
async fn an_old_worker_delivers_what_a_new_ingest_matched() {
    let old = destination("app", "sources = [\"test\"]\ntypes = [\"old\"]");
    let app = Pipeline::new(&destination(
        "app",
        "sources = [\"test\", \"added\"]\n[sources.added]\nprovider = \"none\"",
    ))
    .await;
    let ingest = app.ingest().await;
    app.configure(&old);
    let _worker = app.worker().await;
    ingest.offer(r#"{"id":"a","type":"new"}"#).await;
    post(&format!("{}/webhooks/added", ingest.url), &[], r#"{"id":"b"}"#).await;
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a", "b"]);
}

#[tokio::test]
async fn processes_that_widen_one_filter_at_once_lose_none_of_each_others_sources() {
    let app = Pipeline::to_sink("").await;
    let names = ["a", "b", "c", "d", "e", "f"];
    let ingests = names.map(|name| {
        let provider = format!("HOOKONCE__SOURCES__{name}__PROVIDER");
        app.spawn(
            "hookonce-ingest",
            &[],
            &[(&provider, "none"), ("HOOKONCE__DESTINATIONS__APP__SOURCES", name)],
        )
    });
    let _ready = join_all(ingests.map(Service::ready)).await;
    let consumers = app.streams().await.consumers(Stream::Events).await.unwrap();
    let mut sources = consumers[0].sources().unwrap();
    sources.sort();
    assert_eq!(sources, names);
}

#[tokio::test]
async fn a_consumer_made_again_by_an_old_config_goes_back_for_a_new_sources_events() {
    let new = "sources = [\"test\", \"added\"]\n[sources.added]\nprovider = \"none\"";
    let app = Pipeline::new(&destination("app", new)).await;
    let mut ingest = app.ingest().await;
    post(&format!("{}/webhooks/added", ingest.url), &[], r#"{"id":"a"}"#).await;
    ingest.post("b").await;
    ingest.signal(Signal::STOP);
    app.streams().await.handle(Stream::Events).await.unwrap().delete_consumer("app").await.unwrap();
    app.configure(&destination("app", FROM_TEST));
    let _old_worker = app.worker().await;
    app.reaches("app", "b", State::Completed).await;

    ingest.signal(Signal::CONT);
    app.sink.called(2).await;
    app.drained().await;
    assert_eq!(app.sink.ids(), ["a", "b"]);
}

#[tokio::test]
async fn a_new_destination_gets_only_new_events_and_gets_them_before_any_worker_knows_it() {
    let app = Pipeline::new(&destination("app", FROM_TEST)).await;
    let (old_ingest, _old_worker) = app.start().await;
    old_ingest.post("early").await;
    app.configure(&(destination("app", FROM_TEST) + &destination("new", FROM_TEST)));
    app.ingest().await.post("late").await;
    app.owes("app", [0, 0, 0]).await;

    let _new_worker = app.worker().await;
    app.drained().await;
    let calls = app.sink.calls();
    assert_eq!(
        Vec::from_iter(calls.iter().filter(|call| call.uri == "/new").map(Call::id)),
        ["late"]
    );
}

#[tokio::test]
async fn prune_deletes_an_orphan_only_once_it_is_owed_nothing() {
    let (both, one) = (
        destination("app", FROM_TEST) + &destination("gone", FROM_TEST),
        destination("app", FROM_TEST),
    );
    let app = Pipeline::new(&both).await;
    app.ingest().await.post("owed").await;
    app.configure(&one);
    let ingest = app.ingest().await;
    assert!(app.cli(&["lag"]).await.1.contains("orphaned"));
    let (pruned, output) = app.cli(&["prune"]).await;
    assert!(!pruned && output.contains("gone: kept, with 1 unfinished"), "{output}");
    assert!(!app.cli(&["prune", "app"]).await.0);
    let json: String = app.cli(&["prune", "--json"]).await.1.split_whitespace().collect();
    let kept = r#"{"items":[{"name":"gone","owed":1,"pruned":false}],"next":null}"#;
    assert!(json.contains(kept), "{json}");

    app.configure(&both);
    let worker = app.worker().await;
    app.drained().await;
    drop(worker);
    app.configure(&one);
    ingest.post("not for the orphan").await;
    let (pruned, output) = app.cli(&["prune"]).await;
    assert!(pruned && output.contains("gone: pruned"), "{output}");
    assert_eq!(
        Vec::from_iter(app.streams().await.backlog().await.unwrap().destinations.keys()),
        ["app"]
    );
}

#[tokio::test]
async fn data_that_is_damaged_or_from_a_newer_release_is_left_in_place() {
    let app = Pipeline::to_sink("").await;
    let (ingest, worker) = app.start().await;
    let mut headers = async_nats::HeaderMap::new();
    headers.insert("Hookonce-Envelope", r#"{"v":3}"#);
    let streams = app.streams().await;
    streams
        .jetstream()
        .publish_with_headers("hookonce.events.test", headers, "".into())
        .await
        .unwrap()
        .await
        .unwrap();
    let key = app.records("app").key(event_id("newer"));
    app.redis.command::<()>(&["SET", &key, r#"{"v":3}"#]).await;
    app.redis.command::<()>(&["LPUSH", &app.records("app").key(event_id("damaged")), "x"]).await;
    let cut_short = r#"{"v":1,"state":"FAILED","attempts":1,"seq":1,"token":"t","at":1}"#;
    let cut_key = app.records("app").key(event_id("cut short"));
    app.redis.command::<()>(&["SET", &cut_key, cut_short]).await;
    ingest.post("cut short").await;
    ingest.post("damaged").await;
    ingest.post("newer").await;
    ingest.post("plain").await;

    worker.logs("it has format version 3, and this release reads up to 2; upgrade hookonce").await;
    worker
        .logs("its record has format version 3, and this release reads up to 2; upgrade hookonce")
        .await;
    worker.logs("its record in Redis is damaged").await;
    app.reaches("app", "plain", State::Completed).await;
    app.owes("app", [4, 0, 0]).await;
    assert_eq!(app.redis.command::<String>(&["GET", &key]).await, r#"{"v":3}"#);
    assert_eq!(app.sink.ids(), ["plain"]);
    assert!(!worker.log().contains("user_script"), "a damaged record failed its whole batch");
}

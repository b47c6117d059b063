//! A destination that is down costs its events time, not attempts.

use hookonce_core::reason::Reason;
use hookonce_records::State;
use hookonce_tests::*;
use http::StatusCode;
use tokio::io::AsyncReadExt;
use tokio_util::task::AbortOnDropHandle;

const DOWN: &str = "the destination is down";

async fn post_many(ingest: &Service, count: usize) {
    for number in 0..count {
        ingest.post(&format!("{number:02}")).await;
    }
}

#[tokio::test]
async fn events_outlast_an_outage_with_a_single_attempt_each() {
    let port = free_port();
    let app = Pipeline::new(&format!(
        "[destinations.app]\nsources = [\"test\"]\nurl = \"http://127.0.0.1:{port}\"\nretry = {{ attempts = 1, initial = \"10ms\" }}"
    ))
    .await;
    let (ingest, worker) = app.start().await;
    post_many(&ingest, 30).await;
    worker.logs(DOWN).await;
    until("Redis shows it", async || {
        app.records("app").workers().await.unwrap().iter().any(|worker| worker.down)
    })
    .await;

    let sink = Sink::on(port).await;
    app.owes("app", [0, 0, 0]).await;
    assert_eq!(Vec::from_iter(sink.calls().iter().map(Call::attempt)), [1; 30]);
    assert!(worker.log().contains("the destination is up again"));
}

#[tokio::test]
async fn while_it_answers_503_it_gets_only_probes_each_another_event_and_free() {
    let app = Pipeline::to_sink("concurrency = 1\nretry = { initial = \"1h\" }").await;
    app.sink.answer(|_| StatusCode::SERVICE_UNAVAILABLE);
    let ingest = app.ingest().await;
    post_many(&ingest, 30).await;
    let worker = app.worker().await;
    let calls = app.sink.called(5).await;
    assert!(worker.log().contains(DOWN));
    assert!(app.streams().await.backlog().await.unwrap().destinations["app"].queued >= 20);

    let mut attempts = Vec::new();
    for call in &calls[..5] {
        let record = app.reaches("app", &call.id(), State::Failed).await;
        attempts.push((record.attempts, record.failures));
    }
    assert_eq!(attempts, [(1, 1), (1, 1), (1, 1), (0, 1), (0, 1)]);
}

#[tokio::test]
async fn events_that_always_get_503_cannot_keep_a_healthy_one_out() {
    let app =
        Pipeline::to_sink(r#"retry = { attempts = 1000000, initial = "10ms", max = "10ms" }"#)
            .await;
    app.sink.answer(|call| {
        if call.id() == "healthy" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    });
    let (ingest, worker) = app.start().await;
    post_many(&ingest, 3).await;
    worker.logs(DOWN).await;
    ingest.post("healthy").await;
    app.reaches("app", "healthy", State::Completed).await;
}

#[tokio::test]
async fn an_event_that_cannot_be_delivered_for_all_of_retention_ends_dead() {
    let app = Pipeline::new(&format!(
        "[nats]\nretention = \"1s\"\n[destinations.app]\nsources = [\"test\"]\nurl = \"http://127.0.0.1:{}\"\nretry.initial = \"50ms\"",
        free_port()
    ))
    .await;
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    app.owes("app", [0, 0, 1]).await;
    let record = app.reaches("app", "a", State::Dead).await;
    assert_eq!((record.reason, record.attempts), (Some(Reason::Exhausted), 1));
    assert!(record.error().unwrap().starts_with("cannot connect"));
}

#[tokio::test]
async fn a_failed_tls_handshake_is_known_to_have_run_nothing() {
    let app = Pipeline::new("").await;
    let url = app.sink.url().replace("http:", "https:");
    app.configure(&format!("[destinations.app]\nsources = [\"test\"]\nurl = {url:?}\non_unknown = \"hold\"\nretry.initial = \"1h\""));
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    assert_eq!(app.reaches("app", "a", State::Failed).await.attempts, 0);
}

/// A port that accepts each connection, and then closes it or never reads it.
async fn broken_port(hangs_up: bool) -> (String, AbortOnDropHandle<()>) {
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", free_port())).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            match hangs_up {
                true => drop(socket.read(&mut [0]).await),
                false => open.push(socket),
            }
        }
    });
    (url, AbortOnDropHandle::new(serve))
}

async fn is_down(app: &Pipeline) -> bool {
    app.records("app").workers().await.unwrap().iter().any(|worker| worker.down)
}

#[tokio::test]
async fn an_app_that_hangs_up_or_never_answers_costs_only_the_tries_under_way_and_the_probes() {
    let quick = "retry = { attempts = 6, initial = '100ms', max = '1s' }";
    for (hangs_up, settings) in [
        (true, "on_unknown = 'hold'"),
        (true, quick),
        (false, "on_unknown = 'hold'\ntimeout = '1s'"),
    ] {
        let app = Pipeline::to_sink(&format!("concurrency = 4\n{settings}")).await;
        let (url, _port) = broken_port(hangs_up).await;
        post_many(&app.ingest().await, 100).await;
        let worker = app.worker_with(&[("HOOKONCE__DESTINATIONS__APP__URL", &url)]).await;
        until("the lag says so", async || is_down(&app).await).await;
        let tries = async || worker.metric("hookonce_worker_attempts_total").await;
        let before = tries().await;
        until("it tries again", async || tries().await > before).await;
        assert!(app.streams().await.backlog().await.unwrap().destinations["app"].queued >= 85);
    }
}

#[tokio::test]
async fn a_worker_with_a_broken_link_buries_nothing_and_the_others_success_clears_down() {
    let app = Pipeline::to_sink("retry = { attempts = 6, initial = '100ms', max = '1s' }").await;
    app.sink.answer_later(|_| tokio::time::sleep(std::time::Duration::from_millis(300)));
    let ((url, _port), ingest) = tokio::join!(broken_port(true), app.ingest());
    post_many(&ingest, 400).await;
    let broken = app.worker_with(&[("HOOKONCE__DESTINATIONS__APP__URL", &url)]).await;
    until("the lag says so", async || is_down(&app).await).await;

    let _sound = tokio::join!(app.worker(), app.worker());
    until("the lag says so no longer", async || !is_down(&app).await).await;
    assert_eq!(broken.metric("hookonce_worker_destination_down").await, 0.0);
    app.owes("app", [0, 0, 0]).await;
    assert_eq!(app.sink.calls().len(), 400);
    assert!(!broken.log().contains("up again"));
}

#[tokio::test]
async fn a_run_of_503s_holds_up_no_other_source_or_type() {
    for (source, healthy) in
        [("other", r#"{"id":"healthy"}"#), ("test", r#"{"id":"healthy","type":"b"}"#)]
    {
        let app = Pipeline::new(
            "[sources.other]\nprovider = 'none'\n[destinations.app]\nsources = ['test', 'other']\nurl = '{sink}'\nconcurrency = 4",
        )
        .await;
        app.sink.answer(|call| {
            if call.id() == "healthy" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        });
        let ingest = app.ingest().await;
        post_many(&ingest, 100).await;
        let worker = app.worker().await;
        worker.logs(DOWN).await;
        post(&format!("{}/webhooks/{source}", ingest.url), &[], healthy).await;
        until("it has run", async || app.sink.ids().contains(&"healthy".into())).await;
        let before = app.sink.calls().iter().position(|call| call.id() == "healthy").unwrap();
        assert!(before < 30, "{before} calls came first");

        app.sink.answer(|_| ());
        app.owes("app", [0, 0, 0]).await;
        assert_eq!(app.sink.ids().iter().filter(|id| *id == "healthy").count(), 1);
    }
}

#[tokio::test]
async fn looking_ahead_respects_a_pause() {
    let app =
        Pipeline::to_sink("[destinations.clock]\nsources = ['test']\nurl = '{sink}/clock'").await;
    app.sink.answer(|_| StatusCode::SERVICE_UNAVAILABLE);
    let (ingest, worker) = app.start().await;
    post_many(&ingest, 10).await;
    until("both are down", async || worker.log().matches(DOWN).count() == 2).await;
    assert!(app.cli(&["pause", "app"]).await.0);
    let tried = |id: &str, path: &str| {
        app.sink.calls().iter().any(|call| call.id() == id && call.uri == path)
    };
    for id in ["b", "c"] {
        ingest.offer(format!(r#"{{"id":"{id}","type":"{id}"}}"#)).await;
        until("the other destination has tried it", async || tried(id, "/clock")).await;
    }
    assert!(!tried("b", "/"));
}

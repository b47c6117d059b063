//! The store becomes unreachable, or the proxy is told to stop, at each step of a request.

use std::time::Duration;

use futures_util::future::join_all;
use hookonce_tests::*;
use tokio::{io::AsyncWriteExt, time::sleep};

use crate::idempotency::{api::*, store::Store};

on_both_stores!(
    without_the_store_nothing_keyed_runs,
    an_unanswered_claim_does_not_lock_its_key,
    a_response_is_stored_once_the_store_is_back,
    a_store_that_forgets_a_running_key_learns_it_again,
    sigterm_waits_for_requests_whose_clients_have_gone,
    a_body_that_comes_after_sigterm_is_not_run,
    a_newer_record_is_left_alone,
    check_needs_the_store_and_no_other_server,
);

async fn without_the_store_nothing_keyed_runs(store: Store) {
    let (mut api, proxy) = Api::start(store, "").await;
    proxy.charge("old").await;
    proxy.settled().await;
    api.store.crash();
    let refused = proxy.charge("new").await;
    assert_problem(&refused, 503, "was not run");
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(api.calls(), 1);
    until("the proxy is not ready", async || !proxy.is_ready().await).await;
    assert_eq!(post(&proxy.url("/notes"), &[], BODY).await.status, 200);

    api.store.restart().await;
    until("the proxy is ready", async || proxy.is_ready().await).await;
    assert!(is_replay(&proxy.charge_until_answered("old").await));
    assert!(!is_replay(&proxy.charge_until_answered("new").await));
    assert_eq!(api.calls(), 3);
}

async fn an_unanswered_claim_does_not_lock_its_key(store: Store) {
    // Left alone, the claim would outlast this test.
    let (api, proxy) = Api::start(store, "timeout = '1h'").await;
    proxy.charge("so that the store has seen the script").await;
    proxy.settled().await;
    api.link.stall_at("delayed");
    assert_problem(&proxy.charge("delayed").await, 503, "was not run");
    assert_eq!(api.calls(), 1);

    // The claim reaches the store only now, racing its own release.
    api.link.resume();
    proxy.settled().await;
    assert_eq!((proxy.charge_until_answered("delayed").await.status, api.calls()), (200, 2));
}

async fn a_response_is_stored_once_the_store_is_back(store: Store) {
    let (mut api, proxy) = Api::start(store, "").await;
    let gate = api.sink.hold();
    let mut connection = proxy.begin("k").await;
    api.sink.called(1).await;
    api.store.crash();
    gate.open();
    receive(&mut connection, "200 OK").await;

    api.store.restart().await;
    assert!(is_replay(&api.proxy().await.charge_until_answered("k").await));
    assert_eq!(api.calls(), 1);
}

async fn a_store_that_forgets_a_running_key_learns_it_again(store: Store) {
    let (api, proxy) = Api::start(store, "").await;
    let gate = api.sink.hold();
    let _connection = proxy.begin("k").await;
    api.sink.called(1).await;
    api.store.wipe().await;

    until("the lease is renewed", async || api.store.size().await > 0).await;
    assert_eq!(proxy.charge("k").await.status, 409);
    gate.open();
    assert!(is_replay(&proxy.charge_until_answered("k").await));
}

async fn sigterm_waits_for_requests_whose_clients_have_gone(store: Store) {
    let (api, mut proxy) = Api::start(store, "").await;
    let gate = api.sink.hold();
    let mut waiting = proxy.begin("waiting").await;
    api.sink.called(1).await;
    let later_gate = api.sink.hold();
    let gone = proxy.begin("gone").await;
    api.sink.called(2).await;
    drop(gone);

    proxy.process.signal(Signal::TERM);
    until("the proxy stops listening", async || !proxy.is_ready().await).await;
    gate.open();
    receive(&mut waiting, "200 OK").await;
    let next = api.proxy().await;
    assert!(proxy.process.is_running());
    later_gate.open();
    assert!(proxy.process.exit().await.success());
    assert!(is_replay(&next.charge("waiting").await) && is_replay(&next.charge("gone").await));
}

async fn a_body_that_comes_after_sigterm_is_not_run(store: Store) {
    let (api, mut proxy) = Api::start(store, "").await;
    let headers =
        "Idempotency-Key: k\r\nX-Account-Id: a\r\nExpect: 100-continue\r\nContent-Length: 2";
    let mut late = proxy.send(&format!("POST / HTTP/1.1\r\nHost: api\r\n{headers}\r\n\r\n")).await;
    receive(&mut late, "100 Continue").await;
    proxy.process.signal(Signal::TERM);
    until("the proxy stops listening", async || !proxy.is_ready().await).await;

    late.write_all(b"{}").await.unwrap();
    assert!(receive(&mut late, "the server is stopping").await.contains("503"));
    assert!(proxy.process.exit().await.success());
    assert_eq!(api.calls(), 0);
}

#[tokio::test]
async fn a_queue_of_releases_does_not_keep_postgres_from_coming_back() {
    let (api, proxy) = Api::start(Store::postgres().await, "").await;
    let Store::Postgres(postgres) = &api.store else { unreachable!() };
    // New connections are slow, as they are to a distant server.
    let client = postgres.client().await;
    for statement in ["ALTER SYSTEM SET pre_auth_delay = 1", "SELECT pg_reload_conf()"] {
        client.batch_execute(statement).await.unwrap();
    }
    api.link.stall();
    // Steady traffic, so that the releases are tried at all moments and not in one wave.
    let charge = async |key: u32| {
        sleep(Duration::from_millis(10) * key).await;
        proxy.charge(&key.to_string()).await
    };
    let refused = join_all((0..600).map(charge)).await;
    assert!(refused.iter().all(|answer| answer.status == 503));

    api.link.cut();
    api.link.resume();
    proxy.settled().await;
    assert_eq!((proxy.charge_until_answered("0").await.status, api.calls()), (200, 1));
}

async fn a_newer_record_is_left_alone(store: Store) {
    let (api, proxy) = Api::start(store, "on_unknown = 'retry'").await;
    proxy.charge("k").await;
    proxy.settled().await;
    api.store.upgrade_records().await;
    for _ in 0..2 {
        assert_problem(&proxy.charge("k").await, 503, "cannot read");
    }
    proxy.process.logs("upgrade hookonce").await;
    assert_eq!(api.calls(), 1);
}

async fn check_needs_the_store_and_no_other_server(store: Store) {
    let (mut api, _) = Api::start(store, "").await;
    let (passed, findings) = api.cli(&["check"]).await;
    assert!(passed && findings.lines().count() == 2, "{findings}");
    api.store.crash();
    let (passed, findings) = api.cli(&["check"]).await;
    assert!(!passed, "{findings}");
}

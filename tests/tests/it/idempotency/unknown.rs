//! Requests of which nobody can tell whether they took effect.

use axum::body::Body;
use futures_util::{StreamExt, stream};
use hookonce_tests::*;
use http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::idempotency::{api::*, store::Store};

on_both_stores!(
    a_timeout_holds_the_key_until_a_person_releases_it,
    a_broken_connection_or_body_holds_the_key,
    under_retry_an_unknown_outcome_runs_again,
    a_killed_proxy_never_repeats_the_call,
    a_frozen_proxy_cannot_undo_its_successor,
    a_key_held_for_two_callers_is_released_by_id,
    a_release_for_one_caller_spares_the_others,
);

const HASTY: &str = "timeout = '2s'\nlate_answer = '0s'";

async fn a_timeout_holds_the_key_until_a_person_releases_it(store: Store) {
    let (api, hasty) = Api::start(store, HASTY).await;
    api.sink.hold();
    for _ in 0..2 {
        assert_problem(&hasty.post("/charges?secret", "k", BODY).await, 504, "not be run again");
    }
    let held = api.held().await;
    assert_eq!(held.len(), 1);
    let fields = Vec::from_iter(held[0].as_object().unwrap().keys());
    assert_eq!(fields, ["cause", "expires_at", "id", "key", "proxy", "request", "started_at"]);
    assert_eq!((&held[0]["key"], &held[0]["request"]), (&"k".into(), &"POST /charges".into()));
    assert_eq!(api.calls(), 1);

    api.sink.answer(|_| ());
    api.configure(&api.sink.url(), "");
    let proxy = api.proxy().await;
    assert!(api.cli(&["proxy", "release", "k"]).await.0);
    assert_eq!((proxy.charge("k").await.status, api.calls()), (200, 2));

    let (released, output) = api.cli(&["proxy", "release", "k"]).await;
    assert!(!released && output.contains("is not held"), "{output}");
    assert!(is_replay(&proxy.charge("k").await));
    assert_eq!(api.cli(&["proxy", "list"]).await.1, "No key is held.\n");
}

/// A proxy whose way to the upstream the test can cut.
async fn cuttable(store: Store, more: &str) -> (Api, Proxy, Link) {
    let (api, _) = Api::start(store, "").await;
    let upstream = Link::to(api.sink.port).await;
    api.configure(&format!("http://127.0.0.1:{}", upstream.port), more);
    let proxy = api.proxy().await;
    (api, proxy, upstream)
}

async fn charge_and_cut(api: &Api, proxy: &Proxy, upstream: &Link, key: &str) -> Answer {
    let before = api.calls();
    let cut = async {
        api.sink.called(before + 1).await;
        upstream.cut();
    };
    tokio::join!(proxy.charge(key), cut).0
}

async fn a_broken_connection_or_body_holds_the_key(store: Store) {
    let (api, proxy, upstream) = cuttable(store, "").await;
    api.sink.hold();
    assert_problem(&charge_and_cut(&api, &proxy, &upstream, "head").await, 504, "unknown");

    api.sink.answer(|_| {
        let half = stream::iter([Ok::<_, std::io::Error>("half")]).chain(stream::pending());
        (StatusCode::CREATED, Body::from_stream(half))
    });
    assert_problem(&charge_and_cut(&api, &proxy, &upstream, "body").await, 504, "unknown");

    for key in ["head", "body"] {
        assert_problem(&proxy.charge_until_answered(key).await, 504, "not be run again");
    }
    assert_eq!((api.held().await.len(), api.calls()), (2, 2));
}

async fn under_retry_an_unknown_outcome_runs_again(store: Store) {
    let (api, proxy, upstream) = cuttable(store, "on_unknown = 'retry'").await;
    api.sink.hold();
    assert_problem(&charge_and_cut(&api, &proxy, &upstream, "k").await, 504, "the same key");
    api.sink.answer(|_| ());
    assert_eq!((proxy.charge_until_answered("k").await.status, api.calls()), (200, 2));
}

async fn a_killed_proxy_never_repeats_the_call(store: Store) {
    let (api, mut doomed) = Api::start(store, "timeout = '5s'").await;
    let survivor = api.proxy().await;
    let gate = api.sink.hold();
    let _connection = doomed.begin("k").await;
    api.sink.called(1).await;
    doomed.process.kill();
    gate.open();

    assert_problem(&survivor.charge_until_answered("k").await, 504, "not be run again");
    assert_problem(&api.proxy().await.charge("k").await, 504, "not be run again");
    assert_eq!(api.calls(), 1);
    let table = api.cli(&["proxy", "list"]).await.1;
    assert!(table.contains("POST /charges") && table.contains("its process stopped"), "{table}");
}

async fn a_frozen_proxy_cannot_undo_its_successor(store: Store) {
    let (api, mut frozen) = Api::start(store, "timeout = '5s'\non_unknown = 'retry'").await;
    api.configure(&api.sink.url(), "on_unknown = 'retry'");
    let successor = api.proxy().await;
    let thawed = CancellationToken::new();
    let late = thawed.clone();
    // One of the two would release the key, and the other overwrite it.
    api.sink.answer_later(move |call| {
        let (late, status) = (late.clone(), call.header("idempotency-key").parse().unwrap());
        async move {
            late.cancelled().await;
            StatusCode::from_u16(status).unwrap()
        }
    });
    let _connections = [frozen.begin("429").await, frozen.begin("500").await];
    api.sink.called(2).await;
    frozen.process.signal(Signal::STOP);

    let gate = api.sink.hold();
    until("both leases are over", async || api.held().await.len() == 2).await;
    let _taken_over = [successor.begin("429").await, successor.begin("500").await];
    api.sink.called(4).await;
    thawed.cancel();
    frozen.process.signal(Signal::CONT);
    frozen.settled().await;

    for key in ["429", "500"] {
        assert_eq!(frozen.charge(key).await.status, 409);
    }
    gate.open();
    for key in ["429", "500"] {
        let answer = frozen.charge_until_answered(key).await;
        assert!(answer.status == 200 && is_replay(&answer), "{answer:?}");
    }
    assert_eq!(api.calls(), 4);
}

async fn a_key_held_for_two_callers_is_released_by_id(store: Store) {
    let (api, proxy) = Api::start(store, HASTY).await;
    api.sink.hold();
    let (url, key) = (proxy.url("/charges"), "'; -- \u{202e}");
    let charge = async |account| {
        post(&url, &[("idempotency-key", key), ("x-account-id", account)], BODY).await.status
    };
    assert_eq!(tokio::join!(charge("a"), charge("b")), (504, 504));
    proxy.settled().await;

    let (released, output) = api.cli(&["proxy", "release", key]).await;
    assert!(!released && output.contains("2 held keys match"), "{output}");
    let table = api.cli(&["proxy", "list"]).await.1;
    assert!(table.contains(r"'; -- \u{202e}"), "{table}");
    let id = table.lines().nth(1).unwrap().split_whitespace().nth(1).unwrap();
    assert!(api.cli(&["proxy", "release", id]).await.0);
    let left = api.held().await;
    assert!(left.len() == 1 && !left[0]["id"].as_str().unwrap().starts_with(id));
}

async fn a_release_for_one_caller_spares_the_others(store: Store) {
    let (api, proxy) = Api::start(store, HASTY).await;
    api.sink.hold();
    let url = proxy.url("/charges");
    let charge = async |url, account| {
        post(url, &[("idempotency-key", "k"), ("x-account-id", account)], BODY).await.status
    };
    assert_eq!(tokio::join!(charge(&url, "a"), charge(&url, "b")), (504, 504));
    proxy.settled().await;

    let release = async |scope| api.cli(&["proxy", "release", "k", "--scope", scope]).await;
    let (released, output) = release("X-Acount-Id: b").await;
    assert!(!released && output.contains("x-acount-id is not in its `scope`"), "{output}");
    assert!(release(" X-ACCOUNT-ID :  b ").await.0);
    let (released, output) = release("X-Account-Id: b").await;
    assert!(!released && output.contains("is not held"), "{output}");

    api.sink.answer(|_| ());
    api.configure(&api.sink.url(), "");
    let patient = api.proxy().await;
    let url = patient.url("/charges");
    assert_eq!((charge(&url, "a").await, charge(&url, "b").await), (504, 200));
}

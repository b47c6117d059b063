//! Which answers free a key or hold it, and answers that are slow to come.

use std::time::Duration;

use axum::response::IntoResponse;
use hookonce_idempotency::{IdempotencyLayer, OnUnknown};
use hookonce_tests::*;
use http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::idempotency::{api::*, fronts::Fronts, store::Store};

on_both_stores!(
    a_status_is_stored_or_frees_the_key_or_holds_it,
    release_on_and_retry_free_what_would_be_held,
    a_release_on_without_503_holds_every_503,
    a_redirect_that_keeps_the_method_runs_once_at_its_new_path,
    a_late_answer_is_stored_and_repeats_get_409_until_then,
    a_key_is_held_once_no_late_answer_has_come,
    a_repeat_can_wait_for_the_response,
    a_repeat_that_waits_runs_if_the_first_frees_the_key,
    a_wait_ends_in_409,
);

const SCOPE: &[&str] = &["x-account-id"];

/// The sink answers with the status that the key begins with.
fn answer_as_keyed(api: &Api) {
    api.sink.answer(|call| {
        let key = call.header("idempotency-key");
        let wait = key.ends_with("later").then_some([("retry-after", "1")]);
        (key[..3].parse::<StatusCode>().unwrap(), wait, "theirs")
    });
}

async fn a_status_is_stored_or_frees_the_key_or_holds_it(store: Store) {
    let fronts = Fronts::usual(store).await;
    answer_as_keyed(&fronts.api);
    for (client, calls) in fronts.each() {
        let twice = async |key: &str| {
            let (before, first) = (calls(), client.charge(key).await);
            assert_eq!((&*first.status.to_string(), &*first.text()), (&key[..3], "theirs"));
            (client.charge(key).await, calls() - before)
        };
        for key in ["201", "301", "302", "303", "400", "402", "409", "500", "500 later"] {
            let (again, runs) = twice(key).await;
            assert_eq!((&*again.status.to_string(), is_replay(&again), runs), (&key[..3], true, 1));
        }
        for key in ["307", "308", "401", "403", "429", "503 later"] {
            assert_eq!(twice(key).await.1, 2, "{key}");
        }
        for key in ["408", "502", "503", "504", "504 later"] {
            let (again, runs) = twice(key).await;
            assert_problem(&again, 504, "not be run again");
            assert_eq!(runs, 1);
        }
        assert!(!is_replay(&client.post("/charges", "401", "a released key is free").await));
    }
    let held = fronts.api.held().await;
    assert_eq!(held.len(), 5);
    assert!(held.iter().any(|key| key["cause"] == "the answer was 503 Service Unavailable"));
}

async fn release_on_and_retry_free_what_would_be_held(store: Store) {
    let listed = [StatusCode::CONFLICT, StatusCode::SERVICE_UNAVAILABLE];
    let fronts = Fronts::start(store, SCOPE, "release_on = [409, 503]", |l| l.release_on(listed));
    let fronts = fronts.await;
    answer_as_keyed(&fronts.api);
    for (client, calls) in fronts.each() {
        for status in [409, 409, 503, 503] {
            assert_eq!(client.charge(&status.to_string()).await.status, status);
        }
        assert_eq!(calls(), 4);
    }
    let retry = |layer: IdempotencyLayer| layer.on_unknown(OnUnknown::Retry);
    let fronts = Fronts::start(fronts.api.store, SCOPE, "on_unknown = 'retry'", retry).await;
    answer_as_keyed(&fronts.api);
    for (client, calls) in fronts.each() {
        let statuses = [client.charge("502").await.status, client.charge("502").await.status];
        assert_eq!((statuses, calls()), ([502; 2], 2));
    }
}

async fn a_release_on_without_503_holds_every_503(store: Store) {
    let listed = [StatusCode::UNAUTHORIZED];
    let fronts = Fronts::start(store, SCOPE, "release_on = [401]", |l| l.release_on(listed)).await;
    answer_as_keyed(&fronts.api);
    for (client, calls) in fronts.each() {
        let statuses =
            [client.charge("503 later").await.status, client.charge("503 later").await.status];
        assert_eq!((statuses, calls()), ([503, 504], 1));
    }
}

async fn a_redirect_that_keeps_the_method_runs_once_at_its_new_path(store: Store) {
    let fronts = Fronts::usual(store).await;
    fronts.api.sink.answer(|call| match call.uri.path() {
        "/charges/" => axum::response::Redirect::temporary("/charges").into_response(),
        _ => "charged".into_response(),
    });
    for (client, calls) in fronts.each() {
        assert_eq!(client.post("/charges/", "k", BODY).await.status, 307);
        assert_eq!(client.charge("k").await.text(), "charged");
        // The client's retry starts at the path that it knows.
        let retry = client.post("/charges/", "k", BODY).await;
        assert_eq!((retry.status, retry.headers["location"].as_ref()), (307, &b"/charges"[..]));
        assert!(is_replay(&client.charge("k").await));
        assert_eq!(calls(), 2);
        assert_problem(&client.post("/charges/", "k", "other").await, 422, "needs a new key");
        assert_problem(&client.post("/refunds", "k", BODY).await, 422, "needs a new key");
    }
}

async fn a_late_answer_is_stored_and_repeats_get_409_until_then(store: Store) {
    let more = "timeout = '2s'\nlate_answer = '1h'\non_unknown = 'retry'";
    let fronts = Fronts::start(store, SCOPE, more, |layer| {
        let layer = layer.late_answer(Duration::MAX).timeout(Duration::from_secs(2));
        layer.on_unknown(OnUnknown::Retry)
    });
    let fronts = fronts.await;
    for (client, calls) in fronts.each() {
        let gate = fronts.api.sink.hold();
        assert_problem(&client.charge("k").await, 504, "send it again with the same key");
        assert_problem(&client.charge("k").await, 409, "still running");
        gate.open();
        let answer = client.charge_until_answered("k").await;
        assert_eq!((answer.status, is_replay(&answer), calls()), (200, true, 1));
    }
    fronts.proxy.reports(r#"hookonce_proxy_late_answers_total{proxy="api"} 1"#).await;
}

async fn a_key_is_held_once_no_late_answer_has_come(store: Store) {
    let brief = |layer: IdempotencyLayer| layer.timeout(Duration::from_secs(2));
    let fronts = Fronts::start(store, SCOPE, "timeout = '2s'", brief).await;
    fronts.api.sink.hold();
    for (client, calls) in fronts.each() {
        assert_problem(&client.charge("k").await, 504, "still running");
        assert_problem(&client.charge_until_answered("k").await, 504, "not be run again");
        assert_eq!(calls(), 1);
    }
    assert_eq!(fronts.api.held().await[0]["cause"], "no whole response in 10s");
}

/// Sends a charge and its repeat. The sink gives the first `status` once the repeat is waiting.
async fn repeat_while_running(fronts: &Fronts, client: &Client, status: StatusCode) -> Answer {
    let (api, gate) = (&fronts.api, CancellationToken::new());
    let (opened, before) = (gate.clone(), api.calls());
    api.sink.answer_later(move |_| {
        let opened = opened.clone();
        async move {
            opened.cancelled().await;
            status
        }
    });
    let _first = client.begin("k").await;
    api.sink.called(before + 1).await;
    api.sink.answer(|_| StatusCode::ACCEPTED);
    let finish = async {
        // Another request has nothing to wait for, and by then the repeat has had its first look.
        for _ in 0..3 {
            assert_eq!(client.post("/charges", "k", "other").await.status, 422);
        }
        gate.cancel();
    };
    tokio::join!(client.charge("k"), finish).0
}

async fn patient(store: Store) -> Fronts {
    Fronts::start(store, SCOPE, "wait = '1h'", |layer| layer.wait(Duration::MAX)).await
}

async fn a_repeat_can_wait_for_the_response(store: Store) {
    let fronts = patient(store).await;
    for (client, calls) in fronts.each() {
        let answer = repeat_while_running(&fronts, client, StatusCode::CREATED).await;
        assert_eq!((answer.status, is_replay(&answer), calls()), (201, true, 1));
    }
}

async fn a_repeat_that_waits_runs_if_the_first_frees_the_key(store: Store) {
    let fronts = patient(store).await;
    for (client, calls) in fronts.each() {
        let answer = repeat_while_running(&fronts, client, StatusCode::TOO_MANY_REQUESTS).await;
        assert_eq!((answer.status, is_replay(&answer), calls()), (202, false, 2));
    }
}

async fn a_wait_ends_in_409(store: Store) {
    let fronts =
        Fronts::start(store, SCOPE, "wait = '300ms'", |l| l.wait(Duration::from_millis(300)));
    let fronts = fronts.await;
    fronts.api.sink.hold();
    for (client, calls) in fronts.each() {
        let _first = client.begin("k").await;
        until("the first runs", async || calls() == 1).await;
        assert_problem(&client.charge("k").await, 409, "still running");
    }
}

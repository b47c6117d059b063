//! The tower layer inside an axum service.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::{Router, routing};
use futures_util::FutureExt;
use hookonce_idempotency::{IdempotencyLayer, OnUnknown};
use hookonce_tests::*;
use http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::idempotency::{api::*, fronts::serve, store::Store};

on_both_stores!(
    the_example_charges_once,
    a_panic_is_an_unknown_outcome,
    drain_waits_for_a_handler_whose_client_hung_up,
    nested_routers_do_not_share_a_response,
    each_setting_takes_effect,
);

fn layer(store: &Store) -> IdempotencyLayer {
    IdempotencyLayer::new(store.open("api"), [])
}

/// `/charges`, and the count of its calls.
fn charges<F>(
    handler: impl Fn() -> F + Clone + Send + Sync + 'static,
) -> (Router, impl Fn() -> usize)
where
    F: Future<Output = StatusCode> + Send + 'static,
{
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let route = routing::post(move || {
        counted.fetch_add(1, SeqCst);
        handler()
    });
    (Router::new().route("/charges", route), move || calls.load(SeqCst))
}

async fn the_example_charges_once(store: Store) {
    let client = Client { port: free_port() };
    let mut example = Process::start(binary("hookonce-example-payments"), |example| {
        example.env("STORE_URL", store.url()).env("LISTEN", format!("127.0.0.1:{}", client.port))
    });
    example.logs("listening").await;
    let url = client.url("/charges");
    let headers =
        [("content-type", "application/json"), ("x-account-id", "a"), ("idempotency-key", "k")];
    let (first, again) = (post(&url, &headers, BODY).await, post(&url, &headers, BODY).await);

    assert_eq!((first.status, again.status, is_replay(&again)), (201, 201, true));
    assert_eq!(first.body, again.body);
    assert_eq!(post(&url, &headers[..2], BODY).await.status, 400);
    assert_eq!(get(&url).await.unwrap().text(), r#"[{"id":"ch_1","amount":1999}]"#);
    example.signal(Signal::TERM);
    assert!(example.exit().await.success());
}

async fn a_panic_is_an_unknown_outcome(store: Store) {
    for (key, on_unknown, runs) in [("a", OnUnknown::Hold, 1), ("b", OnUnknown::Retry, 2)] {
        let (app, calls) = charges(|| async { panic!("after the card was charged") });
        let client = serve(app.layer(layer(&store).on_unknown(on_unknown))).await;
        for _ in 0..2 {
            assert_problem(&client.charge_until_answered(key).await, 504, "unknown");
        }
        assert_eq!(calls(), runs);
    }
    let held = store.keys().held().await.unwrap();
    assert_eq!(Vec::from_iter(held.iter().map(|held| &held.cause)), ["the service panicked"]);
}

async fn drain_waits_for_a_handler_whose_client_hung_up(store: Store) {
    let (layer, gate) = (layer(&store), CancellationToken::new());
    let opened = gate.clone();
    let (app, calls) = charges(move || opened.clone().cancelled_owned().map(|()| StatusCode::OK));
    let next = serve(app.clone().layer(self::layer(&store))).await;
    let client = serve(app.layer(layer.clone())).await;
    let connection = client.begin("k").await;
    until("the handler runs", async || calls() == 1).await;
    drop(connection);

    assert_eq!(client.charge("k").await.status, 409);
    assert!(layer.drain().now_or_never().is_none());
    gate.cancel();
    layer.drain().await;
    assert!(is_replay(&next.charge("k").await));
    assert_problem(&client.charge("late").await, 503, "stopping");
}

async fn nested_routers_do_not_share_a_response(store: Store) {
    let app = charges(async || StatusCode::OK).0.layer(layer(&store).required(["/us/*"]));
    let client = serve(Router::new().nest("/eu", app.clone()).nest("/us", app)).await;
    assert_eq!(client.post("/eu/charges", "k", BODY).await.status, 200);
    assert_eq!(client.post("/us/charges", "k", BODY).await.status, 422);
    assert_eq!(post(&client.url("/eu/charges"), &[], BODY).await.status, 200);
    assert_eq!(post(&client.url("/us/charges"), &[], BODY).await.status, 400);
}

async fn each_setting_takes_effect(store: Store) {
    let (app, calls) = charges(async || StatusCode::INTERNAL_SERVER_ERROR);
    let forgiving = layer(&store).release_on([StatusCode::INTERNAL_SERVER_ERROR]).max_body(20);
    let client = serve(app.layer(forgiving.ttl(Duration::MAX).timeout(Duration::MAX))).await;
    assert_eq!(client.post("/charges", "a", vec![0; 21]).await.status, 413);
    for _ in 0..2 {
        assert_eq!(client.charge_until_answered("a").await.status, 500);
    }
    assert_eq!(calls(), 2);

    let (app, calls) = charges(std::future::pending);
    let brief = Duration::from_millis(200);
    let client =
        serve(app.layer(layer(&store).timeout(brief).late_answer(Duration::ZERO).ttl(brief))).await;
    let runs_again = async || client.charge("b").await.status == 504 && calls() == 2;
    until("the held key expires", runs_again).await;
}

#[test]
fn a_store_is_checked_without_a_runtime_and_keeps_its_password_to_itself() {
    use hookonce_idempotency::Store;

    let layer = IdempotencyLayer::new(Store::postgres("postgres://a:hunter2@db", "a").unwrap(), []);
    assert!(!format!("{layer:?}").contains("hunter2"));
    for (store, fix) in [
        (Store::redis("http://:hunter2@cache", "a"), "like redis://"),
        (Store::postgres("mysql://a:hunter2@db", "a"), "like postgres://"),
        (Store::redis("redis://cache", "a:b"), "cannot be a name"),
    ] {
        let error = store.unwrap_err().to_string();
        assert!(error.contains(fix) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_layer_refuses_the_settings_that_the_proxy_does() {
    type Setting = fn(IdempotencyLayer) -> IdempotencyLayer;
    let mistakes: [(Setting, _); 3] = [
        (|layer| layer.release_on([StatusCode::OK]), "400 to 599"),
        (|layer| layer.required(["charges"]), "begin it with `/`"),
        (|layer| layer.max_body(0), "above zero"),
    ];
    for (mistake, cure) in mistakes {
        let store = || hookonce_idempotency::Store::redis("redis://127.0.0.1:1", "api").unwrap();
        let panic = std::panic::catch_unwind(|| mistake(IdempotencyLayer::new(store(), [])));
        assert!(panic.unwrap_err().downcast::<String>().unwrap().contains(cure));
    }
}

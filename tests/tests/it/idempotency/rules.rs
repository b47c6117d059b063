//! What a client gets when nothing is broken.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::AppendHeaders;
use bytes::Bytes;
use futures_util::{future::join_all, stream};
use hookonce_tests::*;
use http::{HeaderValue, Request, StatusCode};

use crate::idempotency::{api::*, store::Store};

on_both_stores!(
    a_hundred_racing_copies_over_two_proxies_run_once,
    a_replay_is_exact_but_for_cookies,
    a_request_is_stored_though_its_client_hangs_up,
    a_key_belongs_to_one_request_of_one_caller,
    a_bad_request_is_refused_and_never_shares_a_key,
    a_large_response_is_passed_on_and_never_run_again,
    an_unreached_upstream_releases_the_key,
    an_expired_key_is_removed_and_runs_again,
);

async fn a_hundred_racing_copies_over_two_proxies_run_once(store: Store) {
    let (api, first) = Api::start(store, "").await;
    let proxies = [first, api.proxy().await];
    api.sink.answer(|_| "charged");
    let answers = join_all((0..100).map(|copy| proxies[copy % 2].charge_until_answered("k"))).await;

    assert_eq!(api.calls(), 1);
    assert!(answers.iter().all(|answer| answer.status == 200 && answer.body == "charged"));
    assert_eq!(answers.iter().filter(|answer| is_replay(answer)).count(), 99);
}

async fn a_replay_is_exact_but_for_cookies(store: Store) {
    let (api, proxy) = Api::start(store, "").await;
    let body: Bytes = (0..=255).chain(*b"\n\n\r\n").cycle().take(1 << 20).collect();
    let sent = body.clone();
    api.sink.answer(move |_| {
        let repeated = [("link", "<a>, <b>"), ("link", "<c>"), ("link", "<c>"), ("x-empty", "")];
        let latin = [("x-name", HeaderValue::from_bytes(b"caf\xe9").unwrap())];
        (StatusCode::CREATED, AppendHeaders(repeated), latin, [("set-cookie", "s=1")], sent.clone())
    });
    let (mut first, mut again) = (proxy.charge("k").await, proxy.charge("k").await);

    assert_eq!(first.headers.remove("set-cookie").unwrap(), "s=1");
    assert_eq!(again.headers.remove("idempotent-replayed").unwrap(), "true");
    assert_eq!(first.headers, again.headers);
    assert_eq!(Vec::from_iter(again.headers.get_all("link")), ["<a>, <b>", "<c>", "<c>"]);
    assert!(first.body == body && again.body == body);
    assert_eq!((first.status, again.status, api.calls()), (201, 201, 1));
    for outcome in ["stored", "replayed"] {
        let series = format!(r#"hookonce_proxy_requests_total{{proxy="api",outcome="{outcome}"}}"#);
        proxy.reports(&format!("{series} 1")).await;
    }
}

async fn a_request_is_stored_though_its_client_hangs_up(store: Store) {
    let (api, proxy) = Api::start(store, "").await;
    let gate = api.sink.hold();
    let connection = proxy.begin("k").await;
    api.sink.called(1).await;
    drop(connection);

    let early = proxy.charge("k").await;
    assert_problem(&early, 409, "still running");
    assert_eq!(early.headers["retry-after"], "1");
    assert_problem(&proxy.post("/charges", "k", "other").await, 422, "needs a new key");
    gate.open();
    assert!(is_replay(&proxy.charge_until_answered("k").await));
    assert_eq!(api.calls(), 1);
}

async fn a_key_belongs_to_one_request_of_one_caller(store: Store) {
    let (api, proxy) = Api::start(store, "").await;
    let url = proxy.url("/charges");
    proxy.charge("k").await;
    for (path, body) in [("/refunds", BODY), ("/charges?a=1", BODY), ("/charges", "{}")] {
        assert_problem(&proxy.post(path, "k", body).await, 422, "needs a new key");
    }
    let patch = Request::patch(&url).header("idempotency-key", "k").header("x-account-id", "a");
    assert_eq!(send(patch.body(BODY.into()).unwrap()).await.unwrap().status, 422);

    assert!(is_replay(&proxy.charge(r#""k""#).await));
    assert!(is_replay(
        &post(&url, &[("X-Idempotency-Key", "k"), ("X-Account-Id", "a")], BODY).await
    ));
    assert_eq!(api.calls(), 1);

    assert!(!is_replay(&proxy.charge("K").await));
    assert!(!is_replay(
        &post(&url, &[("idempotency-key", "k"), ("x-account-id", "b")], BODY).await
    ));
    assert_eq!(api.calls(), 3);
}

async fn a_bad_request_is_refused_and_never_shares_a_key(store: Store) {
    let (api, proxy) = Api::start(store, "required = ['/charges']\nmax_body = '1KiB'").await;
    let url = proxy.url("/charges");
    for key in ["", r#""""#, r#""open"#, &"k".repeat(256)] {
        assert_problem(&proxy.charge(key).await, 400, "1 to 255");
    }
    let two = [("idempotency-key", "k"), ("x-idempotency-key", "l"), ("x-account-id", "a")];
    assert_problem(&post(&url, &two, BODY).await, 400, "two different");
    assert_problem(&post(&url, &two[..1], BODY).await, 400, "x-account-id");
    assert_problem(&post(&url, &[two[0], ("x-account-id", "")], BODY).await, 400, "x-account-id");
    for path in ["/charges", "/charges/", "/charges?a=1"] {
        assert_problem(&post(&proxy.url(path), &[], BODY).await, 400, "needs an Idempotency-Key");
    }
    for size in [1025, 8 << 20] {
        assert_problem(&proxy.post("/charges", "k", vec![0; size]).await, 413, "1024 bytes");
    }
    assert_eq!((api.calls(), api.store.size().await), (0, 0));

    for _ in 0..2 {
        assert_eq!(post(&proxy.url("/notes"), &[], vec![0; 2000]).await.status, 200);
    }
    assert_eq!(proxy.post("/charges", &"k".repeat(255), vec![0; 1024]).await.status, 200);
    assert_eq!(api.calls(), 3);
}

async fn a_large_response_is_passed_on_and_never_run_again(store: Store) {
    let (api, proxy) = Api::start(store, "max_body = '1KiB'\non_unknown = 'retry'").await;
    api.sink.answer(|call| {
        let chunks = (0..100).map(|byte| Ok::<_, Infallible>(vec![byte; 500]));
        let body = match call.header("idempotency-key") {
            "chunked" => Body::from_stream(stream::iter(chunks)),
            _ => chunks.flatten().flatten().collect::<Vec<_>>().into(),
        };
        (StatusCode::CREATED, body)
    });
    for key in ["chunked", "sized"] {
        let first = proxy.charge(key).await;
        assert!(first.body.iter().copied().eq((0..100).flat_map(|byte| [byte; 500])));
        assert_problem(&proxy.charge(key).await, 507, "answered with status 201");
    }
    assert_eq!(api.calls(), 2);
}

async fn an_unreached_upstream_releases_the_key(store: Store) {
    let ((api, _), port) = (Api::start(store, "").await, free_port());
    api.configure(&format!("http://127.0.0.1:{port}"), "release_on = []");
    let proxy = api.proxy().await;
    assert_problem(&proxy.charge("k").await, 502, "was not run");

    let upstream = Sink::on(port).await;
    assert_eq!(proxy.charge_until_answered("k").await.status, 200);
    assert_eq!(upstream.calls().len(), 1);
}

async fn an_expired_key_is_removed_and_runs_again(store: Store) {
    let (api, proxy) = Api::start(store, "ttl = '1s'").await;
    assert_eq!(proxy.charge("k").await.status, 200);
    until("the record is gone", async || api.store.size().await == 0).await;
    assert!(!is_replay(&proxy.charge("k").await));
    assert_eq!(api.calls(), 2);
}

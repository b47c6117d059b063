//! Which requests repeat the first with their key, and who may see its response.

use std::time::Duration;

use hookonce_core::id::{Token, framed_hash};
use hookonce_records::idempotency::{KeyState, Owner, Step};
use hookonce_tests::*;

use crate::idempotency::{api::*, fronts::Fronts, store::Store};

on_both_stores!(
    without_a_scope_header_only_the_same_credentials_get_the_response,
    a_stranger_cannot_take_over_an_abandoned_key,
    nobody_gets_another_callers_redirect,
    another_account_under_one_credential_is_another_request,
    an_upload_is_the_same_under_a_new_boundary,
    records_are_shared_with_a_release_that_writes_no_notes,
);

type Headers<'a> = &'a [(&'a str, &'a str)];

async fn charge(client: &Client, key: &str, headers: Headers<'_>, body: &str) -> Answer {
    let headers = [headers, &[("idempotency-key", key), ("x-org", "acme")]].concat();
    post(&client.url("/charges"), &headers, body.to_owned()).await
}

async fn without_a_scope_header_only_the_same_credentials_get_the_response(store: Store) {
    let fronts = Fronts::start(store, &["x-org", "x-user"], "", |layer| layer).await;
    let (ann, bob) = (("authorization", "Bearer ann"), ("authorization", "Bearer bob"));
    let (anns, bobs) = (("cookie", "s=ann"), ("cookie", "s=bob"));
    let cases: [(Headers, Headers, Headers); 7] = [
        (&[ann, anns], &[ann, bobs], &[bob, anns]),
        (&[ann], &[ann, ("x-user", " ")], &[bob, ("x-user", "")]),
        (&[ann], &[ann], &[]),
        (&[anns], &[anns], &[bobs]),
        (&[], &[], &[bob]),
        (&[("x-auth-token", "ann")], &[("x-auth-token", "ann")], &[("x-auth-token", "bob")]),
        (&[("x-api-key", "ann")], &[("x-api-key", "ann")], &[("x-api-key", "bob")]),
    ];
    for (client, calls) in fronts.each() {
        for (number, (first, same, other)) in cases.into_iter().enumerate() {
            let key = number.to_string();
            assert_eq!(charge(client, &key, first, BODY).await.status, 200);
            for body in [BODY, "a guess"] {
                let refused = charge(client, &key, other, body).await;
                assert_problem(&refused, 403, "do not send it under a new key");
            }
            assert!(is_replay(&charge(client, &key, same, BODY).await), "{key}");
        }
        // With every scope header, a token may be refreshed.
        charge(client, "0", &[("x-user", "ann"), ann], BODY).await;
        let refreshed = [("x-user", "ann"), ("authorization", "Bearer new")];
        assert!(is_replay(&charge(client, "0", &refreshed, BODY).await));
        assert_eq!(calls(), 8);
    }
}

async fn nobody_gets_another_callers_redirect(store: Store) {
    use axum::response::{IntoResponse, Redirect};

    let fronts = Fronts::start(store, &["x-org", "x-user"], "", |layer| layer).await;
    fronts.api.sink.answer(|call| match call.uri.path() {
        "/charges" => {
            Redirect::temporary(&format!("/{}", call.header("authorization"))).into_response()
        }
        _ => ().into_response(),
    });
    let (ann, bob) = (("authorization", "ann"), ("authorization", "bob"));
    for (client, _) in fronts.each() {
        charge(client, "k", &[ann], BODY).await;
        charge(client, "k", &[bob], BODY).await;
        post(&client.url("/bob"), &[bob, ("idempotency-key", "k"), ("x-org", "acme")], BODY).await;
        assert_eq!(charge(client, "k", &[bob], BODY).await.headers["location"], "/bob");
    }
}

async fn a_stranger_cannot_take_over_an_abandoned_key(store: Store) {
    let more = "scope = ['x-org', 'x-user']\non_unknown = 'retry'\ntimeout = '5s'";
    let (api, mut doomed) = Api::start(store, more).await;
    let survivor = api.proxy().await;
    api.sink.hold();
    let (kind, body) = upload("first", "a.png", "pixels");
    let length = body.len();
    let head =
        format!("Idempotency-Key: k\r\nX-Org: acme\r\nAuthorization: ann\r\nContent-Type: {kind}");
    let request = format!(
        "POST /charges HTTP/1.1\r\nHost: api\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    let _connection = doomed.send(&request).await;
    api.sink.called(1).await;
    doomed.process.kill();
    api.sink.answer(|_| ());
    until("the lease is over", async || api.held().await.len() == 1).await;

    let stranger = [("authorization", "bob"), ("content-type", &kind)];
    assert_eq!((charge(&survivor, "k", &stranger, &body).await.status, api.calls()), (403, 1));
    for (boundary, is_replayed) in [("second", false), ("third", true)] {
        let (kind, body) = upload(boundary, "a.png", "pixels");
        let headers = [("authorization", "ann"), ("content-type", &kind)];
        let answer = charge(&survivor, "k", &headers, &body).await;
        assert_eq!((answer.status, is_replay(&answer), api.calls()), (200, is_replayed, 2));
    }
}

async fn another_account_under_one_credential_is_another_request(store: Store) {
    let fronts = Fronts::start(store, &["authorization", "x-shop"], "", |layer| layer).await;
    let secret = ("authorization", "Bearer sk_1");
    for (client, calls) in fronts.each() {
        for name in ["stripe-account", "stripe-context", "x-tenant-id"] {
            assert_eq!(charge(client, name, &[secret, (name, "A")], BODY).await.status, 200);
            for other in [&[secret, (name, "B")][..], &[secret]] {
                assert_problem(&charge(client, name, other, BODY).await, 422, "or account");
            }
            assert!(is_replay(&charge(client, name, &[secret, (name, "A")], BODY).await));
        }
        // A header in `scope` gives each account its own keys.
        for shop in ["A", "B"] {
            assert_eq!(charge(client, "k", &[secret, ("x-shop", shop)], BODY).await.status, 200);
        }
        assert_eq!(calls(), 5);
    }
}

/// Gives the content type and the body.
fn upload(boundary: &str, name: &str, content: &str) -> (String, String) {
    let part = |field: &str, value: &str| {
        format!("--{boundary}\r\nContent-Disposition: form-data; {field}\r\n\r\n{value}\r\n")
    };
    let file = part(&format!("name=\"file\"; filename=\"{name}\""), content);
    let body = format!("{}{file}--{boundary}--\r\n", part("name=\"purpose\"", "logo"));
    (format!("multipart/form-data; boundary=\"{boundary}\""), body)
}

async fn an_upload_is_the_same_under_a_new_boundary(store: Store) {
    let fronts = Fronts::start(store, &["x-org"], "", |layer| layer).await;
    fronts.api.sink.answer(|_| "file_1");
    for (client, calls) in fronts.each() {
        let send = async |key, (kind, body): (String, String)| {
            charge(client, key, &[("content-type", &kind)], &body).await
        };
        for (key, media) in [("a", "multipart/form-data"), ("b", "Multipart/Related")] {
            let upload = |boundary, name, content| {
                let (kind, body) = upload(boundary, name, content);
                (kind.replace("multipart/form-data", media), body)
            };
            assert_eq!(send(key, upload("one", "a.png", "pixels")).await.status, 200);
            for boundary in ["----=_two 2", "one"] {
                let again = send(key, upload(boundary, "a.png", "pixels")).await;
                assert_eq!((is_replay(&again), &*again.text()), (true, "file_1"));
            }
            let (kind, whole) = upload("two", "a.png", "pixels");
            for other in [
                upload("two", "a.png", "other pixels"),
                upload("one", "b.png", "pixels"),
                (kind.clone(), whole.replace("logo", "icon")),
                (kind, whole.replace("--two--\r\n", "")),
            ] {
                assert_eq!(send(key, other).await.status, 422);
            }
        }
        let headless = |line| {
            ("multipart/mixed; boundary=b".into(), format!("--b\r\n\r\n{line}\r\n\r\nx\r\n--b--"))
        };
        assert_eq!(send("c", headless("one")).await.status, 200);
        assert_eq!((send("c", headless("two")).await.status, calls()), (422, 3));
    }
}

/// The released proxy compares only the id and the fingerprint, which it makes like this.
async fn records_are_shared_with_a_release_that_writes_no_notes(store: Store) {
    let (api, proxy) = Api::start(store, "scope = ['x-org', 'x-user']").await;
    let ((kind, body), keys) = (upload("one", "a.png", "pixels"), api.store.keys());
    let older = |key: &str| Owner {
        id: hex::encode(framed_hash([&framed_hash([&b"x-org"[..], b"acme"]), key.as_bytes()])),
        token: Token::random(),
        fingerprint: hex::encode(framed_hash(["POST", "/charges", "", &body].map(str::as_bytes))),
        note: String::new(),
        key: key.into(),
        request: "POST /charges".into(),
    };
    let hour = Duration::from_hours(1);
    let headers = [("content-type", &*kind), ("authorization", "ann"), ("stripe-account", "A")];
    keys.write(&older("theirs"), Step::Store { response: b"201\n\nold" }, hour).await.unwrap();
    assert_eq!(charge(&proxy, "theirs", &headers, &body).await.text(), "old");

    assert_eq!(charge(&proxy, "ours", &headers, &body).await.status, 200);
    let (older, claim) = (older("ours"), Step::Run { lease: hour, take_over: true });
    let found = keys.write(&older, claim, hour).await.unwrap().unwrap();
    assert_eq!(found.fingerprint, older.fingerprint);
    assert!(matches!(found.key_state, KeyState::Stored(response) if response.starts_with(b"200")));
}

#[tokio::test]
async fn a_role_that_may_not_alter_the_released_table_can_use_it() {
    let postgres = Postgres::start().await;
    let grant = "CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON hookonce_idempotency TO app";
    let tables = [include_str!("../surface/v1/postgres.sql"), grant].concat();
    postgres.client().await.batch_execute(&tables).await.unwrap();
    let url = postgres.url().replace("postgres@", "app@");
    let store = hookonce_idempotency::Store::postgres(&url, "postgres").unwrap();
    let scope = ["x-account-id", "x-user"].map(http::HeaderName::from_static);
    let layer = hookonce_idempotency::IdempotencyLayer::new(store, scope);
    let client = crate::idempotency::fronts::serve(
        axum::Router::new().fallback(async || "new").layer(layer),
    )
    .await;

    assert_eq!(client.post("/charges", "stored", "stored").await.text(), r#"{"charge":"ch_1"}"#);
    assert_eq!(client.charge("k").await.text(), "new");
    assert!(is_replay(&client.charge("k").await));
}

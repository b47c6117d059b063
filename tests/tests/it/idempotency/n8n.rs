//! The shipped n8n example, against a server that answers as n8n 2.40.5 was seen to.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::response::{Html, IntoResponse};
use hookonce_records::State;
use hookonce_tests::*;
use http::StatusCode;
use serde_json::{Value, json};

const CONFIG: &str = include_str!("../../../../examples/n8n/hookonce.toml");
const WORKFLOW: &str = include_str!("../../../../examples/n8n/workflow.json");

#[tokio::test]
async fn an_event_sent_while_n8n_starts_runs_once_it_is_up() {
    let (app, port) = (Pipeline::new("").await, free_port());
    let config = CONFIG.replace("5678", &port.to_string());
    app.configure(&config.replace(r#"["shop"]"#, r#"["test"]"#));
    let hasty = [
        ("HOOKONCE__DESTINATIONS__N8N__RETRY__INITIAL", "50ms"),
        ("HOOKONCE__DESTINATIONS__N8N__RETRY__MAX", "100ms"),
    ];
    let ingest = app.spawn("hookonce-ingest", &[], &[("SHOP_TOKEN", "t")]).ready().await;
    let _worker = app.worker_with(&hasty).await;
    app.shrink_duplicate_window().await;

    ingest.post("a").await;
    app.reaches("n8n", "a", State::Failed).await;

    // This test has one thread, so no call comes before the sink knows its answers.
    let n8n = Sink::on(port).await;
    let seen = AtomicUsize::new(0);
    n8n.answer(move |_| match seen.fetch_add(1, Ordering::SeqCst) {
        0 | 1 => Html("n8n is starting up. Please wait").into_response(),
        2 | 3 => StatusCode::NOT_FOUND.into_response(),
        _ => Json(json!({ "execution": "1" })).into_response(),
    });
    let record = app.reaches("n8n", "a", State::Completed).await;
    assert_eq!(record.output.unwrap(), r#"{"execution":"1"}"#);

    ingest.post_again("a").await;
    app.drained().await;
    let calls = n8n.calls();
    assert_eq!(calls.len(), 5);

    let workflow: Value = serde_json::from_str(WORKFLOW).unwrap();
    let webhook = &workflow["nodes"][0]["parameters"];
    assert_eq!(calls[4].uri.path(), format!("/webhook/{}", webhook["path"].as_str().unwrap()));
    assert_eq!(webhook["responseMode"], "lastNode");
}

#[tokio::test]
async fn the_start_up_page_is_no_success_without_expect_either() {
    let app = Pipeline::to_sink("retry.initial = '10ms'").await;
    app.sink.answer(|call| match call.attempt() {
        1 => Html("n8n is starting up. Please wait"),
        _ => Html("done"),
    });
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    assert_eq!(app.reaches("app", "a", State::Completed).await.output.unwrap(), "done");
}

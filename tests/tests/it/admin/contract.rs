//! What other people's programs rely on: the OpenAPI document, and the metrics' names and labels.
//! After a deliberate change, run these with `INSTA_UPDATE=always` and review the diff.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::process::Command;

use hookonce_streams::Stream;
use hookonce_tests::*;
use http::StatusCode;

use crate::admin::fixture::*;

#[tokio::test]
async fn the_openapi_document_changes_only_on_purpose() {
    let fixture = AdminFixture::open("").await;
    insta::assert_snapshot!(
        "openapi",
        fixture.request("GET", "/openapi.json", &[], "").await.text()
    );
}

#[tokio::test]
async fn metrics_pass_promtool_and_keep_their_names() {
    let [listen, monitor] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let table = format!(
        "[proxies.api]\nlisten = '{listen}'\nmonitor = '{monitor}'\nupstream = '{{sink}}'\nscope = []"
    );
    let fixture = AdminFixture::open(&table).await;
    let mut proxy = fixture.spawn("hookonce", &["proxy"], &[]);
    proxy.monitor = format!("http://{monitor}");
    let proxy = proxy.ready().await;

    // A series with labels appears once its event has happened.
    for body in [1, 2] {
        fixture.ingest.offer(crate::admin::copies::version("changed", body)).await;
    }
    fixture.shrink_duplicate_window().await;
    let worker = fixture.bury(&["dead"]).await;
    fixture.ingest.post("done").await;
    fixture.drained().await;
    fixture.offer_later(&fixture.ingest, r#"{"id":"done","changed":1}"#.into()).await;
    fixture.drained().await;
    post(&format!("{}/webhooks/nowhere", fixture.ingest.url), &[], "").await;
    post(&format!("http://{listen}"), &[("idempotency-key", "1")], "{}").await;
    fill_dead(&fixture).await;
    fixture.sink.answer(|_| StatusCode::GONE);
    fixture.ingest.post("homeless").await;
    until("a copy has failed", async || worker.metric("hookonce_worker_copy_failures").await > 0.0)
        .await;

    let services = [
        ("ingest", &fixture.ingest),
        ("worker", &worker),
        ("proxy", &proxy),
        ("admin", &fixture.admin),
    ];
    for (name, service) in services {
        let metrics = get(&format!("{}/metrics", service.monitor)).await.unwrap().text();
        std::fs::write(fixture.path("metrics"), &metrics).unwrap();
        let checked = Command::new("promtool")
            .args(["check", "metrics"])
            .env("PATH", search_path())
            .stdin(File::open(fixture.path("metrics")).unwrap())
            .output()
            .expect("promtool is missing; run scripts/setup --tests");
        assert!(checked.status.success(), "{name}: {checked:?}");
        insta::assert_snapshot!(format!("{name}_metrics"), outline(&metrics));
    }
}

async fn fill_dead(fixture: &AdminFixture) {
    let streams = fixture.streams().await;
    let dead = streams.get(Stream::Dead).await.unwrap();
    let mut config = dead.cached_info().config.clone();
    config.max_bytes = dead.cached_info().state.bytes.cast_signed() + 1;
    streams.jetstream().update_stream(config).await.unwrap();
}

/// A line for each metric: its name, its type and its labels.
fn outline(metrics: &str) -> String {
    let mut labels = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut metric = "";
    for line in metrics.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            metric = name_and_type;
            labels.entry(metric).or_default();
        } else if let Some((_, pairs)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            let names = pairs.split(',').filter_map(|pair| Some(pair.split_once('=')?.0));
            labels.entry(metric).or_default().extend(names.filter(|name| *name != "le"));
        }
    }
    labels.iter().map(|(metric, labels)| format!("{metric} {labels:?}\n")).collect()
}

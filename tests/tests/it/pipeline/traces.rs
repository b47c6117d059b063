//! One trace from ingest, through NATS, to the destination.

use hookonce_tests::*;

#[tokio::test]
async fn ingest_the_worker_and_the_destination_share_a_trace() {
    let (app, collector) = tokio::join!(Pipeline::to_sink(""), Sink::start());
    let otel = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url())];
    let mut ingest = app.spawn("hookonce-ingest", &[], &otel).ready().await;
    let mut worker = app.worker_with(&otel).await;
    ingest.offer(r#"{"id":"a","card":"4242424242424242"}"#).await;
    let trace = hex::decode(&app.sink.called(1).await[0].header("traceparent")[3..35]).unwrap();
    // Each sends what it still holds as it stops.
    for service in [&mut ingest, &mut worker] {
        service.signal(Signal::TERM);
        service.exit().await;
    }

    let exports = collector.calls();
    let holds =
        |export: &Call, part: &[u8]| export.body.windows(part.len()).any(|window| window == part);
    for service in ["hookonce-ingest", "hookonce-worker"] {
        assert!(
            exports.iter().any(|export| export.uri == "/v1/traces"
                && holds(export, service.as_bytes())
                && holds(export, &trace)),
            "{service}"
        );
    }
    assert!(!exports.iter().any(|export| holds(export, b"4242424242424242")));
}

#[tokio::test]
async fn an_absent_collector_costs_only_a_warning() {
    let app = Pipeline::to_sink("").await;
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    let worker = app
        .worker_with(&[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &nowhere),
            ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ])
        .await;
    app.ingest().await.post("a").await;
    worker.logs("cannot send traces").await;
    assert_eq!(app.sink.ids(), ["a"]);
}

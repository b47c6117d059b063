//! Whom `ca` trusts, and handshakes that fail late.

use hookonce_records::State;
use hookonce_tests::*;

use crate::clients::both::Both;

async fn before_tls(own: &Certificates, ca: &str, clients: Option<&Certificates>) -> (Both, Sink) {
    let sink = Sink::start().await;
    let url = format!("https://127.0.0.1:{}", tls_before(sink.port, own, clients).await);
    (Both::before(&url, &format!("ca = {ca:?}")).await, sink)
}

/// Nothing ran, so the event waits and the key is free. Gives the event's error.
async fn is_unreachable(both: &Both, sink: &Sink) -> String {
    both.ingest.post("a").await;
    let record = both.app.reaches("app", "a", State::Failed).await;
    for size in [0, 0, 1, 4 << 20] {
        assert_eq!(both.charge("k", vec![0; size]).await.status, 502, "{size}");
    }
    assert!(sink.calls().is_empty());
    record.error().unwrap().into()
}

#[tokio::test]
async fn a_servers_own_certificate_is_trusted_for_its_names() {
    for (common_name, others) in [("app", &["127.0.0.1"][..]), ("127.0.0.1", &[])] {
        let own = Certificates::self_signed(common_name, others, 2100);
        let (both, _sink) = before_tls(&own, &own.certificate(), None).await;
        both.ingest.post("a").await;
        both.app.reaches("app", "a", State::Completed).await;
        assert_eq!(both.charge("k", "").await.status, 200);
    }
}

#[tokio::test]
async fn another_certificate_another_host_or_an_expired_one_is_refused() {
    let make = Certificates::self_signed;
    let lookalike = make("app", &["127.0.0.1"], 2100);
    for (own, ca, cause) in [
        (make("app", &["127.0.0.1"], 2100), Some(&lookalike), "invalid peer certificate"),
        (make("127.0.0.1", &["other.example"], 2100), None, "not valid for name"),
        (make("other.example", &[], 2100), None, "not valid for name"),
        (make("app", &["127.0.0.1"], 2001), None, "Expired"),
    ] {
        let (both, sink) = before_tls(&own, &ca.unwrap_or(&own).certificate(), None).await;
        let error = is_unreachable(&both, &sink).await;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_demand_for_a_client_certificate_is_a_connect_error() {
    let own = Certificates::generate();
    let (both, sink) = before_tls(&own, &own.ca(), Some(&own)).await;
    let error = is_unreachable(&both, &sink).await;
    assert!(error.starts_with("cannot connect: the server wants a client certificate"), "{error}");
}

//! Each different event runs once, whatever shape its body has.

use hookonce_tests::*;

use crate::senders::{body, delivered};

/// `{"id":"d1","type":"order.paid"}`, in zlib's format.
const DEFLATE: &str = "789cab56ca4c51b2524a3154d2512aa92c4805b2f38b52528bf40a128112b50091d109b5";

#[tokio::test]
async fn a_body_that_only_begins_like_another_arrives_too() {
    let app = Pipeline::to_sink("").await;
    let (ingest, _worker) = app.start().await;
    let mut sent = [
        "{\"id\":\"a\"}\n",
        "{\"id\":\"a\"}\n{\"id\":\"b\"}\n",
        r#"{"id":"shop","id":"e1"}"#,
        r#"{"id":"shop","id":"e2"}"#,
        r#"{"id":"k","total":4"#,
        r#"{"id":"k","total":4999}"#,
    ];
    for duplicate in [false, true] {
        for body in sent {
            assert_eq!(ingest.offer(body).await.json()["duplicate"], duplicate, "{body}");
        }
    }
    sent.sort();
    assert_eq!(delivered(&app, body).await, sent);
}

#[tokio::test]
async fn multipart_and_deflate_are_routed_by_type_and_delivered_as_sent() {
    let app = Pipeline::to_sink(r#"types = ["order.paid"]"#).await;
    let (ingest, _worker) = app.start().await;
    let url = format!("{}/webhooks/test", ingest.url);
    let form = |boundary: &str| {
        let part =
            |name| format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n");
        format!("{}\r\nm1\r\n{}\r\norder.paid\r\n--{boundary}--\r\n", part("id"), part("type"))
    };
    for boundary in ["first", "second"] {
        let kind = format!("multipart/form-data; boundary={boundary}");
        let answer = post(&url, &[("Content-Type", &kind)], form(boundary)).await;
        assert_eq!(answer.json()["id"], event_id("m1").to_string());
    }
    let deflated = hex::decode(DEFLATE).unwrap();
    let answer = post(&url, &[("Content-Encoding", "Deflate")], deflated).await;
    assert_eq!(answer.json()["id"], event_id("d1").to_string());

    let seen = delivered(&app, |call| hex::encode(&call.body)).await;
    assert_eq!(seen, [&hex::encode(form("first")), DEFLATE]);
}

#[tokio::test]
async fn an_id_of_several_parts_or_none_at_all_keeps_like_events_apart() {
    let app = Pipeline::new(
        r#"sources.shop = { provider = "none", id = { all = ["body:/order", "body:/status"] } }
           sources.mollie = { provider = "none", id = "none" }
           destinations.app = { sources = ["shop", "mollie"], url = "{sink}" }"#,
    )
    .await;
    let (ingest, _worker) = app.start().await;
    let sent = [
        ("mollie", "id=tr_1"),
        ("shop", "order=1&status=paid"),
        ("shop", "order=1&status=refunded"),
    ];
    for (source, body) in sent.repeat(2) {
        post(&format!("{}/webhooks/{source}", ingest.url), &[], body).await;
    }
    assert_eq!(delivered(&app, body).await, [sent[0].1, sent[0].1, sent[1].1, sent[2].1]);
}

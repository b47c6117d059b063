//! A true retry has its first copy's fingerprint, and a changed copy has another.

use hookonce_providers::Request;
use serde_json::json;

use crate::support::*;
use crate::vectors::{VECTORS, vector};

#[test]
fn every_providers_retry_is_an_exact_copy() {
    // Adyen's is laid out afresh, which makes it another body.
    let retries = VECTORS.iter().filter(|v| v.name == "retry" && v.provider.name() != "adyen");
    let retries = Vec::from_iter(retries);
    assert!(retries.len() > 10);
    for retry in retries {
        let [first, again] = [vector(retry.provider.name(), "first-delivery"), retry]
            .map(|vector| event(&vector.provider(), &vector.request()).fingerprint);
        assert_eq!(first, again, "{}", retry.provider);
    }
}

#[test]
fn only_the_fields_that_a_preset_names_may_vary() {
    for (name, body) in [
        ("stripe", r#"{"id":"a","pending_webhooks":VARIES,"data":{"pending_webhooks":MATTERS}}"#),
        ("paddle", r#"{"event_id":"a","notification_id":"VARIES","data":MATTERS}"#),
        ("linear", r#"{"data":MATTERS,"webhookTimestamp":1767225600VARIES}"#),
        ("mailgun", r#"{"event-data":{"id":"a","timestamp":1,"n":MATTERS},"signature":VARIES}"#),
        (
            "hubspot",
            r#"[{"portalId":1,"subscriptionId":1,"eventId":1,"objectId":1,"occurredAt":1,
                "attemptNumber":VARIES,"propertyValue":MATTERS}]"#,
        ),
        (
            "adyen",
            r#"{"notificationItems":[{"NotificationRequestItem":{"pspReference":"a",
                "eventCode":"CAPTURE","success":"true","eventDate":"VARIES","reason":"MATTERS"}}]}"#,
        ),
        (
            "meta",
            r#"{"entry":[{"time":VARIES,"messaging":[{"message":{"mid":"a","text":"MATTERS"}}]}]}"#,
        ),
    ] {
        let copy = |varies, matters| {
            only(name, body.replace("VARIES", varies).replace("MATTERS", matters))
        };
        let (first, retry, changed) = (copy("100", "1"), copy("200", "1"), copy("100", "2"));
        assert!(first.key == retry.key && first.key == changed.key, "{name}");
        assert_eq!(first.fingerprint, retry.fingerprint, "{name}");
        assert_ne!(first.fingerprint, changed.fingerprint, "{name}");
    }
}

#[test]
fn regrouping_a_batch_changes_no_fingerprint() {
    let alone = only("hubspot", "[ {\"n\":2,\"attemptNumber\":10} ]\r\n");
    let together = split("hubspot", r#"[{"n":1},{"n":2,"attemptNumber":0}]"#);
    assert_eq!(alone.fingerprint, together[1].fingerprint);
}

#[test]
fn the_type_query_and_suffix_count_where_they_are_content() {
    let none = provider_with("none", |settings| {
        settings.id = Some(parse(json!("body:/id")));
        settings.event_type = Some(parse(json!("header:X-Type")));
    });
    let first = post(&[], "id=a");
    for changed in [
        with_headers(first.clone(), &[("X-Type", "t")]),
        with_query(first.clone(), "n=1"),
        Request { path_suffix: Some("a".into()), ..first.clone() },
    ] {
        assert_ne!(event(&none, &first).fingerprint, event(&none, &changed).fingerprint);
    }
    let stripe = provider("stripe");
    let [plain, queried] = [sample(&stripe, "a"), with_query(sample(&stripe, "a"), "n=1")];
    assert_eq!(event(&stripe, &plain).fingerprint, event(&stripe, &queried).fingerprint);
}

//! Different events to which a provider gives one id, and the ordinary ones that keep theirs.

use hookonce_core::id::DedupKey;
use serde_json::{Value, json};

use crate::support::*;

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

#[test]
fn adyen_adds_what_tells_reports_comments_and_tokens_apart() {
    let item = json!({
        "pspReference": "R", "success": "true", "merchantAccountCode": "ShopEU", "reason": "r",
        "originalReference": "P1", "additionalData": { "issuerComments.type": "anyStage" },
    });
    for (code, expected) in [
        ("REPORT_AVAILABLE", "R:REPORT_AVAILABLE:true:ShopEU"),
        ("ISSUER_COMMENTS", "R:ISSUER_COMMENTS:true:anyStage"),
        ("RECURRING_CONTRACT", "R:RECURRING_CONTRACT:true:P1"),
        ("AUTHORISATION", "R:AUTHORISATION:true"),
        ("REFUND", "R:REFUND:true"),
    ] {
        for date in ["2026-01-01", "2026-01-02"] {
            let item = merged(item.clone(), json!({ "eventCode": code, "eventDate": date }));
            let body = json!({ "notificationItems": [{ "NotificationRequestItem": item }] });
            assert_eq!(only("adyen", body).key, id(expected));
        }
    }
}

#[test]
fn each_message_about_a_hubspot_association_is_an_event() {
    let item = json!({
        "portalId": 1, "subscriptionId": 2, "eventId": 3, "occurredAt": 4, "fromObjectId": 5,
        "toObjectId": 6, "associationType": "A", "isPrimaryAssociation": false, "associationRemoved": false,
    });
    for (more, expected) in [
        (json!({}), "1:2:3:5:6:A:4"),
        (json!({ "attemptNumber": 3 }), "1:2:3:5:6:A:4"),
        (json!({ "isPrimaryAssociation": true }), "1:2:3:5:6:A:4:isPrimaryAssociation"),
        (json!({ "associationRemoved": true }), "1:2:3:5:6:A:4:associationRemoved"),
        (json!({ "associationTypeId": 279 }), "1:2:3:5:6:A:4:279"),
        (json!({ "objectId": 5, "toObjectId": 7 }), "1:2:3:5:7:A:4"),
    ] {
        assert_eq!(only("hubspot", json!([merged(item.clone(), more)])).key, id(expected));
    }
}

#[test]
fn hubspots_type_has_two_spellings() {
    let type_of = |item| only("hubspot", json!([item])).event_type.unwrap();
    assert_eq!(type_of(json!({ "eventType": "contact.creation" })), "contact.creation");
    assert_eq!(type_of(json!({ "eventType": "a", "subscriptionType": "b" })), "b");
}

fn woocommerce(topic: &str, delivery: &str, shop: &str, body: &str) -> DedupKey {
    let provider = provider("woocommerce");
    let headers = [
        ("X-WC-Webhook-Topic", topic),
        ("X-WC-Webhook-Delivery-ID", delivery),
        ("X-WC-Webhook-Source", shop),
    ];
    event(&provider, &with_headers(signed(&provider, body), &headers)).key
}

#[test]
fn woocommerces_deletions_and_actions_go_by_content_and_delivery() {
    for topic in ["product.deleted", "action.woocommerce_add_to_cart"] {
        let first = woocommerce(topic, "d1", "s1", r#"{"id":52}"#);
        assert_eq!(first, woocommerce(topic, "d1", "s1", r#"{"id":52}"#));
        assert_ne!(first, woocommerce(topic, "d2", "s1", r#"{"id":52}"#));
        assert_ne!(first, woocommerce(topic, "d1", "s2", r#"{"id":52}"#));
        assert_ne!(first, woocommerce(topic, "d1", "s1", r#"{"id":53}"#));
        assert_ne!(first, woocommerce("order.deleted", "d1", "s1", r#"{"id":52}"#));
    }
}

// Records are stored under these, so a change here would run old events again.
#[test]
fn ordinary_events_without_an_id_keep_their_hashes() {
    let feed = r#"{"object":"page","entry":[{"id":"1","time":5,"changes":[{"field":"feed","value":{"n":1}}]}]}"#;
    for (key, digest) in [
        (
            woocommerce("order.created", "d1", "s1", r#"{"id":52}"#),
            "d084f30461cf221db5f91e52d312c1128ebd22cd20879b386d351c1a6922e820",
        ),
        (
            only("meta", feed).key,
            "18d10cbd67841018300560c355bc54b3e63a759353b6a4c278d6ee206754ec35",
        ),
    ] {
        assert_eq!(key, DedupKey::Content(hex::decode(digest).unwrap().try_into().unwrap()));
    }
}

#[test]
fn only_a_github_app_is_added_to_the_guid() {
    let github = provider("github");
    for (target, number, expected) in [
        ("integration", "11", "g:11"),
        ("integration", "12", "g:12"),
        ("repository", "11", "g"),
        ("organization", "12", "g"),
    ] {
        let headers = [
            ("X-GitHub-Hook-Installation-Target-Type", target),
            ("X-GitHub-Hook-Installation-Target-ID", number),
        ];
        assert_eq!(event(&github, &with_headers(sample(&github, "g"), &headers)).key, id(expected));
    }
}

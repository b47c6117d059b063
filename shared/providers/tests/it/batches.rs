//! A batch becomes one event per item, each a batch of one.

use hookonce_providers::Rejection;
use serde_json::json;

use crate::support::*;
use crate::vectors::vector;

#[test]
fn an_item_keeps_its_own_bytes() {
    let events = split("hubspot", r#"[ {"n": 9007199254740993, "s":"\/"} , {"n":1.10} ]"#);
    assert_eq!(events[0].body, r#"[{"n": 9007199254740993, "s":"\/"}]"#);
    assert_eq!(events[1].body, r#"[{"n":1.10}]"#);
}

#[test]
fn an_item_without_an_id_is_the_same_event_however_it_is_grouped() {
    let (together, alone) =
        (split("hubspot", r#"[{"n":1},{"n":2}]"#), split("hubspot", "[ {\"n\":2} ]\r\n"));
    assert_ne!(together[0].key, together[1].key);
    assert_eq!(together[1].key, alone[0].key);
    assert_eq!(alone[0].body, "[ {\"n\":2} ]\r\n");
}

#[test]
fn a_hubspot_association_is_the_same_event_on_retry() {
    let key = |to: u8, attempt: u8| {
        let item = json!([{
            "portalId": 1, "subscriptionId": 2, "eventId": 3, "occurredAt": 4, "attemptNumber": attempt,
            "fromObjectId": 5, "toObjectId": to, "associationType": "CONTACT_TO_COMPANY",
        }]);
        split("hubspot", item).remove(0).key
    };
    assert_eq!(key(6, 0), key(6, 1));
    assert_ne!(key(6, 0), key(7, 0));
}

#[test]
fn a_body_that_is_not_the_usual_batch_is_kept_whole() {
    for name in ["hubspot", "meta"] {
        for body in ["[]", "{}", r#"{"entry":[]}"#, r#"{"entry":7}"#, "[1,2", "[1,2] [3]", "text"] {
            let [event] = split(name, body).try_into().unwrap();
            assert_eq!((event.body, event.split), (body.into(), false), "{name}");
        }
    }
}

#[test]
fn each_adyen_item_still_verifies_alone() {
    let batch = vector("adyen", "batch");
    let adyen = batch.provider();
    let items = events(&adyen, &batch.request());
    assert_eq!(items.len(), 2);
    for item in items {
        assert_eq!(event(&adyen, &post(&[], &item.body)).key, item.key);
        assert_eq!(bodies(&[item])[0]["live"], "false");
    }
}

#[test]
fn a_whatsapp_message_travels_with_its_own_sender() {
    let (ann, bob) = (json!({ "wa_id": "1" }), json!({ "wa_id": "2" }));
    let (first, second) = (json!({ "id": "a", "from": "1" }), json!({ "id": "b", "from": "2" }));
    let status = json!({ "id": "c", "status": "read" });
    let value =
        json!({ "contacts": [ann, bob], "messages": [first, second], "statuses": [status] });
    let events = split("meta", whatsapp(value));
    let expected = [
        json!({ "contacts": [ann], "messages": [first] }),
        json!({ "contacts": [bob], "messages": [second] }),
        json!({ "contacts": [ann, bob], "statuses": [status] }),
    ];
    assert_eq!(bodies(&events), expected.map(whatsapp));
    assert_eq!(Vec::from_iter(events.into_iter().map(|e| e.key)), ["a", "b", "c:read"].map(id));
}

#[test]
fn each_group_members_receipt_is_its_own_event() {
    let read = |member| json!({ "id": "a", "status": "read", "recipient_participant_id": member });
    let events = split("meta", whatsapp(json!({ "statuses": [read("1"), read("2")] })));
    assert_ne!(events[0].key, events[1].key);
}

#[test]
fn metas_other_entries_and_changes_are_all_kept() {
    let (x, y) = (json!({ "field": "x", "value": { "n": 1 } }), json!({ "field": "y" }));
    let other = json!({ "id": "2", "changed_fields": ["name", "email"] });
    let events = split("meta", json!({ "entry": [{ "changes": [x, y] }, other] }));
    let entries = [json!({ "changes": [x] }), json!({ "changes": [y] }), other];
    assert_eq!(bodies(&events), entries.map(|entry| json!({ "entry": [entry] })));
}

#[test]
fn a_batch_has_at_most_ten_thousand_items() {
    assert_eq!(split("hubspot", json!(vec![0; 10_000])).len(), 10_000);
    let hubspot = provider("hubspot");
    let rejection = hubspot.receive(&signed(&hubspot, json!(vec![0; 10_001]).to_string()), NOW);
    assert_eq!(rejection.unwrap_err().to_string(), "the batch has more than 10000 items");
}

#[test]
fn splitting_cannot_multiply_a_body_without_bound() {
    let meta = provider_with("meta", |settings| settings.max_body = 10_000);
    let body = whatsapp(json!({ "padding": "x".repeat(5_000), "messages": vec![0; 100] }));
    let rejection = meta.receive(&signed(&meta, body.to_string()), NOW).unwrap_err();
    assert_eq!(rejection, Rejection::SplitTooLarge { limit: 40_000 });
}

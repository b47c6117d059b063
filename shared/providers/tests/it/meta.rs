//! WhatsApp's groups and user ids, and Messenger's and Instagram's items.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::*;

fn page(time: u64, items: Value) -> Value {
    json!({ "object": "page", "entry": [{ "id": "9", "time": time, "messaging": items }] })
}

#[test]
fn each_members_receipt_has_its_own_id_and_contact() {
    for (in_status, in_contact) in [
        ("recipient_participant_id", "wa_id"),
        ("participant_recipient_id", "wa_id"),
        ("recipient_participant_user_id", "user_id"),
    ] {
        let read = |member| json!({ "id": "g", "status": "read", "recipient_id": "group", in_status: member });
        let contacts = ["2", "1"].map(|member| json!({ in_contact: member }));
        let value = json!({ "contacts": contacts, "statuses": [read("1"), read("2")] });
        let events = split("meta", whatsapp(value));
        let alone = ["1", "2"].map(|member| {
            whatsapp(json!({ "contacts": [{ in_contact: member }], "statuses": [read(member)] }))
        });
        assert_eq!(bodies(&events), alone);
        assert_eq!([&events[0].key, &events[1].key], [&id("g:read:1"), &id("g:read:2")]);
        assert_eq!(events[1].fingerprint, only("meta", &alone[1]).fingerprint);
    }
}

#[test]
fn a_receipt_with_a_phone_number_keeps_its_id_beside_a_user_id() {
    let status = json!({
        "id": "g", "status": "read", "recipient_participant_id": "1555", "recipient_participant_user_id": "US.1",
    });
    assert_eq!(only("meta", whatsapp(json!({ "statuses": [status] }))).key, id("g:read:1555"));
}

#[test]
fn a_message_never_travels_with_another_messages_sender() {
    let messages = ["US.1", "US.2", "US.3"].map(|user| json!({ "id": user, "from_user_id": user }));
    let (ann, bob) = (json!({ "user_id": "US.1" }), json!({ "user_id": "US.2" }));
    let events = split("meta", whatsapp(json!({ "contacts": [bob, ann], "messages": messages })));
    let expected = [
        json!({ "contacts": [ann], "messages": [messages[0]] }),
        json!({ "contacts": [bob], "messages": [messages[1]] }),
        json!({ "messages": [messages[2]] }),
    ];
    assert_eq!(bodies(&events), expected.map(whatsapp));
}

#[test]
fn a_placeholder_does_not_stop_the_message_that_follows_it() {
    let key = |message| only("meta", whatsapp(json!({ "messages": [message] }))).key;
    let placeholder = json!({ "id": "p", "type": "unsupported", "errors": [{ "code": 131060 }] });
    assert_eq!(key(placeholder), id("p:unsupported"));
    assert_eq!(key(json!({ "id": "p", "type": "text" })), id("p"));
}

#[test]
fn each_messenger_item_is_one_typed_event_however_and_whenever_it_is_sent() {
    let (items, types): (Vec<_>, Vec<_>) = [
        (json!({ "message": { "mid": "m_1" } }), "messages"),
        (json!({ "message": { "mid": "m_2" } }), "messages"),
        (json!({ "message": { "mid": "m_2", "is_deleted": true } }), "messages"),
        (json!({ "message": { "mid": "m_2", "is_echo": true } }), "message_echoes"),
        (json!({ "read": { "mid": "m_2" } }), "message_reads"),
        (json!({ "reaction": { "mid": "m_2", "action": "react" } }), "message_reactions"),
        (json!({ "reaction": { "mid": "m_2", "action": "unreact" } }), "message_reactions"),
        (json!({ "message_edit": { "mid": "m_2", "num_edit": 1 } }), "message_edits"),
        (json!({ "postback": { "mid": "m_2" } }), "messaging_postbacks"),
        (json!({ "something_new": {} }), "messaging"),
    ]
    .into_iter()
    .unzip();
    let events = split("meta", page(1, json!(items)));
    assert_eq!(events.iter().map(|event| &event.key).collect::<HashSet<_>>().len(), items.len());
    assert_eq!(events[1].key, id("m_2"));
    for ((event, item), kind) in events.iter().zip(&items).zip(types) {
        let alone = only("meta", page(20, json!([item])));
        assert_eq!((&event.key, event.fingerprint), (&alone.key, alone.fingerprint), "{item}");
        assert_eq!(event.event_type.as_deref(), Some(kind));
        assert_eq!(event.body, page(1, json!([item])).to_string());
    }
}

#[test]
fn an_entry_with_several_lists_gives_each_item_once() {
    let (change, item) = (json!([{ "field": "comments" }]), json!([{ "message": { "mid": "m" } }]));
    let entry = json!({ "changes": change, "messaging": item, "standby": item });
    let events = split("meta", json!({ "object": "instagram", "entry": [entry] }));
    let entries =
        [json!({ "changes": change }), json!({ "messaging": item }), json!({ "standby": item })];
    assert_eq!(
        bodies(&events),
        entries.map(|entry| json!({ "object": "instagram", "entry": [entry] }))
    );
    assert_ne!(events[1].key, events[2].key);
    assert_eq!(events[2].event_type.as_deref(), Some("standby"));
}

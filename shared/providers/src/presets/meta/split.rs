//! Meta nests its batches three deep: entries, their changes, and those changes' items.

use crate::Rejection;
use crate::batch::{self, Batch};
use crate::json::{self, Object};

pub(super) fn split(body: &[u8], batch: &mut Batch) -> Result<(), Rejection> {
    let Ok(body) = str::from_utf8(body) else {
        return Ok(());
    };
    each(body, &["entry", "changes"], &mut |item| batch.push(item))
}

type Emit<'a> = &'a mut dyn FnMut(String) -> Result<(), Rejection>;

fn list<'a>(object: &Object<'a>, key: &str) -> Result<Vec<&'a str>, Rejection> {
    batch::elements(object.get(key).unwrap_or_default().as_bytes())
}

/// Emits a copy of `text` for each item under the nested `arrays`. What has no such array is
/// emitted whole, so that a shape we do not know is never dropped.
fn each(text: &str, arrays: &[&str], emit: Emit<'_>) -> Result<(), Rejection> {
    let Some(object) = Object::parse(text.as_bytes()) else {
        return emit(text.to_owned());
    };
    let Some((key, deeper)) = arrays.split_first() else {
        return each_in_change(text, &object, emit);
    };
    let elements = list(&object, key)?;
    if elements.is_empty() {
        return emit(text.to_owned());
    }
    elements.into_iter().try_for_each(|element| {
        each(element, deeper, &mut |item| emit(object.with_only(key, &item)))
    })
}

fn each_in_change(text: &str, change: &Object<'_>, emit: Emit<'_>) -> Result<(), Rejection> {
    let value = change.get("value").and_then(|value| Object::parse(value.as_bytes()));
    let Some(mut value) = value else {
        return emit(text.to_owned());
    };
    let (messages, statuses) = (list(&value, "messages")?, list(&value, "statuses")?);
    if messages.is_empty() && statuses.is_empty() {
        return emit(text.to_owned());
    }
    let contacts: Vec<_> = (list(&value, "contacts")?.into_iter())
        .filter_map(|contact| Some((json::text(contact.as_bytes(), &["wa_id"])?, contact)))
        .collect();
    value.remove("messages");
    value.remove("statuses");

    let messages = messages.into_iter().map(|message| ("messages", message));
    for (key, item) in messages.chain(statuses.into_iter().map(|status| ("statuses", status))) {
        // Handlers pair `messages[0]` with `contacts[0]`, which must then be its sender.
        let from = json::text(item.as_bytes(), &["from"]);
        let sender = contacts.iter().find(|(id, _)| Some(id) == from.as_ref());
        let sender = sender.map(|(_, contact)| format!("[{contact}]"));
        let mut value = value.clone();
        if let Some(sender) = &sender {
            value.set("contacts", sender);
        }
        emit(change.with("value", &value.with_only(key, item)))?;
    }
    Ok(())
}

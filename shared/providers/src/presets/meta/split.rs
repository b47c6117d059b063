//! Meta nests its batches: entries hold Messenger's items, or changes that hold WhatsApp's.

use hookonce_rules::json::Object;

use super::contacts::Contacts;
use super::identity::CHANNELS;
use crate::Rejection;
use crate::batch::{self, Batch};

type Emit<'a> = &'a mut dyn FnMut(String) -> Result<(), Rejection>;

pub(super) fn split(body: &[u8], batch: &mut Batch) -> Result<(), Rejection> {
    let Ok(body) = str::from_utf8(body) else {
        return Ok(());
    };
    let Some(entries) = Lists::of(body, &["entry"])? else {
        return batch.push(body.to_owned());
    };
    entries.items.iter().try_for_each(|(key, entry)| {
        each_in_entry(entry, &mut |item| batch.push(entries.alone(key).with_only(key, &item)))
    })
}

fn each_in_entry(entry: &str, emit: Emit<'_>) -> Result<(), Rejection> {
    let Some(lists) = Lists::of(entry, &["changes", CHANNELS[0], CHANNELS[1]])? else {
        return emit(entry.to_owned());
    };
    lists.items.iter().try_for_each(|&(key, item)| {
        let mut emit = |item: String| emit(lists.alone(key).with_only(key, &item));
        if key == "changes" { each_in_change(item, &mut emit) } else { emit(item.to_owned()) }
    })
}

fn each_in_change(text: &str, emit: Emit<'_>) -> Result<(), Rejection> {
    let change = Object::parse(text.as_bytes());
    let value = change.as_ref().and_then(|change| change.get("value")).unwrap_or_default();
    let (Some(change), Some(lists)) = (change, Lists::of(value, &["messages", "statuses"])?) else {
        return emit(text.to_owned());
    };
    let all = batch::elements(lists.object.get("contacts").unwrap_or_default().as_bytes())?;
    let contacts = Contacts::new(&all, lists.items.iter().map(|(_, item)| *item));
    lists.items.iter().try_for_each(|&(key, item)| {
        let own = contacts.of(item).map(|own| format!("[{}]", own.join(",")));
        let mut value = lists.alone(key);
        match own.as_deref() {
            Some("[]") => value.remove("contacts"),
            Some(own) => value.set("contacts", own),
            None => {}
        }
        emit(change.with("value", &value.with_only(key, item)))
    })
}

/// An object, and the items in some of its lists.
struct Lists<'a> {
    object: Object<'a>,
    /// The lists that have items.
    keys: Vec<&'static str>,
    items: Vec<(&'static str, &'a str)>,
}

impl<'a> Lists<'a> {
    /// `None` if there is no item. Such a shape is passed on whole, so that it is never dropped.
    fn of(text: &'a str, keys: &[&'static str]) -> Result<Option<Self>, Rejection> {
        let Some(object) = Object::parse(text.as_bytes()) else {
            return Ok(None);
        };
        let mut lists = Self { object, keys: Vec::new(), items: Vec::new() };
        for &key in keys {
            let items = batch::elements(lists.object.get(key).unwrap_or_default().as_bytes())?;
            lists.keys.extend((!items.is_empty()).then_some(key));
            lists.items.extend(items.into_iter().map(|item| (key, item)));
        }
        Ok((!lists.items.is_empty()).then_some(lists))
    }

    /// The object without its other lists.
    fn alone(&self, key: &str) -> Object<'a> {
        let mut object = self.object.clone();
        self.keys.iter().filter(|other| **other != key).for_each(|other| object.remove(other));
        object
    }
}

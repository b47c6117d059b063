//! A body as selectors see it. What is stored and delivered is never this, but the original.

use std::cell::OnceCell;

use bytes::Bytes;

use crate::{Rejection, Request, decode_body, form, json};

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Its own bytes say whether it is JSON or a form: senders often get `Content-Type` wrong.
pub(crate) struct Payload {
    bytes: Bytes,
    is_form: bool,
    /// GitHub and Slack wrap their JSON in a form field called `payload`.
    wrapped: OnceCell<Option<Vec<u8>>>,
}

impl Payload {
    pub fn new(bytes: Bytes) -> Self {
        let bytes = if bytes.starts_with(BOM) { bytes.slice(BOM.len()..) } else { bytes };
        Self { is_form: form::is_form(bytes.trim_ascii_end()), bytes, wrapped: OnceCell::new() }
    }

    pub fn decode(request: &Request, limit: u64) -> Result<Self, Rejection> {
        decode_body(&request.headers, &request.body, limit).map(Self::new)
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn is_form(&self) -> bool {
        self.is_form
    }

    /// The string, number or form field at `path`.
    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<Vec<u8>> {
        let json = if self.is_form {
            let form = self.bytes.trim_ascii_end();
            if let [name] = path
                && let Some(value) = form::get(form, name.as_ref())
            {
                return Some(value);
            }
            self.wrapped.get_or_init(|| form::get(form, "payload")).as_deref()?
        } else {
            &self.bytes
        };
        json::text(json, path).map(String::into_bytes)
    }

    pub fn text(&self, path: &[&str]) -> Option<String> {
        String::from_utf8(self.get(path)?).ok()
    }
}

//! Standard Webhooks signatures, as hookonce makes them for a destination's `signing_secret`.

use std::fmt;

use http::HeaderMap;
use jiff::Timestamp;
use secrecy::SecretString;

use crate::keys::{Encoding, HmacKeys};
use crate::{SettingsError, header};

/// The standard's three headers, under one of its two spellings.
pub(crate) struct Names {
    pub id: &'static str,
    pub timestamp: &'static str,
    pub signature: &'static str,
}

pub(crate) const STANDARD: Names =
    Names { id: "webhook-id", timestamp: "webhook-timestamp", signature: "webhook-signature" };
pub(crate) const SVIX: Names =
    Names { id: "svix-id", timestamp: "svix-timestamp", signature: "svix-signature" };

pub struct Signer {
    pub(crate) keys: HmacKeys,
}

impl Signer {
    pub fn new(secrets: &[SecretString]) -> Result<Self, SettingsError> {
        Self::from_key("signing_secret", secrets)
    }

    pub(crate) fn from_key(
        key: &'static str,
        secrets: &[SecretString],
    ) -> Result<Self, SettingsError> {
        let decode =
            |text: &str| Encoding::Base64.decode(text.strip_prefix("whsec_").unwrap_or(text));
        let problem =
            "must be \"whsec_\" followed by base64, such as `openssl rand -base64 32` prints";
        let keys =
            HmacKeys::decode(secrets, decode).ok_or_else(|| SettingsError::new(key, problem))?;
        Ok(Self { keys })
    }

    /// Signs with every secret, in place of any Standard Webhooks headers that the provider sent.
    pub fn sign(&self, headers: &mut HeaderMap, id: &str, body: &[u8], now: Timestamp) {
        // Svix's libraries look for these first, and would check the provider's signature.
        for name in [SVIX.id, SVIX.timestamp, SVIX.signature] {
            headers.remove(name);
        }
        self.write(&STANDARD, headers, id, body, now);
    }

    pub(crate) fn write(
        &self,
        names: &Names,
        headers: &mut HeaderMap,
        id: &str,
        body: &[u8],
        now: Timestamp,
    ) {
        let timestamp = now.as_second().to_string();
        let signatures: Vec<_> = self
            .keys
            .sign_with_each(&message(id, &timestamp, body))
            .map(|tag| format!("v1,{}", Encoding::Base64.encode(tag)))
            .collect();
        header::set(headers, names.id, id);
        header::set(headers, names.timestamp, timestamp);
        header::set(headers, names.signature, signatures.join(" "));
    }
}

pub(crate) fn message<'a>(id: &'a str, timestamp: &'a str, body: &'a [u8]) -> [&'a [u8]; 5] {
    [id.as_bytes(), b".", timestamp.as_bytes(), b".", body]
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer").finish_non_exhaustive()
    }
}

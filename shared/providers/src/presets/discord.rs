//! Discord's interactions and its webhook events, which number their types differently.

use aws_lc_rs::signature::{ED25519, ParsedPublicKey};
use hookonce_rules::payload::Payload;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde_json::json;

use crate::keys::Encoding;
use crate::scheme::{Built, Scheme, Spec};
use crate::signature::{PublicKeySignature, SignatureHeader};
use crate::tolerance::Tolerance;
use crate::{Rejection, Reply, Request, Settings, SettingsError};

pub(super) const SPEC: Spec = Spec {
    headers: &["x-signature-ed25519", "x-signature-timestamp"],
    id: &[&["body:/id"]],
    event_type: &["body:/event/type", "body:/type"],
    ..Spec::new("discord", build)
};

struct Discord(PublicKeySignature);

enum Kind {
    InteractionPing,
    Component,
    Autocomplete,
    Command,
    EventPing,
    Event,
}

fn build(settings: &mut Settings) -> Built {
    let key = (settings.public_key.take())
        .and_then(|key| Encoding::Hex.decode(key.trim()))
        .and_then(|key| ParsedPublicKey::new(&ED25519, key).ok())
        .ok_or_else(|| {
            SettingsError::required("public_key", "the app's public key, 64 hex digits")
        })?;
    Ok(Box::new(Discord(PublicKeySignature {
        header: SignatureHeader::new("x-signature-ed25519", "", Encoding::Hex),
        timestamp_header: "x-signature-timestamp",
        key,
        tolerance: Tolerance::take(settings, Tolerance::UNLIMITED)?,
    })))
}

impl Kind {
    fn of(payload: &Payload) -> Self {
        if payload.get(&["event", "type"]).is_some() {
            return Self::Event;
        }
        match payload.text(&["type"]).as_deref() {
            Some("0") => Self::EventPing,
            Some("1") => Self::InteractionPing,
            Some("3") => Self::Component,
            Some("4") => Self::Autocomplete,
            _ => Self::Command,
        }
    }

    /// An interaction is deferred: the handler follows up through Discord's API.
    fn reply(&self) -> Reply {
        match self {
            Self::InteractionPing => Reply::json(&json!({ "type": 1 })),
            Self::Command => Reply::json(&json!({ "type": 5 })),
            Self::Component => Reply::json(&json!({ "type": 6 })),
            Self::Autocomplete => Reply::json(&json!({ "type": 8, "data": { "choices": [] } })),
            Self::EventPing | Self::Event => {
                Reply::empty(StatusCode::NO_CONTENT).with(CONTENT_TYPE, "application/json")
            }
        }
    }
}

impl Scheme for Discord {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.0.verify(request, now)
    }

    fn signed_handshake(&self, _request: &Request, payload: &Payload) -> Option<Reply> {
        let kind = Kind::of(payload);
        matches!(kind, Kind::InteractionPing | Kind::EventPing).then(|| kind.reply())
    }

    fn reply(&self, payload: &Payload) -> Option<Reply> {
        Some(Kind::of(payload).reply())
    }
}

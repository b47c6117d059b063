use hookonce_rules::payload::Payload;
use jiff::Timestamp;
use serde_json::json;

use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Delivery, Scheme, Spec};
use crate::signature::V0Signature;
use crate::tolerance::Tolerance;
use crate::{Rejection, Reply, Request, SampleError, Settings};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the app's secret token"),
    headers: &["x-zm-*"],
    event_type: &["body:/event"],
    re_signs: true,
    sample_type: "meeting.started",
    sample_body: r#"{"event":"$type","payload":{"object":{"uuid":"$id","topic":"Sample"}}}"#,
    ..Spec::new("zoom", build)
};

struct Zoom(V0Signature);

fn build(settings: &mut Settings) -> Built {
    Ok(Box::new(Zoom(V0Signature {
        signature_header: "x-zm-signature",
        timestamp_header: "x-zm-request-timestamp",
        keys: HmacKeys::take(settings)?,
        tolerance: Tolerance::take(settings, Tolerance::UNLIMITED)?,
    })))
}

impl Scheme for Zoom {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.0.verify(request, now)
    }

    /// Signs text of the caller's choosing, so it must never run before `verify`.
    fn signed_handshake(&self, request: &Request, payload: &Payload) -> Option<Reply> {
        payload.text(&["event"]).filter(|event| event == "endpoint.url_validation")?;
        let plain = payload.text(&["payload", "plainToken"])?;
        // During a rotation, Zoom knows only the secret that it signed with.
        let encrypted =
            Encoding::Hex.encode(self.0.signer(request).ok()?.sign(&[plain.as_bytes()]));
        Some(Reply::json(&json!({ "plainToken": plain, "encryptedToken": encrypted })))
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.0.write(&mut request.headers, &request.body, now);
        Ok(())
    }

    fn re_sign(&self, delivery: Delivery<'_>, now: Timestamp) {
        self.0.write(delivery.headers, delivery.body, now);
    }
}

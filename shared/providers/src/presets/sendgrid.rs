use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey};
use hookonce_rules::payload::Payload;
use jiff::Timestamp;

use crate::batch::Batch;
use crate::keys::Encoding;
use crate::scheme::{Built, Scheme, Spec, days};
use crate::signature::{PublicKeySignature, SignatureHeader};
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, Settings, SettingsError};

pub(super) const SPEC: Spec = Spec {
    headers: &["x-twilio-email-event-webhook-*"],
    id: &[&["body:/0/sg_event_id"]],
    event_type: &["body:/0/event"],
    dedup_window: days(2),
    ..Spec::new("sendgrid", build)
};

struct SendGrid(PublicKeySignature);

fn build(settings: &mut Settings) -> Built {
    let base64 = |key: String| key.lines().filter(|l| !l.starts_with("-----")).collect::<String>();
    let value = "the Signed Event Webhook's verification key, in base64 or PEM";
    let key = (settings.public_key.take())
        .and_then(|key| Encoding::Base64.decode(base64(key).trim()))
        .and_then(|key| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key).ok())
        .ok_or_else(|| SettingsError::required("public_key", value))?;
    Ok(Box::new(SendGrid(PublicKeySignature {
        header: SignatureHeader::new(
            "x-twilio-email-event-webhook-signature",
            "",
            Encoding::Base64,
        ),
        timestamp_header: "x-twilio-email-event-webhook-timestamp",
        key,
        tolerance: Tolerance::take(settings, Tolerance::UNLIMITED)?,
    })))
}

impl Scheme for SendGrid {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.0.verify(request, now)
    }

    fn split(&self, payload: &Payload, batch: &mut Batch) -> Result<(), Rejection> {
        batch.push_elements(payload)
    }
}

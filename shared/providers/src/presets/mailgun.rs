//! Mailgun signs a timestamp and a token inside the body, and nothing of the event itself.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::json;

use crate::json::{self, Object};
use crate::keys::{Encoding, Keys};
use crate::payload::Payload;
use crate::scheme::{Built, Scheme, Spec};
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, SampleError, Settings, identity};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the account's HTTP webhook signing key"),
    headers: &["x-mailgun-*"],
    event_type: &["body:/event-data/event"],
    sample_type: "delivered",
    sample_body: r#"{"event-data":{"id":"$id","event":"$type","timestamp":1767225600.0}}"#,
    ..Spec::new("mailgun", build)
};

struct Mailgun {
    keys: Keys,
    tolerance: Tolerance,
}

fn build(settings: &mut Settings) -> Built {
    Ok(Box::new(Mailgun {
        keys: Keys::take(settings)?,
        // Retries go on for about eight hours, and are reported to keep the first signature.
        tolerance: Tolerance::take(settings, Tolerance::minutes(9 * 60))?,
    }))
}

impl Scheme for Mailgun {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        let field = |name| {
            json::text(&request.body, &["signature", name])
                .ok_or_else(|| Rejection::Missing(format!("the body's signature.{name}")))
        };
        let (timestamp, token) = (field("timestamp")?, field("token")?);
        // A subaccount's event carries its parent's signature too.
        let signatures: Vec<_> = [Some(field("signature")?), field("parent-signature").ok()]
            .into_iter()
            .filter_map(|signature| Encoding::Hex.decode(&signature?))
            .collect();
        if !self.keys.verify(&[timestamp.as_bytes(), token.as_bytes()], &signatures) {
            return Err(Rejection::Mismatch("that `secret` is the signing key, not an API key"));
        }
        self.tolerance.check_seconds(&timestamp, now)
    }

    /// An id is unique only within a day.
    fn computed_id(&self, payload: &Payload) -> Option<Vec<u8>> {
        let id = payload.get(&["event-data", "id"]).filter(|id| !id.is_empty())?;
        let seconds: f64 = payload.text(&["event-data", "timestamp"])?.parse().ok()?;
        let day = Offset::UTC.to_datetime(Timestamp::from_second(seconds as i64).ok()?).date();
        Some(identity::join(vec![id, day.to_string().into_bytes()]))
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        let body = Object::parse(&request.body).ok_or(SampleError::BodyShape("a JSON object"))?;
        let (timestamp, token) = (now.as_second().to_string(), "sample");
        let tag = Encoding::Hex.encode(self.keys.sign(&[timestamp.as_bytes(), token.as_bytes()]));
        let signature = json!({ "timestamp": timestamp, "token": token, "signature": tag });
        request.body = body.with("signature", &signature.to_string()).into();
        Ok(())
    }
}

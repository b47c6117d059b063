use hookonce_rules::json;
use jiff::Timestamp;

use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Scheme, Spec};
use crate::signature::{BodySignature, SignatureHeader};
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, SampleError, Settings};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the webhook's signing secret"),
    headers: &["linear-*"],
    id: &[&["header:linear-delivery"]],
    event_type: &["body:/type"],
    varies_on_retry: &[&["webhookTimestamp"]],
    sample_type: "Issue",
    sample_body: r#"{"action":"create","type":"$type","data":{"id":"$id","title":"Sample"}}"#,
    ..Spec::new("linear", build)
};

struct Linear {
    signature: BodySignature,
    tolerance: Tolerance,
}

fn build(settings: &mut Settings) -> Built {
    let header = SignatureHeader::new("linear-signature", "", Encoding::Hex);
    Ok(Box::new(Linear {
        signature: BodySignature { header, keys: HmacKeys::take(settings)? },
        // Retries go on for seven hours, and may keep the first attempt's timestamp.
        tolerance: Tolerance::take(settings, Tolerance::minutes(8 * 60))?,
    }))
}

impl Scheme for Linear {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.signature.verify(request, now)?;
        // The body is signed, so a timestamp that is absent was left out by Linear itself.
        match json::text(&request.body, &["webhookTimestamp"]) {
            Some(timestamp) => self.tolerance.check_milliseconds(&timestamp, now),
            None => Ok(()),
        }
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.signature.sign(request, now)
    }
}

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::HMAC_SHA256;
use hookonce_rules::payload::Payload;
use hookonce_rules::selector::Fields;
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use crate::batch::Batch;
use crate::identity::Basis;
use crate::keys::{Encoding, HmacKeys};
use crate::public_url::PublicUrl;
use crate::scheme::{Built, Delivery, Scheme, Spec, days};
use crate::signature::SignatureHeader;
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, SampleError, Settings, header};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the app's client secret"),
    headers: &["x-hubspot-*"],
    event_type: &["body:/0/subscriptionType", "body:/0/eventType"],
    varies_on_retry: &[&["0", "attemptNumber"]],
    re_signs: true,
    dedup_window: days(2),
    sample_type: "contact.creation",
    sample_body: concat!(
        r#"[{"eventId":"$id","subscriptionId":1,"portalId":1,"objectId":1,"#,
        r#""occurredAt":1767225600000,"subscriptionType":"$type","attemptNumber":0}]"#,
    ),
    ..Spec::new("hubspot", build)
};

static SIGNATURE: SignatureHeader =
    SignatureHeader::new("x-hubspot-signature-v3", "", Encoding::Base64);
const TIMESTAMP: &str = "x-hubspot-request-timestamp";

struct HubSpot {
    keys: HmacKeys,
    first_secret: SecretString,
    url: PublicUrl,
    tolerance: Tolerance,
}

fn build(settings: &mut Settings) -> Built {
    let secrets = settings.take_secrets()?;
    Ok(Box::new(HubSpot {
        keys: HmacKeys::from_text(HMAC_SHA256, &secrets),
        first_secret: secrets[0].clone(),
        url: PublicUrl::take(settings)?,
        tolerance: Tolerance::take(settings, Tolerance::FIVE_MINUTES)?,
    }))
}

impl HubSpot {
    fn write(&self, headers: &mut HeaderMap, url: &str, body: &[u8], now: Timestamp) {
        let timestamp = now.as_millisecond().to_string();
        let url = as_signed(url);
        let signature = self.keys.sign(&[b"POST", url.as_bytes(), body, timestamp.as_bytes()]);
        SIGNATURE.write(headers, signature);
        header::set(headers, TIMESTAMP, timestamp);
    }

    /// The older signatures have no timestamp, so we never trust them; but handlers may.
    fn write_older(&self, delivery: Delivery<'_>) {
        let target = match header::text(delivery.headers, "x-hubspot-signature-version") {
            Ok("v1") => String::new(),
            Ok("v2") => format!("POST{}", delivery.url),
            _ => return,
        };
        let secret = self.first_secret.expose_secret().as_bytes();
        let hash = digest(&SHA256, &[secret, target.as_bytes(), delivery.body].concat());
        header::set(delivery.headers, "x-hubspot-signature", Encoding::Hex.encode(hash));
    }
}

/// HubSpot decodes these escapes, and only these, before it signs a URL.
fn as_signed(url: &str) -> String {
    let decode = |url: String, c: char| url.replace(&format!("%{:02X}", c as u8), &c.to_string());
    ":/?@!$'()*,;".chars().fold(url.to_owned(), decode)
}

impl Scheme for HubSpot {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        let signature = SIGNATURE.read(&request.headers)?;
        let timestamp = header::text(&request.headers, TIMESTAMP)?;
        let url = as_signed(&self.url.of(request));
        let message = [b"POST", url.as_bytes(), &request.body, timestamp.as_bytes()];
        if !self.keys.verify(&message, &[signature]) {
            return Err(PublicUrl::MISMATCH);
        }
        self.tolerance.check_milliseconds(timestamp, now)
    }

    fn split(&self, payload: &Payload, batch: &mut Batch) -> Result<(), Rejection> {
        batch.push_elements(payload)
    }

    /// `eventId` alone is not unique, and `attemptNumber` keeps the content from being the identity.
    fn basis(&self, fields: &Fields<'_>, _selected: Option<Vec<Vec<u8>>>) -> Option<Basis> {
        let field = |name| fields.payload.sole(&["0", name]);
        let mut parts = vec![field("portalId")?, field("subscriptionId")?, field("eventId")?];
        let Some((from, to)) = field("fromObjectId").zip(field("toObjectId")) else {
            parts.extend([field("objectId")?, field("occurredAt")?]);
            return Some(Basis::Id(parts));
        };
        parts.extend([
            from,
            to,
            field("associationType").unwrap_or_default(),
            field("occurredAt")?,
        ]);
        // One change to an association is told once for each of its labels, the primary one too.
        parts.extend(field("associationTypeId"));
        let flags = ["isPrimaryAssociation", "associationRemoved"].into_iter();
        parts.extend(flags.filter(|flag| fields.payload.is_true(&["0", flag])).map(Vec::from));
        Some(Basis::Id(parts))
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        let url = self.url.of(request);
        self.write(&mut request.headers, &url, &request.body, now);
        Ok(())
    }

    fn re_sign(&self, delivery: Delivery<'_>, now: Timestamp) {
        self.write(delivery.headers, delivery.url, delivery.body, now);
        self.write_older(delivery);
    }
}

//! WhatsApp, Messenger, Instagram, and Meta's other products that share their envelope.

mod contacts;
mod identity;
mod split;

use hookonce_rules::form;
use hookonce_rules::payload::Payload;
use hookonce_rules::selector::Fields;
use http::Method;
use http::header::X_CONTENT_TYPE_OPTIONS;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use crate::batch::Batch;
use crate::identity::Basis;
use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Delivery, Scheme, Spec, days};
use crate::signature::{BodySignature, SignatureHeader};
use crate::tokens::Tokens;
use crate::{Rejection, Reply, Request, SampleError, Settings, SettingsError};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the app secret"),
    headers: &["x-hub-signature", "x-hub-signature-256"],
    event_type: &["body:/entry/0/changes/0/field"],
    varies_on_retry: &[&["entry", "0", "time"]],
    re_signs: true,
    dedup_window: days(8),
    sample_type: "messages",
    sample_body: concat!(
        r#"{"object":"whatsapp_business_account","entry":[{"id":"1","changes":[{"field":"$type","#,
        r#""value":{"messages":[{"id":"$id","type":"text","text":{"body":"Sample"}}]}}]}]}"#,
    ),
    ..Spec::new("meta", build)
};

struct Meta {
    signature: BodySignature,
    verify_token: Tokens,
}

fn build(settings: &mut Settings) -> Built {
    let header = SignatureHeader::new("x-hub-signature-256", "sha256=", Encoding::Hex);
    let signature = BodySignature { header, keys: HmacKeys::take(settings)? };
    let value = "any text, and give Meta the same as the callback's verify token";
    let token = (settings.verify_token.take())
        .filter(|token| !token.expose_secret().is_empty())
        .ok_or_else(|| SettingsError::required("verify_token", value))?;
    Ok(Box::new(Meta { signature, verify_token: Tokens(vec![token]) }))
}

impl Scheme for Meta {
    fn unsigned_handshake(&self, request: &Request) -> Result<Option<Reply>, Rejection> {
        let query = request.query.as_deref().unwrap_or_default();
        let parameter = |name| form::get(query.as_bytes(), name).unwrap_or_default();
        if request.method != Method::GET || parameter("hub.mode") != b"subscribe" {
            return Ok(None);
        }
        if !self.verify_token.contains(&parameter("hub.verify_token")) {
            return Err(Rejection::Credentials("verify_token"));
        }
        let reply = Reply::ok("text/plain", parameter("hub.challenge"));
        Ok(Some(reply.with(X_CONTENT_TYPE_OPTIONS, "nosniff")))
    }

    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.signature.verify(request, now)
    }

    fn split(&self, payload: &Payload, batch: &mut Batch) -> Result<(), Rejection> {
        split::split(payload.bytes(), batch)
    }

    fn basis(&self, fields: &Fields<'_>, _selected: Option<Vec<Vec<u8>>>) -> Option<Basis> {
        identity::basis(fields.payload)
    }

    fn implied_type(&self, payload: &Payload) -> Option<&'static str> {
        identity::messenger_type(payload)
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.signature.sign(request, now)
    }

    fn re_sign(&self, delivery: Delivery<'_>, _now: Timestamp) {
        if delivery.split {
            self.signature.write(delivery.headers, delivery.body);
            delivery.headers.remove("x-hub-signature");
        }
    }
}

use hookonce_rules::selector::Fields;
use http::{Method, StatusCode};
use jiff::Timestamp;

use crate::identity::Basis;
use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Scheme, Spec};
use crate::signature::{BodySignature, SignatureHeader};
use crate::{Rejection, Reply, Request, SampleError, Settings};

// No `id`: the delivery id hashes only the hook and the second, so different events share it.
pub(super) const SPEC: Spec = Spec {
    secret: Some("the webhook's secret"),
    headers: &["x-wc-webhook-*"],
    event_type: &["header:x-wc-webhook-topic"],
    sample_type: "order.created",
    sample_body: r#"{"id":1001,"order_key":"$id","total":"20.00","currency":"USD"}"#,
    ..Spec::new("woocommerce", build)
};

struct WooCommerce(BodySignature);

fn build(settings: &mut Settings) -> Built {
    let header = SignatureHeader::new("x-wc-webhook-signature", "", Encoding::Base64);
    Ok(Box::new(WooCommerce(BodySignature { header, keys: HmacKeys::take(settings)? })))
}

impl Scheme for WooCommerce {
    fn unsigned_handshake(&self, request: &Request) -> Result<Option<Reply>, Rejection> {
        let hook = request.body.strip_prefix(b"webhook_id=").unwrap_or_default();
        let is_ping = request.method == Method::POST
            && !hook.is_empty()
            && hook.iter().all(u8::is_ascii_digit);
        Ok(is_ping.then(|| Reply::empty(StatusCode::OK)))
    }

    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.0.verify(request, now)
    }

    /// These bodies hold little more than a number, so they repeat. WooCommerce never retries.
    fn basis(&self, fields: &Fields<'_>, _selected: Option<Vec<Vec<u8>>>) -> Option<Basis> {
        let topic = fields.header("x-wc-webhook-topic")?;
        if !topic.ends_with(b".deleted") && !topic.starts_with(b"action.") {
            return None;
        }
        let delivery = fields.header("x-wc-webhook-delivery-id")?;
        let shop = fields.header("x-wc-webhook-source").unwrap_or_default();
        Some(Basis::Hash([&fields.payload.bytes()[..], delivery, shop].map(Vec::from).into()))
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.0.sign(request, now)
    }
}

use jiff::Timestamp;

use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Scheme, Spec};
use crate::signature::{BodySignature, SignatureHeader};
use crate::{Rejection, Request, SampleError, Settings};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the app's client secret"),
    headers: &["x-shopify-*", "shopify-*"],
    // Not the event id, which all the subscriptions that one change fires have in common.
    id: &[&["header:x-shopify-webhook-id"], &["header:shopify-webhook-id"]],
    event_type: &["header:x-shopify-topic", "header:shopify-topic"],
    sample_type: "orders/create",
    sample_body: r#"{"id":1001,"total_price":"20.00","currency":"USD","note":"$id"}"#,
    ..Spec::new("shopify", build)
};

/// Shopify Events sends the same headers as its webhooks, without the `X-`.
struct Shopify {
    webhooks: BodySignature,
    events: BodySignature,
}

fn build(settings: &mut Settings) -> Built {
    let keys = HmacKeys::take(settings)?;
    let signature = |name| BodySignature {
        header: SignatureHeader::new(name, "", Encoding::Base64),
        keys: keys.clone(),
    };
    let (webhooks, events) = (signature("x-shopify-hmac-sha256"), signature("shopify-hmac-sha256"));
    Ok(Box::new(Shopify { webhooks, events }))
}

impl Scheme for Shopify {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        let is_event = request.headers.contains_key(&self.events.header.name);
        if is_event { &self.events } else { &self.webhooks }.verify(request, now)
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.webhooks.sign(request, now)
    }
}

use jiff::Timestamp;

use crate::encoding::Encoding;
use crate::keys::HmacKeys;
use crate::public_url::PublicUrl;
use crate::scheme::{Built, Scheme, Spec, days};
use crate::signature::SignatureHeader;
use crate::{Rejection, Request, SampleError, Settings, type_fit};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the subscription's signature key"),
    headers: &["x-square-*", "square-*"],
    id: &[&["body:/event_id"]],
    event_type: &["body:/type"],
    type_fit: type_fit::lower_dotted,
    dedup_window: days(4),
    sample_type: "payment.updated",
    sample_body: r#"{"event_id":"$id","type":"$type","data":{"type":"payment","id":"pay_$id"}}"#,
    ..Spec::new("square", build)
};

static SIGNATURE: SignatureHeader =
    SignatureHeader::new("x-square-hmacsha256-signature", "", Encoding::Base64);

/// Not signed again: Square's SDK is given the registered URL, so the original still verifies.
struct Square {
    keys: HmacKeys,
    url: PublicUrl,
}

fn build(settings: &mut Settings) -> Built {
    Ok(Box::new(Square { keys: HmacKeys::take(settings)?, url: PublicUrl::take(settings)? }))
}

impl Scheme for Square {
    fn verify(&self, request: &Request, _now: Timestamp) -> Result<(), Rejection> {
        let signature = SIGNATURE.read(&request.headers)?;
        let url = self.url.of(request);
        let genuine = self.keys.verify(&[url.as_bytes(), &request.body], &[signature]);
        genuine.then_some(()).ok_or(PublicUrl::MISMATCH)
    }

    fn sign(&self, request: &mut Request, _now: Timestamp) -> Result<(), SampleError> {
        let signature = self.keys.sign(&[self.url.of(request).as_bytes(), &request.body]);
        SIGNATURE.write(&mut request.headers, signature);
        Ok(())
    }
}

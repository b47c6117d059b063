use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Spec, days};
use crate::signature::{BodySignature, SignatureHeader};
use crate::{Settings, type_fit};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the webhook's secret"),
    headers: &["x-razorpay-*"],
    id: &[&["header:x-razorpay-event-id"]],
    event_type: &["body:/event"],
    type_fit: type_fit::lower_dotted,
    dedup_window: days(2),
    sample_type: "payment.captured",
    sample_body: concat!(
        r#"{"entity":"event","event":"$type","#,
        r#""payload":{"payment":{"entity":{"id":"pay_$id","amount":2000,"currency":"INR"}}}}"#,
    ),
    ..Spec::new("razorpay", build)
};

fn build(settings: &mut Settings) -> Built {
    let header = SignatureHeader::new("x-razorpay-signature", "", Encoding::Hex);
    Ok(Box::new(BodySignature { header, keys: HmacKeys::take(settings)? }))
}

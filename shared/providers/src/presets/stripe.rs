use crate::Settings;
use crate::scheme::{Built, Spec, days};
use crate::signature::{ListFormat, SignatureList};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the endpoint's signing secret, whsec_…"),
    headers: &["stripe-*"],
    id: &[&["body:/id"]],
    event_type: &["body:/type"],
    signs_afresh: true,
    dedup_window: days(7),
    sample_type: "payment_intent.succeeded",
    sample_body: concat!(
        r#"{"id":"$id","object":"event","type":"$type","livemode":false,"data":{"object":{"#,
        r#""id":"pi_$id","object":"payment_intent","amount":2000,"currency":"usd","#,
        r#""status":"succeeded","metadata":{"order_id":"order_$id"}}}}"#,
    ),
    ..Spec::new("stripe", build)
};

fn build(settings: &mut Settings) -> Built {
    let format = ListFormat {
        header: "stripe-signature",
        separator: ',',
        timestamp_key: "t",
        signature_key: "v1",
        joiner: b".",
    };
    SignatureList::build(format, settings)
}

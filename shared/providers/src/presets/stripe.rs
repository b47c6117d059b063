use crate::scheme::{Built, Spec, days};
use crate::signature::{ListFormat, SignatureList};
use crate::{Settings, type_fit};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the endpoint's signing secret, whsec_…"),
    secret_prefix: "whsec_",
    headers: &["stripe-*"],
    id: &[&["body:/id"]],
    event_type: &["body:/type"],
    type_fit: type_fit::lower_dotted,
    varies_on_retry: &[&["pending_webhooks"]],
    re_signs: true,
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

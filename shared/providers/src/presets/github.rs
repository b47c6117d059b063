use crate::Settings;
use crate::keys::{Encoding, Keys};
use crate::scheme::{Built, MIB, Spec};
use crate::signature::{BodySignature, SignatureHeader};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the webhook's secret"),
    headers: &["x-github-*", "x-hub-signature", "x-hub-signature-256"],
    id: &[&["header:x-github-delivery"]],
    event_type: &["header:x-github-event"],
    max_body: 25 * MIB,
    sample_type: "ping",
    sample_body: r#"{"zen":"Design for failure.","hook_id":1,"sample":"$id"}"#,
    ..Spec::new("github", build)
};

fn build(settings: &mut Settings) -> Built {
    let header = SignatureHeader::new("x-hub-signature-256", "sha256=", Encoding::Hex);
    Ok(Box::new(BodySignature { header, keys: Keys::take(settings)? }))
}

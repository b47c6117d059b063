mod types;

use hookonce_rules::selector::Fields;
use jiff::Timestamp;

use crate::identity::Basis;
use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, MIB, Scheme, Spec};
use crate::signature::{BodySignature, SignatureHeader};
use crate::{Rejection, Request, SampleError, Settings};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the webhook's secret"),
    headers: &["x-github-*", "x-hub-signature", "x-hub-signature-256"],
    id: &[&["header:x-github-delivery"]],
    event_type: &["header:x-github-event"],
    action: Some("action"),
    type_fit: types::fit,
    max_body: 25 * MIB,
    sample_type: "ping",
    sample_body: r#"{"zen":"Design for failure.","hook_id":1,"sample":"$id"}"#,
    ..Spec::new("github", build)
};

struct GitHub(BodySignature);

fn build(settings: &mut Settings) -> Built {
    let header = SignatureHeader::new("x-hub-signature-256", "sha256=", Encoding::Hex);
    Ok(Box::new(GitHub(BodySignature { header, keys: HmacKeys::take(settings)? })))
}

impl Scheme for GitHub {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.0.verify(request, now)
    }

    /// The guid names what happened, and each App that hears of it has its own work to do.
    fn basis(&self, fields: &Fields<'_>, selected: Option<Vec<Vec<u8>>>) -> Option<Basis> {
        let mut parts = selected?;
        let target = fields.header("x-github-hook-installation-target-type");
        if target.is_some_and(|target| target.eq_ignore_ascii_case(b"integration")) {
            parts.extend(fields.header("x-github-hook-installation-target-id").map(Vec::from));
        }
        Some(Basis::Id(parts))
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.0.sign(request, now)
    }
}

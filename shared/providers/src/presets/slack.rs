use hookonce_rules::form;
use hookonce_rules::payload::Payload;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::json;

use crate::keys::HmacKeys;
use crate::scheme::{Built, Delivery, Scheme, Spec};
use crate::signature::V0Signature;
use crate::tolerance::Tolerance;
use crate::{Rejection, Reply, Request, SampleError, Settings};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the app's signing secret"),
    headers: &["x-slack-*"],
    id: &[&["body:/event_id"], &["body:/trigger_id"]],
    event_type: &["body:/event/type", "body:/command", "body:/type"],
    re_signs: true,
    sample_type: "app_mention",
    sample_body: r#"{"type":"event_callback","event_id":"$id","event":{"type":"$type"}}"#,
    ..Spec::new("slack", build)
};

struct Slack(V0Signature);

fn build(settings: &mut Settings) -> Built {
    Ok(Box::new(Slack(V0Signature {
        signature_header: "x-slack-signature",
        timestamp_header: "x-slack-request-timestamp",
        keys: HmacKeys::take(settings)?,
        tolerance: Tolerance::take(settings, Tolerance::FIVE_MINUTES)?,
    })))
}

impl Scheme for Slack {
    fn unsigned_handshake(&self, request: &Request) -> Result<Option<Reply>, Rejection> {
        // Only in a form: a JSON event can quote a message that says "&ssl_check=1&".
        let is_check = request.method == Method::POST
            && form::is_form(&request.body)
            && form::get(&request.body, "ssl_check").is_some_and(|value| value == b"1");
        Ok(is_check.then(|| Reply::empty(StatusCode::OK)))
    }

    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.0.verify(request, now)
    }

    fn signed_handshake(&self, _request: &Request, payload: &Payload) -> Option<Reply> {
        payload.text(&["type"]).filter(|kind| kind == "url_verification")?;
        Some(Reply::json(&json!({ "challenge": payload.text(&["challenge"])? })))
    }

    /// Slack would show the answer to a command or interaction to the user.
    fn reply(&self, payload: &Payload) -> Option<Reply> {
        payload.is_form().then(|| Reply::empty(StatusCode::OK))
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.0.write(&mut request.headers, &request.body, now);
        Ok(())
    }

    fn re_sign(&self, delivery: Delivery<'_>, now: Timestamp) {
        self.0.write(delivery.headers, delivery.body, now);
    }
}

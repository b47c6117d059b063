//! Paddle Billing.

use crate::scheme::{Built, Spec, days};
use crate::signature::{ListFormat, SignatureList};
use crate::{Settings, type_fit};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the notification destination's secret key"),
    headers: &["paddle-*"],
    // Not `notification_id`, which a replay changes.
    id: &[&["body:/event_id"]],
    event_type: &["body:/event_type"],
    type_fit: type_fit::lower_dotted,
    varies_on_retry: &[&["notification_id"]],
    re_signs: true,
    dedup_window: days(4),
    sample_type: "transaction.completed",
    sample_body: r#"{"event_id":"$id","event_type":"$type","data":{"id":"txn_$id"}}"#,
    ..Spec::new("paddle", build)
};

fn build(settings: &mut Settings) -> Built {
    let format = ListFormat {
        header: "paddle-signature",
        separator: ';',
        timestamp_key: "ts",
        signature_key: "h1",
        joiner: b":",
    };
    SignatureList::build(format, settings)
}

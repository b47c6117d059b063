//! Incoming mail, which Mailgun's routes post as a form.

use hookonce_providers::Request;

use crate::support::*;

/// As a plain form, and as multipart with an attachment.
fn mail(key: &str, token: &str, recipient: &str) -> [Request; 2] {
    let timestamp = NOW.as_second().to_string();
    let signature = hex_sha256(key, format!("{timestamp}{token}"));
    let fields = [
        ("recipient", recipient),
        ("timestamp", &timestamp),
        ("token", token),
        ("signature", &signature),
    ];
    let form =
        fields.map(|(name, value)| format!("{name}={}", value.replace('@', "%40"))).join("&");
    let mut parts = vec![("a.pdf", &b"\xFF\0"[..])];
    parts.extend(fields.map(|(name, value)| (name, value.as_bytes())));
    [post(&[], form), multipart("b", &parts)]
}

#[test]
fn each_mail_to_each_recipient_is_one_event() {
    for (token, recipient) in
        [("t1", "a@example.com"), ("t1", "b@example.com"), ("t2", "a@example.com")]
    {
        for request in mail(SECRET, token, recipient) {
            let event = event(&provider("mailgun"), &request);
            assert_eq!(event.key, id(&format!("{token}:{recipient}")));
            assert_eq!((event.event_type.as_deref(), event.body), (Some("inbound"), request.body));
        }
    }
}

#[test]
fn a_form_under_another_key_or_with_no_signature_is_refused() {
    let reason = |request| provider("mailgun").receive(&request, NOW).unwrap_err().reason();
    assert_eq!(mail("other", "t", "a@example.com").map(reason), ["bad_signature"; 2]);
    assert_eq!(reason(post(&[], "recipient=a")), "missing_signature");
}

#[test]
fn a_forms_signature_is_no_part_of_its_fingerprint() {
    let fingerprints = |token, recipient| {
        mail(SECRET, token, recipient).map(|r| event(&provider("mailgun"), &r).fingerprint)
    };
    assert_eq!(fingerprints("t1", "a"), fingerprints("t2", "a"));
    assert!(fingerprints("t1", "a").iter().all(|one| !fingerprints("t1", "b").contains(one)));
}

#[test]
fn a_sample_form_is_signed_afresh() {
    let stale = "recipient=a&timestamp=1&token=t&signature=00\n";
    assert_eq!(only("mailgun", stale).event_type.unwrap(), "inbound");
}

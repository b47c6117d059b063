//! `hmac`, `token` and `basic`, and what is kept of a request.

use aws_lc_rs::hmac::{HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};
use hookonce_providers::Sample;
use serde_json::json;

use crate::support::*;

#[test]
fn hmac_takes_each_algorithm_in_each_encoding() {
    let algorithms =
        [("sha1", HMAC_SHA1_FOR_LEGACY_USE_ONLY), ("sha256", HMAC_SHA256), ("sha512", HMAC_SHA512)];
    for (name, algorithm) in algorithms {
        let tag = mac(algorithm, SECRET, "body");
        let unpadded = base64(&tag).trim_end_matches('=').to_owned();
        let spellings = [
            ("hex", hex::encode(&tag)),
            ("hex", hex::encode_upper(&tag)),
            ("base64", base64(&tag)),
            ("base64", unpadded),
        ];
        for (encoding, signature) in spellings {
            let hmac = json!({ "header": "X-Sig", "prefix": "v=", "algorithm": name, "encoding": encoding });
            let provider = provider_with("hmac", |settings| settings.hmac = Some(parse(hmac)));
            let send = |value: &str, body| provider.receive(&post(&[("X-Sig", value)], body), NOW);
            assert!(send(&format!("v={signature}"), "body").is_ok(), "{name} {encoding}");
            assert!(send(&format!("v={signature}"), "bodY").is_err());
            assert!(send(&signature, "body").is_err());
            assert!(send(&format!("v={}", &signature[..16]), "body").is_err());
            assert!(send("v=", "body").is_err());
        }
    }
}

#[test]
fn a_token_is_accepted_wherever_senders_put_it_and_is_never_kept() {
    let provider = provider_with("token", |settings| settings.forward_headers = vec!["*".into()]);
    let bearer = format!("bearer {SECRET}");
    for header in [
        ("Authorization", &*bearer),
        ("Authorization", SECRET),
        ("X-Webhook-Token", SECRET),
        ("X-Api-Key", SECRET),
    ] {
        assert_eq!(event(&provider, &post(&[header], "{}")).headers, []);
    }
    let request = with_query(post(&[], "{}"), &format!("a=1&%74oken={SECRET}&b=%20"));
    assert_eq!(event(&provider, &request).query.as_deref(), Some("a=1&b=%20"));
    assert_eq!(provider.receive(&post(&[], "{}"), NOW).unwrap_err().reason(), "missing_signature");
    assert!(provider.receive(&post(&[("X-Api-Key", &SECRET[1..])], "{}"), NOW).is_err());
}

#[test]
fn basic_and_gitlab_credentials_are_never_kept() {
    let basic = format!("Basic {}", base64(format!("user:{SECRET}")));
    for (name, header) in
        [("basic", ("Authorization", &*basic)), ("gitlab", ("X-Gitlab-Token", SECRET))]
    {
        let provider = provider_with(name, |settings| settings.forward_headers = vec!["*".into()]);
        assert_eq!(event(&provider, &post(&[header], "{}")).headers, []);
    }
}

#[test]
fn headers_are_kept_by_name_in_order_and_with_repeats() {
    let provider = provider_with("hmac", |settings| {
        settings.id = Some(parse(json!("header:X-Id")));
        settings.forward_headers =
            ["X-Shop-*", "Host", "Content-*", "Hookonce-*"].map(Into::into).into();
    });
    let signature = hex_sha256(SECRET, "");
    let kept = [
        ("x-shop-b", "2"),
        ("x-shop-b", "1"),
        ("user-agent", "u"),
        ("x-signature", &signature),
        ("x-id", "a"),
        ("content-type", "t"),
    ];
    let dropped =
        [("cookie", "c"), ("host", "h"), ("content-length", "0"), ("hookonce-source", "s")];
    let event = event(&provider, &post(&[&dropped[..], &kept].concat(), ""));
    let seen = event.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    assert_eq!(seen.collect::<Vec<_>>(), kept);
}

#[test]
fn a_sample_puts_its_id_and_type_where_the_source_reads_them() {
    for (id_at, type_at) in
        [("body:/order/id", "header:X-Type"), ("query:n", "body:/type"), ("header:X-Id", "query:t")]
    {
        for name in ["hmac", "svix", "square"] {
            let provider = provider_with(name, |settings| {
                settings.id = Some(parse(json!(id_at)));
                settings.event_type = Some(parse(json!(type_at)));
            });
            let sample = Sample { id: "a b", event_type: Some("x&y"), body: None };
            let event = event(&provider, &provider.sample(sample, NOW).unwrap());
            assert_eq!(
                (event.key, event.event_type.as_deref()),
                (id("a b"), Some("x&y")),
                "{name}"
            );
        }
    }
}

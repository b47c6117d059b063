//! Senders that try a URL first, use another method, or spell their credentials their own way.

use aws_lc_rs::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY;
use hookonce_providers::{Provider, Received, Request};
use http::Method;

use crate::support::*;

fn outcome(provider: &Provider, method: Method, request: Request) -> String {
    match provider.receive(&Request { method, ..request }, NOW) {
        Ok(Received::Events { .. }) => "stored".to_owned(),
        Ok(Received::Handshake(reply)) => reply.status.as_str().to_owned(),
        Err(rejection) => rejection.status().as_str().to_owned(),
    }
}

#[test]
fn a_generic_source_answers_a_probe_but_no_get_that_carries_data() {
    for provider in GENERIC.map(provider) {
        let bare = || post(&[], "");
        for (method, request, expected) in [
            (Method::HEAD, bare(), "200"),
            (Method::HEAD, with_query(bare(), "board=1"), "200"),
            (Method::GET, bare(), "200"),
            (Method::GET, with_query(bare(), ""), "200"),
            (Method::GET, with_query(bare(), "order=1"), "405"),
            (Method::GET, Request { path_suffix: Some("opened".into()), ..bare() }, "405"),
            (Method::GET, sample(&provider, "a"), "405"),
            (Method::DELETE, sample(&provider, "a"), "405"),
            (Method::PUT, sample(&provider, "a"), "stored"),
            (Method::PATCH, sample(&provider, "a"), "stored"),
        ] {
            assert_eq!(
                outcome(&provider, method.clone(), request),
                expected,
                "{provider:?} {method}"
            );
        }
    }
}

#[test]
fn no_method_gets_past_a_wrong_token_or_signature() {
    let token = provider("token");
    let get = |query: &str| outcome(&token, Method::GET, with_query(post(&[], ""), query));
    assert_eq!(get(&format!("token={SECRET}")), "200");
    assert_eq!(get(&format!("token={SECRET}&order=1")), "405");
    assert_eq!(get("token=wrong"), "401");
    for name in ["token", "basic", "hmac"] {
        let forger = provider_with(name, |s| s.secrets = vec![secret_for(name, "wrong").into()]);
        for request in [sample(&forger, "a"), post(&[], "{}")] {
            assert_eq!(outcome(&provider(name), Method::PUT, request), "401", "{name}");
        }
    }
}

#[test]
fn a_token_in_a_url_may_be_encoded_or_not() {
    for (secret, given, accepted) in [
        ("ab+c/d==", "ab+c/d==", true),
        ("ab+c/d==", "ab%2Bc%2Fd%3D%3D", true),
        ("ab+c/d==", "ab+c%2Fd==", true),
        ("ab c", "ab+c", true),
        ("50%25", "50%25", true),
        ("ab+c", "ab%20c", false),
    ] {
        let provider = provider_with("token", |settings| settings.secrets = vec![secret.into()]);
        let request = with_query(post(&[], "{}"), &format!("token={given}&n=1"));
        assert_eq!(provider.receive(&request, NOW).is_ok(), accepted, "{given}");
        assert!(!accepted || event(&provider, &request).query.unwrap() == "n=1");
    }
}

#[test]
fn twilio_signs_its_url_without_user_and_password() {
    let twilio = provider_with("twilio", |settings| {
        settings.public_url = Some("https://ann:p%40w@hooks.example/@t".to_owned());
    });
    for url in ["https://hooks.example/@t", "https://hooks.example:443/@t"] {
        let signature = base64(mac(HMAC_SHA1_FOR_LEGACY_USE_ONLY, SECRET, format!("{url}A1")));
        assert!(twilio.receive(&post(&[("X-Twilio-Signature", &signature)], "A=1"), NOW).is_ok());
    }
}

#[test]
fn the_method_counts_as_content_and_a_token_is_no_data() {
    let open = provider("none");
    let key = |method| event(&open, &Request { method, ..post(&[], "{}") }).key;
    assert!(key(Method::PUT) != key(Method::PATCH) && key(Method::PUT) != key(Method::POST));
    for name in ["none", "basic", "hmac"] {
        assert_eq!(
            outcome(&provider(name), Method::GET, with_query(post(&[], ""), "token=x")),
            "200"
        );
    }
}

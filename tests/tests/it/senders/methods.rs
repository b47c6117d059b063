//! Probes, other methods and challenges.

use hookonce_tests::*;

use crate::senders::{body, delivered};

const SOURCES: &str = r#"
sources.token = { provider = "token", secret = "ab+c/d==" }
sources.basic = { provider = "basic", secret = "ann:pw" }
sources.github = { provider = "github", secret = "s" }
destinations.app = { sources = ["token", "basic"], url = "{sink}" }
"#;

async fn ask(ingest: &Service, method: &str, target: &str, body: &'static str) -> Answer {
    let request =
        http::Request::builder().method(method).uri(format!("{}/webhooks/{target}", ingest.url));
    send(request.body(body.into()).unwrap()).await.unwrap()
}

#[tokio::test]
async fn only_what_is_stored_or_carries_nothing_gets_200() {
    let app = Pipeline::new(SOURCES).await;
    let (ingest, _worker) = app.start().await;
    for (method, target, body, status, allow) in [
        ("HEAD", "token", "", 200, None),
        ("GET", "token", "", 200, None),
        ("GET", "token?token=ab+c/d==", "", 200, None),
        ("GET", "token?token=ab+c/d==&order=1", "", 405, Some("POST, PUT, PATCH")),
        ("PUT", "token?token=ab+c/d==", "put", 200, None),
        ("PATCH", "token?token=ab%2Bc/d==", "patch", 200, None),
        ("PUT", "token?token=wrong", "forged", 401, None),
        ("DELETE", "token?token=ab+c/d==", "", 405, Some("GET, HEAD, POST, PUT, PATCH")),
        ("PUT", "github", "{}", 405, Some("POST")),
        ("HEAD", "nobody", "", 404, None),
    ] {
        let answer = ask(&ingest, method, target, body).await;
        let allowed = answer.headers.get("allow").map(|value| value.to_str().unwrap());
        assert_eq!((answer.status, allowed), (status, allow), "{method} {target}");
    }
    assert_eq!(
        delivered(&app, |call| format!("{} {}", call.uri, body(call))).await,
        ["/ patch", "/ put"]
    );
}

#[tokio::test]
async fn a_basic_source_challenges_and_no_other_does() {
    let app = Pipeline::new(SOURCES).await;
    let ingest = app.ingest().await;
    let url = format!("{}/webhooks/basic", ingest.url);
    for headers in [&[][..], &[("Authorization", "Basic YW5uOng=")]] {
        let answer = post(&url, headers, "{}").await;
        assert_eq!(answer.status, 401);
        assert_eq!(answer.headers["www-authenticate"], r#"Basic realm="hookonce""#);
    }
    assert_eq!(post(&url, &[("Authorization", "Basic YW5uOnB3")], "{}").await.status, 200);
    assert!(!ask(&ingest, "POST", "token", "{}").await.headers.contains_key("www-authenticate"));
}
